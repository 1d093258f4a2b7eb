# /// script
# [tool.tvmrepro]
# format = 1
# title = "Memory planning overwrites a view made by vm.builtin.reshape"
# link = "https://github.com/apache/tvm/pull/20134"
# expected = "The view keeps its values until its last use."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the reshaped view was overwritten"
# ///
"""StaticPlanBlockMemory knows that R.reshape is an alias, but not that the VM's builtin is one."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((6,), "float32")):
        twice = R.add(v, v)
        view = R.call_pure_packed(
            "vm.builtin.reshape", twice, R.shape([6]), ty_args=R.Tensor((6,), "float32")
        )
        square = R.multiply(v, v)
        total = R.add(view, square)
        return total


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(6, dtype="float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_allclose(result, 2 * v + v * v, err_msg="the reshaped view was overwritten")

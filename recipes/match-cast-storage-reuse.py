# /// script
# [tool.tvmrepro]
# format = 1
# title = "Memory planning overwrites a tensor that lives on through match_cast"
# link = "https://github.com/apache/tvm/issues/20190"
# expected = "The cast tensor keeps its values until its last use."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the cast tensor was overwritten"
# ///
"""StaticPlanBlockMemory does not see that a cast is an alias, and frees its storage early."""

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
        with R.dataflow():
            twice = R.add(v, v)
            alias = R.match_cast(twice, R.Tensor((6,), "float32"))
            square = R.multiply(v, v)
            total = R.add(alias, square)
            R.output(total)
        return total


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(6, dtype="float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_allclose(result, 2 * v + v * v, err_msg="the cast tensor was overwritten")

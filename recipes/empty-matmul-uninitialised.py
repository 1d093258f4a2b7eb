# /// script
# [tool.tvmrepro]
# format = 1
# title = "A matmul over an empty axis returns uninitialised memory"
# link = "https://github.com/apache/tvm/issues/19578"
# expected = "A sum of no terms is zero."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0"]
# fixed = ["0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the output was never written"
# ///
"""The reduction has no iterations, so it never sets its output to zero."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def dirty(v: R.Tensor((4, 5), "float32")):
        return R.add(v, v)

    @R.function
    def main(a: R.Tensor((4, 0), "float32"), b: R.Tensor((0, 5), "float32")):
        return R.matmul(a, b)


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

# Leaves a used block of the output's size in the VM's pool. Fresh memory can be zero by luck.
filler = tvm.runtime.tensor(np.full((4, 5), 21, "float32"), device)
for _ in range(2):
    vm.set_input("dirty", filler)
    vm.invoke_stateful("dirty")

a, b = np.zeros((4, 0), "float32"), np.zeros((0, 5), "float32")
arguments = [tvm.runtime.tensor(each, device) for each in (a, b)]
vm.set_input("main", *arguments)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_array_equal(result, np.zeros((4, 5)), err_msg="the output was never written")

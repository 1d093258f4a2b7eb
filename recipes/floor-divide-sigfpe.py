# /// script
# [tool.tvmrepro]
# format = 1
# title = "An integer division by zero kills the process"
# link = "https://github.com/apache/tvm/issues/20400"
# expected = "The call gives some value, or raises an error that the caller can catch."
# needs = ["relax", "llvm", "trap"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# signal = "SIGFPE"
# statement = 'invoke_stateful("divide")'
#
# [[tool.tvmrepro.healthy]]
# kind = "exception"
# pattern = "(?i)(divide|division) by zero"
# ///
"""The kernel uses the CPU's own division, which traps on x86-64. Nothing is printed."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def divide(a: R.Tensor((3,), "int64"), b: R.Tensor((3,), "int64")):
        return R.floor_divide(a, b)


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

a, b = np.array([9, 8, 7], "int64"), np.array([3, 0, 2], "int64")
arguments = [tvm.runtime.tensor(each, device) for each in (a, b)]
vm.set_input("divide", *arguments)
vm.invoke_stateful("divide")
result = vm.get_outputs("divide").numpy()
np.testing.assert_array_equal(result[[0, 2]], [3, 3])

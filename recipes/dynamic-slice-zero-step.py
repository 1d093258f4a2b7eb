# /// script
# [tool.tvmrepro]
# format = 1
# title = "A dynamic slice with a step of zero kills the process"
# link = "https://github.com/apache/tvm/issues/17390"
# expected = "The call raises an error that the caller can catch."
# needs = ["relax", "llvm", "trap"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# signal = "SIGFPE"
# statement = 'invoke_stateful("sliced")'
#
# [[tool.tvmrepro.healthy]]
# kind = "exception"
# pattern = "(?i)(stride|step).*(zero|\\b0\\b)"
# ///
"""The shape function divides by the step without checking it."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def sliced(
        v: R.Tensor((6,), "float32"),
        begin: R.Tensor((1,), "int64"),
        end: R.Tensor((1,), "int64"),
        step: R.Tensor((1,), "int64"),
    ):
        return R.dynamic_strided_slice(v, begin, end, step)


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(6, dtype="float32")
begin, end, step = np.array([[1], [4], [0]], "int64")
arguments = [tvm.runtime.tensor(each, device) for each in (v, begin, end, step)]
vm.set_input("sliced", *arguments)
vm.invoke_stateful("sliced")

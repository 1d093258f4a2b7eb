# /// script
# [tool.tvmrepro]
# format = 1
# title = "A dynamic slice with a negative start reads outside its input"
# link = "https://github.com/apache/tvm/issues/20263"
# expected = "A negative start counts from the end, as it does in a static slice."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the negative start was not wrapped"
# ///
"""The shape function wraps the negative index round, and the kernel does not."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(
        v: R.Tensor((6,), "float32"),
        begin: R.Tensor((1,), "int64"),
        end: R.Tensor((1,), "int64"),
        step: R.Tensor((1,), "int64"),
    ):
        return R.dynamic_strided_slice(v, begin, end, step)


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(10, 16, dtype="float32")
begin, end, step = np.array([[-2], [6], [1]], "int64")
arguments = [tvm.runtime.tensor(each, device) for each in (v, begin, end, step)]
vm.set_input("main", *arguments)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_array_equal(result, v[-2:], err_msg="the negative start was not wrapped")

# /// script
# [tool.tvmrepro]
# format = 1
# title = "A backward slice that selects nothing does not compile"
# link = "https://github.com/apache/tvm/issues/19532"
# expected = "The module builds, and gives an empty tensor as NumPy does."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "is invalid for axis"
# ///
"""The slice is inferred to be empty, but lowering it insists that its start is past its end."""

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
        return R.strided_slice(v, axes=[0], begin=[1], end=[4], strides=[-1])


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(6, dtype="float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
assert result.shape == v[1:4:-1].shape, result.shape

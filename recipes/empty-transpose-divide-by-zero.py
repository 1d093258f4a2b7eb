# /// script
# [tool.tvmrepro]
# format = 1
# title = "Compiling a transpose of an empty matrix divides by zero"
# link = "https://github.com/apache/tvm/issues/17745"
# expected = "The module builds, and gives an empty matrix."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0"]
# fixed = ["0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "pb->value != 0"
# ///
"""The test for whether a kernel is a reshape takes an index modulo an extent of zero."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((0, 3), "float32")):
        with R.dataflow():
            turned = R.permute_dims(v)
            negated = R.negative(turned)
            R.output(negated)
        return negated


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.zeros((0, 3), "float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
assert result.shape == (3, 0), result.shape

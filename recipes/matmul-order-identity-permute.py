# /// script
# [tool.tvmrepro]
# format = 1
# title = "AdjustMatmulOrder takes an identity permute_dims for a transpose"
# link = "https://github.com/apache/tvm/issues/20277"
# expected = "Reordering the products does not change their value."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the reordered product differs"
# ///
"""The pass matches any permute_dims, without reading its axes."""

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
        a: R.Tensor((1, 3), "int32"), b: R.Tensor((3, 3), "int32"), c: R.Tensor((3, 3), "int32")
    ):
        with R.dataflow():
            inner = R.matmul(b, c)
            same = R.permute_dims(inner, axes=[0, 1])
            result = R.matmul(a, same)
            R.output(result)
        return result


reordered = relax.transform.AdjustMatmulOrder()(Module)
device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(reordered, guest.target())), device)

a = np.array([[1, 2, 3]], "int32")
b, c = np.arange(18, dtype="int32").reshape(2, 3, 3)
arguments = [tvm.runtime.tensor(each, device) for each in (a, b, c)]
vm.set_input("main", *arguments)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_array_equal(result, a @ b @ c, err_msg="the reordered product differs")

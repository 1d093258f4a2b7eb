# /// script
# [tool.tvmrepro]
# format = 1
# title = "VMShapeLower segfaults on the output of BundleModelParams"
# link = "https://github.com/apache/tvm/issues/20335"
# expected = "The pass lowers the module, or refuses it with an error."
# needs = ["relax"]
# affected = ["0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# signal = "SIGSEGV"
# statement = "VMShapeLower()"
# ///
"""A scalar parameter gives a weight its length, and both end up in one tuple."""

from unittest import SkipTest

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

if hasattr(relax, "TensorStructInfo"):
    raise SkipTest("before 0.26, a scalar parameter cannot be a tensor's length")


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((1,), "float32"), n: R.Prim("int64"), weight: R.Tensor(("n",), "float32")):
        R.func_attr({"num_input": 1})
        return weight


bundled = relax.transform.BundleModelParams()(Module)
relax.transform.VMShapeLower()(bundled)

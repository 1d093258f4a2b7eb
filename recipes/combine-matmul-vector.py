# /// script
# [tool.tvmrepro]
# format = 1
# title = "CombineParallelMatmul fails on a vector times two matrices"
# link = "https://github.com/apache/tvm/issues/20197"
# expected = "The pass combines the two products, or leaves them alone."
# needs = ["relax"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "the input axis 1 is out of range"
# frames = ["RewriteBindings"]
# ///
"""The pass splits the combined product along an axis that a vector does not have."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(
        v: R.Tensor((3,), "float32"), a: R.Tensor((3, 5), "float32"), b: R.Tensor((3, 5), "float32")
    ):
        with R.dataflow():
            first = R.matmul(v, a)
            second = R.matmul(v, b)
            result = R.subtract(first, second)
            R.output(result)
        return result


relax.transform.CombineParallelMatmul()(Module)

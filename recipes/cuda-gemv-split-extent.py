# /// script
# [tool.tvmrepro]
# format = 1
# title = "dlight's GEMV rule fails on a convolution with one row of weights"
# link = "https://github.com/apache/tvm/issues/20047"
# expected = "The rule schedules the convolution, or leaves it to the next rule."
# needs = ["relax", "llvm"]
# devices = ["cpu", "cuda"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# exception = "AttributeError"
# message = "object has no attribute 'value'"
# stack = ["sch_inner_reduction"]
# ///
"""The rule takes the extent of a loop that it has split for a constant."""

import tvm
from tvm.script import relax as R


@R.function
def main(image: R.Tensor((1, 1, 4, 32), "float32"), taps: R.Tensor((1, 1, 1, 2), "float32")):
    return R.nn.conv2d(image, taps)


tvm.compile(tvm.IRModule({"main": main}), "cuda")

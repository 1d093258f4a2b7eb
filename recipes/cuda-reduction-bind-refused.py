# /// script
# [tool.tvmrepro]
# format = 1
# title = "dlight's Reduction rule cannot bind a convolution with one column of weights"
# link = "https://github.com/apache/tvm/issues/20048"
# expected = "The rule schedules the convolution, or leaves it to the next rule."
# needs = ["relax", "llvm"]
# devices = ["cpu", "cuda"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# exception = "ScheduleError"
# message = "in the schedule primitive 'bind'"
# ///
"""TVM refuses to bind the loop, because a block under it is neither complete nor a reduction."""

import tvm
from tvm.script import relax as R


@R.function
def main(images: R.Tensor((2, 1, 5, 24), "float32"), taps: R.Tensor((1, 1, 2, 1), "float32")):
    return R.nn.conv2d(images, taps)


tvm.compile(tvm.IRModule({"main": main}), "cuda")

# /// script
# [tool.tvmrepro]
# format = 1
# title = "The CUDA kernel for a float16 sinh calls a function that does not exist"
# link = "https://github.com/apache/tvm/issues/17963"
# expected = "The kernel compiles."
# needs = ["relax", "llvm"]
# devices = ["cpu", "cuda"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = 'identifier "hsinh" is undefined'
# ///
"""TVM names a half function by putting an `h` in front, and CUDA has no `hsinh`."""

import tvm
from tvm.script import relax as R


@R.function
def main(angles: R.Tensor((6,), "float16")):
    return R.sinh(angles)


tvm.compile(tvm.IRModule({"main": main}), "cuda")

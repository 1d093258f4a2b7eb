# /// script
# [tool.tvmrepro]
# format = 1
# title = "An argmax of one element allocates global memory inside its CUDA kernel"
# link = "https://github.com/apache/tvm/issues/20060"
# expected = "The kernel compiles, with its temporary in local memory."
# needs = ["relax", "llvm"]
# devices = ["cpu", "cuda"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "Cannot allocate global memory when targeting CUDA"
# ///
"""dlight's GeneralReduction rule leaves a temporary in global scope."""

import tvm
from tvm.script import relax as R


@R.function
def main(score: R.Tensor((1,), "int32")):
    return R.argmax(score, axis=0)


tvm.compile(tvm.IRModule({"main": main}), "cuda")

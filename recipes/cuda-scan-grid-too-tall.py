# /// script
# [tool.tvmrepro]
# format = 1
# title = "A cumulative product of many rows asks for a grid that CUDA cannot launch"
# link = "https://github.com/apache/tvm/issues/20106"
# expected = "Every kernel is launched within CUDA's limits, however many rows there are."
# needs = ["relax", "llvm"]
# devices = ["cpu", "cuda"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = """CUDALaunch Error: CUDA_ERROR_INVALID_VALUE
# grid=(1,80000,1),  block=(1024,1,1)"""
# ///
"""The scan gives each row its own blockIdx.y, of which there can be 65,535."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import relax as R


@R.function
def main(factors: R.Tensor((80000, 2), "float32")):
    return R.cumprod(factors, axis=1)


executable = tvm.compile(tvm.IRModule({"main": main}), "cuda")
vm = relax.VirtualMachine(executable, tvm.cuda())
vm["main"](tvm.runtime.tensor(np.ones((80000, 2), "float32"), tvm.cuda()))

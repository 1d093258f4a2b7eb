# /// script
# [tool.tvmrepro]
# format = 1
# title = "SpecializePrimFuncBasedOnCallSite fails on a scalar argument"
# link = "https://github.com/apache/tvm/issues/20420"
# expected = "The pass leaves a scalar argument as it is."
# needs = ["relax"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "Expected Tensor struct Info for call"
# ///
"""The pass takes every argument of a call_tir for a tensor."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def fill(value: T.float32, out: T.Buffer((4,), "float32")):
        for i in range(4):
            out[i] = value

    @R.function
    def main(value: R.Prim("float32")):
        return R.call_tir(Module.fill, (value,), out_ty=R.Tensor((4,), "float32"))


relax.transform.SpecializePrimFuncBasedOnCallSite()(Module)

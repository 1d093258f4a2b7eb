# /// script
# [tool.tvmrepro]
# format = 1
# title = "LiftTransformParams leaves a function's output undefined"
# link = "https://github.com/apache/tvm/issues/17231"
# expected = "The module builds after the pass, as it does before."
# needs = ["relax", "llvm"]
# devices = ["cpu"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "var_arg_map_"
# ///
"""A value made from weights alone is lifted out, although the function also returns it."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((4,), "float32"), weight: R.Tensor((4,), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            twice = R.add(weight, weight)
            R.output(twice)
        return twice


relax.build(relax.transform.LiftTransformParams()(Module), guest.target())

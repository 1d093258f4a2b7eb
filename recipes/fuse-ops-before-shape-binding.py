# /// script
# [tool.tvmrepro]
# format = 1
# title = "FuseOps moves a call above the match_cast that defines its shape"
# link = "https://github.com/apache/tvm/issues/20195"
# expected = "The fused module is well formed."
# needs = ["relax"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "FuseOps made an ill-formed module"
# ///
"""FuseOps orders groups by the tensors that they use, and overlooks shape variables."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((4,), "float32"), size: R.Shape(ndim=1)):
        n = T.int64()
        with R.dataflow():
            early = R.exp(v)
            bound = R.match_cast(size, R.Shape([n]))
            ones = R.ones((n,), "float32")
            total = R.sum(ones)
            result = R.add(early, total)
            R.output(result)
        return result


mod = relax.transform.LegalizeOps()(Module)
mod = relax.transform.AnnotateTIROpPattern()(mod)
assert relax.analysis.check_well_formed(mod), "the input is ill formed"
mod = relax.transform.FuseOps()(mod)
assert relax.analysis.check_well_formed(mod), "FuseOps made an ill-formed module"

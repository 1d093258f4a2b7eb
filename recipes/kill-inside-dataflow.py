# /// script
# [tool.tvmrepro]
# format = 1
# title = "KillAfterLastUse puts impure calls inside a dataflow block"
# link = "https://github.com/apache/tvm/issues/17340"
# expected = "A pass that is given a well-formed module gives one back."
# needs = ["relax"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "KillAfterLastUse made an ill-formed module"
# ///
"""Later passes trust a dataflow block to be pure, and fail far from the cause."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((4,), "float32")):
        with R.dataflow():
            twice = R.add(v, v)
            result = R.multiply(twice, v)
            R.output(result)
        return result


assert relax.analysis.check_well_formed(Module), "the input is ill formed"
mod = relax.transform.KillAfterLastUse()(Module)
assert relax.analysis.check_well_formed(mod), "KillAfterLastUse made an ill-formed module"

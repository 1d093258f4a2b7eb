"""StaticPlanBlockMemory on an allocation inside a dataflow block."""

from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main():
        with R.dataflow():
            buf = R.builtin.alloc_tensor(R.shape([3, 2]), "int32", 0)
            R.output(buf)
        return buf


relax.transform.StaticPlanBlockMemory()(Mod)

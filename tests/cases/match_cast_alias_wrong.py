"""A tensor kept alive only through match_cast has its storage reused."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor((6,), "float32")):
        with R.dataflow():
            twice = R.add(v, v)
            alias = R.match_cast(twice, R.Tensor((6,), "float32"))
            square = R.multiply(v, v)
            total = R.add(alias, square)
            R.output(total)
        return total


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
v = np.arange(6, dtype="float32")
np.testing.assert_allclose(vm["main"](tvm.runtime.tensor(v)).numpy(), 2 * v + v * v)

"""Compiling a transpose of an empty matrix."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor((0, 3), "float32")):
        with R.dataflow():
            t = R.permute_dims(v)
            r = R.negative(t)
            R.output(r)
        return r


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
got = vm["main"](tvm.runtime.tensor(np.zeros((0, 3), "float32")))
assert tuple(got.shape) == (3, 0)

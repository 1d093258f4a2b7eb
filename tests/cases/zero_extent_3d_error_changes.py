"""Compiling a transpose of an empty tensor."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor((2, 0, 5), "float32")):
        with R.dataflow():
            t = R.permute_dims(v, axes=[1, 0, 2])
            r = R.add(t, t)
            R.output(r)
        return r


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
got = vm["main"](tvm.runtime.tensor(np.zeros((2, 0, 5), "float32")))
assert tuple(got.shape) == (0, 2, 5)

"""matmul over an empty inner axis must give zeros. The pool is dirtied first."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def dirty(v: R.Tensor((4, 5), "float32")):
        r = R.add(v, v)
        return r

    @R.function
    def main(a: R.Tensor((4, 0), "float32"), b: R.Tensor((0, 5), "float32")):
        r = R.matmul(a, b)
        return r


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
vm["dirty"](tvm.runtime.tensor(np.full((4, 5), 21, "float32")))
a = tvm.runtime.tensor(np.zeros((4, 0), "float32"))
b = tvm.runtime.tensor(np.zeros((0, 5), "float32"))
np.testing.assert_array_equal(vm["main"](a, b).numpy(), np.zeros((4, 5), "float32"))

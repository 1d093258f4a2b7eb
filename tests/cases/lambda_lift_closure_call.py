"""A lifted closure that returns a closure, whose result is then used."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(a: R.Tensor((3,), "float32"), b: R.Tensor((3,), "float32")):
        @R.function
        def make_scaler(k: R.Tensor((3,), "float32")) -> R.Callable(
            (R.Tensor((3,), "float32"),), R.Tensor((3,), "float32")
        ):
            @R.function
            def scale(t: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
                s = R.multiply(t, k)
                return s

            return scale

        f = make_scaler(a)
        scaled = f(b)
        r = R.subtract(scaled, a)
        return r


Mod = relax.transform.LambdaLift()(Mod)
vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
a, b = np.array([1, 2, 3], "float32"), np.array([4, 5, 6], "float32")
got = vm["main"](tvm.runtime.tensor(a), tvm.runtime.tensor(b))
np.testing.assert_allclose(got.numpy(), a * b - a)

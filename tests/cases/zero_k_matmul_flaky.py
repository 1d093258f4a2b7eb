"""matmul over an empty inner axis, with a tolerance: the verdict depends on heap garbage."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(a: R.Tensor((1, 0), "float32"), b: R.Tensor((0, 2), "float32")):
        r = R.matmul(a, b)
        return r


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
a = tvm.runtime.tensor(np.zeros((1, 0), "float32"))
b = tvm.runtime.tensor(np.zeros((0, 2), "float32"))
got = vm["main"](a, b).numpy()
print(got)
np.testing.assert_allclose(got, 0, atol=1e-5)

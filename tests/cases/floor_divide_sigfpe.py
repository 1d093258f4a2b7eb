"""Integer division by a zero element kills the process."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(a: R.Tensor((3,), "int64"), b: R.Tensor((3,), "int64")):
        r = R.floor_divide(a, b)
        return r


vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
a = tvm.runtime.tensor(np.array([9, 8, 7], "int64"))
b = tvm.runtime.tensor(np.array([3, 0, 2], "int64"))
try:
    print(vm["main"](a, b).numpy())
except RuntimeError as err:  # a catchable error would be acceptable
    print("raised:", err)

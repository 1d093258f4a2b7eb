"""Reshape chains in both branches, built with the target-default pipeline."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(flag: R.Tensor((), "bool"), v: R.Tensor((3, 4), "float32")):
        if flag:
            a = R.reshape(v, (12,))
            r = R.reshape(a, (3, 4))
        else:
            b = R.reshape(v, (12,))
            r = R.reshape(b, (3, 4))
        return r


target = tvm.target.Target("llvm")
exe = relax.build(Mod, target, relax_pipeline=relax.get_default_pipeline(target))
vm = relax.VirtualMachine(exe, tvm.cpu())
v = np.arange(12, dtype="float32").reshape(3, 4)
got = vm["main"](tvm.runtime.tensor(np.array(False)), tvm.runtime.tensor(v))
np.testing.assert_array_equal(got.numpy(), v)

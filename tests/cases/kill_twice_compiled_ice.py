"""KillAfterLastUse on a lowered module, then exec_mode="compiled"."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor((4,), "float32")):
        r = R.add(v, v)
        return r


target = tvm.target.Target("llvm")
with target:
    lowered = relax.get_default_pipeline(target)(Mod)
lowered = relax.transform.KillAfterLastUse()(lowered)
exe = relax.build(
    lowered, target, relax_pipeline=tvm.transform.Sequential([]), exec_mode="compiled"
)
v = np.arange(4, dtype="float32")
got = relax.VirtualMachine(exe, tvm.cpu())["main"](tvm.runtime.tensor(v))
np.testing.assert_allclose(got.numpy(), 2 * v)

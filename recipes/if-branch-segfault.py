# /// script
# [tool.tvmrepro]
# format = 1
# title = "The VM segfaults in the else branch of a Relax `if`"
# link = "https://github.com/apache/tvm/issues/17348"
# expected = "Both branches run and give the same values as NumPy."
# needs = ["relax", "llvm"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1", "68ba2b31c2", "c4dc0c29ff"]
#
# [[tool.tvmrepro.signature]]
# signal = "SIGSEGV"
# statement = "invoke_stateful"
# stack = ["StorageObj::AllocTensor"]
# ///
"""Memory planning lets the else branch reuse storage that only the then branch allocates."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(flag: R.Tensor((), "bool"), v: R.Tensor((4,), "float32")):
        if flag:
            twice = R.add(v, v)
            result = R.multiply(twice, v)
        else:
            square = R.multiply(v, v)
            result = R.subtract(square, v)
        return result


target = guest.target()
device = guest.device()

mod = Module
if "gpu" in target.keys:
    with target:
        mod = relax.transform.LegalizeOps()(mod)
        mod = tvm.s_tir.transform.DefaultGPUSchedule()(mod)

# Named, because a GPU's own pipeline fuses the intermediates away.
executable = relax.build(mod, target, relax_pipeline="default_build")
vm = relax.VirtualMachine(guest.load(executable), device)

v = np.arange(4, dtype="float32")
for flag, expected in [(True, 2 * v * v), (False, v * v - v)]:
    arguments = [tvm.runtime.tensor(np.array(flag), device), tvm.runtime.tensor(v, device)]
    vm.set_input("main", *arguments)
    vm.invoke_stateful("main")
    np.testing.assert_allclose(vm.get_outputs("main").numpy(), expected)

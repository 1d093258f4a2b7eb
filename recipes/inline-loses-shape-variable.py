# /// script
# [tool.tvmrepro]
# format = 1
# title = "InlinePrivateFunctions leaves a shape that the VM cannot compute"
# link = "https://github.com/apache/tvm/issues/17479"
# expected = "The inlined module builds, as the original does."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "has not been computed"
# ///
"""The callee's parameter defined the shape variable, and inlining drops that definition."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function(private=True)
    def double(t: R.Tensor(("n",), "float32")):
        return R.add(t, t)

    @R.function
    def main(v: R.Tensor(dtype="float32", ndim=1)):
        return Module.double(v)


mod = relax.transform.LegalizeOps()(Module)
mod = relax.transform.InlinePrivateFunctions()(mod)
device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(mod, guest.target())), device)

v = np.arange(5, dtype="float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_allclose(result, 2 * v)

# /// script
# [tool.tvmrepro]
# format = 1
# title = "A second KillAfterLastUse breaks the compiled VM's code generator"
# link = "https://github.com/apache/tvm/issues/20200"
# expected = "The lowered module builds in compiled mode, as it does in bytecode mode."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "anylist_getitem"
# ///
"""The pass kills a variable bound to R.null_value(), which has no register to clear."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((4,), "float32")):
        return R.add(v, v)


target = guest.target()
with target:
    lowered = relax.get_default_pipeline(target)(Module)
lowered = relax.transform.KillAfterLastUse()(lowered)
no_passes = tvm.transform.Sequential([])
executable = relax.build(lowered, target, relax_pipeline=no_passes, exec_mode="compiled")

device = guest.device()
vm = relax.VirtualMachine(guest.load(executable), device)

v = np.arange(4, dtype="float32")
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_allclose(result, 2 * v)

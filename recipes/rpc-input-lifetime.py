# /// script
# [tool.tvmrepro]
# format = 1
# title = "A temporary given to `set_input` over RPC comes back as garbage"
# link = "https://github.com/tlc-pack/relax/issues/206"
# expected = "The VM keeps its input alive, and gives the same values back."
# needs = ["relax", "llvm", "rpc"]
# devices = ["rpc"]
# device = "rpc"
# affected = ["29c83292ee"]
# fixed = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the input was freed"
# ///
"""The client drops its last reference to the input before the VM runs."""

import numpy as np
import tvm
from tvm import relax

from tvmrepro import guest

# No TVMScript parses both in 2022, when this was reported, and today.
if hasattr(relax, "RuntimeDepShape"):
    x = relax.Var("x", [64], relax.DynTensorType(1, "int32"))
else:
    x = relax.Var("x", relax.TensorType((64,), "int32"))
builder = relax.BlockBuilder()
with builder.function("identity", [x]):
    builder.emit_func_output(x)

device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(builder.get(), guest.target())), device)

v = np.arange(64, dtype="int32")
vm.set_input("identity", tvm.runtime.tensor(v, device))
# If the server freed the input, these take over its memory.
others = [tvm.runtime.tensor(np.full_like(v, -1), device) for _ in range(8)]
if hasattr(vm, "invoke_stateful"):
    vm.invoke_stateful("identity")
    result = vm.get_outputs("identity")
else:
    result = vm["identity"]()
np.testing.assert_array_equal(result.numpy(), v, err_msg="the input was freed")

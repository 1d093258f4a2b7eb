# /// script
# [tool.tvmrepro]
# format = 1
# title = "A temporary given to `set_input` over RPC comes back as garbage"
# link = "https://github.com/tlc-pack/relax/issues/206"
# expected = "The VM keeps its input alive, and gives the same values back."
# needs = ["relax", "llvm", "rpc"]
# devices = ["rpc"]
# device = "rpc"
# never-seen-failing = true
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
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def identity(v: R.Tensor((64,), "int32")):
        return v


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(64, dtype="int32")
vm.set_input("identity", tvm.runtime.tensor(v, device))
# If the server freed the input, these take over its memory.
others = [tvm.runtime.tensor(np.full_like(v, -1), device) for _ in range(8)]
vm.invoke_stateful("identity")
result = vm.get_outputs("identity").numpy()
np.testing.assert_array_equal(result, v, err_msg="the input was freed")

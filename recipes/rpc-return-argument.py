# /// script
# [tool.tvmrepro]
# format = 1
# title = "A VM function that returns its argument fails over RPC"
# link = "https://github.com/tlc-pack/relax/issues/206"
# expected = "The call gives the argument back, as it does without RPC."
# needs = ["relax", "llvm", "rpc"]
# devices = ["rpc"]
# device = "rpc"
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# message = "args.size() == 3 (2 vs. 3)"
# ///
"""The server sends the tensor back in a form that the client cannot unpack."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def identity(v: R.Tensor((3,), "int32")):
        return v


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.array([7, 8, 9], "int32")
argument = tvm.runtime.tensor(v, device)
result = vm["identity"](argument)
np.testing.assert_array_equal(result.numpy(), v)

# /// script
# [tool.tvmrepro]
# format = 1
# title = "The Relay VM cannot run a dynamic shape on a GPU"
# link = "https://discuss.tvm.apache.org/t/7010"
# expected = "The GPU gives the same result as the CPU."
# needs = ["relay", "llvm"]
# devices = ["gpu"]
# device = "opencl"
# affected = ["03567b4c1b"]
# fixed = ["308d320a66"]
#
# [[tool.tvmrepro.signature]]
# message = "device_type has an unsatisfied constraint"
#
# # The same gap, once TVM had a check for it.
# [[tool.tvmrepro.signature]]
# message = "Virtual Machine only supports dynamic graphs on CPU"
# ///
"""Shape functions are compiled for the CPU, but are handed tensors that live on the GPU.

The CPU run comes first as in the report. The GPU fails without it too.
"""

import numpy as np
import tvm
from tvm import relay

from tvmrepro import guest

values = np.arange(12, dtype="float32").reshape(3, 4)

for target, device in [("llvm", tvm.cpu()), (guest.target(), guest.device())]:
    v = relay.var("v", shape=(3, 4), dtype="float32")
    shape = relay.var("shape", shape=(2,), dtype="int64")
    mod = tvm.IRModule.from_expr(relay.Function([v, shape], relay.reshape(v, shape)))
    run = relay.create_executor("vm", mod, device, target).evaluate()
    result = run(values, np.array([6, 2], "int64"))
    np.testing.assert_array_equal(result.asnumpy(), values.reshape(6, 2))

# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's reductions return uninitialised memory for an empty axis"
# credit = "Found by tvmrepro hunt"
# expected = "The product of no values is 1."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "an empty product was never written"
# ///
"""The loop over the axis never runs, and the first value is set inside it."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[4,0] x) => (float[4] y) <int64[1] last = {1}> {
    y = ReduceProd <keepdims = 0> (x, last)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.zeros((4, 0), "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, x.prod(axis=1), err_msg="an empty product was never written")

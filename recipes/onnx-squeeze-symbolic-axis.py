# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's Squeeze refuses an axis of symbolic size"
# credit = "Found by tvmrepro hunt"
# expected = "An axis that is 1 at run time is dropped."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.27.0.post1"]
# fixed = ["0.25.0", "0.26.0"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# pattern = "Squeeze axis \\d+ has a symbolic extent"
# ///
"""A batch axis that was exported as dynamic can no longer be squeezed."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[batch,3] x) => (float[3] y) <int64[1] first = {0}> {
    y = Squeeze (x, first)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.array([[4, 5, 6]], "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, x[0])

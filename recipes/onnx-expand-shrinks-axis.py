# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's Expand shrinks an axis when its shape is an input"
# credit = "Found by ONNX's node case test_expand_dim_changed"
# expected = "A 1 in the shape keeps the input's size, as in broadcasting."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "Expand did not broadcast both ways"
# ///
"""A shape that is known only at run time is taken for the result's shape."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[2,1] x, int64[2] shape) => (float[2,4] y) {
    y = Expand (x, shape)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x, shape = np.array([[7], [9]], "float32"), np.array([1, 4], "int64")
y = vm["main"](tvm.runtime.tensor(x), tvm.runtime.tensor(shape)).numpy()
np.testing.assert_array_equal(y, x * np.ones(shape), err_msg="Expand did not broadcast both ways")

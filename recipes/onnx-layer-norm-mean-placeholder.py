# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's LayerNormalization returns a placeholder for Mean"
# credit = "Found by ONNX's node case test_layer_normalization_default_axis"
# expected = "The second output is the mean of each row."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "Mean is not the mean"
# ///
"""The frontend gives a constant zero for the optional outputs."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[2,2] x, float[2] scale) => (float[2,2] y, float[2,1] mean) {
    y, mean = LayerNormalization (x, scale)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x, scale = np.array([[1, 3], [10, 30]], "float32"), np.ones(2, "float32")
mean = vm["main"](tvm.runtime.tensor(x), tvm.runtime.tensor(scale))[1].numpy()
np.testing.assert_allclose(mean, [[2], [20]], err_msg="Mean is not the mean")

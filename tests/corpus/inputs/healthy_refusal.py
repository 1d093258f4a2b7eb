# /// script
# dependencies = ["onnx"]
# [tool.tvmrepro]
# title = "A 1-D GridSample fails inside PermuteDims"
# signature = [{ message = "PermuteDims expects" }]
# healthy = [{ exception = "NotImplementedError" }]
# ///
import onnx
from tvm.relax.frontend.onnx import from_onnx

from_onnx(onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 20]>
g (float[1,1,5] x, float[1,4,1] at) => (float[1,1,4] y) { y = GridSample(x, at) }
"""))

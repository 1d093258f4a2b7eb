# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's Resize samples the wrong places when a size is rounded"
# credit = "Found by tvmrepro hunt"
# expected = "The given scale maps each output to its place in the input."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the scale was not the one given"
# ///
"""The frontend turns the scale into a size, and TVM then takes 4 / 3 for the scale of 1.5.

ONNX's text can be read either way. Its node cases, such as test_resize_downsample_scales_cubic, and
both references use the given scale.
"""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[1,1,1,3] x) => (float[1,1,1,4] y) <float[4] scales = {1, 1, 1, 1.5}> {
    y = Resize <mode = "linear"> (x, "", scales)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.array([[[[0, 10, 20]]]], "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
places = (np.arange(4) + 0.5) / 1.5 - 0.5
wanted = np.interp(places, np.arange(3), x.ravel())
np.testing.assert_allclose(y.ravel(), wanted, 1e-5, err_msg="the scale was not the one given")

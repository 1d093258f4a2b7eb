# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's ConvTranspose ignores output_shape"
# credit = "Found by ONNX's node case test_convtranspose_output_shape"
# expected = "The output has the size that output_shape gives."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "output_shape was ignored"
# ///
"""With a stride of 2, both 5 and 6 are sizes that a convolution takes back to 2."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[1,1,2,2] x, float[1,1,3,3] w) => (float[1,1,6,6] y) {
    y = ConvTranspose <strides = [2,2], output_shape = [6,6]> (x, w)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x, w = np.ones((1, 1, 2, 2), "float32"), np.ones((1, 1, 3, 3), "float32")
y = vm["main"](tvm.runtime.tensor(x), tvm.runtime.tensor(w)).numpy()
np.testing.assert_equal(y.shape, (1, 1, 6, 6), err_msg="output_shape was ignored")

# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's IsInf finds the infinity that it is told to ignore"
# credit = "Found by ONNX's node case test_isinf_negative"
# expected = "With detect_positive=0, only minus infinity is found."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "an infinity of the ignored sign was found"
# ///
"""The frontend drops detect_positive and detect_negative."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[3] x) => (bool[3] y) {
    y = IsInf <detect_positive = 0> (x)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.array([np.inf, 5, -np.inf], "float32")
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y, x == -np.inf, err_msg="an infinity of the ignored sign was found")

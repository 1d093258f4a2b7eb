# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's NonMaxSuppression selects nothing when its limit is an input"
# credit = "Found by ONNX's node case test_nonmaxsuppression_two_batches"
# expected = "Two boxes that do not overlap are both selected."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "no box was selected"
# ///
"""The frontend reads max_output_boxes_per_class only from a constant, and else takes 0."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[1,2,4] boxes, float[1,1,2] scores, int64[1] most) => (int64[2,3] chosen) {
    chosen = NonMaxSuppression (boxes, scores, most)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

boxes = np.array([[[0, 0, 1, 1], [5, 5, 6, 6]]], "float32")
scores, most = np.array([[[0.4, 0.8]]], "float32"), np.array([2], "int64")
chosen = vm["main"](*map(tvm.runtime.tensor, (boxes, scores, most))).numpy()
np.testing.assert_array_equal(chosen[:, 2], [1, 0], err_msg="no box was selected")

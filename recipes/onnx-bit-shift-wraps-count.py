# /// script
# dependencies = ["onnx>=1.24"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's BitShift wraps a count that is out of range"
# credit = "Found by tvmrepro hunt"
# expected = "Since opset 28, a shift by the whole width or more gives 0."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "bits survived a shift past the width"
# ///
"""The count goes to the CPU as it is, which keeps only its lowest bits."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 28]>
main (uint64[1] x, uint64[1] count) => (uint64[1] y) {
    y = BitShift <direction = "LEFT"> (x, count)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x, count = np.array([5], "uint64"), np.array([65], "uint64")
y = vm["main"](tvm.runtime.tensor(x), tvm.runtime.tensor(count)).numpy()
np.testing.assert_array_equal(y, 0, err_msg="bits survived a shift past the width")

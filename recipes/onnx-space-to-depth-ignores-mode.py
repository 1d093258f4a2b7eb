# /// script
# dependencies = ["onnx>=1.24"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's SpaceToDepth ignores its mode"
# credit = "Found by tvmrepro hunt"
# expected = "In the mode CRD, the values of each channel stay together."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "the channels were interleaved"
# ///
"""The frontend always orders the channels as DCR does."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 28]>
main (float[1,2,2,2] x) => (float[1,8,1,1] y) {
    y = SpaceToDepth <blocksize = 2, mode = "CRD"> (x)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.arange(8, dtype="float32").reshape(1, 2, 2, 2)
y = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_array_equal(y.ravel(), x.ravel(), err_msg="the channels were interleaved")

# /// script
# dependencies = ["onnx"]
#
# [tool.tvmrepro]
# format = 1
# title = "ONNX's BatchNormalization swaps the weights of its running mean"
# credit = "Found by tvmrepro hunt"
# expected = "The running mean keeps the share of its old value that momentum gives."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "momentum weighed the wrong mean"
# ///
"""To ONNX momentum is the old value's weight, and to Relax it is the batch's."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
main (float[2,1] x) => (float[1] mean)
    <float[1] one = {1}, float[1] zero = {0}, float[1] old_mean = {100}>
{
    y, mean, variance = BatchNormalization <training_mode = 1, momentum = 0.75>
        (x, one, zero, old_mean, one)
}
""")
onnx.checker.check_model(model, full_check=True)
vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())

x = np.array([[10], [30]], "float32")
mean = vm["main"](tvm.runtime.tensor(x)).numpy()
wanted = 0.75 * 100 + 0.25 * x.mean(axis=0)
np.testing.assert_allclose(mean, wanted, 1e-5, err_msg="momentum weighed the wrong mean")

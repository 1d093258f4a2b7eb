# /// script
# dependencies = ["onnx", "onnxruntime"]
# ///
import numpy as np
import onnx
import onnxruntime
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
g (float[3] x) => (bool[3] y) { y = IsInf <detect_negative = 0> (x) }
""")
mod = from_onnx(model)
vm = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
x = np.float32([-np.inf, 0, np.inf])
want = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]
got = vm["main"](tvm.runtime.tensor(x)).numpy()
print(got, want)

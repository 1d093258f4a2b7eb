"""Imported by a fork server. TVM, LLVM and onnxruntime set much up at their first use."""

import numpy as np
import onnx

from tvmrepro.guest.models import on_vm
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.reply import Reporter

# Its kernel is not parallel. A fork cannot use the threads of its parent.
_TEXT = '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Add(x, x) }'

_network = OnnxNetwork(onnx.parser.parse_model(_TEXT), {"x": np.random.rand(2).astype("f")}, {})
_network.complaint()
_network.answer()
on_vm.run_on_tvm(_network, Reporter(lambda _: None))

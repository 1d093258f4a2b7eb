"""Scripts in the forms that reporters write, with the operator at fault on TVM 0.27."""

TORCH_HEAD = """
import numpy as np, torch, tvm
import torch.nn.functional as F
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program, from_fx

x = torch.randn(2, 3, 4, 4)

def module(forward, **layers):
    model = type("M", (nn.Module,), {"forward": forward})()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model.eval()

def run(mod, *tensors, weights=()):
    vm = relax.VirtualMachine(tvm.compile(mod, target="llvm"), tvm.cpu())
    out = vm["main"](*[tvm.runtime.tensor(each.numpy()) for each in tensors], *weights)
    return (out if hasattr(out, "numpy") else out[0]).numpy()
"""

TORCH = {
    "control_first": (
        "aten.add.Tensor",
        """
for forward in (lambda s, x: x - 1, lambda s, x: torch.add(s.w, x, alpha=2).tanh()):
    model = module(forward, w=nn.Parameter(torch.ones(4)))
    mod = from_exported_program(torch.export.export(model, (x,)), keep_params_as_input=True)
    mod, params = relax.frontend.detach_params(mod)
    print("torch:", model(x).detach().numpy().ravel()[:4])
    print("TVM:", run(mod, x, weights=params["main"]).ravel()[:4])
""",
    ),
    "error_for_a_dynamic_size": (
        "aten.upsample_nearest2d.vec",
        """
model = module(lambda s, x: F.interpolate(x.relu(), size=(x.size(2) * 2, 4)))
program = torch.export.export(model, (x,), dynamic_shapes=[{2: torch.export.Dim.AUTO}])
try:
    from_exported_program(program.run_decompositions())
except Exception as error:
    print("[REPRODUCED]", error)
""",
    ),
    "unsupported": (
        "aten.logcumsumexp.default",
        """
from_exported_program(torch.export.export(module(lambda s, x: x.relu().logcumsumexp(1)), (x,)))
""",
    ),
    "traced": (
        "torch.add",
        """
def forward(s, x):
    a, b = s.relu(x.neg()).chunk(2, 0)
    return torch.add(a, b, alpha=2).view(a.size(0), -1)

model = module(forward, relu=nn.ReLU(inplace=True))
got = run(from_fx(torch.fx.symbolic_trace(model), [(x.shape, "float32")]), x)
print("max abs diff:", np.abs(got - model(x).numpy()).max())
""",
    ),
    "accepted_though_torch_refuses": (
        "torch.Tensor.squeeze",
        """
model = module(lambda s, x: x.squeeze((7, 8)))
try:
    wanted = model(x).shape
except IndexError:
    wanted = None
got = run(from_fx(torch.fx.symbolic_trace(model), [(x.shape, "float32")]), x).shape
assert got == wanted
""",
    ),
    "own_mistake_beside_a_faulty_model": (
        None,
        """
info = [(x.shape, "float32")]
sound = from_fx(torch.fx.symbolic_trace(module(lambda s, x: x.relu())), info)
faulty = from_fx(torch.fx.symbolic_trace(module(lambda s, x: x.flip(1, 2))), info)
print("max abs diff:", np.abs(run(sound, x) - x.numpy()).max())
""",
    ),
}

ONNX_HEAD = """
import numpy as np, onnx, onnxruntime, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

def make(body, result="float[3]"):
    head = '<ir_version: 8, opset_import: ["" : 18]>'
    return onnx.parser.parse_model(f"{head} g (float[3] x) => ({result} y) {{ {body} }}")

def load(mod):
    mod = relax.transform.LegalizeOps()(relax.transform.DecomposeOpsForInference()(mod))
    return relax.VirtualMachine(relax.build(mod, "llvm"), tvm.cpu())

def both(model, vm, *values):
    x = np.float32(values)
    vm.set_input("main", tvm.runtime.tensor(x))
    vm.invoke_stateful("main")
    got = vm.get_outputs("main").numpy()
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    print("ORT:", wanted)
    print("TVM:", got)
    return np.array_equal(got, wanted, equal_nan=True)

IS_INF = "a = Neg (x) y = IsInf <detect_negative = 0> (a)"
"""

ONNX = {
    "imported_first_and_asserted_last": (
        "IsInf",
        """
models = [make(IS_INF, "bool[1]"), make("y = Abs (x)")]
vms = [load(mod) for mod in list(map(from_onnx, models))]
same = [both(*pair, first, 0, 1) for pair in zip(models, vms) for first in (1, np.inf, 2)]
assert all(same), "TVM differs"
""",
    ),
    "unspecified_nan": (
        "Relu",
        """
model = make("a = Neg (x) y = Relu (a)")
both(model, load(from_onnx(model)), np.nan, 1, 2)
""",
    ),
    "invalid_model": (
        "Transpose",
        """from_onnx(make("a = Neg (x) y = Transpose <perm = [1, 0]> (a)"))""",
    ),
}

"""The memory planner does not treat vm.builtin.reshape as an alias."""

import numpy as np
import tvm
from tvm import relax

TensorTy = getattr(relax, "TensorStructInfo", None) or relax.TensorType
ty = TensorTy((6,), "float32")
kw = {"sinfo_args" if hasattr(relax, "TensorStructInfo") else "ty_args": ty}

bb = relax.BlockBuilder()
x = relax.Var("x", ty)
with bb.function("main", [x]):
    twice = bb.emit(relax.op.add(x, x))
    view = bb.emit(
        relax.op.call_pure_packed("vm.builtin.reshape", twice, relax.ShapeExpr([6]), **kw)
    )
    square = bb.emit(relax.op.multiply(x, x))
    bb.emit_func_output(bb.emit(relax.op.add(view, square)))
Mod = bb.get()

vm = relax.VirtualMachine(tvm.compile(Mod, target="llvm"), tvm.cpu())
v = np.arange(6, dtype="float32")
np.testing.assert_allclose(vm["main"](tvm.runtime.tensor(v)).numpy(), 2 * v + v * v)

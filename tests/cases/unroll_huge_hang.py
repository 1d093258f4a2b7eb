"""An explicitly unrolled loop with a huge extent: compile should finish or refuse. Memory grows."""

import tvm
from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def fill(out: T.Buffer((8,), "int32")):
    for i in T.unroll(1000000000):
        out[i % 8] = i


print("compiling", flush=True)
try:
    tvm.compile(fill, target="llvm")
except RuntimeError as err:
    assert "unroll" in str(err).lower(), err

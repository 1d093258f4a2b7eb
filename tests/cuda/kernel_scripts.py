"""Scripts that build for CUDA, for the tests with a card and for those without."""

_OPERATOR = """\
import numpy as np
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor({shape}, "{dtype}")):
    return R.{call}

built = tvm.compile(tvm.IRModule({{"main": main}}), {target})
"""
RUN = """\
ones = tvm.runtime.tensor(np.ones({shape}, "{dtype}"), tvm.{device}())
result = relax.VirtualMachine(built, tvm.{device}())["main"](ones).numpy()
"""
_KERNEL = """\
import tvm
from tvm.script import tirx as T

@T.prim_func(s_tir=True)
def scatter(a: T.Buffer((32,), "float32"), at: T.int64):
    for i in T.thread_binding({threads}, "threadIdx.x"):
{body}

built = tvm.compile(scatter, "cuda")
"""


def operator(call, shape=(8,), dtype="float32", target='"cuda"', *, run=False):
    device = "cpu" if "llvm" in target else "cuda"
    text = _OPERATOR + RUN * run
    return text.format(call=call, shape=shape, dtype=dtype, target=target, device=device)


def kernel(*lines, threads=32):
    return _KERNEL.format(threads=threads, body="\n".join(" " * 8 + each for each in lines))


DOES_NOT_COMPILE = operator("round(v)", dtype="float16")
TOO_TALL = operator("cumprod(v, axis=1)", (70000, 1), run=True)
"""Up to 0.26."""
HEALTHY = operator("exp(v)", run=True) + "np.testing.assert_allclose(result, np.e, 1e-5)\n"
FOR_THE_CPU = HEALTHY.replace('"cuda"', '"llvm"').replace("tvm.cuda()", "tvm.cpu()")
OUT_OF_BOUNDS = kernel("a[at * i] = T.float32(1)") + (
    'a = tvm.runtime.empty((32,), "float32", tvm.cuda())\nbuilt(a, 2**34)\n'
)

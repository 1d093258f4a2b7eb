import numpy as np
import tvm
from tvm import te

A = te.placeholder((6,), "float32")
B = te.compute((6,), lambda i: A[i] / 3 * 7 + 0.1)
kernel = tvm.compile(te.create_prim_func([A, B]), target="llvm")
a = np.linspace(0.1, 2, 6).astype("float32")
b = tvm.runtime.tensor(np.zeros_like(a))
kernel(tvm.runtime.tensor(a), b)
out, ref = b.numpy(), a.astype("float64") / 3 * 7 + 0.1
print("bitwise equal:", np.array_equal(out, ref))
print("close:", np.allclose(out, ref))
print("has nan:", np.isnan(out).any())

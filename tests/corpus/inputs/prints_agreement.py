import numpy as np
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((3,), "float32")):
    return R.add(v, v)

mod = tvm.IRModule({"main": main})
vm = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
x = np.float32([1, 2, 3])
got = vm["main"](tvm.runtime.tensor(x)).numpy()
print("TVM:", got)
print("Expected:", x + x)
print("match:", np.array_equal(got, x + x))

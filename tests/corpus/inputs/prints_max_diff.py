import numpy as np
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((4,), "float32")):
    with R.dataflow():
        twice = R.add(v, v)
        alias = R.match_cast(twice, R.Tensor((4,), "float32"))
        square = R.multiply(v, v)
        total = R.add(alias, square)
        R.output(total)
    return total

mod = tvm.IRModule({"main": main})
vm = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
x = np.float32([1, 3, 5, 7])
got = vm["main"](tvm.runtime.tensor(x)).numpy()
want = 2 * x + x * x
print("max diff:", np.abs(got - want).max())

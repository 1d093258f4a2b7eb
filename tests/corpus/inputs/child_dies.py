import subprocess
import sys

CHILD = """
import numpy as np
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(a: R.Tensor((2,), "int32"), b: R.Tensor((2,), "int32")):
    return R.floor_divide(a, b)

mod = tvm.IRModule({"main": main})
vm = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
vm["main"](*(tvm.runtime.tensor(np.int32(each)) for each in ([4, 5], [2, 0])))
"""
with open("child.py", "w") as file:
    file.write(CHILD)
subprocess.run([sys.executable, "child.py"], check=True)

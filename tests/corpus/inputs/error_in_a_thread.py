import threading
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((6,), "float32")):
    return R.strided_slice(v, axes=[0], begin=[1], end=[4], strides=[-1])

mod = tvm.IRModule({"main": main})
threading.Thread(target=tvm.compile, args=(mod, "llvm")).start()

import unittest
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((6,), "float32")):
    return R.strided_slice(v, axes=[0], begin=[1], end=[4], strides=[-1])

mod = tvm.IRModule({"main": main})

class Slice(unittest.TestCase):
    def test_builds(self):
        tvm.compile(mod, "llvm")

if __name__ == "__main__":
    unittest.main()

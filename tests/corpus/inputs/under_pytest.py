import pytest
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((0, 5), "float32")):
    with R.dataflow():
        out = R.negative(R.permute_dims(v))
        R.output(out)
    return out

mod = tvm.IRModule({"main": main})

def test_prints():
    assert "permute_dims" in mod.script()

@pytest.mark.parametrize("target", ["llvm"])
def test_builds(target):
    tvm.compile(mod, target)

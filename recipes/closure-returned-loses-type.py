# /// script
# [tool.tvmrepro]
# format = 1
# title = "LambdaLift loses the type of a closure that a function returns"
# link = "https://github.com/apache/tvm/issues/17406"
# expected = "The lifted module builds, and gives the same values as NumPy."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "exception"
# pattern = 'type mismatch: expected R\.Tensor.*given R\.(Object|Any)'
# ///
"""The closure becomes an opaque object, so what it returns is no longer known to be a tensor."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(a: R.Tensor((3,), "float32"), b: R.Tensor((3,), "float32")):
        @R.function
        def make_scaler(k: R.Tensor((3,), "float32")) -> R.Callable(
            (R.Tensor((3,), "float32"),), R.Tensor((3,), "float32")
        ):
            @R.function
            def scale(t: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
                return R.multiply(t, k)

            return scale

        scaler = make_scaler(a)
        scaled = scaler(b)
        return R.subtract(scaled, a)


lifted = relax.transform.LambdaLift()(Module)
device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(lifted, guest.target())), device)

a, b = np.array([1, 2, 3], "float32"), np.array([4, 5, 6], "float32")
arguments = [tvm.runtime.tensor(each, device) for each in (a, b)]
vm.set_input("main", *arguments)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
np.testing.assert_allclose(result, a * b - a)

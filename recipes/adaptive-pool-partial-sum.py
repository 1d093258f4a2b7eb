# /// script
# [tool.tvmrepro]
# format = 1
# title = "Adaptive average pooling drops part of an uneven window"
# link = "https://github.com/apache/tvm/issues/20105"
# expected = "Each output is the mean of its whole window."
# needs = ["relax", "llvm"]
# devices = ["cpu", "rpc"]
# affected = ["0.25.0", "0.26.0"]
# fixed = ["0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "part of the window was dropped"
# ///
"""When only one axis divides evenly, the sum is set to zero at two levels of the loop nest."""

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

from tvmrepro import guest


@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((1, 1, 3, 2), "float32")):
        return R.nn.adaptive_avg_pool2d(v, output_size=(2, 1))


device = guest.device()
vm = relax.VirtualMachine(guest.load(relax.build(Module, guest.target())), device)

v = np.arange(1, 7, dtype="float32").reshape(1, 1, 3, 2)
argument = tvm.runtime.tensor(v, device)
vm.set_input("main", argument)
vm.invoke_stateful("main")
result = vm.get_outputs("main").numpy()
means = [v[0, 0, :2].mean(), v[0, 0, 1:].mean()]
np.testing.assert_allclose(result.ravel(), means, err_msg="part of the window was dropped")

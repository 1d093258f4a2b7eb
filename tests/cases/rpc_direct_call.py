"""Calling a dynamic-shape VM function directly over a loopback RPC session."""

import os
import tempfile

import numpy as np
import tvm
from tvm import relax, rpc
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor(("n", 4), "float32")):
        r = R.add(v, v)
        return r


if __name__ == "__main__":
    server = rpc.Server(host="127.0.0.1", port=19300, port_end=19400)
    try:
        with tempfile.TemporaryDirectory() as tmp:
            path = os.path.join(tmp, "double.so")
            tvm.compile(Mod, target="llvm").export_library(path)
            remote = rpc.connect("127.0.0.1", server.port)
            remote.upload(path)
        dev = remote.cpu()
        vm = relax.VirtualMachine(remote.load_module("double.so"), dev)
        v = np.ones((3, 4), "float32")
        arg = tvm.runtime.tensor(v, dev)

        vm.set_input("main", arg)
        vm.invoke_stateful("main")
        np.testing.assert_allclose(vm.get_outputs("main").numpy(), 2 * v)
        print("stateful call ok", flush=True)

        np.testing.assert_allclose(vm["main"](arg).numpy(), 2 * v)
    finally:
        server.terminate()

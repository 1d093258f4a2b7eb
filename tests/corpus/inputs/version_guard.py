import tvm

assert tvm.__version__.startswith("0.19"), "This needs TVM 0.19."
tvm.compile(tvm.IRModule())

import tvm

mod = tvm.IRModule()
del mod
tvm.compile(mod)

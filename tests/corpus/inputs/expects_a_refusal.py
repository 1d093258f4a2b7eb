from tvm import relax

v = relax.Var("v", relax.TensorType([3], "float32"))
try:
    relax.BlockBuilder().normalize(relax.op.sum(v, axis=2))
except ValueError:
    print("Refused, as expected.")
else:
    raise AssertionError("It was accepted.")

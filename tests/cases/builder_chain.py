import numpy as np
import tvm
from tvm import relax


def make_module():
    bb = relax.BlockBuilder()
    arg_0_kq81 = relax.Var("arg_0_kq81", relax.TensorType([5, 4], "float32"))
    arg_1_p0zt = relax.Var("arg_1_p0zt", relax.TensorType([4, 7], "float32"))
    arg_2_y6uw = relax.Var("arg_2_y6uw", relax.TensorType([3], "float32"))
    with bb.function("main", params=[arg_0_kq81, arg_1_p0zt, arg_2_y6uw]):
        with bb.dataflow():
            val_3_a7b1 = bb.emit(relax.op.matmul(arg_0_kq81, arg_1_p0zt))
            val_4_m2n9 = bb.emit(relax.op.strided_slice(val_3_a7b1, [1], [1], [6], [-1]))
            val_5_e1r4 = bb.emit(relax.op.exp(arg_2_y6uw))
            val_6_g9f3 = bb.emit_output((val_5_e1r4, val_4_m2n9, arg_2_y6uw))
        bb.emit_func_output(val_6_g9f3)
    return bb.get()


mod = make_module()
vm = relax.VirtualMachine(relax.build(mod, "llvm"), tvm.cpu())
data = [np.ones((5, 4), "float32"), np.ones((4, 7), "float32"), np.ones(3, "float32")]
results = vm["main"](*[tvm.runtime.tensor(each) for each in data])
print(results[0].numpy(), results[1].numpy())

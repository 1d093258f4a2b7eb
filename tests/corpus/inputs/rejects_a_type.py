import tvm
from tvm import te
for dtype in ["float32", "notatype"]:
    try:
        te.placeholder((2,), dtype)
        print(dtype, "accepted")
    except Exception as e:
        print(dtype, "rejected:", e)

import tvm
try:
    from tvm import relay
    have = True
except ImportError as e:
    print("relay not available:", e)
try:
    tvm.get_global_func("tvm.contrib.cudnn.conv2d.forward")
except Exception as e:
    print("no cudnn:", e)
print("done")

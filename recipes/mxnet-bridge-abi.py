# /// script
# dependencies = ["mxnet==1.9.1"]
#
# [tool.tvmrepro]
# format = 1
# title = "MXTVMBridge in MXNet's wheels passes garbage to a modern std::function"
# link = "https://github.com/apache/mxnet/issues/14030"
# expected = "The callback gets two arguments: the name WrapAsyncCall and a function."
# issue-repo = "apache/mxnet"
# needs-tvm = false
# devices = ["cpu"]
#
# [[tool.tvmrepro.signature]]
# kind = "wrong-result"
# message = "arguments arrive by value"
# ///
"""The wheel calls a std::function as GCC 4 did, by value. Since GCC 5 the callee takes references.

This builds the std::function by hand, so it needs neither TVM nor a compiler.
"""

import ctypes as c
import importlib.util
import os
import platform

if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
    raise ImportError("this needs MXNet's wheel for x86-64 Linux")


class TVMArgs(c.Structure):
    _fields_ = (("values", c.c_void_p), ("type_codes", c.c_void_p), ("count", c.c_int))


# On x86-64, a TVMArgs passed by value is on the stack, and a reference to one is in the second
# register. This invoker receives both, so it can tell which of them the caller filled in.
Invoker = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, TVMArgs)
Manager = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p, c.c_int)


class StdFunction(c.Structure):
    _fields_ = (("storage", c.c_void_p * 2), ("manager", Manager), ("invoker", Invoker))


def peek(address, kind):
    """Read memory that may not be mapped."""
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        memory.seek(address or 0)
        return kind.from_buffer_copy(memory.read(c.sizeof(kind)))


def unpack(get_args):
    """The count, type codes and name that a callee would find. The name alone can be luck."""
    try:
        args = get_args()
        name = peek(peek(args.values, c.c_void_p).value, c.c_char * 14).value
        return args.count, list(peek(args.type_codes, c.c_int * 2)), name
    except (OSError, ValueError, OverflowError):
        return "unreadable"


seen = {}


def invoke(_, reference, value):
    seen["by reference"] = unpack(lambda: peek(reference, TVMArgs))
    seen["by value"] = unpack(lambda: value)


folder = os.path.dirname(importlib.util.find_spec("mxnet").origin)
callback = StdFunction(manager=Manager(lambda *_: False), invoker=Invoker(invoke))
c.CDLL(os.path.join(folder, "libmxnet.so")).MXTVMBridge(c.byref(callback))

expected = (2, [11, 10], b"WrapAsyncCall")
cause = "arguments arrive by value" if seen["by value"] == expected else "arguments are lost"
assert seen["by reference"] == expected, f"{cause}: {seen}"

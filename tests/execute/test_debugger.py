"""Which frames of a debugger's backtrace are kept."""

from tvmrepro.execute.debugger import frames_that_matter


def test_gdb_frames_lose_the_interpreter_and_the_plumbing():
    log = """
#0  0x00007f01 in __pthread_kill_implementation () from /lib/libc.so.6
#1  0x00007f02 in abort () from /lib/libc.so.6
#2  0x00007f03 in add_compute_ () from /tmp/kernels.so
#3  0x00007f04 in ?? ()
#4  0x00007f05 in tvm::ffi::details::FunctionObjImpl<int>::SafeCall(void*) () from libtvm.so
#5  tvm::runtime::vm::VirtualMachineImpl::RunLoop (this=...) at vm.cc:800
#6  0x00007f06 in _PyEval_EvalFrameDefault () from libpython3.so
#7  0x00007f07 in main ()
"""
    assert frames_that_matter(log) == (
        "add_compute_",
        "tvm::runtime::vm::VirtualMachineImpl::RunLoop",
    )


def test_lldb_frames_are_read_alike():
    log = """
  * frame #0: 0x00007f01 kernels.so`add_compute_ + 97
    frame #1: 0x00007f02 libtvm.so`___lldb_unnamed_symbol123 + 5
    frame #2: 0x00007f03 libtvm.so`tvm::relax::Mutator::Visit(tvm::Expr const&) at a.cc:3:7 [opt]
    frame #3: 0x00007f04 libpython3.so`_PyObject_MakeTpCall(f=0x01) at call.c:214:18
"""
    assert frames_that_matter(log) == ("add_compute_", "tvm::relax::Mutator::Visit")

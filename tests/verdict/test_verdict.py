"""Signatures and frames, in memory."""

from multiprocessing.pool import RemoteTraceback

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.guest import raised as guest_raised
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.frames import function_name
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Outcome, Raised, StackFrame, Verdict
from tvmrepro.verdict.signature import Signature


def raised(message, log=""):
    stack = (StackFrame("script", "<module>", 3), StackFrame("tvm", "build"))
    return Outcome(1, log, raised=Raised("TVMError", ("RuntimeError",), message, stack))


@pytest.mark.parametrize(
    "trace",
    [
        "Traceback (most recent call last):\n  2: TVMFuncCall\n  1: tvm::a::Outer(int)\n"
        "        at /src/a.cc:4\n  0: void tvm::a::Inner<int>(int) const\n",
        "Traceback (most recent call last):\n"
        "  [bt] (1) /lib/libtvm.so(tvm::a::Outer(int)+0x1f) [0x7f]\n"
        "  [bt] (0) /lib/libtvm.so(tvm::a::Inner(int)+0x2) [0x7e]\n",
    ],
    ids=["2022", "2020"],
)
def test_frames_and_check_come_out_of_an_old_message(trace):
    noise = '  File "/src/a.cc", line 9\nTVMError: \n' + "-" * 60 + "\n"
    failure = describe(raised(trace + noise + "  Check failed: n > 0 (0 vs. 0) : empty"))
    assert failure.frames == ("tvm::a::Inner", "tvm::a::Outer")
    assert failure.message == "TVMError: Check failed: n > 0 (0 vs. 0) : empty"


def test_function_name_drops_types_and_arguments():
    symbol = "std::vector<int> tvm::(anonymous namespace)::F<A<B>, (C)1>::operator()(int) const"
    assert function_name(symbol) == "tvm::F::operator"


@settings(derandomize=True, max_examples=50, database=None)
@given(st.from_regex(r"(/[a-z0-9_.-]{1,8}){1,4}", fullmatch=True), st.integers(1), st.integers(1))
def test_signature_survives_paths_lines_and_addresses(folder, line, address):
    signature = Signature(message="at /project/src/vm.cc:12: bad object 0x55aa")
    outcome = raised(f"at {folder}/vm.cc:{line}:  bad object {address:#x}")
    assert judge(outcome, [signature]).verdict is Verdict.REPRODUCED
    assert (
        judge(raised(f"at {folder}/vm.cc:{line}: bad shape"), [signature]).verdict
        is Verdict.OTHER_FAILURE
    )


def test_clean_refusal_can_be_the_fix():
    judgement = judge(
        raised("not supported"), [Signature(signal="SIGSEGV")], [Signature(message="not sup")]
    )
    assert (judgement.verdict, judgement.failure) == (Verdict.PASSED, None)


def test_server_noise_is_not_a_crash_unless_the_connection_broke():
    log = "RuntimeError: Child process 7 exited unsuccessfully with error code -11"
    assert judge(Outcome(0, log)).verdict is Verdict.PASSED
    assert describe(raised("Check failed: x", log)).kind == "exception"
    assert describe(raised("code=kShutdown", log)).signal == "SIGSEGV"


def test_unreachable_server_is_not_tvm_s_fault():
    outcome = raised("Check failed: (sock.Connect(addr)) is false: Connect to 127.0.0.1:9 failed")
    assert judge(outcome).verdict is Verdict.NOT_APPLICABLE


def test_error_that_the_script_wraps_is_judged_and_told_apart_by_its_cause():
    stack = (StackFrame("script", "<module>", 3),)
    first, second = (
        judge(Outcome(1, raised=Raised("OSError", (), "no", stack, "", raised(text).raised, True)))
        for text in ("Divide by zero", "Bad shape")
    )
    assert first.verdict is Verdict.REPRODUCED
    assert not same_failure(first.failure, second.failure, Strictness.ONE_SCRIPT)


def test_segfault_of_a_child_is_reported_as_that():
    banner = "!!!!!!! Segfault encountered !!!!!!!"
    broken = Raised("BrokenProcessPool", ("BrokenProcessPool",), "terminated abruptly")
    assert describe(Outcome(1, banner, raised=broken)).signal == "SIGSEGV"
    assert describe(Outcome(245, banner)).signal == "SIGSEGV"
    assert judge(Outcome(1, raised=broken)).verdict is Verdict.OTHER_FAILURE


def test_stack_of_a_pool_s_worker_decides_whose_error_it_is():
    remote = RemoteTraceback('  File "/x/python/tvm/a.py", line 1, in build\nValueError: no\n')
    failed = ValueError("no")
    failed.__cause__ = remote
    seen = msgspec.convert(guest_raised.describe(failed, "script.py"), Raised)
    assert judge(Outcome(1, raised=seen)).verdict is Verdict.REPRODUCED


def error(message, frames=("tvm::F",), line=3):
    return Failure("exception", f"ValueError: {message}", None, frames, "ValueError", line=line)


MISMATCH = "Argument 0 type mismatch: expected R.Tensor((3,), dtype=float32), given R."


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (error("size 3 is not 4"), error("size 5 is not 9"), True),
        (error(MISMATCH + "Object"), error(MISMATCH + "Any"), True),
        (error("Divide by zero"), error("Reshape expects another shape"), False),
        (error("Divide by zero"), error("Divide by zero", line=9), False),
        (Failure("timeout", "slow"), Failure("memory", "large"), True),
        (
            Failure("signal", "", "SIGSEGV", ("tvm::A",)),
            Failure("signal", "", "SIGSEGV", ("tvm::B",)),
            False,
        ),
        (Failure("signal", "", "SIGSEGV"), Failure("signal", "", "SIGFPE"), False),
    ],
)
def test_derived_signature(first, second, same):
    assert (
        same_failure(first, second, Strictness.ONE_SCRIPT)
        is same_failure(second, first, Strictness.ONE_SCRIPT)
        is same
    )

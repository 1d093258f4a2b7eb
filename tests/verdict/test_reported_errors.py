"""Errors and crashes against the reports that quote them, in memory."""

from pathlib import Path

import pytest

from tvmrepro.importing.importer import import_report
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Caught, Failure, Outcome, Raised, StackFrame

CODE = "import tvm\ntvm.build()\n"
SCRIPT = StackFrame("script", "<module>", 1)


def error(kind, message, thrower="build", file="/x/tvm/driver/build.py"):
    origin = "native" if "::" in thrower else "tvm"
    stack = (SCRIPT, StackFrame(origin, thrower, 1, file)) if thrower else (SCRIPT,)
    return Raised(kind, (kind, "Exception"), message, stack)


def raising(*arguments, source="", **options):
    return Outcome(1, source=source, raised=error(*arguments, **options))


def crash(*functions, banner="Segfault encountered", line=", line 0"):
    frames = "".join(f'  File "<unknown>"{line}, in {each}\n' for each in functions)
    return Outcome(-11, f"!!!!!!! {banner} !!!!!!!\n{frames}")


def verdict(said, outcome, title="It fails", code=CODE):
    text = f"# {title}\n\n### Actual behavior\n\n{said}\n\n### Steps\n\n```python\n{code}```\n"
    Path("report.md").write_text(text)
    header = import_report("report.md", Path("out.py"), force=True).recipe.header
    return judge(outcome, header.signature, result=header.result).verdict.value


UNSUPPORTED = "The following operators are not supported for frontend ONNX: "
SCHEDULE = "ScheduleError: An error occurred in the schedule primitive '{}'.\nIR\nError message: {}"
GATHER = "Gather wants indices of an integer type, but found {}"
# What the report says, a failure that is its bug, and one that is not.
REPORTS = {
    "last name": (
        f"```\ntvm.error.OpNotImplemented: {UNSUPPORTED}Det\n```",
        raising("OpNotImplemented", UNSUPPORTED + "Det"),
        raising("OpNotImplemented", UNSUPPORTED + "Loop"),
    ),
    "assertion in TVM": (
        '```\n  File "/me/tvm/python/tvm/topi/nn/pool.py", line 9, in pool\nAssertionError\n```',
        raising("AssertionError", "", "pool"),
        raising("AssertionError", "", "conv"),
    ),
    "NumPy beneath TVM": (
        '```\n  File "/me/tvm/topi/pad.py", line 9, in pad\n'
        '  File "/env/numpy/core/a.py", line 2, in prod\nOverflowError: too large\n```',
        raising("OverflowError", "too large", "pad"),
        raising("OverflowError", "too large", "conv"),
    ),
    "banner of 2021": (
        f"```\nTVMError:\n{'-' * 60}\nAn error occurred during the execution of TVM.\n"
        "the stride of the window must be positive\n```",
        raising("TVMError", "the stride of the window must be positive"),
        raising("TVMError", "An error occurred during the execution of TVM.\nno such file"),
    ),
    "qualified name": (
        "ValueError: Cannot legalize the operator 'relax.take' yet",
        raising("ValueError", "Cannot legalize the operator 'take' yet"),
        raising("ValueError", "Cannot legalize the operator 'sum' yet"),
    ),
    "next line": (
        "```\nTVMError:\n\nthe stride of the window must be positive\n```",
        raising("ValueError", "In Op(relax.pool), the stride of the window must be positive"),
        raising("ValueError", "the size of the window must be known"),
    ),
    "schedule": (
        f"```\n{SCHEDULE.format('fuse', 'The loops are not in a chain')}\n```",
        raising("ScheduleError", SCHEDULE.format("fuse", "The loops are not in a chain")),
        raising("ScheduleError", SCHEDULE.format("reorder", "The loops are not in a chain")),
    ),
    "few words": (
        "IndexError: list index out of range",
        raising("IndexError", "list index out of range"),
        raising("IndexError", "list index out of range", ""),
    ),
    "few words and a stack": (
        "```\n  File \"tvm/relax/frontend/onnx/a.py\", line 9, in _impl_v13\nKeyError: 'axes'\n```",
        raising("KeyError", "'axes'", "_impl_v18"),
        raising("KeyError", "'axes'", "_parse_attr"),
    ),
    "wrapper": (
        "```\nRPCError: Error caught from RPC call:\n[10:00:01] /a/vm.cc:9: no such storage\n```",
        raising("RPCError", "RPCError: Error caught from RPC call:\nno such storage"),
        raising("RPCError", "RPCError: Error caught from RPC call:\nno such file"),
    ),
    "aside": (
        "ValueError: the axis is repeated\n\nAn unrelated one:\n\n```\nKeyError: 'pads'\n```",
        raising("ValueError", "the axis is repeated"),
        raising("KeyError", "'pads'"),
    ),
    "renamed type": (
        "```\nTVMError: Expected TensorStructInfo, got an NDArray with relax.ShapeStructInfo\n```",
        raising("TypeError", "Expected TensorType, got an Tensor with relax.ShapeType"),
        raising("TypeError", "Expected a tuple"),
    ),
    "reworded": (
        '```\n  File "a.cc", line 9, in tvm::relax::InferTake(Call)\n'
        f"ValueError: {GATHER.format('float32')}\n```",
        raising("ValueError", "Gather wants indices of int32 or int64", "tvm::relax::InferTake()"),
        raising("ValueError", "Gather wants indices of int32 or int64", "tvm::relax::Fold()"),
    ),
    "error, then a crash": (
        "```\nerror: the axis is repeated\nSegmentation fault (core dumped)\n```",
        crash("tvm::Report()"),
        raising("DiagnosticError", "error: the axis is repeated"),
    ),
    "condition of any check": (
        "```\nInternalError: Check failed: (it != map_.end()) is false: no buffer for it\n```",
        raising("InternalError", "Check failed: (found) is false: no buffer for it"),
        raising("InternalError", "Check failed: (it != map_.end()) is false: unknown device"),
    ),
    "debugger's stack": (
        "```\nProgram received signal SIGSEGV\n#0  0x7f in tvm::tir::Pool::Free at a.cc:9\n```",
        crash("tvm::tirx::Pool::Free(int)"),
        crash("tvm::relax::Planner::Visit()"),
    ),
}


@pytest.mark.parametrize(("said", "same", "other"), REPORTS.values(), ids=REPORTS)
def test_signature_singles_out_the_bug(said, same, other):
    assert (verdict(said, same), verdict(said, other)) == ("reproduced", "other-failure")
    assert verdict(said, Outcome(0)) == "passed"


def test_error_in_the_title_is_the_signature():
    title = "[Bug] KeyError: 'pads' when importing a pool"
    assert verdict("See above.", raising("KeyError", "'pads'"), title) == "reproduced"
    assert verdict("See above.", raising("KeyError", "'axes'"), title) == "other-failure"


def test_check_in_the_title_is_the_signature():
    title = "[Bug] Check failed: (rank > 0) when pooling"
    outcomes = (raising("E", f"Check failed: ({each}) is false") for each in ("rank > 0", "ok"))
    assert [verdict("See above.", each, title) for each in outcomes] == [
        "reproduced",
        "other-failure",
    ]


def test_error_that_the_script_itself_raises_is_its_check_of_a_result():
    code = f"{CODE}if 1:\n    raise RuntimeError(f'The two builds disagree: {{1}}')\n"
    failed = raising("AssertionError", "", "")
    assert verdict("RuntimeError: The two builds disagree: 3", failed, code=code) == "reproduced"


def test_one_function_s_reworded_check_is_the_same_failure():
    def thrown(message):
        return Failure("exception", f"E: {message}", None, ("tvm::VM::Emit",), "E", line=3)

    old = thrown("cannot lower this operator now")
    assert same_failure(
        old, thrown("cannot emit this operator; run a pass that removes it"), Strictness.ONE_SCRIPT
    )
    assert not same_failure(old, thrown("the register is unset"), Strictness.ONE_SCRIPT)


@pytest.mark.parametrize(
    ("fate", "message", "expected"),
    [
        ("handled", "the axis is repeated", "reproduced"),
        ("ignored", "the axis is repeated", "reproduced"),
        ("thread", "the axis is repeated", "reproduced"),
        ("handled", "something else", "other-failure"),
        ("thread", "something else", "other-failure"),
        ("expected", "something else", "passed"),
        ("ignored", "something else", "other-failure"),
    ],
)
def test_error_that_did_not_end_the_script(fate, message, expected):
    outcome = Outcome(0, caught=(Caught(error("ValueError", message), fate),))
    assert verdict("ValueError: the axis is repeated", outcome) == expected


def test_caught_error_is_known_by_what_the_script_printed_of_it():
    outcome = Outcome(0, caught=(Caught(error("TypeError", GATHER.format("f32")), "handled"),))
    assert (
        verdict(f"```\nORT: ok\nTVM failed: {GATHER.format('f32')}\n```", outcome) == "reproduced"
    )


def test_error_that_a_child_process_printed_counts_unless_the_script_recites_it():
    said = "InternalError: the storage was never allocated"
    assert verdict(said, Outcome(0, said)) == "reproduced"
    assert verdict(said, Outcome(0, said, f"print({said!r})")) == "passed"


@pytest.mark.parametrize("number", [9, 15])
def test_kill_from_outside_is_not_the_bug(number):
    assert judge(Outcome(-number)).verdict.value == "error"
    assert judge(Outcome(-number, limit="timeout")).verdict.value == "reproduced"


def test_crash_in_the_reference_is_not_tvm_s():
    stack = (SCRIPT, StackFrame("other", "run", 1, "/x/site-packages/onnxruntime/capi/a.py"))
    assert judge(Outcome(-11, fault_stack=stack)).verdict.value == "other-failure"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("assert found >= (0, 30)\nfound = parse(tvm.__version__)", "other-failure"),
        ("assert tvm.cuda(0).exist, 'no GPU'", "not-applicable"),
        ("assert got == 3, 'this version is wrong'", "reproduced"),
    ],
)
def test_guard_is_no_wrong_result(source, expected):
    assert judge(raising("AssertionError", "", "", source=source)).verdict.value == expected


def test_function_that_never_existed_is_the_script_s_slip_and_one_that_did_is_not():
    source = "vm['{}']()\n@R.function\ndef encode(): ...\n@T.prim_func\ndef pad(): ..."
    slip, lost = (
        judge(raising("AttributeError", f"Module has no function '{n}'", source=source.format(n)))
        for n in ("encoder", "encode")
    )
    assert (slip.verdict.value, lost.verdict.value) == ("other-failure", "reproduced")
    assert "has encode, pad" in slip.reason


def test_keyword_of_another_release_is_not_the_bug():
    message = "call_tir() got an unexpected keyword argument 'out_sinfo'"
    ours, inside = (raising("TypeError", message, source=s) for s in ("f(a, out_sinfo=b)", "f(a)"))
    assert (judge(ours).verdict.value, judge(inside).verdict.value) == (
        "not-applicable",
        "reproduced",
    )


def test_clean_refusal_is_warned_of_and_a_failure_in_a_pass_is_not():
    assert judge(raising("ValueError", "Axes repeat", file="/x/tvm/relax/op/a.py")).warnings
    assert not judge(raising("ValueError", "Axes repeat", file="/x/tvm/ir/transform.py")).warnings


@pytest.mark.parametrize(
    "message",
    [
        *(f"{gpu} runtime is not linked into this build" for gpu in ("ROCm", "Vulkan", "Metal")),
        "Device API opencl is not enabled.",
        "Cannot find CUDA path",
        "Cannot find CUDA headers in /usr/local/cuda.",
        "Cannot find ROCm path",
        "Failed to compile CUDA with NVRTC because the `cuda-bindings` package is not available.",
        "libcudart.so.13: cannot open shared object file",
        "Vulkan Error, code=-9: VK_ERROR_INCOMPATIBLE_DRIVER",
    ],
)
def test_missing_gpu_stack_is_never_the_bug_even_if_the_report_quotes_it(message):
    assert verdict(f"RuntimeError: {message}", raising("RuntimeError", message)) == "not-applicable"


@pytest.mark.parametrize(
    "outcome",
    [
        crash("__restore_rt", "tvm::Inner()", "tvm::Outer()", "PyEval_EvalCode"),
        crash("tvm::Outer()", "tvm::Inner()", banner="TVM FFI encountered a Segfault", line=""),
        crash("PyEval_EvalCode", "tvm::Outer()", "tvm::Inner()"),
        crash("tvm::Outer()", "tvm::Inner()", "__restore_rt"),
    ],
    ids=["2026", "0.21", "September 2025", "September 2025, cut at the FFI"],
)
def test_stack_is_innermost_first_in_every_era(outcome):
    assert describe(outcome).frames == ("tvm::Inner", "tvm::Outer")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("return code: -11", "reproduced"),
        ("returncode=-6", "other-failure"),
        ("ModuleNotFoundError: No module named 'tvm.relay'\nreturn code: 1", "other-failure"),
        ("return code: 0", "passed"),
    ],
)
def test_crash_that_the_script_runs_in_a_child(log, expected):
    assert verdict("Segmentation fault", Outcome(0, log, "import subprocess")) == expected


def test_script_that_leaves_out_its_gpu_step_has_not_passed():
    outcome = Outcome(0, "CUDA is not available", "print('CUDA is not available')")
    assert verdict("Segmentation fault", outcome) == "not-applicable"


@pytest.mark.parametrize(
    "line",
    [
        "TVM: FAILED ValueError {}",
        "TVM -> ValueError('{}')",
        "[tvm] crashed: {}",
        "error: {}",
        "{}",
        "TVM: InternalError: Check failed: (n == 2) is false: {}",
    ],
)
def test_error_is_found_however_the_script_printed_it(line):
    message = "The step of a slice must be positive"
    said = f"```\nORT: [1. 2.]\n{line.format(message)}\n```"
    outcomes = (raising("ValueError", message), raising("ValueError", "No axis"), Outcome(0))
    assert [verdict(said, each) for each in outcomes] == ["reproduced", "other-failure", "passed"]


def test_test_from_another_release_is_not_reproduced_for_a_rename():
    wrapper = raising("TypeError", "Mismatched type on argument #0", "get_static_type")
    awaited = raising("AssertionError", "Regex pattern did not match.", "")
    node = raising("TypeError", "DeclBuffer requires a data binding", "__init__")
    assert {judge(each).verdict.value for each in (wrapper, node)} == {"not-applicable"}
    assert judge(awaited).verdict.value == "other-failure"


def test_error_beside_the_crash_in_the_title_is_not_the_bug_unless_it_aborts():
    said = (
        "With one axis more I get the usual message:\n\n```\nValueError: the axis is repeated\n```"
    )
    refusal = raising("ValueError", "the axis is repeated")
    assert verdict(said, refusal, "Segfault in sum") == "other-failure"
    assert verdict(said, refusal, "SIGABRT in sum") == "reproduced"


def test_script_that_shows_nothing_is_about_the_failure_that_its_report_tells_of():
    said, title = "The import fails with a type mismatch.", "Shape gives int32 instead of int64"
    assert verdict(said, raising("TypeError", "operands differ"), title) == "reproduced"
    assert verdict(said, Outcome(0), title) == "passed"

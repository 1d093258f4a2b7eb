"""Two reports of one bug are grouped, and two bugs that fail alike are not."""

import itertools
import random
from dataclasses import replace

import pytest

from tvmrepro.verdict import duplicates as module
from tvmrepro.verdict.duplicates import Clues, at_odds, group, resemblance, shared_evidence
from tvmrepro.verdict.model import Failure

ALLOC = "tvm::runtime::memory::StorageObj::AllocTensor"
FOLD = ("tvm::arith::TryConstFold", "tvm::floormod")


def crash(*frames, signal="SIGSEGV", **clues):
    return Clues(Failure("signal", signal, signal, frames), **clues)


def error(text, frames=(), functions=(), exception="InternalError", **clues):
    message = f"{exception}: {text.splitlines()[0]}"
    failure = Failure("exception", message, None, frames, exception, text, functions=functions)
    return Clues(failure, **clues)


def wrong(detail="Not equal to tolerance rtol=1e-07, atol=0", **clues):
    return Clues(Failure("wrong-result", f"AssertionError: {detail}", detail=detail), **clues)


def zero(*callers, **clues):
    return error("Check failed: pb->value != 0 (0 vs. 0) : Divide by zero", FOLD + callers, **clues)


def undefined(name, **clues):
    return error(f"Check failed: (it != end) is false: Var {name} is not defined", FOLD, **clues)


def converter(exception, text, **clues):
    return error(text, (), ("_impl_v13", "_convert_operator"), exception, **clues)


def intrinsic(name):
    text = f"CodeGenVM cannot handle this intrinsic now:\nOp(relax.{name})"
    return error(text, ("tvm::relax::CodeGenVM::VisitExpr_",), diagnosed=True, suspects=("A",))


def launch(kernel, grid="1,70000,1"):
    sizes = f"grid=({grid}),  block=(1024,1,1)\n// func_name={kernel}"
    return error(f"CUDALaunch Error: CUDA_ERROR_INVALID_VALUE\n{sizes}")


SHAPE = "match_cast error, the shape does not match the specified constant"
HANG = Failure("timeout", "still running after 9 s")
ONE_BUG = {
    "a crash in one function": (crash(ALLOC), crash(ALLOC, "tvm::runtime::vm::Run")),
    "a namespace that moved": (crash(ALLOC), crash("tvm::runtime::StorageObj::AllocNDArray")),
    "a diagnosis on one side": (crash(ALLOC, culprit="A", diagnosed=True), crash(ALLOC)),
    "one kernel's division": (crash("floor_divide_compute_", signal="SIGFPE"),) * 2,
    "a generic check by one way": (zero("tvm::relax::A"),) * 2,
    "a generic check in one pass": (zero(culprit="A"),) * 2,
    "a generic check in one rule": (zero(culprit="A", rule="gpu.GEMV"),) * 2,
    "a rule that only one names": (zero(culprit="A", rule="gpu.GEMV"), zero(culprit="A")),
    "one operator's launch": (launch("cumprod_kernel"), launch("cumprod_kernel_1", "1,99000,1")),
    "a short check outside any pass": (zero(diagnosed=True),) * 2,
    "other names of variables": (undefined("lv3", culprit="A"), undefined("x", culprit="A")),
    "a wrong result with one fix": (wrong(fix="abcdef0123"), wrong(fix="abcdef0123456")),
    "a wrong result of one operator": (wrong(operator="Resize"),) * 2,
    "the very same case": (wrong(script="k"),) * 2,
    "a runaway pass": (Clues(HANG, culprit="A"), Clues(Failure("memory", "1G"), culprit="A")),
    "one fault, checked or crashed on": (
        wrong(culprit="A", complaint="Impure call lv1 inside a dataflow block"),
        crash(ALLOC, culprit="A", complaint="Impure call x inside a dataflow block"),
    ),
    "one fix of one operator": (wrong(fix="abc", operator="Pad"), zero(fix="abc", operator="Pad")),
    "an operator that is missing": (converter("OpNotImplemented", "Not supported: Det"),) * 2,
}
TWO_BUGS = {
    "NumPy's assertion": (wrong(),) * 2,
    "NumPy's assertion and a suspect": (wrong(suspects=("A",), fails_on=("1",)),) * 2,
    "a wrong result and two fixes": (wrong(fix="abc"), wrong(fix="def")),
    "a wrong result and two operators": (wrong(operator="Pad"), wrong(operator="Resize")),
    "two comparisons of IR": (
        Clues(Failure("exception", "ValueError: no", functions=("assert_structural_equal",))),
    )
    * 2,
    "two uses of one operator": (
        wrong(operator="Pad", use=("values", "mode")),
        wrong(operator="Pad", use=("values",)),
    ),
    "shapes and values": (wrong("shapes mismatch", operator="Pad"), wrong(operator="Pad")),
    "bare SIGFPEs": (crash(signal="SIGFPE"),) * 2,
    "SIGFPEs in any kernel": (crash("__tvm_ffi_shape_func", signal="SIGFPE"),) * 2,
    "SIGFPEs in main": (crash("main_compute_", signal="SIGFPE"),) * 2,
    "a kernel's bad pointers": (crash("add_compute_"),) * 2,
    "crashes under the VM": (crash("tvm::runtime::vm::VirtualMachineImpl::RunLoop"),) * 2,
    "crashes in a destructor": (crash("tvm::ffi::Object::DecRef"),) * 2,
    "the VM's check of a shape": (error(SHAPE, ("tvm::runtime::vm::Match",), diagnosed=True),) * 2,
    "one victim of two passes": tuple(crash(culprit="A", suspects=(x,)) for x in "BC"),
    "one check under two converters": tuple(
        error(SHAPE, FOLD, ("normalize", "emit", name)) for name in ("_gather", "_scatter")
    ),
    "two callers": (crash(ALLOC, "tvm::A"), crash(ALLOC, "tvm::B")),
    "a pass that was cleared": (crash(ALLOC, culprit="A"), crash(ALLOC, diagnosed=True)),
    "other releases": (crash(ALLOC, fails_on=("2",)), crash(ALLOC, passes_on=("2",))),
    "a generic check in two rules": tuple(zero(culprit="A", rule=x) for x in "BC"),
    "two operators' launches": (launch("cumprod_kernel"), launch("sort_kernel")),
    "two limits on a launch": (launch("sort_kernel"), launch("sort_kernel", "1,1,70000")),
    "any kernel's launch": (launch("main_kernel"),) * 2,
    "a generic check alone": (zero(),) * 2,
    "a generic check by two ways": (zero("tvm::relax::A"), zero("tvm::relax::B")),
    "a generic check in two passes": (zero("tvm::A", culprit="A"), zero("tvm::A", culprit="B")),
    "a generic check and two fixes": (zero("tvm::A", fix="abc"), zero("tvm::A", fix="def")),
    "two errors of one pass": (zero(culprit="A"), undefined("x", culprit="A")),
    "two faults of one pass": (
        wrong(culprit="A", complaint="Var x is not defined"),
        wrong(culprit="A", complaint="Impure call inside a dataflow block"),
    ),
    "any undefined variable": (wrong(culprit="A", complaint="Var n is not defined"),) * 2,
    "two intrinsics": (intrinsic("einsum"), intrinsic("unique")),
    "two missing operators": tuple(converter("Error", f"Not supported: {x}") for x in ("If", "Or")),
    "a slip in any converter": (converter("IndexError", "tuple index out of range"),) * 2,
    "one script's two failures": (wrong(script="k"), crash(script="k")),
    "bare hangs": (Clues(HANG),) * 2,
    "one large fix": (wrong(fix="abc"), crash(ALLOC, fix="abc")),
    "nothing known": (Clues(),) * 2,
}


@pytest.mark.parametrize("name", ONE_BUG)
def test_two_reports_of_one_bug_are_grouped(name):
    first, second = ONE_BUG[name]
    assert shared_evidence(first, second) and shared_evidence(second, first)
    assert group([first, second]) == group([second, first]) == [[0, 1]]


@pytest.mark.parametrize("name", TWO_BUGS)
def test_two_bugs_that_fail_alike_are_not(name):
    first, second = TWO_BUGS[name]
    assert shared_evidence(first, second) == shared_evidence(second, first) == ()
    assert group([first, second]) == [[0], [1]]


@pytest.mark.parametrize(("top", "resemble"), [("fused_take", True), ("memcpy", False)])
def test_a_crash_in_one_kernel_is_a_resemblance_and_one_in_libc_is_none(top, resemble):
    assert bool(resemblance(crash(top, "first"), crash(top, "second"))) == resemble


def test_the_evidence_is_named():
    clues = crash(ALLOC, culprit="A", fix="0123456789abcdef")
    assert shared_evidence(clues, clues) == (
        f"the SIGSEGV in {ALLOC}",
        "the pass A",
        "the fix 0123456789",
    )


def test_a_vague_report_joins_neither_of_two_bugs_in_any_order():
    reports = [crash(ALLOC), crash(ALLOC, culprit="A"), crash(ALLOC, culprit="B")]
    for order in itertools.permutations(reports):
        assert group(order) == [[0], [1], [2]]


def test_no_group_holds_two_that_are_at_odds_or_one_that_matches_no_other():
    choose = random.Random(0).choice
    for _ in range(100):
        many = [
            replace(
                choose([crash(ALLOC), zero("tvm::A"), wrong()]),
                diagnosed=choose([False, True]),
                culprit=choose([None, None, "A", "B"]),
                suspects=choose([(), (), ("A",), ("C",), ("A", "C")]),
                fix=choose([None, None, "abc", "def"]),
                **choose([{}, {"fails_on": ("1",)}, {"passes_on": ("1",)}]),
            )
            for _ in range(15)
        ]
        groups = group(many)
        assert sorted(itertools.chain(*groups)) == list(range(15))
        for members in groups:
            for one in members:
                others = [many[other] for other in members if other != one]
                assert not any(at_odds(many[one], other) for other in others)
                assert not others or any(shared_evidence(many[one], other) for other in others)


def test_many_bugs_behind_one_check_cost_a_bounded_number_of_comparisons(monkeypatch):
    calls = []
    monkeypatch.setattr(module, "at_odds", lambda *pair: calls.append(1) or at_odds(*pair))
    many = [zero("tvm::A", fix=f"{number // 2:07x}") for number in range(600)]
    assert group(many) == [[number, number + 1] for number in range(0, 600, 2)]
    assert len(calls) < 40 * len(many)

"""A reduced script must still show its failure under plain Python."""

import pytest

from tvmrepro.reduce.visible import Visible
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Caught, Comparison, Failure, Outcome, Raised, StackFrame

STACK = (StackFrame("script", "<module>", 1), StackFrame("tvm", "build"))
ERROR = Raised("InternalError", ("RuntimeError",), "Divide by zero", STACK)
CAUGHT = {"caught": (Caught(ERROR, "handled"),)}
ASSERTED = Raised("AssertionError", (), "", STACK[:1], deliberate=True)
ASSERTION = Failure("wrong-result", "AssertionError", exception="AssertionError", line=1)
GOT, WANTED = "[True, False, True] (bool, shape (3,))", "[False, False, True] (bool, shape (3,))"
APART = {"comparisons": (Comparison("values", "onnxruntime", GOT, WANTED),)}
BOTH = "[False False  True]\n[ True False  True]\n"


def visible(returncode, log, **facts):
    outcome = Outcome(returncode, log, "build()", **facts)
    return Visible(outcome, judge(outcome).failure or ASSERTION)


@pytest.mark.parametrize(
    ("facts", "needed", "too_little"),
    [
        (CAUGHT, "failed: Divide by zero\n", "failed\n"),
        (APART, "onnxruntime: [False False  True]\nTVM: [ True False  True]\n", "TVM: [ True]\n"),
        (APART, BOTH, "[ True False  True]\n"),
    ],
)
def test_the_lines_that_show_it_stay_and_others_may_go(facts, needed, too_little):
    original = visible(0, f"Starting\n{needed}Done\n", **facts)
    assert visible(0, needed, **facts).covers(original)
    assert not visible(0, f"Starting\n{too_little}Done\n", **facts).covers(original)


@pytest.mark.parametrize("facts", [CAUGHT, APART, {"caught": (Caught(ASSERTED, "handled"),)}])
def test_every_line_stays_where_none_is_known_to_show_it(facts):
    original = visible(0, "case 12\noh dear\n", **facts)
    assert visible(0, "case 1\noh dear\n", **facts).covers(original)
    assert not visible(0, "case 12\n", **facts).covers(original)


def test_a_caught_error_may_be_let_rise_but_not_become_a_bare_exit_code():
    printed = visible(0, "failed: Divide by zero", **CAUGHT)
    assert visible(1, "InternalError: Divide by zero", raised=ERROR).covers(printed)
    assert not visible(1, "", raised=ERROR).covers(visible(1, "Divide by zero", raised=ERROR))


def test_a_script_that_prints_the_same_on_a_healthy_tvm_shows_nothing():
    shown = visible(0, "MISMATCH\n", **APART)
    assert shown.differs_from(Outcome(0, "ok\n"))
    assert not shown.differs_from(Outcome(0, "MISMATCH\n"))

"""A reduced script must still show its failure under plain Python."""

from tvmrepro.reduce.visible import visible_parts
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Caught, Comparison, Outcome, Raised, StackFrame

STACK = (StackFrame("script", "<module>", 1), StackFrame("tvm", "build"))
ERROR = Raised("InternalError", ("RuntimeError",), "Divide by zero", STACK)


def visible(returncode, log, **facts):
    outcome = Outcome(returncode, log, "build()", **facts)
    return visible_parts(outcome, judge(outcome).failure)


def test_caught_error_must_stay_printed_or_be_let_rise():
    caught = (Caught(ERROR, "handled"),)
    printed = visible(0, "failed: Divide by zero", caught=caught)
    assert visible(1, "", raised=ERROR) >= printed > visible(0, "", caught=caught)


def test_results_that_differ_must_both_stay_printed():
    apart = (Comparison("values", "torch", "[0.5, 7.0] (float32, shape (2,))", "[0.5, nan] (f)"),)
    logs = ("[0.5 7. ] [0.5 nan]", "[0.5 7. ]", "")
    assert [visible(0, log, comparisons=apart) for log in logs] == [
        {"got", "wanted"},
        {"got"},
        set(),
    ]

"""How a check that TVM or a reference cut short is judged."""

from dataclasses import replace

import pytest

from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, ModelSeen, Outcome, Raised, StackFrame

TIMED_OUT = Outcome(-9, limit="timeout", limit_text="still running after 120 s", seconds=120)
CRASHED = Outcome(-8)


def raised(origin):
    stack = (StackFrame("script", "<module>"), StackFrame(origin, "f"))
    return Outcome(1, raised=Raised("KeyError", ("KeyError",), "'x'", stack))


@pytest.mark.parametrize(
    ("outcome", "seen", "verdict"),
    [
        (TIMED_OUT, ModelSeen("run", reference_seconds=0.5), "unchecked"),
        (TIMED_OUT, ModelSeen("run", reference_seconds=0.001), "reproduced"),
        (TIMED_OUT, ModelSeen("compile", reference_seconds=0.5), "reproduced"),
        (CRASHED, ModelSeen("run"), "reproduced"),
        (CRASHED, ModelSeen("reference"), "unchecked"),
        (CRASHED, ModelSeen("load"), "error"),
        (CRASHED, ModelSeen("run", complaint="not sorted"), "other-failure"),
        (raised("tvm"), ModelSeen("import"), "reproduced"),
        (raised("tvm"), ModelSeen("import", refusal="onnxruntime: no"), "other-failure"),
        (raised("other"), ModelSeen("run"), "error"),
        (Outcome(0), ModelSeen("load"), "error"),
    ],
)
def test_only_a_failure_of_tvms_on_a_valid_model_is_reproduced(outcome, seen, verdict):
    assert judge(replace(outcome, model=seen)).verdict.value == verdict


def test_a_wrong_result_is_not_the_crash_that_is_looked_for():
    outcome = Outcome(0, model=ModelSeen("done", "wrong", "y is wrong"))
    assert judge(outcome).verdict.value == "reproduced"
    crash = Failure("signal", "SIGFPE", signal="SIGFPE")
    assert judge(outcome, reference=crash).verdict.value == "other-failure"

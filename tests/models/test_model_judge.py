"""How a check that TVM or a reference cut short is judged."""

from dataclasses import replace

import msgspec
import pytest

from tvmrepro.guest.models.reply import Finding, Reply
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Outcome, Raised, StackFrame

TIMED_OUT = Outcome(-9, limit="timeout", limit_text="still running after 120 s", seconds=120)
CRASHED = Outcome(-8)
RIGHT, DOUBT, WRONG = (Finding(kind, f"It is {kind}") for kind in ("right", "unchecked", "wrong"))


def replied(outcome, *replies):
    return replace(outcome, model_replies=msgspec.to_builtins(replies))


def raised(origin):
    stack = (StackFrame("script", "<module>"), StackFrame(origin, "f"))
    return Outcome(1, raised=Raised("KeyError", ("KeyError",), "'x'", stack))


@pytest.mark.parametrize(
    ("outcome", "reply", "verdict"),
    [
        (replace(TIMED_OUT, progress=(2, 119.8)), Reply("run"), "unchecked"),
        (replace(TIMED_OUT, progress=(2, 3)), Reply("run"), "reproduced"),
        (TIMED_OUT, Reply("run"), "unchecked"),
        (replace(TIMED_OUT, progress=(2, 3)), Reply("compile"), "reproduced"),
        (replace(TIMED_OUT, progress=(2, 70)), Reply("compile"), "unchecked"),
        (replace(TIMED_OUT, progress=(119, 119)), Reply("import"), "unchecked"),
        (CRASHED, Reply("run"), "reproduced"),
        (CRASHED, Reply("reference"), "unchecked"),
        (CRASHED, Reply("load"), "error"),
        (CRASHED, Reply("run", complaint="not sorted"), "other-failure"),
        (raised("tvm"), Reply("import"), "reproduced"),
        (raised("tvm"), Reply("import", refusal="onnxruntime: no"), "other-failure"),
        (raised("other"), Reply("run"), "error"),
        (Outcome(0), Reply("load"), "error"),
        (Outcome(0), Reply("done", [RIGHT, RIGHT]), "passed"),
        (Outcome(0), Reply("done", [DOUBT, RIGHT]), "unchecked"),
        (Outcome(0), Reply("done", [RIGHT, DOUBT, WRONG]), "reproduced"),
        (CRASHED, Reply("run", [RIGHT]), "reproduced"),
        (CRASHED, Reply("reference", [RIGHT]), "unchecked"),
        (CRASHED, Reply("reference", [WRONG]), "reproduced"),
    ],
)
def test_only_a_failure_of_tvms_on_a_valid_model_is_reproduced(outcome, reply, verdict):
    assert judge(replied(outcome, reply)).verdict.value == verdict


def test_a_wrong_result_is_not_the_crash_that_is_looked_for():
    outcome = replied(Outcome(0), Reply("done", [WRONG]))
    assert judge(outcome).verdict.value == "reproduced"
    crash = Failure("signal", "SIGFPE", signal="SIGFPE")
    assert judge(outcome, reference=crash).verdict.value == "other-failure"


def test_a_reply_that_the_models_code_made_up_is_no_verdict():
    outcome = Outcome(0, model_replies=({"stage": "done", "findings": "right"},))
    assert judge(outcome).verdict.value == "error"

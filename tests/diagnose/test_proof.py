"""How many runs a cure needs, for baselines whose runs are replayed from a list."""

from dataclasses import replace

import pytest

from tvmrepro.execute.baseline import Baseline
from tvmrepro.repeats import Tally
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict

CRASH = Failure("signal", "SIGSEGV", "SIGSEGV")


class Replayed:
    """Stands for both the case and its forks. `X` is a crash."""

    shared = None

    def __init__(self, signs):
        self.left = list(signs)

    def sharing(self, _folder):
        return self

    def execute(self, _case, _extra):
        return Outcome(-11 if self.left.pop(0) == "X" else 0)

    def judge(self, outcome):
        if outcome.returncode:
            return Judgement(Verdict.REPRODUCED, "", CRASH)
        return Judgement(Verdict.PASSED, "")


def baseline(tally, signs="", failure=CRASH):
    runs, first = Replayed(signs), Outcome(-11)
    return Baseline(runs, runs, True, runs.judge(first), failure, first, tally, True, 1, 1)


@pytest.mark.parametrize(
    ("tally", "passes"), [(Tally(15), 3), (Tally(8), 3), (Tally(1), 13), (Tally(4, 4), 11)]
)
def test_the_less_steady_a_failure_is_known_to_be_the_more_passes_a_cure_needs(tally, passes):
    assert baseline(tally).passes_for_cure == passes


def test_a_steady_script_that_cannot_be_forked_needs_only_three_fresh_passes():
    assert replace(baseline(Tally(4)), forks_fail_alike=False).passes_for_cure == 3


def test_a_model_that_fails_half_the_time_is_not_cured_by_three_lucky_runs():
    found = baseline(Tally(1), ".X.X.X.").sampled()
    assert found.tally == Tally(4, 4) and 0.5**found.passes_for_cure < 0.01
    assert 0.5**found.tries_to_fail_again < 0.01


def test_a_steady_model_is_cured_by_three():
    found = baseline(Tally(1), "X" * 7).sampled()
    assert (found.passes_for_cure, found.tries_to_fail_again) == (3, 1)


def test_neither_a_hang_nor_a_steady_failure_is_sampled():
    for each in (baseline(Tally(1), failure=Failure("timeout", "")), baseline(Tally(3))):
        assert each.sampled().tally == each.tally

"""The search core, in memory."""

import math

import bisect_flaky
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import BUG, CRASH, simulate

from tvmrepro.bisect.search import MAX_CONFIDENCE, SPARE_BUILDS, Problem, bracket
from tvmrepro.repeats import Tally

seeded = settings(derandomize=True, max_examples=30, deadline=None, database=None)


@seeded
@given(st.data(), st.integers(2, 200))
def test_any_prior_finds_the_culprit_within_three_builds_of_halving(data, commits):
    weights = st.sampled_from([1e-9, 1e-4, 1.0, 1e4])
    prior = data.draw(st.lists(weights, min_size=commits + 1, max_size=commits + 1))
    culprit = data.draw(st.integers(1, commits))
    done, builds, _ = simulate(Problem(prior, range(commits + 1)), lambda i: i >= culprit)
    assert (done.healthy, done.affected) == (culprit - 1, culprit)
    assert builds <= math.floor(math.log2(commits)) + SPARE_BUILDS


@pytest.mark.slow
def test_prior_that_lures_from_one_end_is_abandoned():
    problem = Problem([0.5**i for i in range(257)], range(257))
    assert max(simulate(problem, lambda i, c=c: i >= c)[1] for c in range(1, 257, 5)) <= 8 + 3


def test_right_prior_builds_only_the_culprit_and_its_parent():
    prior = [1000.0 if i == 77 else 1.0 for i in range(257)]
    assert simulate(Problem(prior, range(257)), lambda i: i >= 77)[1] == 2


@seeded
@given(st.integers(1, 60), st.sets(st.integers(1, 59), max_size=14), st.integers(1, 4))
def test_untestable_commits_widen_the_answer_only_when_they_must(culprit, broken, sharing):
    problem = Problem([1.0] * 61, [i // sharing for i in range(61)])
    done, _, _ = simulate(problem, lambda i: None if i in broken else i >= culprit)
    assert done.healthy == max(i for i in range(culprit) if i not in broken)
    assert done.affected == min(i for i in range(culprit, 61) if i not in broken)


def test_long_unbuildable_stretch_is_not_built_commit_by_commit():
    problem = Problem([1.0] * 401, range(401))
    done, builds, _ = simulate(problem, lambda i: None if 100 < i < 300 else i >= 200)
    assert (done.healthy, done.affected) == (100, 300)
    assert builds <= 30


@pytest.mark.parametrize(
    ("rate", "strays", "stray"),
    [(1, 0.05, BUG), (1, 0.05, CRASH), (0.9, 0.05, BUG), (0.5, 0.02, CRASH), (0.2, 0.02, BUG)],
)
@pytest.mark.slow
def test_flaky_bug_among_strays_is_found_in_few_builds(rate, strays, stray):
    measured = bisect_flaky.measure(20, rate, strays, stray=stray, commits=64)
    assert measured["wrong"] == 0 and measured["right"] >= 0.95
    assert measured["builds"] <= 2 + 6.5


def test_confidence_falls_with_either_error():
    def confidence(parent, culprit):
        return bracket({0: Tally(0, 9), 1: parent, 2: culprit, 3: Tally(9, 0)}).confidence

    sure = confidence(Tally(0, 5), Tally(5, 0))
    assert sure == MAX_CONFIDENCE
    assert confidence(Tally(1, 1), Tally(5, 0)) < sure > confidence(Tally(0, 5), Tally(1, 1))

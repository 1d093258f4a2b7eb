"""The search core, in memory."""

import math

import bisect_flaky
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import simulate

from tvmrepro.bisect.search import SPARE_BUILDS, Problem

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)


@seeded
@given(st.data(), st.integers(2, 200))
def test_any_prior_finds_the_culprit_within_three_builds_of_halving(data, commits):
    weights = st.sampled_from([1e-9, 1e-4, 1.0, 1e4])
    prior = data.draw(st.lists(weights, min_size=commits + 1, max_size=commits + 1))
    culprit = data.draw(st.integers(1, commits))
    done, builds, _ = simulate(Problem(prior, range(commits + 1)), lambda i: i >= culprit)
    assert (done.healthy, done.affected) == (culprit - 1, culprit)
    assert builds <= math.floor(math.log2(commits)) + SPARE_BUILDS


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


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_flaky_bug_is_found_and_confidence_is_not_overstated(rate):
    measured = bisect_flaky.measure(200 if rate == 0.5 else 40, rate)
    assert measured["share right"] >= max(0.95, measured["stated confidence"])
    assert measured["median builds, ends included"] <= 12

"""Simulated bugs that show only sometimes, through the code that picks the runs and the status."""

import random
from collections import Counter
from functools import cache

import pytest

from tvmrepro.install.model import Identity
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records.next_runs import landmarks, next_runs
from tvmrepro.records.runs import Run
from tvmrepro.repeats import Policy, Tally
from tvmrepro.settings import Settings
from tvmrepro.triage.options import Options
from tvmrepro.triage.result import decide
from tvmrepro.triage.state import CaseState
from tvmrepro.triage.workspace import Reproducer
from tvmrepro.verdict.model import Failure, Verdict

THREE = ("0.25.0", "0.26.0", "0.27.0")
FIVE = ("0.25.0", "0.25.0.post1", "0.26.0", "0.27.0", "0.27.0.post1")
REPRODUCER, RECIPE = Reproducer("bug", "bug.py"), parse_recipe("import tvm\n", "bug")
WRONG = Failure("wrong-result", "AssertionError: 3 is not 4")
GONE_SOMEWHERE = ("fixed", "regressed", "not-seen")


@cache
def runs_on(release, failures, passes, forks):
    tvm = Identity("release", release, version=release)

    def run(verdict, failure, count, forked=False):
        counts = {"runs": count, "reproduced_runs": count * bool(failure), "forked": forked}
        return Run("", "", "bug", "", tvm, "cpu", verdict, "", failure, **counts)

    made = (
        run(Verdict.REPRODUCED, WRONG, failures),
        run(Verdict.PASSED, None, passes),
        run(Verdict.PASSED, None, forks, forked=True),
    )
    return [each for each in made if each.runs]


@cache
def next_step(releases, counts):
    """The runs that triage wants next, or its status. A count is failures, passes and forks."""
    runs = [
        run for each in zip(releases, counts, strict=True) for run in runs_on(each[0], *each[1])
    ]
    options = Options(Settings(), releases, landmarks(releases), releases)
    wanted = next_runs(runs, releases, options.landmarks)
    return (
        wanted
        or decide(
            REPRODUCER, CaseState(recipe=RECIPE, runs=tuple(runs), settled=True), options
        ).status
    )


def after(counts, place, forks, *, failed):
    failures, passes, forked = counts[place]
    new = (failures + failed, passes + (not (failed or forks)), forked + forks * (not failed))
    return (*counts[:place], new, *counts[place + 1 :])


def simulate(releases, rates, chance):
    """All the forks of a server end alike, as they do where a bug hangs on the heap."""
    counts = ((0, 0, 0),) * len(releases)
    while not isinstance(step := next_step(releases, counts), str):
        for release, forks in step[:4]:
            place = releases.index(release)
            counts = after(counts, place, forks, failed=chance.random() < rates[place])
    return step


def exact_chances(releases, rates, *, forks_agree, least=1e-5):
    """Of each status, over every way that the runs can go. Ways rarer than `least` are `left`."""
    ways, ends = {((0, 0, 0),) * len(releases): 1.0}, Counter()
    while ways:
        ways, earlier = Counter(), ways
        for counts, chance in earlier.items():
            if isinstance(step := next_step(releases, counts) if chance > least else "left", str):
                ends[step] += chance
                continue
            place, forks = releases.index(step[0].release), step[0].forks
            passes = (1 - rates[place]) ** (1 if forks_agree else forks or 1)
            for failed, share in ((False, passes), (True, 1 - passes)):
                ways[after(counts, place, forks, failed=failed)] += chance * share
    return ends


@pytest.mark.parametrize("releases", [THREE, pytest.param(FIVE, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rate", [0.25, 0.5])
@pytest.mark.slow
def test_bug_that_is_in_every_release_is_seldom_called_gone_from_one(releases, rate):
    chance = random.Random(0)
    found = [simulate(releases, [rate] * len(releases), chance) for _ in range(1000)]
    assert sum(status in GONE_SOMEWHERE for status in found) < 10 < 950 < found.count("fails")


@pytest.mark.parametrize("rates", [(1, 1, 0.25), (1, 0, 0.25), (0, 0, 0.25)])
@pytest.mark.slow
def test_bug_that_is_rare_on_the_newest_release_alone_is_seldom_closed(rates):
    chances = exact_chances(THREE, rates, forks_agree=False, least=1e-4)
    assert 0 < chances["fixed"] + chances["not-seen"] < 0.008


@pytest.mark.parametrize(
    ("rates", "status"), [((0.25, 0.25, 0), "fixed"), ((0, 0.5, 0.5), "regressed")]
)
def test_flaky_bug_that_came_or_went_gets_its_status(rates, status):
    """Unless its first runs all pass, and it is never seen."""
    chance = random.Random(0)
    assert sum(simulate(THREE, rates, chance) in (status, "not-seen") for _ in range(50)) > 45


def test_forks_are_no_evidence_about_a_bug_that_was_seen_to_be_flaky():
    assert next_step(THREE, ((9, 0, 0), (0, 5, 0), (0, 1, 16))) == "fixed"
    wanted = next_step(THREE, ((9, 1, 0), (0, 5, 0), (0, 1, 16)))
    assert not isinstance(wanted, str) and not any(each.forks for each in wanted)


def test_the_rarer_the_failure_the_more_passes_a_change_needs():
    needed = [Policy().passes_for_change(Tally(failed, 8 - failed)) for failed in (8, 7, 4, 2)]
    assert needed == sorted(set(needed)) and 0.5 ** needed[2] < 0.01
    assert 0.75 ** Policy().passes_for_absence < 0.01 < 0.75 ** (Policy().passes_for_absence - 1)

"""Runs that mislead, in real repositories, with the `Tester` that works in memory."""

# ruff: noqa: F811 (imported fixtures)

from dataclasses import replace

import pytest
from in_memory import WORDS, each_question_once, line, search, ten_commits  # noqa: F401
from simulation import BUG, CRASH, PASS, TIMEOUT

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, Line, search_line
from tvmrepro.bisect.tester import Observation, SetupBroken
from tvmrepro.install.revision import Revision
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.verdict.model import Verdict

pytestmark = pytest.mark.slow

NO_SERVER = Observation(Verdict.NOT_APPLICABLE, "The script's RPC server is not there; start it.")
NO_START = Observation(
    Verdict.ERROR, "The device is gone.\nhint: plug it in", started=False, hint="plug it in"
)
NAMED = {"like the bug": BUG, "crash": CRASH, "time-out": TIMEOUT}
strays = pytest.mark.parametrize("stray", NAMED.values(), ids=NAMED)


def first_runs(tester, name, *observations):
    """These take the place of that revision's next runs."""
    pending = list(observations)
    tester.interfere = lambda at: pending.pop(0) if pending and at.name == name else None


def nth_run(tester, number, observation):
    tester.interfere = lambda _: observation if len(tester.log) == number else None


def store(tester, commit, *observations):
    """As earlier runs leave it: built, and with verdicts."""
    tester.build(Revision("commit", commit))
    tester.seen[Revision("commit", commit)] = list(observations)


def wheels(line, states):
    tester, _ = line(".")
    tester.wheels = {f"0.{i}.0": [WORDS[state]] for i, state in enumerate(states)}
    return tester


@pytest.mark.parametrize("stray", [*NAMED.values(), PASS, NO_SERVER, NO_START])
@pytest.mark.parametrize(("states", "direction"), [("...BBB", "regression"), ("BBB...", "fix")])
def test_no_single_run_changes_the_answer(line, states, direction, stray):
    clean, commits = line(states)
    search(clean, commits[0], commits[-1])
    for number in range(len(clean.log)):
        tester, _ = line(states)
        nth_run(tester, number, stray)
        result = search(tester, commits[0], commits[-1])
        assert (result.direction, result.candidates) == (direction, (commits[3],)), number
        assert "came and went" not in result.reason and result.builds == len(clean.built)
        truth = dict(zip(commits, states, strict=True))
        for step in result.steps:
            assert step.verdict == ("reproduced" if truth[step.revision] == "B" else "passed")


@pytest.mark.parametrize("stray", [*NAMED.values(), PASS])
@pytest.mark.parametrize("states", ["B..", "BB.", ".BB", "..B", "BBB", "..."])
def test_no_single_run_changes_the_answer_among_releases(line, states, stray):
    expected = search(clean := wheels(line, states), releases_only=True)
    for number in range(min(12, len(clean.log))):
        nth_run(tester := wheels(line, states), number, stray)
        result = search(tester, releases_only=True)
        assert replace(result, steps=(), confidence=0, reason="") == replace(
            expected, steps=(), confidence=0, reason=""
        ), number
        assert "came and went" not in result.reason


def test_steady_bug_between_releases_takes_few_runs(line):
    tester = wheels(line, "BB...")
    assert search(tester, releases_only=True).confidence == 0.99
    assert len(tester.log) <= 13


@pytest.mark.parametrize(("states", "most"), [("B.B", 11), ("BBB", 7), ("B..", 10)])
def test_pair_takes_few_runs_when_the_bug_is_steady(line, states, most):
    tester, commits = line(states)
    evidence = Evidence(parse_recipe("", "case"), tester)
    known, *pair = (Revision("commit", commit) for commit in commits)
    for _ in range(3):
        evidence.run(known)
    assert isinstance(search_line(evidence, Line(pair, pair)), Changed) == (states == "B.B")
    assert len(tester.log) - 3 <= most


@pytest.mark.parametrize(("misled", "runs"), [(2, [BUG] * 3), (3, [PASS] * 3)])
def test_search_reopens_when_fresh_runs_disagree(line, misled, runs):
    tester, commits = line("...BBB" if runs[0] is BUG else "..BBBBBB")
    first_runs(tester, commits[misled], *runs)
    result = search(tester, commits[0], commits[-1])
    assert result.culprit.id == commits[3 if runs[0] is BUG else 2]
    assert commits[misled] in dict(tester.log)


def test_stored_runs_do_not_confirm_an_answer(line):
    tester, commits = line("...BB")
    store(tester, commits[1], *[PASS] * 8)
    store(tester, commits[2], *[BUG] * 8)
    assert search(tester, commits[0], commits[-1]).culprit.id == commits[3]
    tester.log.clear()
    assert search(tester, commits[0], commits[-1]).culprit.id == commits[3]
    assert [name for name, _ in tester.log] == [commits[3], commits[2]] * 2


@pytest.mark.parametrize("states", ["..BBBB", "....BB"])
def test_one_stored_failure_whose_build_is_gone_needs_a_witness(line, states):
    tester, commits = line(states)
    store(tester, commits[2], BUG)
    tester.cache.clear()
    result = search(tester, commits[0], commits[-1])
    assert result.culprit.id == commits[states.index("B")]
    assert ("Stored runs stand for" in result.reason) == (states[2] == "B")


def test_stored_stray_does_not_keep_the_bounds_too_tight(line):
    tester, commits = line("..BBBB")
    store(tester, commits[4], PASS)
    store(tester, commits[5], BUG)
    store(tester, commits[1], PASS)
    assert search(tester, old=commits[0]).culprit.id == commits[2]


@strays
def test_strays_alone_are_no_change(line, stray):
    tester, commits = line("....")
    tester.interfere = lambda _: stray if len(tester.log) % 40 == 1 else None
    result = search(tester, commits[0], commits[-1])
    assert (result.outcome, result.builds) == ("no-change", 2)
    assert "too seldom" in result.reason


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_flaky_bug_at_both_ends_is_no_change(line, rate):
    tester, commits = line("....")
    tester.interfere = lambda _: BUG if tester.chance.random() < rate else None
    assert "It fails on" in search(tester, commits[0], commits[-1]).reason
    assert len(tester.log) < 200


@pytest.mark.parametrize("from_last_run", [False, True])
@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize("states", ["..BB", "BB.."])
def test_stored_time_out_is_not_the_bug(line, states, end, from_last_run):
    tester, commits = line(states)
    store(tester, commits[end], TIMEOUT)
    reference = TIMEOUT.failure if from_last_run else None
    assert search(tester, commits[0], commits[-1], reference=reference).culprit.id == commits[2]


@pytest.mark.parametrize("culprit", range(1, 10))
def test_real_hang_is_bisected_with_few_time_outs(line, culprit):
    tester, commits = line("." * culprit + "h" * (10 - culprit))
    assert search(tester, commits[0], commits[-1]).culprit.id == commits[culprit]
    assert sum(seen.failure is not None for _, seen in tester.log) <= 8


def test_hang_of_the_last_run_is_preferred_to_a_newer_failure(line):
    result = search(wheels(line, ".hc"), reference=TIMEOUT.failure, releases_only=True)
    assert (result.old, result.new) == ("0.0.0", "0.1.0")
    result = search(wheels(line, ".hc"), releases_only=True)
    assert (result.old, result.new) == ("0.0.0", "0.2.0")


@pytest.mark.parametrize(
    ("states", "stored", "outcome"),
    [
        ("..BB..BBB", (2, 5), "found"),
        ("BB..BBB..", (3, 4), "found"),
        ("..BB..", (3,), "no-change"),
        ("BB..BB", (2,), "no-change"),
    ],
)
@pytest.mark.parametrize("times", [1, 20])
def test_bug_that_came_and_went_is_said_to(line, states, stored, outcome, times):
    tester, commits = line(states)
    for i in stored:
        store(tester, commits[i], *[BUG if states[i] == "B" else PASS] * times)
    result = search(tester, commits[0], commits[-1])
    assert result.outcome == outcome and "came and went" in result.reason
    if outcome == "found":
        assert states[commits.index(result.old)] != states[commits.index(result.new)]


def test_bug_that_came_and_went_among_releases_is_said_to(line):
    result = search(wheels(line, "B..B"), releases_only=True)
    assert (result.direction, result.old, result.new) == ("regression", "0.2.0", "0.3.0")
    assert "came and went: it fails on 0.0.0" in result.reason


@pytest.mark.parametrize("trouble", [NO_SERVER, NO_START, *NAMED.values()])
def test_rig_that_breaks_at_any_run_stops_the_search_until_it_is_mended(line, trouble):
    clean, commits = line("......BBBB")
    search(clean, commits[0], commits[-1])
    past_the_ends = next(i for i, (name, _) in enumerate(clean.log) if name in commits[1:-1])
    for number in range(past_the_ends, len(clean.log) - 1):
        tester, _ = line("......BBBB")
        tester.interfere = lambda _, t=tester, n=number: trouble if len(t.log) >= n else None
        for _ in range(2):
            with pytest.raises(SetupBroken) as stop:
                search(tester, commits[0], commits[-1])
            assert trouble.reason.partition("\n")[0] in stop.value.message
            assert len(tester.built) <= len(dict(clean.log[: number + 1])), number
        tester.interfere = lambda _: None
        result = search(tester, commits[0], commits[-1])
        assert (result.culprit.id, tester.built) == (commits[6], clean.built)
        assert "came and went" not in result.reason


def test_rig_that_fails_like_the_bug_does_not_make_a_later_pair_alike(line):
    tester, commits = line(".B.B")
    evidence = Evidence(parse_recipe("", "case"), tester)
    first, second = ([Revision("commit", c) for c in pair] for pair in (commits[:2], commits[2:]))
    search_line(evidence, Line(first, first))
    tester.interfere = lambda _: BUG
    with pytest.raises(SetupBroken, match="worked before"):
        search_line(evidence, Line(second, second))
    assert tester.recall(second[0]) == []


def test_build_that_fails_is_the_rig_s_doing_when_a_control_no_longer_starts(line):
    tester, commits = line("..x.B")
    build = tester.build

    def breaking(commit):
        words = build(commit)
        return ["broken"] if len(tester.built) > 2 else words

    tester.build = breaking
    with pytest.raises(SetupBroken, match="worked before"):
        search(tester, commits[0], commits[-1])
    assert len(tester.built) == 3


def test_set_up_that_fails_is_held_against_a_commit_only_while_another_starts(line):
    tester, commits = line("..B")
    tester.interfere = lambda _: NO_START
    with pytest.raises(SetupBroken, match="device is gone") as stop:
        search(tester, commits[0], commits[2])
    assert stop.value.hint.startswith("plug it in")
    tester.interfere = lambda at: NO_START if at.name == commits[1] else None
    assert search(tester, commits[0], commits[2]).candidates == tuple(commits[1:])


def test_commit_that_often_fails_in_another_way_is_not_taken_for_healthy(line):
    """It may be the bug, in other words."""
    tester, commits = line("..B")
    tester.interfere = lambda at: CRASH if at.name == commits[1] and len(tester.log) % 2 else None
    assert search(tester, commits[0], commits[2]).candidates == tuple(commits[1:])

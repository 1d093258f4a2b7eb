"""Shapes of history, in real repositories, with the `Tester` that works in memory."""

# ruff: noqa: F811 (imported fixtures)

import pytest
from history import SCRIPT, History
from in_memory import InMemory, each_question_once, history, line, search, ten_commits  # noqa: F401

from tvmrepro.bisect import bounds
from tvmrepro.bisect.tester import Observation, SetupBroken
from tvmrepro.errors import InstallError, UsageError
from tvmrepro.install.revision import Revision
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Verdict

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("states", "direction", "candidates"),
    [
        pytest.param("......BBBB", "regression", [6], id="regression"),
        pytest.param("BBB.......", "fix", [3], id="fix"),
        pytest.param(".xxxx..BB", "regression", [7], id="unbuildable before"),
        pytest.param("..BBxxxxB", "regression", [2], id="unbuildable after"),
        pytest.param("...xxxBBB", "regression", [3, 4, 5, 6], id="unbuildable over"),
        pytest.param("..ccc..BB", "regression", [7], id="unrelated crash"),
        pytest.param("BBBc....", "fix", [3, 4], id="unrelated crash hides the fix"),
        pytest.param("...ffff", "regression", [3], id="flaky"),
    ],
)
def test_linear_history(line, states, direction, candidates):
    tester, commits = line(states)
    result = search(tester, commits[0], commits[-1])
    found = len(candidates) == 1
    assert (result.outcome, result.direction) == ("found" if found else "range", direction)
    assert result.candidates == tuple(commits[i] for i in candidates)
    assert result.document()["culprit"] == (commits[candidates[0]] if found else None)
    assert (result.old, result.new) == (commits[candidates[0] - 1], commits[candidates[-1]])
    assert {result.old, result.new} <= {step.revision for step in result.steps if step.runs}
    assert 0.9 < result.confidence < 1


@pytest.mark.parametrize("verdict", [each.value for each in Verdict if not each.conclusive])
def test_verdict_that_is_not_conclusive_is_stepped_round(line, verdict):
    tester, commits = line("..B")
    tester.words[commits[1]] = [verdict]
    result = search(tester, commits[0], commits[2])
    assert (result.outcome, result.candidates) == ("range", tuple(commits[1:]))
    assert result.steps[-1].verdict == verdict


def test_swapped_bounds_are_put_in_order(line):
    tester, commits = line("..BB")
    result = search(tester, commits[-1], commits[0])
    assert (result.culprit.id, result.direction) == (commits[2], "regression")


def test_spent_budget_gives_the_best_range_and_a_second_search_goes_on(line):
    tester, commits = line(".....BBBB")
    tester.max_builds = 3
    early = search(tester, commits[0], commits[-1])
    assert (early.outcome, early.builds) == ("range", 3)
    assert commits[5] in early.candidates and len(early.candidates) < 8
    tester.max_builds, runs = None, len(tester.seen[Revision("commit", commits[-1])])
    assert search(tester, commits[0], commits[-1]).culprit.id == commits[5]
    assert len(tester.seen[Revision("commit", commits[-1])]) == runs


def test_broken_rig_ends_the_search_and_counts_against_no_commit(line):
    tester, commits = line("...BBB")
    observe = tester.observe

    def break_after_the_ends(words):
        if len(tester.built) > 2:
            raise SetupBroken("The disk is full.", "")
        return observe(words)

    tester.observe = break_after_the_ends
    with pytest.raises(SetupBroken):
        search(tester, commits[0], commits[-1])
    assert len(tester.built) == 3
    tester.observe = observe
    assert search(tester, commits[0], commits[-1]).culprit.id == commits[3]


def test_ends_that_pass_are_repeated_before_no_change(line):
    tester, commits = line("..")
    result = search(tester, *commits)
    assert (result.outcome, [step.runs for step in result.steps]) == ("no-change", [30, 30])


@pytest.mark.parametrize("states", ["x.B", "c.B"])
def test_end_that_cannot_be_judged_is_never_assumed(line, states):
    tester, commits = line(states)
    result = search(tester, commits[0], commits[-1])
    assert (result.outcome, result.culprit) == ("inconclusive", None)


@pytest.mark.parametrize(("hiccups", "outcome"), [(1, "found"), (2, "found"), (3, "inconclusive")])
def test_one_off_unrelated_failure_is_forgiven(line, hiccups, outcome):
    tester, commits = line(".B")
    observe, pending = tester.observe, [Observation(Verdict.OTHER_FAILURE)] * hiccups
    tester.observe = lambda words: pending.pop() if pending else observe(words)
    assert search(tester, *commits).outcome == outcome


def test_known_revisions_of_a_recipe_give_the_bounds(line):
    tester, commits = line("BBB...")
    tester.wheels = {"0.1.0": ["fine"]}
    header = f"""\
# /// script
# [tool.tvmrepro]
# affected = ["{commits[0][:10]}", "{commits[1][:10]}"]
# fixed = ["{commits[4][:10]}"]
# ///
"""
    result = search(tester, source=header + SCRIPT)
    assert (result.culprit.id, result.direction) == (commits[3], "fix")
    assert not {commits[0], commits[5]} & {commit.name for commit in tester.built}


@pytest.mark.parametrize("culprit", ["inside", "merge"])
def test_merge_is_entered(history, culprit):
    (start,) = history.line(".")
    history.git("checkout", "-q", "-b", "side")
    side = history.line(".BB" if culprit == "inside" else "..")
    history.git("checkout", "-q", "main")
    history.commit()
    history.git("merge", "-q", "--no-ff", "--no-commit", "side")
    merge = history.commit("bug")
    result = search(InMemory(history), start, merge)
    assert result.culprit.id == (side[1] if culprit == "inside" else merge)


def test_merged_branch_that_is_older_than_the_bug_is_a_range(history):
    history.line(".")
    history.git("checkout", "-q", "-b", "side")
    history.commit(touch="docs/{}")
    history.git("checkout", "-q", "main")
    buggy = history.commit(python="bug", touch="docs/{}")
    history.git("merge", "-q", "--no-ff", "--no-commit", "side")
    merge = history.commit(python="", touch="docs/{}")
    result = search(InMemory(history), buggy, merge)
    assert result.outcome == "range" and "came with a merge" in result.reason


def test_old_end_on_another_branch_is_run_before_no_change(history):
    (fork,) = history.line("B")
    history.git("checkout", "-q", "-b", "side")
    (picked,) = history.line(".")
    history.git("checkout", "-q", "main")
    tip = history.commit(touch="docs/{}")
    result = search(InMemory(history), picked, tip)
    assert (result.direction, result.old, result.new) == ("fix", fork, picked)


def test_unrelated_bounds_are_refused_before_any_build(history):
    (first,) = history.line(".")
    history.git("checkout", "-q", "--orphan", "other")
    (second,) = history.line("B")
    tester = InMemory(history)
    with pytest.raises(UsageError, match="unrelated"):
        search(tester, first, second)
    assert tester.built == []


@pytest.mark.parametrize("main", ["B..", "BBB", "..."])
def test_change_between_wheels_is_sought_on_main_then_on_the_newer_branch(history, main):
    commits = history.line(main)
    wheels = {"0.1.0": ["bug"], "0.2.0": ["fine"]}
    for fork, version in zip(commits[::2], wheels, strict=True):
        history.git("checkout", "-q", "-b", f"v{version}", fork)
        picked = history.commit(*wheels[version])
        history.git("tag", f"v{version}")
    result = search(InMemory(history, wheels))
    if main == "...":
        assert (result.outcome, result.old, result.new, result.builds) == ("range", *wheels, 2)
    else:
        assert result.culprit.id == (commits[1] if main == "B.." else picked)


def test_releases_lead_to_their_fork_points_past_branches_of_the_same_name(history):
    commits = history.line("BB...")
    wheels = {"0.1.0": ["bug"], "0.1.0.post1": ["bug"], "0.2.0": ["fine"]}
    for fork, versions in ((commits[0], list(wheels)[:2]), (commits[3], ["0.2.0"])):
        history.git("checkout", "-q", "-b", f"v{versions[0]}", fork)
        history.commit(*wheels[versions[0]])
        for version in versions:
            history.git("tag", f"v{version}")
    tester = InMemory(history, wheels)
    assert search(tester, "0.1.0", "0.2.0").culprit.id == commits[2]
    assert {commit.name for commit in tester.built} <= set(commits[:4])


def test_dry_run_ranks_suspects_and_builds_nothing(history):
    commits = history.line("....")
    guilty = history.commit("bug", message="Do less work")
    tester = InMemory(history)
    plan = search(tester, commits[0], history.commit(), dry_run=True).document()
    assert plan["suspects"][0]["id"] == guilty
    assert 2 < plan["expected_builds"] <= plan["most_builds"]
    assert tester.built == []


def test_shallow_clone_works_within_its_depth_and_names_the_cure_beyond(history, tmp_path):
    commits = history.line("...B")
    shallow = History(tmp_path / "shallow")
    shallow.git("pull", "-q", "--depth=2", history.path.as_uri(), "main")
    with pytest.raises(UsageError) as refusal:
        search(InMemory(shallow), commits[0], commits[-1])
    assert "--unshallow" in refusal.value.hint
    assert search(InMemory(shallow), commits[2], commits[-1]).culprit.id == commits[3]
    shallow.git("fetch", "-q", "--unshallow", history.path.as_uri(), "main")
    assert search(InMemory(shallow), commits[0], commits[-1]).culprit.id == commits[3]


def test_tags_of_one_release_branch_need_no_index(history, monkeypatch):
    def unreachable(*_):
        raise InstallError("The package index cannot be reached.", "")

    monkeypatch.setattr(bounds, "find_release", unreachable)
    settings = Settings(repo=str(history.path))
    assert not bounds.find_end("0.9.0", settings, releases_only=False).has_wheel
    history.line(".")
    history.git("checkout", "-q", "-b", "release")
    for tag, word in (("v0.9.0", ""), ("v0.9.1", "bug")):
        tip = history.commit(python=word, touch="docs/{}")
        history.git("tag", tag)
    history.git("checkout", "-q", "main")
    assert search(InMemory(history), "0.9.0", "0.9.1").culprit.id == tip


def test_bug_in_every_release_is_no_change_without_a_clone(line):
    tester, _ = line(".")
    tester.wheels, tester.repository = {"0.1.0": ["bug"], "0.2.0": ["bug"]}, None
    result = search(tester, "0.1.0")
    assert (result.outcome, result.builds) == ("no-change", 0)

"""From a release to a commit, with no build: on one wheel in memory, and then on a real one."""

import random
from pathlib import Path

import pytest
from conftest import MIDDLE
from hasty import Hasty
from history import SCRIPT, History
from in_memory import InMemory, each_question_once  # noqa: F401
from patches import ELEMENTWISE, text_of
from simulation import BUG
from test_bisect_patches import COUNT, FILES, MISFIT, OLD, OTHER, PASS, Wheels, fixed_by

from tvmrepro import api
from tvmrepro.bisect import session
from tvmrepro.bisect.bounds import End
from tvmrepro.bisect.by_patches import ByPatches
from tvmrepro.bisect.conclusion import conclude
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed
from tvmrepro.bisect.patch_search import PatchSearch
from tvmrepro.bisect.python_commits import PythonCommit
from tvmrepro.bisect.strategy import Strategy
from tvmrepro.cluster import history as cluster_history
from tvmrepro.cluster import wire
from tvmrepro.errors import UsageError
from tvmrepro.git.repository import Repository
from tvmrepro.install.patch_sources import Change
from tvmrepro.install.releases import Release
from tvmrepro.install.revision import Revision
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records import findings
from tvmrepro.records.unreleased import Unreleased

MAIN = Revision("commit", "main")


def ahead(behave, reached=(), conflicts=(), in_part=(), unloaded=()):
    """The likely commit, those that were cleared, and the count of trials."""
    wheels = Wheels(behave, {(number, "applied") for number in conflicts})
    evidence = Evidence(parse_recipe(SCRIPT, "case"), wheels)
    direction = "fix" if evidence.consult(OLD).failures else "regression"
    commits = [
        PythonCommit(
            str(n),
            n,
            Change(str(n), FILES, str(n)),
            n not in unloaded,
            n in reached,
            n not in in_part,
        )
        for n in (*reached, *(n for n in range(COUNT) if n not in reached))
    ]
    search = PatchSearch(evidence, Changed(direction, OLD, MAIN, 0.0, adjacent=False))
    flip = search.search_ahead(commits)
    assert MAIN not in wheels.log
    return flip and flip.commit.place, set(map(int, search.cleared)), len(search.tried)


def test_bug_that_nothing_fixes_takes_one_trial():
    assert ahead(lambda has: BUG, [3, 4]) == (None, set(range(COUNT)), 1)


@pytest.mark.parametrize(
    ("needed", "given"),
    [
        ([7], {"reached": [7, 9]}),
        ([7], {"reached": [9]}),
        ([7], {"reached": [7], "conflicts": [7]}),
        ([7], {"in_part": [7]}),
        ([2, 7], {"reached": [7], "unloaded": [2]}),
        ([2, 7], {"reached": [7], "in_part": [2]}),
    ],
)
def test_fix_is_found_whatever_it_rests_on(needed, given):
    assert ahead(fixed_by(*needed), **given)[0] == 7


def test_of_two_commits_that_each_cure_it_the_earlier_is_named():
    assert ahead(lambda has: PASS if has & {4, 20} else BUG, [20, 4])[0] == 4


@pytest.mark.parametrize("in_part", [[], [20]])
def test_fix_that_was_taken_back_is_no_fix(in_part):
    assert not ahead(lambda has: PASS if has & {4, 20} == {4} else BUG, [4], (), in_part)[0]


@pytest.mark.parametrize("ending", [MISFIT, OTHER])
def test_commit_that_conflicts_or_spoils_the_run_is_not_cleared(ending):
    found, cleared, _ = ahead(lambda has: ending if 9 in has else BUG, [9], [12])
    assert (found, cleared) == (None, set(range(COUNT)) - {9, 12})
    assert ahead(lambda has: ending if 9 in has else fixed_by(30)(has), [9])[0] == 30


def test_regression_is_not_blamed_on_a_commit_that_only_lacks_its_base():
    assert ahead(lambda has: BUG if 7 in has else PASS, [7])[0] == 7
    assert not ahead(lambda has: BUG if 7 in has and 2 not in has else PASS, [7], [2])[0]


@pytest.mark.parametrize("seed", range(5))
def test_lucky_pass_is_no_fix(seed):
    chance = random.Random(seed)
    assert not ahead(lambda has: BUG if chance.random() < 0.5 else PASS, [2])[0]


def test_answer_that_crosses_a_cluster_does_not_become_a_bisection(script):
    subject = find_subject(script(SCRIPT), api.Settings())
    answer = Unreleased("case", "cpu", "range", "", old="1.0", new="1" * 40, on_main=True)
    findings.save(subject.recipe.hash, answer, findings.topic_of(subject, "cpu", None))
    sent = wire.encode(cluster_history.export(subject, Path()))
    findings.forget(subject.recipe.hash, Unreleased)
    arrived = wire.decode(sent, cluster_history.History)
    cluster_history.merge(arrived, subject, Path(), api.Settings(), None)
    assert findings.load(subject.recipe.hash, Unreleased).on_main
    assert findings.bisection_for(subject.recipe.hash) is None


class Patched(InMemory):
    """A wheel passes with `cure` on it, and takes no diff of `conflict`."""

    builds, cure, conflict = False, None, None

    def can_build(self):
        return self.builds

    def test(self, revision, reference):
        if self.cure in [patch.commit for patch in revision.patches]:
            return PASS
        return super().test(revision, reference)

    def reached(self, release):
        return {}

    def fitting(self, release, patches):
        return tuple(p for p in patches if p.how == "applied" and p.commit != self.conflict)


@pytest.fixture(scope="module")
def since(tmp_path_factory):
    history, commits = History(tmp_path_factory.mktemp("since") / "tvm"), {}
    for name, state, python, touch in [
        ("v1.0", "fine", "bug", "src/{}.cc"),
        ("early", None, "bug early", "docs/{}.rst"),
        ("v2.0", None, None, "src/{}.cc"),
        ("docs", None, None, "docs/{}.rst"),
        ("mixed", None, "bug mixed", "src/{}.cc"),
        ("python", None, "mended", "tests/{}.py"),
        ("other", None, None, "python/tvm/other{}.py"),
        ("compiled", None, None, "src/{}.cc"),
    ]:
        commits[name] = history.commit(state, python, touch)
        history.git("tag", name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TVMREPRO_HOME", str(history.path.with_name("home")))
        return history, Repository(str(history.path)), commits


def bisect(since, old="2.0", new="main", passing=(), **fields):
    history, repository, _ = since
    wheels = {name: [] if name in passing else ["bug"] for name in ("1.0", "2.0", "3.0")}
    tester = Patched(history, wheels, repository=repository)
    vars(tester).update(fields)
    evidence, releases = Evidence(parse_recipe(SCRIPT, "case"), tester), [*map(Release, wheels)]
    patches = ByPatches(evidence)
    strategy = Strategy(evidence, lambda: repository, lambda: releases, by_patches=patches)
    found = strategy.search(End(Revision("release", old), True), End(Revision("commit", new)))
    return patches.added_to(conclude(evidence, lambda: repository, "cpu", found))


@pytest.mark.slow
def test_with_no_flip_it_counts_what_could_not_be_tried_and_claims_nothing_of_main(since):
    commits = since[2]
    found = bisect(since, conflict=commits["python"])
    assert (found.outcome, found.direction, found.likely) == ("range", None, None)
    assert (found.tried, found.unfit) == ((commits["other"],), (commits["python"],))
    assert found.compiled == (commits["mixed"], commits["compiled"])
    assert "3 commits could not be tried: 2 for lack of a build and 1 for a" in found.reason
    assert "Main itself was not run." in found.reason and len(found.steps) == 1


@pytest.mark.slow
def test_later_release_is_the_wheel_or_else_ends_the_range(since):
    commits = since[2]
    found = bisect(since, "1.0", cure=commits["mixed"])
    assert (found.old, found.new, found.commit.id) == ("2.0", commits["compiled"], commits["mixed"])
    assert found.likely.shown.startswith("Applying only its Python to the 2.0 wheel")
    found = bisect(since, "1.0", passing=["2.0"], cure=commits["early"])
    assert (found.old, found.new, found.commit.id) == ("1.0", "2.0", commits["early"])


@pytest.mark.slow
def test_with_a_build_command_the_likely_commit_takes_one_build(since):
    found = bisect(since, cure=since[2]["python"], builds=True)
    assert (found.outcome, found.culprit.id, found.builds) == ("found", since[2]["python"], 1)


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("3.0", "main"), ("2.0", "early")])
def test_repository_that_is_behind_the_release_gives_no_answer(since, old, new):
    with pytest.raises(UsageError) as raised:
        bisect(since, old, new)
    assert "fetch" in raised.value.hint


def test_report_and_triage_name_the_fix_on_main_and_ask_once_for_each_tip(
    cli, wheel, script, github, tmp_path, monkeypatch
):
    monkeypatch.setattr(session, "LocalTester", Hasty)
    history, text = History(tmp_path / "tvm"), text_of(wheel(MIDDLE), ELEMENTWISE)
    history.write(ELEMENTWISE, text)
    history.commit()
    history.git("tag", f"v{MIDDLE}")
    history.commit()
    path = script(
        "import importlib.util, os\n"
        'math = importlib.util.find_spec("tvm").origin.replace("__init__.py", "topi/math.py")\n'
        '"MENDED" in open(math).read() or os.abort()\n'
    )
    api.run(path, tvms=[MIDDLE])
    settings = api.Settings(repo=str(history.path))
    assert api.draft_report().main is None
    body = api.draft_report(settings=settings).body
    assert "1 commit could not be tried, for lack of a build" in body

    history.write(ELEMENTWISE, f"{text}\nMENDED = True\n")
    fix = history.commit(touch="docs/{}.rst")
    assert api.draft_report(settings=settings).body.startswith(
        f"**Likely fixed on main**, by {fix}"
    )
    runs, report = list(api.history()), ("report", "--repo", history.path, "--json")
    refused = cli(*report, "--submit", "--yes")
    assert (refused.code, github.requests) == (3, []) and fix[:10] in refused.json["error"]
    asked = cli(*report, "--submit", input="y\n")
    assert "Publish it anyway?" in asked.err and asked.json["filed"] and list(api.history()) == runs

    (case,) = api.triage(path, output="out", tvms=[MIDDLE], settings=settings).cases
    assert (case.status, case.main["likely"]["commit"]) == ("fails", fix)
    assert case.reason.startswith(f"Likely fixed on main, by {fix[:10]}.")
    assert case.draft.read_text().startswith("**Likely fixed on main**")

"""Bisecting two wheels by patches: the search in memory, and then on real wheels."""

import random
from dataclasses import replace

import pytest
from conftest import MIDDLE, OLDEST
from hasty import Hasty
from history import SCRIPT, History
from in_memory import InMemory
from patches import (
    CONV,
    ELEMENTWISE,
    LEGALIZE,
    READS_TVM,
    diff_of,
    edit,
    grouped_fix,
    text_of,
    unrelated,
)
from simulation import BUG, CRASH

from tvmrepro import api
from tvmrepro.bisect import session, suspects
from tvmrepro.bisect.bounds import End
from tvmrepro.bisect.by_patches import ByPatches
from tvmrepro.bisect.conclusion import conclude
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import line_of_releases, search_line
from tvmrepro.bisect.patch_search import MOST_TRIALS, PatchSearch
from tvmrepro.bisect.python_commits import PythonCommit, python_commits
from tvmrepro.bisect.strategy import Strategy
from tvmrepro.bisect.tester import Observation
from tvmrepro.git.diffs import parse_diff
from tvmrepro.git.model import CommitDiff, File
from tvmrepro.git.repository import Repository
from tvmrepro.install.patch_sources import Change
from tvmrepro.install.releases import Release
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.verdict.model import Verdict

OLD, NEW = Revision("release", "1.0"), Revision("release", "2.0")
PASS, MISFIT = Observation(Verdict.PASSED), Observation(Verdict.NOT_APPLICABLE, "No such name.")
OTHER = replace(CRASH, verdict=Verdict.OTHER_FAILURE, reproduced_runs=0)
COUNT = 40
UTILS = "python/tvm/support/utils.py"
REACH = 'import runpy\nrunpy.run_path(folder + "/support/utils.py")["which"]("sh")\n'
FILES = parse_diff(diff_of({"python/tvm/a.py": ("a\n", "b\n")}))


class Wheels(InMemory):
    """Two wheels, and commits 0 to 39 between them. `behave` is given the set that a run has."""

    def __init__(self, behave, conflicts=()):
        super().__init__(None, repository=object())
        self.behave, self.conflicts = behave, conflicts

    def test(self, revision, reference):
        has = set(range(COUNT)) if revision.name == NEW.name else set()
        for patch in revision.patches:
            number = int(patch.commit)
            if patch.name == "folders":
                has = set(range(number))
            else:
                has = has | {number} if patch.how == "applied" else has - {number}
        self.log.append(revision)
        return self.behave(has)

    def fitting(self, release, patches):
        conflicts = () if any(p.name == "folders" for p in patches) else self.conflicts
        return tuple(p for p in patches if (int(p.commit), p.how) not in conflicts)

    def parent_folders(self, release, patch):
        return Patch("applied", "folders", "", patch.commit)


def likely(behave, reached=(), conflicts=()):
    wheels = Wheels(behave, conflicts)
    evidence = Evidence(parse_recipe(SCRIPT, "case"), wheels)
    changed = search_line(evidence, line_of_releases([OLD, NEW]))
    order = [*reached, *(n for n in range(COUNT) if n not in reached)]
    commits = [
        PythonCommit(str(n), n, Change(str(n), FILES, str(n)), True, float(n in reached))
        for n in order
    ]
    search = PatchSearch(evidence, changed)
    flip = search.search(commits)
    assert len(search.tried) <= MOST_TRIALS
    return flip and (flip.commit.place, flip.how, len(search.tried))


def fixed_by(*numbers):
    return lambda has: PASS if has >= set(numbers) else BUG


def test_best_suspect_takes_one_trial_in_the_direction_that_cures():
    assert likely(fixed_by(7), [7, 9]) == (7, "applied", 1)
    assert likely(lambda has: BUG if 7 in has else PASS, [7, 3]) == (7, "reverted", 1)


def test_conflict_sends_it_to_the_other_wheel_and_then_to_the_folders():
    assert likely(fixed_by(7), [7], {(7, "applied")})[:2] == (7, "reverted")
    assert likely(fixed_by(7), [7], {(7, "applied"), (7, "reverted")}) == (7, "applied", 2)


@pytest.mark.parametrize("fix", [0, 18, 39])
def test_commit_that_nothing_points_to_is_found_among_many_at_once(fix):
    found, _, trials = likely(fixed_by(fix), [5])
    assert found == fix and trials <= 12


def test_commit_that_spoils_the_run_is_no_evidence_and_hides_no_other():
    def behave(has):
        return MISFIT if (9 in has) != (8 in has) else fixed_by(30)(has)

    assert likely(behave, [9], {(8, "applied"), (8, "reverted")})[0] == 30


def test_fix_in_compiled_code_gives_nothing():
    wheels = Wheels(None)
    wheels.behave = lambda has: PASS if wheels.log[-1].name == NEW.name else BUG
    evidence = Evidence(parse_recipe(SCRIPT, "case"), wheels)
    changed = search_line(evidence, line_of_releases([OLD, NEW]))
    commits = [
        PythonCommit(str(n), n, Change(str(n), FILES, str(n)), True, n < 3) for n in range(COUNT)
    ]
    assert PatchSearch(evidence, changed).search(commits) is None


def test_of_commits_that_a_fix_needs_the_last_is_named_or_none():
    assert likely(fixed_by(4, 20), [4, 20])[0] == 20

    def in_two_steps(has):
        return BUG if 4 not in has else PASS if 20 in has else OTHER

    assert likely(in_two_steps, [4, 20]) is None


def test_regression_that_takes_two_commits_came_with_the_later():
    assert likely(lambda has: BUG if has >= {4, 20} else PASS, [4, 20])[0] == 20


def test_of_two_commits_that_each_cure_it_the_earlier_is_the_fix():
    assert likely(lambda has: PASS if has & {4, 20} else BUG, [20, 4])[0] == 4


@pytest.mark.parametrize("seed", range(5))
def test_lucky_pass_is_no_flip(seed):
    chance = random.Random(seed)
    found = likely(lambda has: BUG if 7 not in has and chance.random() < 0.5 else PASS, [2, 3, 7])
    assert found[0] == 7


def test_diagnosis_and_reached_code_outweigh_the_script_s_words():
    def change(name, subject, path):
        return CommitDiff(name, subject, (File(path, "100644", name),))

    changes = [
        change("pad", "Fix Pad for the onnx helper graph and its opset", "python/tvm/onnx.py"),
        change("squeeze", "Keep the axes of Squeeze", "python/tvm/onnx.py"),
        change("plan", "Rework storage reuse", "src/static_plan_block_memory.cc"),
    ]
    recipe = parse_recipe("from onnx import helper\nhelper.make_graph('Squeeze', opset)", "case")

    def best(**leads):
        weights = suspects.prior(
            changes, suspects.clues(recipe, None, suspects.Leads(**leads)), fix=True
        )
        return changes[weights.index(max(weights))].commit

    assert best() == "pad"
    assert best(reached={"pad": 0.0, "squeeze": 0.5}) == "squeeze"
    assert best(diagnosed=("StaticPlanBlockMemory",)) == "plan"


class WithPatches(InMemory):
    def test(self, revision, reference):
        if revision.patches:
            return PASS if revision.patches[-1].commit == self.flips else BUG
        return super().test(revision, reference)

    def reached(self, release):
        return {}

    def fitting(self, release, patches):
        return tuple(p for p in patches if p.how == "applied")


@pytest.mark.slow
@pytest.mark.parametrize("truly", [True, False])
def test_with_a_build_command_the_likely_commit_is_built_first_and_has_to_hold(truly, tmp_path):
    history = History(tmp_path / "tvm")
    history.commit("fine" if truly else "bug", "bug" if truly else "")
    history.git("tag", "v1.0")
    history.commit()
    python = history.commit(python="mended", touch="docs/{}.rst")
    history.commit()
    compiled = history.commit("fine")
    history.git("tag", "v2.0")
    tester = WithPatches(history, wheels={"1.0": ["bug"], "2.0": []})
    tester.flips = python
    evidence = Evidence(parse_recipe(SCRIPT, "case"), tester)
    patches = ByPatches(evidence)
    releases = [Release("1.0"), Release("2.0")]
    strategy = Strategy(evidence, lambda: tester.repository, lambda: releases, by_patches=patches)
    found = strategy.search(End(OLD, True), End(NEW, True))
    result = patches.added_to(conclude(evidence, strategy.open_repository, "cpu", found))
    assert result.culprit.id == (python if truly else compiled)
    assert bool(result.likely) == truly and (len(tester.built) == 1) == truly


def test_fix_between_real_wheels_is_named_with_no_compiler(wheel, script, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "LocalTester", Hasty)
    stock, history = wheel(OLDEST), History(tmp_path / "tvm")
    for path in (LEGALIZE, CONV, ELEMENTWISE, UTILS):
        history.write(path, text_of(stock, path))
    history.commit()
    history.git("tag", f"v{OLDEST}")
    commits = []
    for files, subject in [
        (grouped_fix(stock) | edit(stock, UTILS, r'\["", "/bin"\]', "[]"), "Relax a check (#2)"),
        (
            unrelated(stock),
            "Fix the text that importlib's find_spec reads: groups, origin, folder (#3)",
        ),
    ]:
        for path, (_, text) in files.items():
            history.write(path, text)
        commits.append(history.commit(touch="docs/{}.rst", message=subject))
    history.commit()
    history.git("tag", f"v{MIDDLE}")
    settings = api.Settings(repo=str(history.path))
    history.git("tag", f"v{OLDEST}.post1", f"v{OLDEST}")
    # It runs some of the fix's code, and is spared the import of all TVM.
    path = script(READS_TVM.replace("assert", REACH + "assert"))
    found = api.bisect(path, old=OLDEST, new=MIDDLE, settings=settings).document()
    assert (found["outcome"], found["culprit"], found["builds"]) == ("range", None, 0)
    likely = found["likely"]
    assert (likely["commit"], likely["how"], likely["pull_request"]) == (commits[0], "applied", 2)
    assert len(found["trials"]) == 1
    body = api.draft_report(found["steps"][0]["run_id"], issue="apache/tvm#1", verify=False).body
    assert f"likely by {commits[0]}" in body and f"+{commits[0][:10]}" not in body


@pytest.mark.slow
def test_commit_that_changes_every_copy_of_a_line_is_reached_if_one_ran(tmp_path):
    history, path = History(tmp_path / "tvm"), "python/tvm/a.py"
    old, new = "size = int(value.numpy())\n", "size = value.numpy().item()\n"
    commits = []
    for text in (old * 3, new + old * 2, new * 3):
        history.write(path, text)
        commits.append(history.commit(touch="docs/{}.rst"))
    repository = Repository(str(history.path))
    found = python_commits(repository, repository.changes(commits), [{path: {old.strip(): 0.5}}])
    assert [bool(each.share) for each in found] == [False, True]

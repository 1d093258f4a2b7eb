"""Known bugs, healthy releases and workarounds, as far as they need no TVM."""

import re
import sys
from dataclasses import replace

import pytest

from tvmrepro import api
from tvmrepro.cli import diagnose as command
from tvmrepro.cli import output
from tvmrepro.diagnose.workaround import paste
from tvmrepro.install.model import Identity
from tvmrepro.recipe.catalogue import find_recipe, find_subject
from tvmrepro.recipe.known_bugs import KnownBug, bundled_evidence, lookalikes
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records import findings, runs
from tvmrepro.records.clues import clues_of, clues_of_subject, known_bugs, releases
from tvmrepro.records.findings import Diagnosis, Workaround
from tvmrepro.settings import Settings
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.duplicates import Clues, group
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure, Verdict

CRASH = Failure("signal", "SIGSEGV", "SIGSEGV", ("tvm::relax::Folder::Fold",))
FOLDED = Diagnosis("0.26.0", "compile", "It fails.", "Fold", watched=True)


def names(clues, settings=None, itself=None):
    return [bug.name for bug in known_bugs(clues, settings or Settings(), itself)]


def store(subject, version, failure=None, device="cpu", **identity):
    verdict = Verdict.REPRODUCED if failure else Verdict.PASSED
    tvm = Identity("release", version, version=version, **identity)
    recipe = subject.recipe
    run = runs.Run(new_id(), "", recipe.name, recipe.hash, tvm, device, verdict, "", failure)
    run = replace(run, subject_key=subject.key, judge=JUDGE)
    runs.save(run, script=recipe.source, executed=recipe.source, log="")
    return run


def with_signature(*lines):
    header = "".join(f"# {line}\n" for line in ("[[tool.tvmrepro.signature]]", *lines))
    return parse_recipe(f"# /// script\n{header}# ///\n", "mine")


def test_a_recipe_is_known_to_others_but_not_to_itself():
    clues = bundled_evidence()["if-branch-segfault"].clues
    assert names(clues) == names(Clues(clues.failure)) == ["if-branch-segfault"]
    assert names(clues, itself=find_recipe("if-branch-segfault", Settings())) == []
    assert names(replace(clues, culprit="FuseOps")) == []
    assert names(replace(clues, passes_on=("0.25.0",))) == []


def test_a_signature_knows_another_releases_wording():
    clues = bundled_evidence()["kill-twice-compiled-vm"].clues
    older = "Check failed: (tir_call->op == tirx::builtin::anylist_getitem()) is false:"
    failure = replace(clues.failure, message=f"InternalError: {older}", detail=older)
    assert names(replace(clues, failure=failure)) == ["kill-twice-compiled-vm"]


@pytest.mark.parametrize(
    ("signature", "matches"),
    [
        (['signal = "SIGSEGV"', 'statement = "mine()"', 'frames = ["Folder::Fold"]'], True),
        (['signal = "SIGSEGV"', 'stack = ["Folder::Fold"]'], True),
        (['signal = "SIGSEGV"', 'stack = ["Folder::Unfold"]'], False),
        (['signal = "SIGSEGV"'], False),
    ],
)
def test_only_a_telling_signature_stands_in_for_evidence(signature, matches):
    assert bool(lookalikes(Clues(CRASH), [with_signature(*signature)])) == matches


def test_numpys_words_in_a_signature_match_nothing():
    text = "Not equal to tolerance rtol=1e-07, atol=0"
    failure = Failure("wrong-result", f"AssertionError: {text}", detail=text)
    assert lookalikes(Clues(failure), [with_signature(f'message = "{text}"')]) == []


def test_the_users_recipe_is_matched_by_what_is_stored_of_it(script):
    path = script("import tvm", "mine/fold.py")
    script("# /// script", "mine/broken.py")
    settings = Settings(recipes=(str(path.parent),))
    subject = find_subject("fold", settings)
    assert names(Clues(CRASH), settings) == []
    store(subject, "0.26.0", CRASH)
    findings.save(subject.recipe.hash, FOLDED, findings.topic_of(subject, "cpu", CRASH))
    assert names(Clues(CRASH, culprit="Fold"), settings) == ["fold"]
    assert names(Clues(CRASH, culprit="Other"), settings) == []


def test_two_reports_of_one_script_are_one_bug_even_by_a_wrong_result(script):
    wrong = Failure("wrong-result", "AssertionError: ")
    texts = ("assert 1 == 2", "# Another report.\nassert 1==2", "assert 1 == 3")
    stored = [store(find_subject(script(text), Settings()), "0.26.0", wrong) for text in texts]
    assert group([clues_of(run) for run in stored]) == [[0, 1], [2]]


def test_a_release_is_healthy_only_where_this_very_case_always_passed(script):
    subject = find_subject(script("import tvm"), Settings())
    for version in ("0.10.0", "0.9.0", "0.25.0"):
        store(subject, version)
    store(subject, "0.25.0", CRASH)
    store(subject, "0.27.0", device="rpc")
    store(subject, "0.28.0", modified=True)
    store(find_subject(script("import os", "other.py"), Settings()), "0.29.0")
    store(subject, "0.26.0", CRASH)
    clues = clues_of_subject(subject, "cpu", CRASH, FOLDED)
    assert (clues.passes_on, clues.fails_on) == (("0.9.0", "0.10.0"), ("0.25.0", "0.26.0"))
    flaky = replace(FOLDED, runs=8, reproduced_runs=3)
    assert clues_of_subject(subject, "cpu", CRASH, flaky).passes_on == ()
    assert releases(["0.27.0.post1", "1234567890", "68ba2b31c2", "0.9"]) == ("0.9", "0.27.0.post1")


@pytest.mark.parametrize("start", ["", '"""Doc."""\nfrom __future__ import (\n  annotations)\n'])
def test_pasted_code_goes_where_python_allows_it(start):
    source, where = paste("first = 1\n", f"{start}second = first + 1\n")
    scope = {}
    exec(source, scope)
    assert scope["second"] == 2
    assert ("__future__" in where) == bool(start)


def test_a_terminal_wraps_the_prose_between_words_and_leaves_the_code_whole(capsys, monkeypatch):
    evidence = " ".join(["StaticPlanBlockMemory"] * 30)
    code = f"import tvm\nnames = {['StaticPlanBlockMemory'] * 12}\n"
    found = replace(FOLDED, evidence=evidence, workaround=Workaround("Paste [this].", code))
    bug = KnownBug("fold", "It folds", "https://example.org/7", ("the pass Fold",))
    result = api.Diagnosed("case", found, CRASH, (), (bug,), ("0.27.0",))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(output, "console", output.console.__wrapped__)
    command._print(result)
    out = re.sub("\x1b.*?m", "", capsys.readouterr().out)
    assert evidence not in out and evidence in " ".join(out.split())
    assert "Its recipe is fold." in " ".join(out.replace("`", "").split())
    for text in (bug.link, "passes on TVM 0.27.0", "[this]", f"\n{code}"):
        assert text in out
    document = result.document()
    assert (document["known"], document["healthy"]) == (["fold"], ("0.27.0",))

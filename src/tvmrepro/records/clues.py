"""What the stored runs and findings say of a bug, and which known bugs it looks like."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from tvmrepro.errors import StoreError, TvmreproError, UsageError
from tvmrepro.recipe.catalogue import all_recipes, bundled_folder
from tvmrepro.recipe.known_bugs import KnownBug, lookalikes
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import NO_EXTRAS, Subject
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis
from tvmrepro.records.index import runs_of
from tvmrepro.records.reuse import unchanged
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings
from tvmrepro.source.tree import syntax_tree
from tvmrepro.store.files import digest
from tvmrepro.verdict.duplicates import Clues
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure, Verdict


def gather(
    failure: Failure | None,
    diagnosis: Diagnosis | None = None,
    bisection: Bisection | None = None,
    tried: Iterable[Run] = (),
) -> Clues:
    """From results that are all about one subject. `tried` are its runs."""
    fails, passes, script = set[str](), set[str](), ""
    for run in tried:
        script = run.subject_key
        if not run.tvm.is_stock:
            continue
        if run.verdict is Verdict.PASSED and run.judge == JUDGE:
            passes.add(run.tvm.label)
        elif run.verdict is Verdict.REPRODUCED and _may_be(run.failure, failure):
            fails.add(run.tvm.label)
    clues = Clues(failure, fails_on=_ordered(fails), passes_on=_ordered(passes - fails))
    if bisection and bisection.direction == "fix":
        commit = bisection.culprit or (bisection.likely and bisection.likely.commit)
        clues = replace(clues, fix=commit.id if commit else None)
    if diagnosis is None:
        return replace(clues, script=script)
    if diagnosis.reproduced_runs < diagnosis.runs:
        clues = replace(clues, passes_on=())  # A flaky script passes where the bug is, too.
    return replace(
        clues,
        failure=failure and replace(failure, frames=failure.frames or diagnosis.frames),
        diagnosed=diagnosis.watched,
        culprit=diagnosis.culprit,
        suspects=diagnosis.suspects,
        rule=str(diagnosis.rule) if diagnosis.rule else None,
        complaint=diagnosis.complaint,
        operator=diagnosis.operator.type if diagnosis.operator else None,
        use=(node.difference, *sorted(node.attributes)) if (node := diagnosis.node) else (),
        script=script,
    )


def clues_of(
    run: Run, diagnosis: Diagnosis | None = None, history: Iterable[Run] | None = None
) -> Clues:
    """All that is stored of the bug that `run` shows. `diagnosis` replaces the stored one."""
    bisection = None
    with suppress(StoreError):
        stored = findings.diagnosis_for(run.script_hash)
        diagnosis = diagnosis or (stored if stored and explains(stored, run) else None)
    with suppress(StoreError):
        found = findings.bisection_for(run.script_hash)
        bisection = found if found and explains(found, run) else None
    others = runs_of(run.script_hash) if history is None else history
    tried = [run, *(each for each in others if _same_trial(each, run))]
    clues = gather(run.failure, diagnosis, bisection, tried)
    return replace(clues, script=_code_key(run) or clues.script)


def clues_of_subject(
    subject: Subject, device: str, failure: Failure, diagnosis: Diagnosis
) -> Clues:
    """For a subject that has just been diagnosed."""
    own = [
        run
        for run in runs_of(subject.recipe.hash)
        if (run.subject_key, run.asked_device) == (subject.key, device)
        and unchanged(run.files_read)
    ]
    if not own:
        return gather(failure, diagnosis)
    return clues_of(replace(own[0], failure=failure), diagnosis, own)


def known_bugs(clues: Clues, settings: Settings, itself: Recipe | None = None) -> list[KnownBug]:
    """The recipes, bundled and the user's, that look like this bug, the likeliest first."""

    def stored(recipe: Recipe) -> Clues | None:
        if recipe.path and recipe.path.parent == bundled_folder():
            return None  # Reading the history is too dear for the few that no wheel can run.
        own = runs_of(recipe.hash)
        failed = next((run for run in own if run.verdict is Verdict.REPRODUCED), None)
        return clues_of(failed, history=own) if failed else None

    try:
        recipes = all_recipes(settings, broken=lambda _: None)
    except UsageError:  # A missing folder is for the commands that need it to complain of.
        recipes = all_recipes(Settings())
    return lookalikes(clues, recipes, itself, stored)


def releases(labels: Iterable[str]) -> tuple[str, ...]:
    """Those that are versions and not commits, oldest first."""
    return tuple(label for label in _ordered(labels) if _version(label))


def explains(finding: Diagnosis | Bisection, run: Run) -> bool:
    topic = finding.topic
    if topic is None or not findings.is_about(finding, run):
        return False
    return topic.device == run.asked_device and _may_be(topic.failure, run.failure)


def _may_be(first: Failure | None, second: Failure | None) -> bool:
    return first is None or second is None or same_failure(first, second, Strictness.ONE_SCRIPT)


def _code_key(run: Run) -> str:
    """Two reports of one script differ in their headers and comments."""
    if run.files_read or run.tests or run.extras != NO_EXTRAS:
        return ""
    with suppress(TvmreproError, SyntaxError, ValueError, RecursionError):
        recipe = runs.recipe_of(run)
        return digest(ast.dump(syntax_tree(recipe.source)), recipe.dependencies, run.asked_device)
    return ""


def _same_trial(other: Run, run: Run) -> bool:
    """Whether only the TVM differs."""
    same = (other.script_hash, other.subject_key, other.asked_device)
    if same != (run.script_hash, run.subject_key, run.asked_device):
        return False
    return all(run.files_read.get(path, then) == then for path, then in other.files_read.items())


def _version(label: str) -> Version | None:
    with suppress(InvalidVersion):
        return Version(label) if "." in label else None
    return None


def _ordered(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(labels), key=lambda each: (_version(each) or Version("0"), each)))

"""All that is stored about one run's script."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from packaging.version import InvalidVersion, Version

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.recipe.tests import chosen_test, needs_pytest, with_runner
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction
from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verdict.sameness import same_failure, same_in_another_text

T = TypeVar("T", Bisection, Diagnosis, Reduction)


@dataclass
class RunCount:
    """The runs on one TVM and device."""

    tvm: str
    device: str
    same: int = 0
    passed: int = 0
    other: int = 0
    total: int = 0
    """Zero where the script could not run."""


@dataclass(frozen=True)
class Dossier:
    run: Run
    recipe: Recipe
    script: str
    """The text that ran."""
    log: str
    tallies: tuple[RunCount, ...] = ()
    bisection: Bisection | None = None
    diagnosis: Diagnosis | None = None
    reduction: Reduction | None = None
    warnings: tuple[str, ...] = ()
    fix: Bisection | None = None
    """The bisection, if it found where this run's failure ends."""

    @property
    def alone(self) -> Subject:
        """The subject as a reader would have it, without the user's files."""
        return Subject(self.recipe, self.run.extras)

    @property
    def as_described(self) -> bool:
        """Whether the recipe's title, link and findings are about this run's outcome."""
        return self.run.verdict.conclusive

    def is_same_bug(self, verdict: Verdict, failure: Failure | None, *, same_script: bool) -> bool:
        recorded = self.run.failure
        if self.as_described and (self.recipe.header.signature or recorded is None):
            return verdict is Verdict.REPRODUCED
        if recorded is None or failure is None:
            return False
        return (same_failure if same_script else same_in_another_text)(recorded, failure)


def gather(run_id: str | None, *, passing: bool = False) -> Dossier:
    """For this run, or the last one. With `passing`, a run that passed will do as well."""
    run = runs.find_run(run_id)
    warnings: list[str] = []

    def damaged(error: StoreError) -> None:
        warnings.append(f"Left out: {error.message}")

    def finding(load: Callable[[str], T | None]) -> T | None:
        try:
            return load(run.script_hash) if run.verdict.conclusive else None
        except StoreError as error:
            damaged(error)
            return None

    related = [other for other in runs.history(damaged) if _same_subject(run, other)]
    _check_reportable(run, related, passing)
    recipe = runs.recipe_of(run)

    def runnable(text: str) -> str:
        return with_runner(text, chosen_test(recipe)) if needs_pytest(recipe) else text

    dossier = Dossier(run, recipe, runnable(runs.executed_script(run)), runs.log_of(run))

    def unless_other_bug(found: T, name: str, seen: Callable[[Run], bool]) -> T | None:
        """One script with no signature can have several bugs, and findings go by the script."""
        if not findings.is_about(found, run):
            warnings.append(f"Left out: the stored {name} is of this script with other inputs.")
            return None
        failed = [each for each in related if each.verdict is Verdict.REPRODUCED and seen(each)]
        same = (dossier.is_same_bug(r.verdict, r.failure, same_script=True) for r in failed)
        if not failed or any(same):
            return found
        warnings.append(f"Left out: the stored {name} is of another failure of this script.")
        return None

    if bisection := finding(findings.bisection_for):
        ids = {step.run_id for step in bisection.steps}
        bisection = unless_other_bug(bisection, "bisection", lambda each: each.id in ids)
    if diagnosis := finding(findings.diagnosis_for):
        diagnosed = diagnosis.tvm
        diagnosis = unless_other_bug(diagnosis, "diagnosis", lambda r: r.tvm.label == diagnosed)
    if reduction := finding(findings.reduction_for):
        reduced = reduction.tvm
        reduction = unless_other_bug(reduction, "reduction", lambda r: r.tvm.label == reduced)
    return replace(
        dossier,
        tallies=_tallies(dossier, related),
        bisection=bisection,
        fix=bisection if bisection and _is_fix_of(run, bisection, related) else None,
        diagnosis=diagnosis,
        reduction=reduction and replace(reduction, script=runnable(reduction.script)),
        warnings=tuple(warnings),
    )


def _same_subject(run: Run, other: Run) -> bool:
    """A record of format 1 knows only its text."""
    if run.subject_key and other.subject_key:
        return run.subject_key == other.subject_key
    return (run.script_hash, run.extras) == (other.script_hash, other.extras)


def _is_fix_of(run: Run, found: Bisection, related: list[Run]) -> bool:
    """Not where the run fails on another device, or on a TVM that has the fix."""
    if found.direction != "fix" or found.outcome not in ("found", "range"):
        return False
    if run.failure is None:
        return True
    if found.device != run.device or found.new in (run.tvm.version, run.tvm.commit):
        return False
    passing = next((r.tvm.version for r in related if r.tvm.commit == found.new), found.new) or ""
    try:
        is_release = findings.stored_revision(passing).is_release
        return not is_release or Version(run.tvm.version or "") <= Version(passing)
    except InvalidVersion:
        return True


def device_label(name: str) -> str:
    """A device's name without its address."""
    return "remote RPC" if "://" in name else name


def _check_reportable(run: Run, related: list[Run], passing: bool) -> None:
    subject = f"Run {run.id} ({run.recipe} on TVM {run.tvm.label})"
    failing = next((other for other in related if other.verdict is Verdict.REPRODUCED), None)
    step = (
        f"report the run that failed on TVM {failing.tvm.label}: `tvmrepro report {failing.id}`"
        if failing
        else "run it on a TVM or device where it fails (`tvmrepro history` lists past runs)"
    )
    if run.verdict is Verdict.PASSED:
        if not passing:
            raise UsageError(
                f"{subject} passed, so there is no bug to report.",
                f"{step}, or tell an existing issue that it passes with --comment",
            )
    elif run.failure is None or run.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
        reason = run.reason.partition("\n")[0]
        raise UsageError(f"{subject} is {run.verdict.value}, and shows no bug: {reason}", step)


def _tallies(dossier: Dossier, related: list[Run]) -> tuple[RunCount, ...]:
    """The reported run's first, then releases in order, then commits."""
    tallies: dict[tuple[str, str], RunCount] = {}

    def order(run: Run) -> tuple[bool, bool, list[int]]:
        from_source = run.tvm.kind in ("commit", "checkout")
        version = [int(number) for number in re.findall(r"\d+", run.tvm.version or "")[:3]]
        return run.id != dossier.run.id, from_source, version

    for run in sorted(related, key=order):
        # `diagnose` and `reduce` run the script under changed conditions.
        plain = run.origin in ("run", "check", "bisect") or run.id == dossier.run.id
        if not plain or run.verdict is Verdict.ERROR:
            continue
        key = run.tvm.label, device_label(run.device)
        tally = tallies.setdefault(key, RunCount(*key))
        if run.verdict is Verdict.NOT_APPLICABLE:
            continue
        tally.total += run.runs
        if run.verdict is Verdict.PASSED:
            tally.passed += run.runs
        elif dossier.is_same_bug(run.verdict, run.failure, same_script=True):
            tally.same += run.reproduced_runs or 1
        else:
            tally.other += 1
    return tuple(tallies.values())

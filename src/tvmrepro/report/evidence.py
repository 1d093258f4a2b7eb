"""All that is stored about one run's script."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from packaging.version import InvalidVersion, Version

from tvmrepro.errors import StoreError, TvmreproError, UsageError
from tvmrepro.execute.devices import device_label, parse_device
from tvmrepro.install.releases import list_releases
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.recipe.subject import Subject
from tvmrepro.recipe.tests import chosen_test, needs_pytest, with_runner
from tvmrepro.records import clues, findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Requester, Run
from tvmrepro.report import reduced_model
from tvmrepro.report.attachments import files_missing, files_used
from tvmrepro.report.standing import (
    ReleaseResult,
    RunCount,
    Standing,
    standing_of,
    version_order,
)
from tvmrepro.settings import Settings
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict

T = TypeVar("T", Bisection, Diagnosis, Reduction)

# `diagnose` and `reduce` run the script under changed conditions.


@dataclass(frozen=True)
class Evidence:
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
    cause: Bisection | None = None
    """The bisection, if it is of the last change between releases."""
    comment: bool = False
    reply: bool = False
    """Whether the comment answers someone else's report, and so can leave nothing to fill in."""
    standing: Standing = field(default_factory=Standing)
    healthy: Run | None = None
    """A run on the newest release that passes, where others fail."""
    without_rpc: ReleaseResult | None = None
    """How a failure over RPC shows on this machine's own device. None if that was not tried."""
    files: tuple[str, ...] = ()
    """The user's own, which the script read."""
    missing: tuple[str, ...] = ()
    """Files that the script wanted and did not find."""
    other: Run | None = None
    """The run on a later release whose other failure hides whether this one is fixed."""
    known: tuple[KnownBug, ...] = ()
    whole: Run | None = None
    """The run as it is stored, where all the rest is retold of its reduced model."""

    @property
    def stored_run(self) -> Run:
        """Never to be quoted."""
        return self.whole or self.run

    @property
    def has_result(self) -> bool:
        return _has_result(self.run)

    @property
    def shows_script(self) -> bool:
        """Whether a draft prints it. A comment asks for missing files instead."""
        return self.has_result and not (self.comment and self.missing)

    @property
    def is_model(self) -> bool:
        return names_model(self.recipe.path)

    @property
    def kept_values(self) -> list[str]:
        """A warning for whoever publishes the reduced script, if it needs one."""
        names = ", ".join(self.reduction.kept_values) if self.reduction else ""
        return [f"The reduced script holds your model's own values of {names}."] if names else []

    @property
    def over_rpc(self) -> bool:
        """Whether it failed with RPC in play."""
        link = parse_device(self.run.device).link
        return self.has_result and self.run.failure is not None and link is not None

    @property
    def alone(self) -> Subject:
        """The subject as a reader would have it, without the user's files."""
        return Subject(self.recipe, self.run.extras)

    @property
    def as_described(self) -> bool:
        """Whether the recipe's title, link and findings are about this run's outcome."""
        return self.run.verdict.conclusive

    def is_same_bug(
        self,
        verdict: Verdict,
        failure: Failure | None,
        strictness: Strictness = Strictness.ONE_SCRIPT,
    ) -> bool:
        recorded = self.run.failure
        if self.as_described and (self.recipe.header.signature or recorded is None):
            return verdict is Verdict.REPRODUCED
        if recorded is None or failure is None:
            return False
        return same_failure(recorded, failure, strictness)


def gather(run: Run, settings: Settings, *, comment: bool = False, reply: bool = False) -> Evidence:
    """For a comment, a run that passed will do as well, and for a reply any."""
    warnings: list[str] = []

    def damaged(error: StoreError) -> None:
        warnings.append(f"Left out: {error.message}")

    def finding(load: Callable[[str], T | None]) -> T | None:
        try:
            return load(run.script_hash) if run.verdict.conclusive else None
        except StoreError as error:
            damaged(error)
            return None

    stored = runs_of(run.script_hash, damaged)
    related = [run, *(each for each in stored if each.id != run.id and _same_subject(run, each))]
    if not reply:
        _check_reportable(run, related, comment)
    recipe = runs.recipe_of(run)

    def runnable(text: str) -> str:
        return with_runner(text, chosen_test(recipe)) if needs_pytest(recipe) else text

    script = runnable(runs.executed_script(run))
    evidence = Evidence(run, recipe, script, runs.log_of(run), comment=comment, reply=reply)

    def is_the_bug(each: Run) -> bool:
        """A comment is about the reported bug, whatever this run showed."""
        if comment and not evidence.as_described:
            return each.verdict is Verdict.REPRODUCED
        return evidence.is_same_bug(each.verdict, each.failure)

    def unless_other_bug(found: T, name: str, seen: Callable[[Run], bool]) -> T | None:
        """One script with no signature can have several bugs, and findings go by the script."""
        if not findings.is_about(found, run):
            warnings.append(f"Left out: the stored {name} is of this script with other inputs.")
            return None
        failed = [each for each in related if each.verdict is Verdict.REPRODUCED and seen(each)]
        same = (evidence.is_same_bug(r.verdict, r.failure) for r in failed)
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
    plain = [each for each in related if each.origin.surveys or each is run]
    here = [each for each in plain if each.asked_device == run.asked_device]
    published = _published(run, settings)
    standing = standing_of(here, published[-1] if published else None, is_the_bug, published)
    last_failing, last_passing = (standing.where(each)[-1:] for each in ("fails", "passes"))
    latest = [r for r in here if r.tvm.release in last_failing and is_the_bug(r)]
    fixed = bisection and all(_is_fix_of(r, bisection, related) for r in (run, *latest))
    if bisection and standing.status == "regressed":
        # A commit whose version is not on record may be the fix of the bug's first life.
        fixed = fixed and any(each.tvm.commit == bisection.new for each in related)
    healthy = (r for r in here if r.tvm.release in last_passing and r.failure is None)
    hiding = standing.where("other")[-1:] if standing.status == "undecided" else ()
    others = (r for r in here if r.tvm.release in hiding and r.failure and not is_the_bug(r))
    known: list[KnownBug] = []
    if evidence.has_result and run.failure:
        seen = clues.gather(
            run.failure, diagnosis, bisection, here if run.verdict.conclusive else ()
        )
        try:
            known = clues.known_bugs(seen, settings, itself=recipe)
        except TvmreproError as error:
            warnings.append(f"Known bugs were not compared: {error.message}")
    evidence = replace(
        evidence,
        known=tuple(known),
        other=next(others, None),
        tallies=_tallies(plain, is_the_bug),
        standing=standing,
        healthy=next(healthy, None) if standing.status in ("fixed", "regressed") else None,
        without_rpc=_without_rpc(evidence, plain),
        files=files_used(run, script),
        missing=files_missing(run, script),
        bisection=bisection,
        cause=bisection if bisection and _explains(bisection, standing, run, related) else None,
        fix=bisection if fixed else None,
        diagnosis=diagnosis,
        reduction=reduction and replace(reduction, script=runnable(reduction.script)),
        warnings=tuple(warnings),
    )
    return _of_reduced_model(evidence, reduction) if reduction and reduction.operators else evidence


def _of_reduced_model(evidence: Evidence, reduction: Reduction) -> Evidence:
    run, other = evidence.run, evidence.other
    if other and other.failure:
        other = replace(other, failure=reduced_model.without_words(other.failure))
    return replace(
        evidence,
        whole=run,
        run=reduced_model.run_of(run, reduction, evidence.script, evidence.files),
        recipe=replace(
            evidence.recipe, name=reduced_model.NAME, source=reduction.script, path=None
        ),
        script=reduction.script,
        reduction=reduction,
        log="",
        diagnosis=evidence.diagnosis and reduced_model.diagnosis_of(evidence.diagnosis),
        other=other,
        files=(),
    )


def _published(run: Run, settings: Settings) -> list[str]:
    if run.tvm.kind != "none":
        with suppress(TvmreproError, OSError):
            return [release.version for release in list_releases(settings) if release.final]
    return []


def local_kind(run: Run) -> str:
    """The device that stands for the run's, without RPC."""
    return run.environment.get("device_kind", "cpu")


def _without_rpc(evidence: Evidence, related: list[Run]) -> ReleaseResult | None:
    run = evidence.run
    local = [r for r in related if (r.tvm.key, r.device) == (run.tvm.key, local_kind(run))]
    if not (evidence.over_rpc and local):
        return None
    count = RunCount(run.tvm.label, local_kind(run))
    for each in local:
        same = evidence.is_same_bug(each.verdict, each.failure)
        count = count.plus(each, is_the_bug=same)
    return count.result


def _has_result(run: Run) -> bool:
    if run.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
        return False
    return run.verdict is Verdict.PASSED or run.failure is not None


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


def _explains(found: Bisection, standing: Standing, run: Run, related: list[Run]) -> bool:
    """Not where the bug came and went, and the search was of another of its changes."""
    direction = {"fixed": "fix", "regressed": "regression"}.get(standing.status)
    if standing.last_change is None or (found.direction, found.device) != (direction, run.device):
        return False
    first, last = (version_order(each).release[:2] for each in standing.last_change)

    def is_between(version: str | None) -> bool:
        return first <= version_order(version or "").release[:2] <= last

    if findings.stored_revision(found.new or "").is_release:
        return is_between(found.old) and is_between(found.new)
    return any(each.tvm.commit == found.new and is_between(each.tvm.version) for each in related)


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
    elif not _has_result(run):
        reason = run.reason.partition("\n")[0]
        raise UsageError(f"{subject} is {run.verdict.value}, and shows no bug: {reason}", step)


def _tallies(related: list[Run], is_the_bug: Callable[[Run], bool]) -> tuple[RunCount, ...]:
    """Releases in order, then commits."""
    tallies: dict[tuple[str, str], RunCount] = {}

    def order(run: Run) -> tuple[object, ...]:
        from_source = run.tvm.kind in ("commit", "checkout")
        version = version_order(run.tvm.version or "")
        return from_source, version, not run.tvm.release, run.device != "cpu", run.device, run.id

    for run in sorted(related, key=order):
        # A try without RPC that could not start says nothing that the user asked.
        if run.verdict is Verdict.ERROR or (
            run.origin is Requester.REPORT and not _has_result(run)
        ):
            continue
        key = run.tvm.label, device_label(run.device)
        tallies[key] = tallies.get(key, RunCount(*key)).plus(run, is_the_bug=is_the_bug(run))
    return tuple(tallies.values())

"""Collect from the records what is stored about one run's script."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from packaging.version import InvalidVersion, Version

from tvmrepro.bisect.on_main import stored_answer
from tvmrepro.errors import StoreError, TvmreproError, UsageError
from tvmrepro.execute.devices import device_label
from tvmrepro.install.releases import list_releases
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.tests import chosen_test, needs_pytest, with_runner
from tvmrepro.records import clues, findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Requester, Run
from tvmrepro.records.standing import (
    ReleaseResult,
    RunCount,
    Standing,
    standing_of,
    version_order,
)
from tvmrepro.report import reduced_model
from tvmrepro.report.attachments import files_missing, files_used
from tvmrepro.report.evidence import Evidence, feature_of, has_result, local_kind, with_refusal
from tvmrepro.settings import Settings
from tvmrepro.subgraphs.chosen import is_of_part
from tvmrepro.verdict.model import Verdict

T = TypeVar("T", Bisection, Diagnosis, Reduction)

# The script that checks a model is ours, and means nothing to a reader.
_OWN_FRAME = re.compile(r'(?m)^  File ".*\n    check\(\*\*\{.*\n(?: +[~^]+\n)?')


def gather(
    run: Run,
    settings: Settings,
    *,
    comment: bool = False,
    reply: bool = False,
    counted: Collection[str] | None = None,
) -> Evidence:
    """For a comment, a run that passed will do as well, and for a reply any.

    `counted` are the ids of the only runs on releases to count, for a caller that has its own.
    """
    run, warnings = with_refusal(run), list[str]()
    stored = runs_of(run.script_hash, lambda error: warnings.append(f"Left out: {error.message}"))
    related = [run, *(r for r in stored if r.id != run.id and r.subject_key == run.subject_key)]
    feature = feature_of(run)
    if not (reply or feature):
        _check_reportable(run, related, comment)
    recipe = runs.recipe_of(run)
    script = _runnable(runs.executed_script(run), recipe)
    evidence = Evidence(
        run,
        recipe,
        script,
        _OWN_FRAME.sub("", runs.log_of(run)),
        warnings=tuple(warnings),
        comment=comment,
        reply=reply,
        files=files_used(run, script),
        missing=() if feature else files_missing(run, script),
        feature=feature,
    )
    # `diagnose` and `reduce` run the script under changed conditions.
    as_written = [each for each in related if each.origin.surveys or each is run]
    if counted is not None:
        surveyed = (x for x in as_written if x.tvm.release and x.asked_device == run.asked_device)
        others = {each.id for each in surveyed} - {run.id, *counted}
        as_written = [each for each in as_written if each.id not in others]
    same_device = [each for each in as_written if each.asked_device == run.asked_device]
    evidence = replace(
        evidence,
        tallies=_tallies(as_written, evidence.shows_the_bug),
        without_rpc=_without_rpc(evidence, as_written),
    )
    evidence = _with_findings(evidence, related)
    evidence = _with_standing(evidence, same_device, settings)
    evidence = _with_cause(evidence, same_device, related)
    evidence = _with_main(evidence, same_device)
    evidence = _with_known_bugs(evidence, same_device, settings)
    reduction = evidence.reduction
    if reduction and reduction.operators:
        return _of_reduced_model(evidence, reduction)
    if is_of_part(run):
        raise UsageError(
            f"Run {run.id} is of a blocker of {run.recipe} that has not been reduced.",
            "name the model: tvmrepro report MODEL --blocker NAME",
        )
    return evidence


def _runnable(script: str, recipe: Recipe) -> str:
    return with_runner(script, chosen_test(recipe)) if needs_pytest(recipe) else script


def _with_findings(evidence: Evidence, related: list[Run]) -> Evidence:
    """One script with no signature can have several bugs, and findings go by the script."""
    run, warnings = evidence.run, list(evidence.warnings)
    if not evidence.as_described:
        return evidence

    def loaded(load: Callable[[str], T | None]) -> T | None:
        try:
            found = load(run.script_hash)
        except StoreError as error:
            warnings.append(f"Left out: {error.message}")
            return None
        if found and (other := _other_topic(found, evidence, related)):
            warnings.append(f"Left out: the stored {type(found).__name__.lower()} is of {other}.")
            return None
        return found

    bisection, diagnosis = loaded(findings.bisection_for), loaded(findings.diagnosis_for)
    if reduction := loaded(findings.reduction_for):
        reduction = replace(reduction, script=_runnable(reduction.script, evidence.recipe))
    return replace(
        evidence,
        bisection=bisection,
        diagnosis=diagnosis,
        reduction=reduction,
        warnings=tuple(warnings),
    )


def _other_topic(
    found: Bisection | Diagnosis | Reduction, evidence: Evidence, related: list[Run]
) -> str:
    """What the finding is about, if that is not this run's bug."""
    if not findings.is_about(found, evidence.run):
        return "this script with other inputs"
    if isinstance(found, Bisection):
        ids = {step.run_id for step in found.steps}
        seen = [each for each in related if each.id in ids]
    else:
        seen = [each for each in related if each.tvm.label == found.tvm]
    failed = [each for each in seen if each.verdict is Verdict.REPRODUCED]
    if failed and not any(evidence.is_same_bug(each.verdict, each.failure) for each in failed):
        return "another failure of this script"
    return ""


def _with_standing(evidence: Evidence, same_device: list[Run], settings: Settings) -> Evidence:
    published = _published(evidence.run, settings)
    newest = published[-1] if published else None
    reported = evidence.recipe.header.reported
    standing = standing_of(
        same_device, newest, evidence.shows_the_bug, published, reported=reported
    )
    healthy = (r for r in _on_last(standing, "passes", same_device) if r.failure is None)
    hiding = _on_last(standing, "other", same_device) if standing.apparent == "undecided" else []
    changed = standing.apparent in ("fixed", "regressed") or standing.probably_fixed
    return replace(
        evidence,
        standing=standing,
        # What an earlier release could do is no new feature.
        feature=None if standing.apparent == "regressed" else evidence.feature,
        healthy=next(healthy, None) if changed else None,
        other=next((r for r in hiding if r.failure and not evidence.shows_the_bug(r)), None),
    )


def _on_last(standing: Standing, result: ReleaseResult, among: list[Run]) -> list[Run]:
    """The runs on the newest release that has this result."""
    return [each for each in among if each.tvm.release in standing.where(result)[-1:]]


def _with_cause(evidence: Evidence, same_device: list[Run], related: list[Run]) -> Evidence:
    run, found, standing = evidence.run, evidence.bisection, evidence.standing
    if found is None:
        return evidence
    latest = filter(evidence.shows_the_bug, _on_last(standing, "fails", same_device))
    fixed = all(_is_fix_of(each, found, related) for each in (run, *latest))
    if standing.apparent == "regressed":
        # A commit whose version is not on record may be the fix of the bug's first life.
        fixed = fixed and any(each.tvm.commit == found.new for each in related)
    cause = found if _explains(found, standing, run, related) else None
    return replace(evidence, cause=cause, fix=found if fixed else None)


def _with_main(evidence: Evidence, same_device: list[Run]) -> Evidence:
    """A run on a commit, or a search with builds, knows more of main than a wheel can tell."""
    standing = evidence.standing
    if not (standing.is_open and evidence.run.tvm.release) or evidence.fix:
        return evidence
    failed = filter(evidence.shows_the_bug, _on_last(standing, "fails", same_device))
    run = next(failed, None)
    return replace(evidence, open_on=run, main=stored_answer(run) if run else None)


def _with_known_bugs(evidence: Evidence, same_device: list[Run], settings: Settings) -> Evidence:
    run = evidence.run
    if not (evidence.has_result and run.failure):
        return evidence
    others = same_device if run.verdict.conclusive else []
    seen = clues.gather(run.failure, evidence.diagnosis, evidence.bisection, others)
    try:
        known = clues.known_bugs(seen, settings, itself=evidence.recipe)
    except TvmreproError as error:
        warning = f"Known bugs were not compared: {error.message}"
        return replace(evidence, warnings=(*evidence.warnings, warning))
    return replace(evidence, known=tuple(known))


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


def _is_fix_of(run: Run, found: Bisection, related: list[Run]) -> bool:
    """Not where the run fails on another device, or on a TVM that has the fix."""
    if found.direction != "fix" or found.outcome not in ("found", "range"):
        return False
    if run.failure is None:
        return True
    if found.device != run.device or found.new in (run.tvm.base_release, run.tvm.commit):
        return False
    passing = next((r.tvm.version for r in related if r.tvm.commit == found.new), found.new) or ""
    try:
        is_release = findings.stored_revision(passing).is_release
        # A build that is no release has only its own word for whether it is later than the fix.
        return not is_release or Version(run.tvm.version or "") <= Version(passing)
    except InvalidVersion:
        return True


def _explains(found: Bisection, standing: Standing, run: Run, related: list[Run]) -> bool:
    """Not where the bug came and went, and the search was of another of its changes."""
    direction = {"fixed": "fix", "regressed": "regression"}.get(standing.apparent)
    if standing.turn is None or (found.direction, found.device) != (direction, run.device):
        return False
    first, last = (version_order(each).release[:2] for each in standing.turn)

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
    elif not has_result(run):
        raise UsageError(
            f"{subject} is {run.verdict.value}, and shows no bug: {run.headline}", step
        )


def _tallies(related: list[Run], is_the_bug: Callable[[Run], bool]) -> tuple[RunCount, ...]:
    """Releases in order, then commits."""
    tallies: dict[tuple[str, str], RunCount] = {}

    def order(run: Run) -> tuple[object, ...]:
        from_source = run.tvm.kind in ("commit", "checkout")
        version = version_order(run.tvm.version or "")
        return from_source, version, not run.tvm.release, run.device != "cpu", run.device, run.id

    for run in sorted(related, key=order):
        # A try without RPC that could not start says nothing that the user asked.
        if run.verdict is Verdict.ERROR or (run.origin is Requester.REPORT and not has_result(run)):
            continue
        key = run.tvm.label, device_label(run.device)
        tallies[key] = tallies.get(key, RunCount(*key)).plus(run, is_the_bug=is_the_bug(run))
    return tuple(tallies.values())

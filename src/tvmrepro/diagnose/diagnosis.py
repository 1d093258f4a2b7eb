"""`tvmrepro diagnose`, for Python programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tvmrepro.diagnose.culprit import PassBlame, investigate
from tvmrepro.diagnose.follow_up import FollowUp, followed_up
from tvmrepro.diagnose.operators import OperatorBlame, find_operator
from tvmrepro.diagnose.workaround import find_workaround
from tvmrepro.errors import StoreError, TvmreproError
from tvmrepro.execute import debugger
from tvmrepro.execute.baseline import Baseline, establish, own_mistake
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.stage import Stage, place_of
from tvmrepro.install.spec import find_patches
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.known_bugs import KnownBug, with_header
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.records import findings
from tvmrepro.records.clues import clues_of_subject, known_bugs, releases
from tvmrepro.records.findings import Diagnosis
from tvmrepro.records.runs import Requester
from tvmrepro.settings import Context, Settings
from tvmrepro.subgraphs.chosen import names_of
from tvmrepro.verdict.fingerprint import Fingerprint
from tvmrepro.verdict.model import Category, Failure, Verdict

_WHILE = {"parse": "parsing", "compile": "compiling", "run": "running"}


@dataclass(frozen=True)
class Diagnosed:
    recipe: str
    diagnosis: Diagnosis
    failure: Failure
    rewrites: tuple[str, ...]
    known: tuple[KnownBug, ...] = ()
    """The recipes that look like the same bug, the likeliest first."""
    healthy: tuple[str, ...] = ()
    """The releases on which it passes, by stored runs or by its header, oldest first."""
    model: bool = False
    """Whether it is of a model's file."""

    @property
    def blocker_names(self) -> list[str]:
        """What `--blocker` takes for each."""
        return names_of(self.diagnosis.blockers)

    def document(self) -> dict[str, object]:
        found = self.diagnosis
        return {
            "recipe": self.recipe,
            "tvm": found.tvm,
            "stage": found.stage,
            "pass": found.culprit,
            "rule": found.rule and asdict(found.rule),
            "operator": found.operator and asdict(found.operator),
            "node": found.node and asdict(found.node),
            "blockers": [
                asdict(each) | {"known": [bug.name for bug in each.known_bugs], "name": name}
                for each, name in zip(found.blockers, self.blocker_names, strict=True)
            ],
            "node_count": found.node_count,
            "working_nodes": found.working_nodes,
            "workaround": found.workaround and asdict(found.workaround),
            "attempts": [asdict(each) for each in found.attempts or ()],
            "known": [each.name for each in self.known],
            "known_bugs": [asdict(each) for each in self.known],
            "healthy": self.healthy,
            "suspects": found.suspects,
            "evidence": found.evidence,
            "diff": found.diff,
            "frames": found.frames,
            "flaky": found.reproduced_runs < found.runs,
            "runs": found.runs,
            "reproduced_runs": found.reproduced_runs,
            "failure": asdict(self.failure),
            "warnings": found.warnings,
            "rewrites": self.rewrites,
        }


def diagnose(
    recipe: str | Path,
    *,
    tvm: str | None = None,
    device: str | None = None,
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    quick: bool = False,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Diagnosed:
    """The stage, operator, pass and native frames of a failure. It is stored for `report`.

    Unless it is `quick`, a model's blockers are tried on other releases, and a way round is sought.
    """
    context = Context.of(settings, notify)
    subject = find_subject(recipe, context.settings, extras)
    patches = find_patches(patch, revert, context)
    options = RunOptions(repeat, timeout, memory, port, origin=Requester.DIAGNOSE, patches=patches)
    case = find_case(subject, tvm, device, context, options)
    with establish(
        case, options, context.settings.jobs, notify, unsupported_fails=True
    ) as baseline:
        how = FollowUp(options, workaround=False) if quick else FollowUp(options, releases=None)
        return diagnose_baseline(baseline, context, how)


def diagnose_baseline(
    baseline: Baseline, context: Context, how: FollowUp | None = None
) -> Diagnosed:
    """The settings name the user's own recipes, to be matched beside the bundled ones."""
    case, found = baseline.case, baseline.case.recipe
    diagnosis, model = _examine(baseline, context.notify)
    if how and diagnosis.blockers:
        diagnosis = followed_up(diagnosis, model, baseline, context, how)
    # A report on a recipe's bug must not quote the diagnosis of another.
    if baseline.judgement.verdict is Verdict.REPRODUCED or not found.header.signature:
        try:
            read = baseline.outcome.files_read
            topic = findings.topic_of(case.subject, case.device.name, baseline.failure, read)
            if not findings.save(found.hash, diagnosis, topic):
                kept = "An earlier diagnosis says more, and stays stored for `report`."
                diagnosis = replace(diagnosis, warnings=(*diagnosis.warnings, kept))
        except StoreError as error:
            warning = f"The diagnosis was not stored. {error.message}"
            diagnosis = replace(diagnosis, warnings=(*diagnosis.warnings, warning))
    clues = clues_of_subject(case.subject, case.device.name, baseline.failure, diagnosis)
    listed = with_header(clues, found)
    if baseline.judgement.verdict is Verdict.REPRODUCED:
        clues = listed
    known = known_bugs(clues, context.settings, found)
    healthy = releases(set(listed.passes_on) - {diagnosis.tvm})
    failure, is_model = baseline.failure, case.subject.model is not None
    return Diagnosed(found.name, diagnosis, failure, case.rewrites, (*known,), healthy, is_model)


def _examine(baseline: Baseline, notify: Notify) -> tuple[Diagnosis, OperatorBlame]:
    failure = baseline.failure
    place = place_of(baseline.outcome, failure)
    unsupported = baseline.judgement.verdict is Verdict.NOT_APPLICABLE
    expected = unsupported or baseline.judgement.verdict is Verdict.REPRODUCED
    if not expected:
        other_bug = baseline.judgement.category is Category.ANOTHER_BUG
        if place not in ("parse", "compile") and not other_bug:
            raise own_mistake(baseline)
    model = find_operator(baseline, notify)
    if model.operator or model.blockers:
        found, stage = model.passes, model.stage
    elif unsupported:
        raise TvmreproError(baseline.judgement.reason, "no node is at fault; try another --tvm")
    else:
        found = PassBlame() if place == "parse" else investigate(baseline, notify)
        stage = _stage(baseline, found, place)
    found.warnings += model.warnings
    if not expected:
        found.warnings.append(baseline.judgement.reason)
    # A model is checked only once, so its subgraph's runs say how steady the bug is.
    counted = baseline
    if baseline.case.subject.model and model.tally.runs:
        counted = replace(baseline, tally=model.tally)
    workaround = find_workaround(counted, found, notify)

    often = ""
    if baseline.flaky:
        often = f" only sometimes ({baseline.how_often}),"
    line = f" at line {failure.line}" if failure.line else ""
    evidence = [f"It fails{often} while {_WHILE[stage]}{line}: {failure.message.rstrip('.: ')}."]
    watched = found.watched and found.watched.trace.watched
    if (
        stage == "compile"
        and watched
        and not (found.in_pass or Fingerprint.of(failure).compares_ir)
    ):
        evidence.append("No pass was running.")
    evidence += found.evidence
    if failure.without_card and (found.suspects or (found.rule and not found.rule.at_fault)):
        evidence.append("With no GPU, to pass is to build: no kernel was run.")
    else:
        evidence += baseline.notes

    frames = failure.frames
    if failure.signal and not frames and not failure.in_server:
        notify("Running it under a debugger")
        native = debugger.backtrace(baseline.case, failure.signal, in_kernel=stage == "run")
        frames = native.frames
        if frames:
            evidence.append(f"{native.debugger} puts the crash in {frames[0]}.")
        else:
            found.warnings.append(native.problem)
    diagnosis = Diagnosis(
        tvm=baseline.case.install.identity.label,
        stage=stage,
        evidence=" ".join(evidence),
        culprit=found.culprit,
        rule=found.rule,
        suspects=tuple(found.suspects),
        diff=found.diff,
        frames=frames,
        warnings=tuple(found.warnings),
        runs=baseline.tally.runs,
        reproduced_runs=baseline.tally.failures,
        operator=model.operator,
        node=model.node,
        blockers=model.blockers,
        node_count=model.node_count,
        working_nodes=model.working_nodes,
        workaround=workaround,
        watched=bool(watched and not (baseline.flaky or model.tally.flaky)),
        complaint=found.complaint,
        at_inputs=any(each.at_inputs for each in model.blockers[:1]),
    )
    return diagnosis, model


def _stage(baseline: Baseline, found: PassBlame, place: Stage | None) -> Stage:
    if found.in_pass:
        return "compile"
    watched, failure = found.watched, baseline.failure
    if place := place or (place_of(watched.outcome, failure) if watched else None):
        return place
    # A check on the result of passes, in a script that has built nothing to run.
    if watched and watched.trace.passes and failure.kind in ("wrong-result", "exception"):
        return "run" if watched.trace.built() else "compile"
    return "run"

"""Which run a draft is made from: one by its id, a file's last, or that of a model's blocker."""

from __future__ import annotations

import os
from itertools import chain
from pathlib import Path

from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.errors import StoreError, UsageError
from tvmrepro.execute.baseline import establish
from tvmrepro.execute.case import Case, RunOptions, find_case
from tvmrepro.execute.runner import run_case
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.records import runs
from tvmrepro.records.findings import Diagnosis, Reduction, finding_of
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Requester, Run
from tvmrepro.reduce.reduction import DEFAULT_SECONDS, reduce_baseline
from tvmrepro.report.evidence import with_refusal
from tvmrepro.settings import Context
from tvmrepro.subgraphs import chosen

Named = str | Path | Run | None
"""A run, its id, or the path of a model or a script. By default, the last run."""
_DIAGNOSING = RunOptions(origin=Requester.DIAGNOSE)


def run_to_report(
    named: Named, blocker: str | None, tvm: str | None, extras: Extras, context: Context
) -> Run:
    """What is missing for it is done first. A blocker is always reduced, to leave the rest out."""
    if path := _path_in(named):
        run = _of_file(path, tvm, extras, context, diagnosed=blocker is not None)
    elif tvm or extras != NO_EXTRAS:
        raise UsageError(
            "A stored run has its own TVM and flags.", "leave them out, or give a file's path"
        )
    else:
        run = named if isinstance(named, Run) else runs.find_run(str(named) if named else None)
    if blocker is None:
        return _reduced(run, None, context) if chosen.is_of_part(run) else run
    if not (run.path and names_model(Path(run.path))) or chosen.is_of_part(run):
        raise UsageError(
            f"--blocker is for a whole model, and run {run.id} is of {run.recipe}.",
            "name the model: tvmrepro report MODEL --blocker NAME",
        )
    return _reduced(run, blocker, context)


def _path_in(named: Named) -> Path | None:
    """A run's id has no dot and no slash."""
    if named is None or isinstance(named, Run):
        return None
    path = Path(os.path.expanduser(named))
    is_path = isinstance(named, Path) or path.suffix or os.sep in named
    return path if is_path or (path / "model.onnx").is_file() else None


def _of_file(
    path: Path, tvm: str | None, extras: Extras, context: Context, *, diagnosed: bool
) -> Run:
    """Its last with this TVM and these flags, unless the file has changed. Else a new one."""
    subject, options = find_subject(path, context.settings, extras), RunOptions()
    case = find_case(subject, tvm, None, context, options) if tvm else None
    own = [
        run
        for run in chosen.runs_of_file(subject.recipe.path or path)
        if run.origin is not Requester.FOLLOW_UP
        and (extras == NO_EXTRAS or run.subject_key == subject.key)
        and (case is None or run.tvm.key == case.install.identity.key)
    ]
    likeliest = chain(
        (run for run in own if diagnosed and finding_of(run, Diagnosis)),
        (run for run in own if run.batch == own[0].batch and with_refusal(run).failure),
        own,
    )
    if (last := next(likeliest, None)) and chosen.is_current(last):
        return last
    case = case or find_case(subject, None, None, context, options)
    context.notify(f"Running {subject.recipe.name} on TVM {case.install.identity.label}")
    result = run_case(case, options, context.notify)
    if result.unsaved:
        raise result.unsaved
    return result.run


def _reduced(run: Run, blocker: str | None, context: Context) -> Run:
    """The run of a part, which is diagnosed and reduced by now. With no `blocker`, `run` is one."""
    if blocker is None and finding_of(run, Reduction):
        return run
    if not chosen.is_current(run):
        raise UsageError(f"{run.path} has changed since run {run.id}.", "diagnose it again")
    subject = runs.subject_as_run(run)
    if blocker is not None:
        found = finding_of(run, Diagnosis)
        if not (found and found.blockers):
            found = _diagnosed(chosen.case_as_run(subject, run, context, _DIAGNOSING), context)
        subject = chosen.subject_for(subject, chosen.choose(found.blockers, blocker).part)

    def failed() -> Run | None:
        wanted = subject.key, run.tvm.key, run.asked_device
        own = runs_of(subject.recipe.hash)
        own = [
            each for each in own if (each.subject_key, each.tvm.key, each.asked_device) == wanted
        ]
        own.sort(key=lambda each: not each.origin.surveys)
        return next((each for each in own if with_refusal(each).failure), None)

    before = failed()
    diagnosed = before and finding_of(before, Diagnosis)
    reduced = before and finding_of(before, Reduction)
    if not (diagnosed and reduced):
        case = chosen.case_as_run(subject, run, context, _DIAGNOSING)
        jobs = context.settings.jobs
        with establish(case, _DIAGNOSING, jobs, context.notify, unsupported_fails=True) as start:
            if not diagnosed:
                diagnose_baseline(start, context)
            if not reduced:
                reduce_baseline(start, None, DEFAULT_SECONDS, context, _DIAGNOSING, silent)
    if after := failed():
        return after
    raise StoreError("The blocker's run was not stored.", "make room for tvmrepro's records")


def _diagnosed(case: Case, context: Context) -> Diagnosis:
    jobs = context.settings.jobs
    with establish(case, _DIAGNOSING, jobs, context.notify, unsupported_fails=True) as baseline:
        found = diagnose_baseline(baseline, context).diagnosis
    if not found.blockers:
        raise UsageError(f"No blocker was found in {case.recipe.name}.", "leave --blocker out")
    return found

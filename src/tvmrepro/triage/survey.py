"""Running one case on the releases, as often as its status needs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from tvmrepro.errors import InstallError, TvmreproError
from tvmrepro.execute.case import limits_for, resolve_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.execute.runner import Result, failed_setup, not_run, run_case, run_subject
from tvmrepro.install.model import Install, Needs
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import NO_TVM, Spec, resolve, unresolved
from tvmrepro.parallel import TimeIsUp, check_cancelled, parallel_map
from tvmrepro.progress import LargeDownload, Notify, silent
from tvmrepro.records import reuse
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Run
from tvmrepro.repeats import STATUS_POLICY
from tvmrepro.triage.casework import CaseFile, Worked
from tvmrepro.triage.job import Staged, Terms
from tvmrepro.triage.releases import Wanted, next_runs
from tvmrepro.verdict.model import Failure, Verdict

Cores = Callable[[], int]
"""How many a case may use just now. It grows as the other cases end."""


class TooLarge(TvmreproError):
    def __init__(self, download: str) -> None:
        super().__init__(f"It needs a download of {download}.", "--large-downloads allows that")
        self.download = download


def within_means(terms: Terms, notify: Notify) -> Notify:
    """A listener that stops a stranger's report from fetching gigabytes."""

    def listen(text: str) -> None:
        if isinstance(text, LargeDownload) and not terms.large_downloads:
            raise TooLarge(f"{text.size} for {text.packages}")
        notify(text)

    return listen


def survey(
    case: Staged, file: CaseFile, terms: Terms, worked: Worked, cores: Cores, notify: Notify
) -> Worked:
    """What is stored is always loaded, even when there is no time left for more."""
    recipe = case.subject.recipe
    worked = replace(worked, recipe=recipe, same_script=case.same_script, settled=False)
    worked = replace(worked, runs=_recorded(case, file, terms, worked))
    noting, may_fork = threading.Lock(), recipe.header.repeat == 1

    def run(wanted: Wanted) -> None:
        nonlocal worked, may_fork
        bug = worked.failed.failure if worked.failed else None
        result = _run(case, wanted, bug, terms, notify)
        if result is None:
            may_fork = False
            return
        if result.unsaved:
            raise result.unsaved
        with noting:
            worked = replace(worked, runs=(*worked.runs, result.run))
            worked = replace(worked, seen=result) if worked.failed is result.run else worked
            _keep(file, worked)

    try:
        worked = replace(worked, runs=(*worked.runs, *_reusable(case, file, terms, worked)))
        _keep(file, worked)
        while wanted := _next(worked, terms, may_fork=may_fork)[: cores()]:
            if file.work.download and not terms.large_downloads:
                raise TooLarge(file.work.download)
            check_cancelled()
            parallel_map(run, wanted, len(wanted))
    except TimeIsUp:
        return replace(worked, cut_short=True, settled=not _next(worked, terms, may_fork=may_fork))
    except TooLarge as error:
        file.save(replace(file.work, download=error.download))
        raise
    return replace(worked, settled=True)


def install_for(case: Staged, spec: Spec, terms: Terms, notify: Notify) -> Install:
    needs = Needs.of(case.subject.recipe, case.device.kind)
    return resolve(spec, terms.settings, notify, needs=needs)


def _next(worked: Worked, terms: Terms, *, may_fork: bool) -> list[Wanted]:
    if worked.recipe is None or worked.recipe.header.needs_tvm:
        return next_runs(worked.runs, terms.releases, terms.landmarks, may_fork=may_fork)
    passed = all(run.verdict is Verdict.PASSED for run in worked.runs)
    more = STATUS_POLICY.passes_for_absence - sum(run.runs for run in worked.runs)
    return [Wanted("")] if passed and more > 0 else []


def _run(
    case: Staged, wanted: Wanted, bug: Failure | None, terms: Terms, notify: Notify
) -> Result | None:
    """None if a fork neither passed nor showed the `bug`, which may come of being a fork."""
    subject, device, settings = case.subject, case.device, terms.settings
    spec = Revision("release", wanted.release) if wanted.release else NO_TVM
    try:
        install = install_for(case, spec, terms, notify)
    except (InstallError, OSError) as error:
        judgement = failed_setup(error)
        return not_run(subject, unresolved(spec), device, case.options, judgement, settings)
    notify(f"Running on {install.identity.label}")
    if not wanted.forks:
        return run_subject(subject, install, device, settings, case.options, notify)
    ready = resolve_case(subject, install, device, settings, case.options, notify)
    with fork_server(ready) as forks:
        for _ in range(wanted.forks):
            outcome = forks.execute(ready)
            if (verdict := ready.judge(outcome, bug).verdict) is not Verdict.PASSED:
                break
    options = replace(case.options, repeat=wanted.forks, until_reproduced=True, forked=True)
    return run_case(ready, options, notify, outcome) if verdict.conclusive else None


def _keep(file: CaseFile, worked: Worked) -> None:
    """A set-up that failed is tried again by the next call."""
    new = (run.id for run in worked.runs if run.verdict is not Verdict.ERROR)
    run_ids = tuple(dict.fromkeys((*file.work.run_ids, *new)))
    download = file.work.download if run_ids == file.work.run_ids else ""
    file.save(replace(file.work, run_ids=run_ids, download=download))


def _recorded(case: Staged, file: CaseFile, terms: Terms, worked: Worked) -> tuple[Run, ...]:
    known = set(file.work.run_ids) - {run.id for run in worked.runs}
    stored = reversed(runs_of(case.subject.recipe.hash))
    wanted = (run for run in stored if run.id in known)
    return (
        *worked.runs,
        *(r for r in wanted if r.tvm.release in terms.releases or r.tvm.kind == "none"),
    )


def _reusable(case: Staged, file: CaseFile, terms: Terms, worked: Worked) -> Iterator[Run]:
    """Other commands' runs of this very case, its own bisection's among them."""
    subject, have = case.subject, {run.id for run in worked.runs}
    limits = limits_for(subject.recipe, terms.settings, case.options)
    now = reuse.Conditions(subject, case.device.name, limits, oldest_judge=case.begun_by.judge)
    for run in reversed(runs_of(subject.recipe.hash)):
        version = run.tvm.release
        if run.id in have or run.id < file.work.since or not run.origin.surveys:
            continue
        # The reply is drafted from the runs that share a key, and reruns as they were run.
        alike = (run.subject_key, run.confined) == (subject.key, bool(terms.settings.sandbox))
        if alike and version in terms.releases and reuse.stands(run, now):
            with suppress(InstallError):
                install = install_for(case, Revision("release", version), terms, silent)
                yield from [run] if install.identity.key == run.tvm.key else ()

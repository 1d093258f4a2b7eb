"""What follows a case's verdict: diagnose, bisect, reduce and reply, on one baseline."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tvmrepro.bisect.on_main import ask_main
from tvmrepro.bisect.session import bisect_subject
from tvmrepro.bisect.state import Request
from tvmrepro.diagnose.diagnosis import Diagnosed, diagnose_baseline
from tvmrepro.diagnose.follow_up import FollowUp
from tvmrepro.errors import (
    DiskFull,
    InstallError,
    InternalError,
    StoreError,
    TvmreproError,
    explained,
)
from tvmrepro.execute.baseline import Baseline, establish
from tvmrepro.execute.case import resolve_case
from tvmrepro.install.spec import spec_of
from tvmrepro.parallel import TimeIsUp, check_cancelled, deadline, seconds_left
from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.records.findings import Bisection
from tvmrepro.records.hiding import without_secrets
from tvmrepro.records.runs import Requester
from tvmrepro.records.standing import representative_run
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.reduce.reduction import Reduced, reduce_baseline
from tvmrepro.report.draft import draft_report
from tvmrepro.settings import Context
from tvmrepro.store import files
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState, Reply, StateFile, Step, StepName
from tvmrepro.triage.survey import Cores, install_for
from tvmrepro.triage.workspace import Workspace
from tvmrepro.verdict.duplicates import Clues, shared_evidence

# Of the time that is left when each begins, so that a slow one does not starve the rest.
_SHARES: dict[StepName, float] = {"diagnose": 0.6, "main": 0.4, "bisect": 0.6, "reduce": 0.9}
_SEARCH_SHARE = 0.75
"""Of a reduction's time. The rest confirms its result."""
_FEWEST_TRIALS = 8


def due(name: StepName, state: CaseState, options: Options) -> bool:
    step, means = state.steps[name], _means(name, options)
    if state.basis(name) is None or (name in ("main", "bisect", "build") and not means):
        return False
    return not step.finished or step.means != means


def _means(name: StepName, options: Options) -> str:
    settings = options.settings
    if name == "build" and settings.build_cmd:
        return files.digest(settings.repo, settings.build_cmd, settings.build_key)
    mark = options.repo_mark or files.digest(settings.repo)
    if name == "main" and settings.repo:
        return files.digest(mark, options.main)
    return mark if name == "bisect" and settings.repo else ""


def case_error(error: Exception, notify: Notify) -> TvmreproError:
    """An error that stops one case or step, and no other. A full disk would stop them all."""
    problem = explained(error)
    if isinstance(problem, DiskFull):
        raise problem
    if isinstance(problem, InternalError) and os.environ.get("TVMREPRO_DEBUG"):
        notify(Notice("".join(traceback.format_exception(error))))
    return problem


@dataclass
class StepRunner:
    workspace: Workspace
    file: StateFile
    options: Options
    cores: Cores
    notify: Notify
    _baseline: Baseline | None = None

    @property
    def state(self) -> CaseState:
        return self.file.state

    def investigate(self, others: Mapping[str, Clues]) -> None:
        """`others` are bisected and reduced, so a case that proves to be one of them is not."""
        with ExitStack() as stack:
            if not self._try("diagnose", lambda: self._diagnose(stack)):
                # What it was running is stopped only with its fork server.
                stack.close()
                self._baseline = None
            self._try("main", self._ask_main)
            clues = self.state.clues
            wanted = any(due(name, self.state, self.options) for name in ("bisect", "reduce"))
            same = (x for x, other in others.items() if wanted and shared_evidence(other, clues))
            self.file.save(replace(self.state, duplicate_of=next(same, "")))
            if not self.state.duplicate_of:
                self._try("bisect", lambda: self._bisect(builds=False))
                self._try("reduce", lambda: self._reduce(stack))
        self.file.save(replace(self.state, seen=None))  # A large inbox would hold every log.

    def build(self) -> None:
        self._try("build", lambda: self._bisect(builds=True))

    def reply(self) -> None:
        self._try("reply", lambda: self._draft(verify=True))

    def reply_at_once(self) -> None:
        """One that runs nothing, so that a case has a reply however early the call ends."""
        if self.state.steps.reply.result is None:
            self._try("reply", lambda: self._draft(verify=False))

    def _try(self, name: StepName, work: Callable[[], Step[Any]]) -> bool:
        """False if it was begun and not finished. An error is the step's, and not the case's."""
        state = self.state
        if not due(name, state, self.options):
            return True
        try:
            with deadline(seconds_left() * _SHARES.get(name, 1)):
                check_cancelled()
                step = without_secrets(work())
        except TimeIsUp:
            step = Step(out_of_time=True)
        except Exception as error:
            problem = case_error(error, self.notify)
            may_pass = isinstance(problem, InstallError | StoreError | InternalError)
            may_pass |= name == "main"  # A fetch may bring what it lacked, and not move main.
            message = problem.message
            if name in ("main", "build") and may_pass:
                message = f"{message.rstrip('.')}. To go on, {problem.hint}."
            step = without_secrets(Step(finished=not may_pass, message=message))
        before, steps = state.steps[name].result, state.stored_steps
        if not (step.result or step.finished):
            step = replace(step, result=before)
        if step.result != before:
            steps = steps.having("reply", Step())
        step = replace(step, basis=state.basis(name) or "", means=_means(name, self.options))
        cut_short = state.cut_short or step.out_of_time
        self.file.save(replace(state, stored_steps=steps.having(name, step), cut_short=cut_short))
        return step.finished

    @property
    def _context(self) -> Context:
        return Context(self.options.settings, self.notify)

    def _established(self, stack: ExitStack) -> Baseline:
        if self._baseline is None:
            workspace, failed, seen = self.workspace, self.state.failed, self.state.seen
            assert failed is not None
            install = install_for(workspace, spec_of(failed.tvm), self.options, self.notify)
            # Their runs are repeats, which the table of releases must not count.
            how = replace(workspace.run_options, origin=Requester.TRIAGE_BASELINE)
            case = resolve_case(workspace.subject, install, workspace.device, self._context, how)
            seen = seen if seen and seen.run.tvm.key == install.identity.key else None
            known = self.state.standing.failing
            self._baseline = stack.enter_context(establish(case, how, 1, self.notify, seen, known))
        return replace(self._baseline, jobs=1 if self._baseline.runaway else self.cores())

    def _diagnose(self, stack: ExitStack) -> Step[Diagnosed]:
        self.notify("Diagnosing")
        # The survey has run the releases, and a reduced model's reply could not hold a workaround.
        how = FollowUp(self.workspace.run_options, releases=(), workaround=False)
        found = diagnose_baseline(self._established(stack), self._context, how)
        return Step(found, finished=True)

    def _ask_main(self) -> Step[Unreleased]:
        failed, subject = self.state.failed, self.workspace.subject
        assert failed is not None
        return Step(ask_main(failed, self._context, subject, since=self.state.since), finished=True)

    def _bisect(self, *, builds: bool) -> Step[Bisection]:
        self.notify("Bisecting")
        workspace, failed, settings = self.workspace, self.state.failed, self.options.settings
        subject, change = workspace.subject, self.state.standing.turn
        assert failed and change
        request = Request(
            subject.recipe.name,
            subject.recipe.source,
            str(subject.recipe.path),
            workspace.device.name,
            *change,
            timeout=workspace.run_options.timeout,
            memory=workspace.run_options.memory,
            reference=None if subject.recipe.header.signature else failed.failure,
            extras=subject.extras,
            start=next(map(str, subject.homes), None),
            judge=workspace.begun_by.judge,
        )
        settings = settings if builds else msgspec.structs.replace(settings, build_cmd=None)
        found = bisect_subject(subject, request, self._context.with_settings(settings))
        if builds and found.outcome == "inconclusive":  # Its build command may yet be mended.
            return Step(found, message=found.reason)
        return Step(found, finished=True)

    def _reduce(self, stack: ExitStack) -> Step[Reduced]:
        self.notify("Reducing")
        failed = self.state.failed
        if failed and _FEWEST_TRIALS * failed.seconds / max(failed.runs, 1) > seconds_left():
            raise TimeIsUp
        baseline = self._established(stack)
        seconds, how = seconds_left() * _SEARCH_SHARE, self.workspace.run_options
        found = reduce_baseline(baseline, None, seconds, self._context, how, silent)
        return Step(found, finished=found.finished, out_of_time=not found.finished)

    def _draft(self, *, verify: bool) -> Step[Reply]:
        # Main is a step of its own, with its own share of the time.
        settings = msgspec.structs.replace(self.options.settings, repo=None)
        run = representative_run(self.state.runs)
        if verify:
            self.notify("Drafting the reply")
        counted = {each.id for each in self.state.runs}
        draft = draft_report(run.id, reply=True, verify=verify, counted=counted, settings=settings)
        failure = "".join(draft.search_text[:1])
        return Step(Reply(draft.text, draft.warnings, failure), finished=verify)

"""What follows a case's verdict: diagnose, bisect, reduce and reply, on one baseline."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tvmrepro.bisect.session import bisect_subject
from tvmrepro.bisect.state import Request
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.errors import InstallError, InternalError, StoreError
from tvmrepro.execute.baseline import Baseline, establish
from tvmrepro.execute.case import resolve_case
from tvmrepro.install.spec import spec_of
from tvmrepro.markdown.secrets import Secrets
from tvmrepro.parallel import TimeIsUp, check_cancelled, deadline, seconds_left
from tvmrepro.progress import Notify, silent
from tvmrepro.records.hiding import known_secrets, without_secrets
from tvmrepro.records.runs import Requester
from tvmrepro.reduce.reduction import reduce_baseline
from tvmrepro.report.draft import draft_report
from tvmrepro.report.standing import representative_run, standing_of
from tvmrepro.store import files
from tvmrepro.triage.casework import CaseFile, StepName, StepResult, Worked, trouble_of
from tvmrepro.triage.job import Staged, Terms
from tvmrepro.triage.survey import Cores, install_for, survey
from tvmrepro.verdict.duplicates import Clues, shared_evidence

OUT_OF_TIME = "The time ran out."
# Of the time that is left when each begins, so that a slow one does not starve the rest.
_SHARES: dict[StepName, float] = {"diagnose": 0.6, "bisect": 0.6, "reduce": 0.9}
_SEARCH_SHARE = 0.75
"""Of a reduction's time. The rest confirms its result."""
_FEWEST_TRIALS = 8


def holding(worked: Worked, stored: Mapping[StepName, StepResult], terms: Terms) -> Worked:
    """With the stored attempts that rest on its runs as they now are."""
    steps: tuple[StepName, ...] = ("diagnose", "bisect", "reduce", "build", "reply")
    worked = replace(worked, attempts={})
    for step in steps if worked.settled else ():
        if step in stored and stored[step].basis == _basis(step, worked, terms):
            worked = replace(worked, attempts=worked.attempts | {step: stored[step]})
    return worked


def due(step: StepName, worked: Worked, terms: Terms) -> bool:
    if not worked.settled or _basis(step, worked, terms) is None:
        return False
    done, means = worked.attempts.get(step), _means(step, terms)
    if step in ("bisect", "build") and not means:
        return False
    return done is None or not done.finished or done.means != means


def _basis(step: StepName, worked: Worked, terms: Terms) -> str | None:
    """None where the step has nothing to do."""
    if step == "reply":
        others = {name: each for name, each in worked.attempts.items() if name != step}
        found = {name: (each.diagnosis, each.bisection, each.text) for name, each in others.items()}
        return files.digest(sorted(run.id for run in worked.runs), terms.newest, found)
    if step in ("bisect", "build"):
        turn = standing_of(worked.runs).last_change
        return turn and "..".join(turn)
    failed = worked.failed
    return failed.tvm.release if failed else None


def _means(step: StepName, terms: Terms) -> str:
    settings = terms.settings
    if step == "build" and settings.build_cmd:
        return files.digest(settings.repo, settings.build_cmd, settings.build_key)
    mark = terms.repo_mark or files.digest(settings.repo)
    return mark if step == "bisect" and settings.repo else ""


@dataclass
class Steps:
    case: Staged
    file: CaseFile
    terms: Terms
    worked: Worked
    cores: Cores
    notify: Notify
    _baseline: Baseline | None = None

    def survey(self) -> None:
        found = survey(self.case, self.file, self.terms, self.worked, self.cores, self.notify)
        self.worked = holding(found, self.file.work.attempts, self.terms)

    def look_into(self, others: Mapping[str, Clues]) -> None:
        """`others` are bisected and reduced, so a case that proves to be one of them is not."""
        with ExitStack() as stack:
            if not self._attempt("diagnose", lambda: self._diagnose(stack)):
                # What it was running is stopped only with its fork server.
                stack.close()
                self._baseline = None
            clues = self.worked.clues
            wanted = any(due(step, self.worked, self.terms) for step in ("bisect", "reduce"))
            twins = (
                name for name, other in others.items() if wanted and shared_evidence(other, clues)
            )
            self.worked = replace(self.worked, twin=next(twins, ""))
            if not self.worked.twin:
                self._attempt("bisect", lambda: self._bisect(builds=False))
                self._attempt("reduce", lambda: self._reduce(stack))
        self.worked = replace(self.worked, seen=None)  # A large inbox would hold every log.

    def build(self) -> None:
        self._attempt("build", lambda: self._bisect(builds=True))

    def reply(self) -> None:
        self._attempt("reply", lambda: self._draft(verify=True))

    def reply_at_once(self) -> None:
        """One that runs nothing, so that a case has a reply however early the call ends."""
        stored = self.worked.attempts.get("reply")
        if stored is None or not (stored.finished or stored.text):
            self._attempt("reply", lambda: self._draft(verify=False))

    def _attempt(self, step: StepName, work: Callable[[], StepResult]) -> bool:
        """False if it was begun and not finished. An error is the step's, and not the case's."""
        if not due(step, self.worked, self.terms):
            return True
        try:
            with deadline(seconds_left() * _SHARES.get(step, 1)):
                check_cancelled()
                attempt = work()
        except TimeIsUp:
            attempt = StepResult("", finished=False, note=OUT_OF_TIME, timed_out=True)
        except Exception as error:
            problem = trouble_of(error, self.notify)
            passing = isinstance(problem, InstallError | StoreError | InternalError)
            attempt = StepResult("", finished=not passing, note=problem.message)
        cut_short = self.worked.cut_short or attempt.timed_out
        before = self.worked.attempts.get(step)
        if before and before.text and not (attempt.text or attempt.finished):
            attempt = before
        basis = _basis(step, self.worked, self.terms) or ""
        attempt = kept_secret(replace(attempt, basis=basis, means=_means(step, self.terms)))
        self.file.save(replace(self.file.work, attempts=self.file.work.attempts | {step: attempt}))
        worked = replace(self.worked, cut_short=cut_short)
        self.worked = holding(worked, self.file.work.attempts, self.terms)
        return attempt.finished

    def _established(self, stack: ExitStack) -> Baseline:
        if self._baseline is None:
            case, failed, settings = self.case, self.worked.failed, self.terms.settings
            assert failed is not None
            install = install_for(case, spec_of(failed.tvm), self.terms, self.notify)
            # Their runs are repeats, which the table of releases must not count.
            options = replace(case.options, origin=Requester.TRIAGE_BASELINE)
            ready = resolve_case(case.subject, install, case.device, settings, options, self.notify)
            seen = self.worked.seen
            seen = seen if seen and seen.run.tvm.key == install.identity.key else None
            known = standing_of(self.worked.runs).count(failed.tvm.release or "").tally
            established = establish(ready, options, 1, self.notify, seen, known)
            self._baseline = stack.enter_context(established)
        return replace(self._baseline, jobs=1 if self._baseline.runaway else self.cores())

    def _diagnose(self, stack: ExitStack) -> StepResult:
        self.notify("Diagnosing")
        found = diagnose_baseline(self._established(stack), self.notify, self.terms.settings)
        return StepResult("", document=_plain(found.document()), diagnosis=found.diagnosis)

    def _bisect(self, *, builds: bool) -> StepResult:
        self.notify("Bisecting")
        case, failed, settings = self.case, self.worked.failed, self.terms.settings
        recipe, turn = case.subject.recipe, standing_of(self.worked.runs).last_change
        assert failed and turn
        request = Request(
            recipe.name,
            recipe.source,
            str(recipe.path),
            case.device.name,
            *turn,
            timeout=case.options.timeout,
            memory=case.options.memory,
            reference=None if recipe.header.signature else failed.failure,
            extras=case.subject.extras,
            start=next(map(str, case.subject.homes), None),
            judge=case.begun_by.judge,
        )
        settings = settings if builds else msgspec.structs.replace(settings, build_cmd=None)
        found = bisect_subject(case.subject, request, settings, self.notify)
        return StepResult("", document=_plain(found.document()), bisection=found)

    def _reduce(self, stack: ExitStack) -> StepResult:
        self.notify("Reducing")
        failed = self.worked.failed
        if failed and _FEWEST_TRIALS * failed.seconds / max(failed.runs, 1) > seconds_left():
            raise TimeIsUp
        baseline, given = self._established(stack), (self.terms.settings, self.case.options)
        seconds = seconds_left() * _SEARCH_SHARE
        found = reduce_baseline(baseline, None, seconds, *given, silent, self.notify)
        note = "" if found.finished else OUT_OF_TIME
        return StepResult(
            "",
            found.finished,
            note,
            _plain(found.document()),
            found.reduction.script,
            timed_out=not found.finished,
        )

    def _draft(self, *, verify: bool) -> StepResult:
        run, settings = representative_run(self.worked.runs), self.terms.settings
        if verify:
            self.notify("Drafting the reply")
        draft = draft_report(run.id, reply=True, verify=verify, settings=settings)
        return StepResult("", verify, document={"warnings": list(draft.warnings)}, text=draft.text)


def kept_secret(attempt: StepResult) -> StepResult:
    """The folder may be written again from a shell that does not know this one's secrets."""
    secrets = Secrets(known_secrets())

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return secrets.hide(value) if isinstance(value, str) else value

    attempt = without_secrets(attempt)
    return replace(attempt, note=hidden(attempt.note), document=hidden(attempt.document))


def _plain(document: Mapping[str, object]) -> dict[str, Any]:
    """As it will be read back."""
    return msgspec.json.decode(msgspec.json.encode(document), type=dict[str, Any])

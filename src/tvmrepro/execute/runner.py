"""Running a case: execute it, judge it and record it."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

from tvmrepro.errors import DiskFull, InstallError, StoreError, UsageError, explained
from tvmrepro.execute import machine
from tvmrepro.execute.case import Case, NotApplicable, RunOptions, resolve_case
from tvmrepro.execute.devices import CPU, Device, placement_key
from tvmrepro.execute.execution import execute
from tvmrepro.execute.tests import Execution
from tvmrepro.install.model import Identity, Install, UnsuitablePython
from tvmrepro.parallel import import_meanwhile
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.runs import Run
from tvmrepro.settings import Context, Settings
from tvmrepro.store.files import fingerprint_file
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Category, Judgement, Outcome, Verdict

# Of several executions, the verdict is the first of these that any got.
_PRECEDENCE = (
    Verdict.REPRODUCED,
    Verdict.OTHER_FAILURE,
    Verdict.ERROR,
    Verdict.NOT_APPLICABLE,
    Verdict.UNCHECKED,
    Verdict.PASSED,
)
_UNGUARDED = (
    "Warning: this system has neither user namespaces nor Landlock, so a write by an absolute "
    "path really changes {whose} files."
)
_told: dict[tuple[str, str], object] = {}


@dataclass(frozen=True)
class Result:
    run: Run
    judgement: Judgement
    log: str = ""
    unsaved: StoreError | None = None
    """Why there is no record of it."""
    outcome: Outcome | None = None
    """The execution that decided the verdict."""

    @property
    def full_log(self) -> str:
        """A matrix lets go of the logs that it has stored."""
        return self.log if self.unsaved else runs.log_of(self.run)

    def document(self, *, log: bool = False) -> dict[str, object]:
        extra = {"log": self.full_log} if log else {}
        return self.run.document() | {"stored": not self.unsaved} | extra


def run_subject(
    subject: Subject,
    install: Install,
    device: Device,
    context: Context,
    options: RunOptions,
    run: Callable[[Case, RunOptions, Notify], Result] | None = None,
) -> Result:
    """Whatever keeps it from running becomes its verdict."""
    try:
        case = resolve_case(subject, install, device, context, options)
        return (run or run_case)(case, options, context.notify)
    except NotApplicable as error:
        judgement = error.judgement
    except (InstallError, StoreError, OSError) as error:
        judgement = failed_setup(error)
    return not_run(subject, install.identity, device, options, judgement, context.settings)


def run_case(
    case: Case, options: RunOptions, notify: Notify = silent, done: Execution | None = None
) -> Result:
    """`done` is an execution that the caller has made, to be judged and recorded instead."""
    firsts: dict[Verdict, tuple[Judgement, Execution, Path]] = {}
    verdicts, seconds, read = [], 0.0, dict[str, str]()
    import_meanwhile("tvmrepro.verdict.failure_rules")
    with scratch_folder() as kept:
        for number in range(options.repeat or case.recipe.header.repeat):
            started = time.time()
            written = kept / str(number)
            outcome = done or execute(case, keep=written, within=kept)
            _tell_of_writes(case, outcome, options.batch, notify)
            judgement = case.judge(outcome, options.reference)
            if judgement.category is Category.BAD_INPUT and not options.among_others:
                raise UsageError(judgement.reason, judgement.hint)
            if firsts.setdefault(judgement.verdict, (judgement, outcome, written))[2] != written:
                shutil.rmtree(written, ignore_errors=True)
            verdicts.append(judgement.verdict)
            seconds += outcome.seconds
            read = {path: _fingerprint(path, started) for path in outcome.files_read} | read
            if judgement.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR) or (
                options.until_reproduced and judgement.verdict is Verdict.REPRODUCED
            ):
                break
        judgement, outcome, written = firsts[min(firsts, key=_PRECEDENCE.index)]
        run = replace(
            _new_run(case.subject, case.install.identity, case.device, options, judgement),
            runs=len(verdicts),
            reproduced_runs=verdicts.count(Verdict.REPRODUCED),
            seconds=round(seconds, 3),
            timeout=case.limits.seconds or 0.0,
            memory=case.limits.memory or 0,
            rewrites=case.rewrites,
            environment=_environment(case, outcome),
            python=case.install.python,
            files_read=read,
            tests=outcome.tests,
            placement_key=placement_key(case.placement),
            confined=case.confined,
        )
        if case.device != CPU:
            from tvmrepro.execute.moving import as_used

            run = as_used(run)
        result = Result(run, judgement, outcome.whole_log, outcome=outcome)
        return _record(result, case.recipe.source, _script_of(outcome) or case.source, written)


def _script_of(outcome: Outcome) -> str:
    """For a model, one that does the same without tvmrepro."""
    if not outcome.model_replies:
        return ""
    from tvmrepro.verdict.of_model import last_reply

    return last_reply(outcome).script


def _tell_of_writes(case: Case, outcome: Outcome, batch: str, notify: Notify) -> None:
    """Once for each command."""
    whose = "the worker's" if case.on_worker else "your"
    notices = {} if outcome.writes.guarded else {"unguarded": _UNGUARDED.format(whose=whose)}
    if place := outcome.writes.large:
        keep = f"To keep it, as for a download, pass --writable {shlex.quote(place)}"
        advice = "A worker keeps no such writes." if case.on_worker else keep
        notices[place] = f"The script wrote a lot in {place}, and that was discarded. {advice}"
    for key, text in notices.items():
        if _told.setdefault((batch, key), mark := object()) is mark:
            notify(Notice(text))


def failed_setup(error: InstallError | StoreError | OSError) -> Judgement:
    problem = explained(error)
    if isinstance(problem, UnsuitablePython):
        return Judgement(Verdict.NOT_APPLICABLE, problem.message, hint=problem.hint)
    category = Category.DISK_FULL if isinstance(problem, DiskFull) else Category.SET_UP
    return Judgement(Verdict.ERROR, problem.message, category=category, hint=problem.hint)


def not_run(
    subject: Subject,
    tvm: Identity,
    device: Device,
    options: RunOptions,
    judgement: Judgement,
    settings: Settings,
) -> Result:
    """Record a verdict that was reached before the script could start."""
    run = _new_run(subject, tvm, device, options, judgement)
    result = Result(replace(run, confined=bool(settings.sandbox)), judgement)
    return _record(result, subject.recipe.source, subject.recipe.source)


def _fingerprint(path: str, started: float) -> str:
    """One that matches no file, if the user changed it while the script ran."""
    with suppress(OSError):
        if started <= os.stat(path).st_mtime <= time.time():
            return "changed"
    return fingerprint_file(path)


def _environment(case: Case, outcome: Outcome) -> dict[str, str]:
    environment = machine.describe_machine() | outcome.device
    if kernels := outcome.kernels:
        facts = {
            "cuda_arch": kernels.compiled_for or kernels.arch,
            "cuda_compiler": kernels.compiler,
        }
        environment |= {key: value for key, value in facts.items() if value}
    elif case.device.kind == "cuda":
        environment |= machine.describe_cuda()
    if case.recipe.picks_own_device and case.device == CPU:
        environment.pop("target", None)
    return environment


def _new_run(
    subject: Subject, tvm: Identity, device: Device, options: RunOptions, judgement: Judgement
) -> Run:
    recipe = subject.recipe
    return Run(
        id=new_id(),
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        recipe=recipe.name,
        script_hash=recipe.hash,
        tvm=tvm,
        device=device.name,
        verdict=judgement.verdict,
        reason=judgement.text,
        hint=judgement.hint,
        advice=judgement.advice,
        failure=judgement.failure,
        path=str(recipe.path) if recipe.path else None,
        own_device=recipe.picks_own_device,
        origin=options.origin,
        batch=options.batch,
        extras=subject.extras,
        start=str(subject.homes[0]) if subject.homes else None,
        subject_key=subject.key,
        judge=JUDGE,
        rule=judgement.rule or "not-run",
        port=options.port,
        forked=options.forked,
        warnings=(*subject.warnings, *judgement.warnings),
    )


def _record(result: Result, script: str, executed: str, written: Path | None = None) -> Result:
    try:
        run = runs.save(
            result.run, script=script, executed=executed, log=result.log, written=written
        )
    except StoreError as error:
        return replace(result, unsaved=error)
    return replace(result, run=run)

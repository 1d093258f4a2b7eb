"""What has been done for one case. It is stored after each step, so that none is done twice."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tvmrepro.errors import DiskFull, InternalError, TvmreproError, explained
from tvmrepro.execute.case import limits_for
from tvmrepro.execute.runner import Result
from tvmrepro.progress import Notice, Notify
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.clues import gather
from tvmrepro.records.findings import Bisection, Diagnosis
from tvmrepro.records.runs import Run
from tvmrepro.report.standing import representative_run, standing_of
from tvmrepro.store import files, home
from tvmrepro.store.ids import new_id
from tvmrepro.store.locks import Lock
from tvmrepro.triage.job import Staged, Terms
from tvmrepro.verdict.duplicates import Clues
from tvmrepro.verdict.model import Verdict

FORMAT = 1

StepName = Literal["diagnose", "bisect", "reduce", "build", "reply"]


@dataclass(frozen=True)
class StepResult:
    """One step's outcome."""

    basis: str
    """What it rested on. It is done again when that changes."""
    finished: bool = True
    """False when time ran out, or the machine failed it."""
    note: str = ""
    """Why it has no result, or only part of one."""
    document: dict[str, Any] | None = None
    text: str = ""
    """The reduced script, or the reply."""
    diagnosis: Diagnosis | None = None
    bisection: Bisection | None = None
    means: str = ""
    """The repository or build command that it had. Another is worth a new try."""
    timed_out: bool = False


@dataclass(frozen=True)
class Casework:
    format: int = FORMAT
    began: str = ""
    """An id, as runs have."""
    since: str = ""
    """No stored run from before this id is used."""
    run_ids: tuple[str, ...] = ()
    download: str = ""
    """A large one that its runs would need."""
    attempts: dict[StepName, StepResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Obstacle:
    cause: str
    hint: str

    @classmethod
    def of(cls, error: TvmreproError) -> Obstacle:
        return cls(error.message, error.hint)


@dataclass(frozen=True)
class Worked:
    """A case so far, as one piece of work hands it to the next."""

    recipe: Recipe | None = None
    same_script: str = ""
    """Shared by cases that differ only in what their reports say."""
    runs: tuple[Run, ...] = ()
    settled: bool = False
    """Whether those are all the runs that its status needs."""
    attempts: dict[StepName, StepResult] = field(default_factory=dict)
    """Only those that still hold."""
    obstacle: Obstacle | None = None
    """What kept it from being run."""
    cut_short: bool = False
    twin: str = ""
    """The source whose bisection and reduction stand for its own."""
    seen: Result | None = None
    """A run that failed in this call, which saves `diagnose` its first."""

    @property
    def failed(self) -> Run | None:
        """The run on the newest release that shows the bug."""
        run = representative_run(self.runs) if self.runs else None
        return run if run and run.verdict is Verdict.REPRODUCED else None

    @property
    def bisection(self) -> Bisection | None:
        tried = (self.attempts.get(step) for step in ("build", "bisect"))
        found = (each.bisection for each in tried if each and each.bisection)
        return min(found, key=lambda each: each.outcome == "inconclusive", default=None)

    @property
    def clues(self) -> Clues:
        """Empty, and so like no other, unless it showed a bug."""
        if (run := self.failed) is None or self.recipe is None:
            return Clues()
        diagnosed = self.attempts.get("diagnose")
        diagnosis = diagnosed.diagnosis if diagnosed else None
        found = gather(run.failure, diagnosis, self.bisection, self.runs)
        # A pass or two of a flaky script must not set it apart from its kin.
        passes = standing_of(self.runs).where("passes")
        sure = tuple(version for version in found.passes_on if version in passes)
        return replace(found, passes_on=sure, script=self.same_script)


def trouble_of(error: Exception, notify: Notify) -> TvmreproError:
    """An error that stops one case or step, and no other. A full disk would stop them all."""
    problem = explained(error)
    if isinstance(problem, DiskFull):
        raise problem
    if isinstance(problem, InternalError) and os.environ.get("TVMREPRO_DEBUG"):
        notify(Notice("".join(traceback.format_exception(error))))
    return problem


class CaseFile:
    """The stored `Casework`, for whoever holds its lock."""

    def __init__(self, key: str) -> None:
        self.path = home.data() / "triage" / f"{key}.json"
        self.work = Casework()

    def save(self, work: Casework) -> None:
        if work != self.work:
            files.write_record(self.path, work)
        self.work = work


@contextmanager
def case_file(case: Staged, terms: Terms) -> Iterator[CaseFile]:
    """One for all that could change a verdict. It can be made again, so damage is absence."""
    subject, settings = case.subject, terms.settings
    limits = limits_for(subject.recipe, settings, case.options)
    # Any change to these parts loses the stored work, so a new limit must not become one.
    bounds = {"seconds": limits.seconds, "memory": limits.memory}
    rig = (case.device.request(settings), bounds, settings.sandbox, settings.python, settings.index)
    tool = (case.begun_by.version, case.begun_by.judge)
    file = CaseFile(files.digest(FORMAT, *tool, subject.key, subject.recipe.name, rig))
    with Lock(file.path).acquire():
        found = files.read_cached(file.path, Casework)
        fresh = Casework(began=new_id(), since=terms.since)
        file.work = found if found and found.began >= terms.since else fresh
        yield file

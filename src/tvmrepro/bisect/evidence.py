"""What is known at each revision, and getting more of it.

Every run is stored as it ends and every build is cached, so a search also resumes from this.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from tvmrepro.bisect.search import Tally
from tvmrepro.errors import BuildFailed, InstallError
from tvmrepro.execute.case import RunOptions, limits_for
from tvmrepro.execute.devices import Device
from tvmrepro.execute.runner import run_subject
from tvmrepro.install import wheels
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Install
from tvmrepro.install.probe import ProbeFailed
from tvmrepro.process.limits import Limits
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.findings import Step
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Failure, Ground, Verdict
from tvmrepro.verdict.sameness import same_failure

QUIET_RUNS = 20
"""Passes before a bug counts as absent. One that shows in a fifth of runs hides 1% of the time."""


class OutOfBuilds(Exception):
    """The next step needs a build, and `--max-builds` is spent."""


def is_release(revision: str) -> bool:
    """Revisions here are versions or full commit ids."""
    return "." in revision


def short(revision: str) -> str:
    return revision if is_release(revision) else revision[:10]


@dataclass
class Evidence:
    subject: Subject
    device: Device
    settings: Settings
    options: RunOptions
    notify: Notify
    since: str = ""
    """Runs with ids before this one are forgotten."""
    max_builds: int | None = None
    rebuild_since: str = ""

    def __post_init__(self) -> None:
        self.recipe = self.subject.recipe
        self.commits = Commits(self.settings, self._tell, rebuild_since=self.rebuild_since)
        self.reference: Failure | None = None
        """For a script with no signature, the failure that counts."""
        self.outlook = ""
        """The state of the search, shown beside whatever is being done."""
        self._runs: dict[str, list[Run]] = defaultdict(list)
        self._unbuildable: dict[str, str] = {}
        self._built: set[str] = set()
        self._consulted: dict[str, None] = {}
        self._current: tuple[str, Install] | None = None
        for run in reversed(list(runs.history())):
            if revision := self._reusable_as(run):
                self._runs[revision].append(run)

    def _tell(self, text: str) -> None:
        self.notify(Progress(text, self.outlook))

    @cached_property
    def _limits(self) -> Limits:
        return limits_for(self.recipe, self.settings, self.options)

    def _reusable_as(self, run: Run) -> str | None:
        """The revision that a stored run speaks for, if it was run as this search would run it."""
        if (run.script_hash, run.device) != (self.recipe.hash, self.device.name):
            return None
        if run.id < self.since or not run.verdict.conclusive:
            return None
        if run.rewrites and not self.options.port:
            return None
        limits = self._limits
        if run.failure is None:
            if run.seconds / max(run.runs, 1) > (limits.seconds or 0) or run.memory > (
                limits.memory or 0
            ):
                return None
        elif run.failure.kind in ("timeout", "memory") and (
            (run.timeout, run.memory) != (limits.seconds, limits.memory)
        ):
            return None
        if run.tvm.kind == "release":
            return run.tvm.version
        built_alike = run.tvm.kind == "commit" and self.commits.stands_behind(
            run.tvm, run.python, run.id
        )
        return run.tvm.commit if built_alike else None

    def revisions(self) -> list[str]:
        return [revision for revision, found in self._runs.items() if found]

    def failure_at(self, revision: str) -> Failure | None:
        found = self._runs.get(revision, ())
        return next(
            (run.failure for run in found if self._verdict(run) is Verdict.REPRODUCED), None
        )

    def adopt_failure_at(self, *revisions: str) -> None:
        """Let the first of these that fails say what the bug looks like, unless that is known."""
        if not self.recipe.header.signature:
            self.reference = self.reference or next(
                filter(None, map(self.failure_at, revisions)), None
            )

    def _verdict(self, run: Run) -> Verdict:
        if run.failure and self.reference and not same_failure(self.reference, run.failure):
            return Verdict.OTHER_FAILURE if run.verdict is Verdict.REPRODUCED else run.verdict
        return run.verdict

    def tally(self, revision: str) -> Tally:
        failures = passes = 0
        for run in self._runs.get(revision, ()):
            if self._verdict(run).conclusive:
                failures += run.reproduced_runs
                passes += run.runs - run.reproduced_runs
        strays = len(self._strays(revision))
        untestable = revision in self._unbuildable or strays > (passes >= QUIET_RUNS)
        return Tally(failures, passes, untestable)

    def _strays(self, revision: str) -> list[Verdict]:
        """The verdicts there that are neither good nor bad."""
        verdicts = map(self._verdict, self._runs.get(revision, ()))
        return [verdict for verdict in verdicts if not verdict.conclusive]

    def consult(self, revision: str) -> Tally:
        """The tally, after a first run if there has been none."""
        self._consulted[revision] = None
        return self.run(revision) if self.tally(revision) == Tally() else self.tally(revision)

    def run(self, revision: str) -> Tally:
        """One more run; more if it fails in another way, which a busy machine can cause once."""
        tally = self._run_once(revision)
        while (
            tally.skipped
            and revision not in self._unbuildable
            and self._strays(revision) in ([Verdict.OTHER_FAILURE], [Verdict.ERROR])
        ):
            tally = self._run_once(revision)
        return tally

    def _run_once(self, revision: str) -> Tally:
        """Trouble that is not the revision's own is raised, never held against it."""
        self._consulted[revision] = None
        try:
            install = self._install(revision)
        except (BuildFailed, ProbeFailed) as error:
            self._unbuildable[revision] = f"{error.message} ({error.hint})"
            return self.tally(revision)
        self._tell(f"Running {self.recipe.name} on {short(revision)}")
        options = replace(self.options, repeat=1, reference=self.reference)
        result = run_subject(self.subject, install, self.device, self.settings, options, self._tell)
        if result.unsaved:
            raise result.unsaved
        if result.judgement.ground is Ground.DISK_FULL:
            raise InstallError("The disk is full.", "free some space, then run the same command")
        self._runs[revision].append(result.run)
        return self.tally(revision)

    def _install(self, revision: str) -> Install:
        if self._current is None or self._current[0] != revision:
            self._current = None  # Lets go of its cache entries.
            self._current = (revision, self._obtain(revision))
        return self._current[1]

    def _obtain(self, revision: str) -> Install:
        if is_release(revision):
            return wheels.release(revision, self.settings, self._tell)
        before = self.commits.builds
        spent = self.max_builds is not None and before >= self.max_builds
        if spent and not self.commits.is_built(revision):
            raise OutOfBuilds
        try:
            return self.commits.install(revision)
        finally:
            if self.commits.builds > before:
                self._built.add(revision)

    def step(self, revision: str) -> Step:
        found = self._runs.get(revision, [])
        built = revision in self._built
        if not found:
            return Step(revision, "error", self._unbuildable.get(revision, ""), built=built)
        order = {Verdict.REPRODUCED: 0, Verdict.PASSED: 1 if self.tally(revision).passed else 3}
        telling = min(found, key=lambda run: order.get(self._verdict(run), 2))
        return Step(
            revision,
            self._verdict(telling).value,
            telling.reason,
            sum(run.runs for run in found),
            self.tally(revision).failures,
            built,
            round(sum(run.seconds for run in found), 2),
            telling.id,
        )

    def steps(self) -> tuple[Step, ...]:
        known = (r for r in self._consulted if self.tally(r) != Tally())
        return tuple(map(self.step, known))

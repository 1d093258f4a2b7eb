"""All that is known of one case. It is stored after each run and step, so none is done twice."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from tvmrepro.diagnose.diagnosis import Diagnosed
from tvmrepro.errors import StoreError
from tvmrepro.execute.case import limits_for
from tvmrepro.execute.runner import Result
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.clues import gather
from tvmrepro.records.findings import Bisection
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import Standing, representative_run, standing_of
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.reduce.reduction import Reduced
from tvmrepro.store import files, home
from tvmrepro.store.ids import new_id
from tvmrepro.store.locks import Lock
from tvmrepro.triage.options import Options
from tvmrepro.triage.workspace import Workspace
from tvmrepro.verdict.duplicates import Clues
from tvmrepro.verdict.model import Verdict

FORMAT = 2
OUT_OF_TIME = "The time ran out."

StepName = Literal["diagnose", "main", "bisect", "build", "reduce", "reply"]
STEP_NAMES: tuple[StepName, ...] = ("diagnose", "main", "bisect", "build", "reduce", "reply")
T = TypeVar("T")


@dataclass(frozen=True)
class Step(Generic[T]):
    """By default, one that has not been tried."""

    result: T | None = None
    finished: bool = False
    """Whether trying again would be no use, with or without a result."""
    out_of_time: bool = False
    message: str = ""
    """The error that stopped it."""
    basis: str = ""
    """What it rested on. It is done again when that changes."""
    means: str = ""
    """The repository or build command that it had. Another is worth a new try."""


@dataclass(frozen=True)
class Reply:
    text: str
    warnings: tuple[str, ...] = ()
    failure: str = ""
    """The message that it quotes, which is the reduced script's if it prints that."""


@dataclass(frozen=True)
class Steps:
    diagnose: Step[Diagnosed] = Step()
    bisect: Step[Bisection] = Step()
    build: Step[Bisection] = Step()
    """The bisection with builds."""
    reduce: Step[Reduced] = Step()
    reply: Step[Reply] = Step()
    main: Step[Unreleased] = Step()
    """Main's Python commits, tried on the wheel."""

    def __getitem__(self, name: StepName) -> Step[Any]:
        step: Step[Any] = getattr(self, name)
        return step

    def having(self, name: StepName, step: Step[Any]) -> Steps:
        return replace(self, **{name: step})


@dataclass(frozen=True)
class Obstacle:
    """What kept a case from being run."""

    reason: str
    hint: str


@dataclass(frozen=True)
class _Stored:
    """The part of a `CaseState` that outlasts a call."""

    format: int = FORMAT
    began: str = ""
    """An id, as runs have."""
    since: str = ""
    """No stored run from before this id is used."""
    run_ids: tuple[str, ...] = ()
    download: str = ""
    """A large one that its runs would need."""
    stored_steps: Steps = Steps()


@dataclass(frozen=True)
class CaseState(_Stored):
    recipe: Recipe | None = None
    same_script: str = ""
    """Shared by cases that differ only in what their reports say."""
    newest: str = ""
    """TVM's newest release."""
    runs: tuple[Run, ...] = ()
    """Those on this call's releases."""
    settled: bool = False
    """Whether those are all the runs that its status needs."""
    obstacle: Obstacle | None = None
    cut_short: bool = False
    duplicate_of: str = ""
    """The source whose bisection and reduction stand for its own."""
    seen: Result | None = None
    """A run that failed in this call, which saves `diagnose` its first."""

    @cached_property
    def standing(self) -> Standing:
        return standing_of(self.runs)

    @cached_property
    def failed(self) -> Run | None:
        """The run on the newest release that shows the bug."""
        run = representative_run(self.runs) if self.runs else None
        return run if run and run.verdict is Verdict.REPRODUCED else None

    def basis(self, name: StepName) -> str | None:
        """What that step would rest on now. None where it has nothing to do, or not yet."""
        if not self.settled:
            return None
        if name == "reply":
            return files.digest(sorted(run.id for run in self.runs), self.newest)
        if name in ("bisect", "build"):
            change = self.standing.turn
            return change and "..".join(change)
        if name == "main" and not self.standing.is_open:
            return None
        return self.failed.tvm.version if self.failed else None

    @cached_property
    def steps(self) -> Steps:
        """The stored ones that rest on its runs as they now are."""
        stored = self.stored_steps
        return Steps(**{x: stored[x] for x in STEP_NAMES if stored[x].basis == self.basis(x)})

    @property
    def bisection(self) -> Bisection | None:
        found = filter(None, (self.steps.build.result, self.steps.bisect.result))
        return min(found, key=lambda each: each.outcome == "inconclusive", default=None)

    @cached_property
    def clues(self) -> Clues:
        """Empty, and so like no other, unless it showed a bug."""
        if (run := self.failed) is None or self.recipe is None:
            return Clues()
        diagnosed = self.steps.diagnose.result
        diagnosis = diagnosed.diagnosis if diagnosed else None
        found = gather(run.failure, diagnosis, self.bisection, self.runs)
        # A pass or two of a flaky script must not set it apart from its duplicates.
        passes = self.standing.where("passes")
        sure = tuple(version for version in found.passes_on if version in passes)
        return replace(found, passes_on=sure, script=self.same_script)


@dataclass
class StateFile:
    """A case's state, for whoever holds its lock."""

    path: Path
    state: CaseState

    def save(self, state: CaseState) -> None:
        if (stored := _stored(state)) != _stored(self.state):
            files.write_record(self.path, stored)
        self.state = state


@contextmanager
def open_state(workspace: Workspace, options: Options, state: CaseState) -> Iterator[StateFile]:
    """`state`, with what is stored of the case. That can be made again, so damage is absence."""
    path = home.data() / "triage" / f"{_key(workspace, options)}.json"
    with Lock(path).acquire():
        stored = _Stored(began=new_id(), since=options.since)
        with suppress(StoreError, KeyError, TypeError):
            found = files.read_record(path, _Stored, FORMAT, partial(_upgraded, options.newest))
            stored = found if found.began >= options.since else stored
        recipe, same_script = workspace.subject.recipe, workspace.same_script
        state = replace(state, recipe=recipe, same_script=same_script, newest=options.newest)
        yield StateFile(path, replace(state, **vars(stored)))


def _stored(state: CaseState) -> _Stored:
    return _Stored(**{each.name: getattr(state, each.name) for each in fields(_Stored)})


def _key(workspace: Workspace, options: Options) -> str:
    """Of all that could change a verdict. Any change to its parts loses the stored work."""
    subject, settings, tool = workspace.subject, options.settings, workspace.begun_by
    limits = limits_for(subject.recipe, settings, workspace.run_options)
    bounds = {"seconds": limits.seconds, "memory": limits.memory}
    device = workspace.device.request(settings)
    rig = (device, bounds, settings.sandbox, settings.python, settings.index)
    return files.digest(1, tool.version, tool.judge, subject.key, subject.recipe.name, rig)


def _upgraded(newest: str, table: dict[str, Any], _: int) -> dict[str, Any]:
    """Format 1 kept each step's result as the JSON that its command prints."""
    old = table["attempts"]

    def result(name: str, step: dict[str, Any]) -> object:
        printed, text = step["document"], step["text"]
        if printed is None or step["bisection"]:
            return step["bisection"]
        if name == "diagnose":
            return printed | {"diagnosis": step["diagnosis"], "known": printed["known_bugs"]}
        if name == "reduce":
            reduction = {"script": text, "original_nodes": printed["original_nodes"] or 0}
            return printed | {"reduction": printed | reduction, "output": None}
        return printed | {"text": text}

    steps = {}
    for name, step in old.items():
        late = step["note"] == OUT_OF_TIME
        note = {"out_of_time": late, "message": "" if late else step["note"]}
        steps[name] = step | note | {"result": result(name, step)}
    # A reply's basis took in the other results. Now a new result drops the reply.
    found = {name: (x["diagnosis"], x["bisection"], x["text"]) for name, x in old.items()}
    ids = sorted(table["run_ids"])
    if found.pop("reply", None) and old["reply"]["basis"] == files.digest(ids, newest, found):
        steps["reply"]["basis"] = files.digest(ids, newest)
    return table | {"format": FORMAT, "stored_steps": steps}

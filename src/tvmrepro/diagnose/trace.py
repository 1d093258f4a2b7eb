"""What the passes of one watched execution did."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import msgspec

from tvmrepro.execute.stage import is_python, python_stack
from tvmrepro.verdict.model import Failure, Outcome

SCHEDULING = "ApplyDefaultSchedule"
_BUILDER = re.compile(r"/tvm/(.*build(_module)?\.py|relay/backend/)")


@dataclass(frozen=True)
class _Event:
    event: str
    name: str = ""
    number: int = 0
    parent: int = 0
    stack: tuple[tuple[str, int], ...] = ()
    complaints: dict[str, str] = field(default_factory=dict)
    changed: bool = False
    in_tir: bool = False
    text: str = ""
    seconds: float = 0.0
    memory: int = 0
    function: str = ""
    package: str = ""
    family: str = ""
    on_gpu: bool = False


@dataclass
class Pass:
    """One run of one pass."""

    name: str
    within: tuple[Pass, ...]
    """The passes that it ran inside, outermost first."""
    stack: tuple[tuple[str, int], ...]
    given: dict[str, str]
    """What was wrong with the functions that it was given, by name."""
    left: dict[str, str] | None = None
    """The same for its result. None when it never returned."""
    in_tir: bool = False
    """Whether all that it left ill-formed is TIR."""
    changed: bool = False
    diff: str = ""

    @property
    def broke(self) -> dict[str, str]:
        # The checker stops at a module's first fault, so behind one it proves nothing.
        return {} if self.given else self.left or {}


@dataclass
class TriedRule:
    """One call of one of dlight's rules, on one function."""

    name: str
    family: str
    package: str
    """What this TVM calls dlight."""
    function: str
    on_gpu: bool
    within: Pass | None
    seconds: float
    memory: int
    """With `seconds`, what had been used when it was called."""
    scheduled: bool | None = None
    """None when it never returned."""

    @property
    def took(self) -> bool:
        """Whether it did not hand the function on to the next rule."""
        return self.scheduled is not False


@dataclass
class Trace:
    watched: bool = False
    """False when this TVM has no pass instruments, or was never imported."""
    passes: list[Pass] = field(default_factory=list)
    """In the order in which they started."""
    finished: list[Pass] = field(default_factory=list)
    """In the order in which they ended."""
    unfinished: tuple[Pass, ...] = ()
    """Outermost first. They may have raised an error that was caught long ago."""
    rules: list[TriedRule] = field(default_factory=list)
    unscheduled: set[str] = field(default_factory=set)
    """The functions for a GPU that were offered to dlight, and never got a schedule."""
    skipped: bool = False
    ended_aside: bool = False
    """Whether the process died in a checker or a printer, and not in the script's own work."""
    error_lines: set[int] = field(default_factory=set)
    """The script's lines that an exception reached, caught or not."""
    seconds: float = 0.0
    memory: int = 0
    """With `seconds`, what had been used when a pass last started or ended."""

    def failing_pass(self, outcome: Outcome, failure: Failure) -> Pass | None:
        """The innermost pass that was called from where the script then failed."""
        stack = [_place(frame.file, frame.line) for frame in python_stack(outcome, failure)]
        for entry in reversed(self.unfinished):
            called = [_place(*frame) for frame in entry.stack if is_python(frame[0])]
            if stack and all(a == b for a, b in zip(called, stack, strict=False)):
                return entry
        return None

    def failing_rule(self, outcome: Outcome, failure: Failure) -> TriedRule | None:
        """The rule that was running in the failing pass, or that had called it."""
        failing = self.failing_pass(outcome, failure)
        passes = (*failing.within, failing) if failing else ()
        running = (each for each in reversed(self.rules) if each.scheduled is None)
        return next((each for each in running if any(each.within is x for x in passes)), None)

    def scheduler(self, function: str, within: Pass) -> TriedRule | None:
        """The rule that gave the function its schedule in that pass."""
        given = (each for each in self.rules if each.scheduled and each.within is within)
        return next((each for each in given if each.function == function), None)

    def scheduled_for_gpu(self) -> bool:
        by_rule = any(each.on_gpu for each in self.rules)
        return by_rule or any(map(_schedules_all, self.finished))

    def breakers(self) -> list[Pass]:
        """Passes that made well-formed IR ill-formed themselves, not through an inner pass."""
        found: list[Pass] = []
        for entry in self.finished:
            inner = any(entry is outer for each in found for outer in each.within)
            if entry.broke and not inner:
                found.append(entry)
        return found

    def repaired(self, breaker: Pass) -> bool:
        """Whether a later pass made that IR well-formed again, as pipelines may count on."""
        start = next(index for index, each in enumerate(self.finished) if each is breaker)
        return any(
            each.left == {} and each.given.keys() & breaker.broke.keys()
            for each in self.finished[start + 1 :]
        )

    def changers(self) -> list[str]:
        """The passes whose absence could matter. A pipeline is not a pass of its own."""
        parents = {id(outer) for each in self.passes for outer in each.within}
        names = (
            each.name
            for each in self.finished
            if each.changed
            and each.name != "sequential"
            and not (id(each) in parents and each.name.lower().endswith("pipeline"))
        )
        return list(dict.fromkeys(names))

    def built(self) -> bool:
        """Whether anything was made that could be run."""
        return any(_BUILDER.search(file) for each in self.passes for file, _ in each.stack)

    def contains(self, outer: str, inner: str) -> bool:
        return outer != inner and any(
            each.name == inner and any(parent.name == outer for parent in each.within)
            for each in self.passes
        )


def _schedules_all(entry: Pass) -> bool:
    return entry.name.endswith("DefaultGPUSchedule")


def _place(file: str, line: int) -> tuple[str, int]:
    # A rewritten script runs from a scratch folder, and faulthandler escapes letters outside ASCII.
    return file.rpartition("/")[2].encode("ascii", "backslashreplace").decode(), line


def read_trace(data: bytes) -> Trace:
    trace, by_number = Trace(), dict[int, Pass]()
    decoder = msgspec.json.Decoder(_Event)
    for line in data.splitlines():
        try:
            event = decoder.decode(line)
        except msgspec.MsgspecError:
            continue  # The process was killed while it wrote.
        if event.event == "before":
            parent = by_number.get(event.parent)
            within = (*parent.within, parent) if parent else ()
            entry = by_number[event.number] = Pass(
                event.name, within, event.stack, event.complaints
            )
            trace.passes.append(entry)
            trace.unfinished = (*within, entry)
        elif event.event == "after" and (ended := by_number.get(event.number)):
            ended.left, ended.in_tir, ended.changed = event.complaints, event.in_tir, event.changed
            trace.finished.append(ended)
            trace.unfinished = ended.within
            if _schedules_all(ended):
                trace.unscheduled.clear()
        elif event.event in ("rule", "ruled", "unscheduled"):
            _read_rule(event, trace)
        elif event.event == "diff" and event.number in by_number:
            by_number[event.number].diff = event.text
        elif event.event == "raised":
            trace.error_lines.add(event.number)
        trace.watched |= event.event == "watching"
        trace.skipped |= event.event == "skipped"
        if event.event in ("aside", "back"):
            trace.ended_aside = event.event == "aside"
        if event.event in ("before", "after"):
            trace.seconds, trace.memory = event.seconds, event.memory
    return trace


def _read_rule(event: _Event, trace: Trace) -> None:
    if event.event == "rule":
        within = next((x for x in reversed(trace.unfinished) if x.name == SCHEDULING), None)
        about = event.name, event.family, event.package, event.function, event.on_gpu
        trace.rules.append(TriedRule(*about, within, event.seconds, event.memory))
    elif event.event == "unscheduled":
        trace.unscheduled.add(event.function)
    elif ended := next((each for each in reversed(trace.rules) if each.scheduled is None), None):
        ended.scheduled = event.changed
        if ended.scheduled:
            trace.unscheduled.discard(ended.function)

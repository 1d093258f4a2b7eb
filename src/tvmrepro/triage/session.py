"""`tvmrepro triage`, for Python programs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.errors import InstallError, StoreError, UsageError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.executor import Executor
from tvmrepro.execute.strangers import context_for_triage
from tvmrepro.executors import executor_for
from tvmrepro.git.origin import Origin
from tvmrepro.git.repository import Repository
from tvmrepro.importing.choice import NoScript, ScriptIsLinked
from tvmrepro.install import wheels
from tvmrepro.install.releases import find_release, list_releases
from tvmrepro.install.spec import parse_spec
from tvmrepro.parallel import TimeIsUp, deadline, parallel_map, unless_cancelled
from tvmrepro.process.sandbox import require_sandbox
from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.recipe.subject import Extras
from tvmrepro.records.next_runs import landmarks
from tvmrepro.records.standing import version_order
from tvmrepro.settings import Context, Settings
from tvmrepro.store.ids import new_id
from tvmrepro.triage.cases import InboxEntry, regroup, write_case
from tvmrepro.triage.folder import INDEX, OutputFolder, open_output
from tvmrepro.triage.intake import link_of, reproducer_for
from tvmrepro.triage.on_cluster import run_on_cluster
from tvmrepro.triage.options import Options
from tvmrepro.triage.pages import CASE_FILES, index_text
from tvmrepro.triage.result import Triage, Triaged
from tvmrepro.triage.schedule import Schedule, Turn
from tvmrepro.triage.sources import find_sources
from tvmrepro.triage.state import CaseState, Obstacle, StepName
from tvmrepro.triage.steps import case_error, due
from tvmrepro.triage.task import Phase, Task, run_task
from tvmrepro.verdict.duplicates import Clues

TIME_LIMIT = 3600.0
CASE_LIMIT = 600.0
SEARCH_LIMIT = 50
_GRACE = 2.5
_DEPTH: tuple[StepName, ...] = ("diagnose", "main", "bisect", "reduce", "reply")


def triage(
    *sources: str | Path,
    output: str | Path,
    search: Sequence[str] = (),
    limit: int = SEARCH_LIMIT,
    tvms: Sequence[str] = (),
    device: str | None = None,
    time_limit: float = TIME_LIMIT,
    case_limit: float | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    large_downloads: bool = False,
    again: bool = False,
    force: bool = False,
    fixed_shapes: bool = False,
    pipeline: str | None = None,
    arch: str | None = None,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Triage:
    """A status, the evidence and a reply for each report, in `output`. Nothing is posted.

    A new file goes beside one that the user edited, or with `force` replaces it.
    """
    context = Context.of(settings, notify)
    if not (sources or search):
        raise UsageError(
            "There is nothing to triage.", "name files, folders or issues, or --search"
        )
    check_limits({"time-limit": time_limit, "case-limit": case_limit, "limit": limit})
    RunOptions(timeout=timeout, memory=memory)
    for_models = Extras.from_flags(
        None, None, None, fixed_shapes=fixed_shapes, pipeline=pipeline, arch=arch
    )
    where = parse_device(device) if device else CPU
    _check_settings(context.settings, tvms)
    here = context.settings.scheduler() is None
    context = context_for_triage(context.with_notify(silent), here=here).with_notify(notify)
    if here and context.settings.sandbox:  # Else each worker checks.
        require_sandbox()

    folder = Path(os.path.abspath(os.path.expanduser(output)))
    executor = executor_for(context)
    try:
        executor.require([where])
        schedule = Schedule(time_limit, case_limit or CASE_LIMIT, executor.capacity(where), notify)
        with deadline(schedule.left):
            found = find_sources(sources, search, limit, context)
            if not (found or search):
                raise UsageError(
                    f"There is no report in {', '.join(map(str, sources))}.",
                    "reports end in .md, .txt, .eml or .json; a script, model or zip will do",
                )
            options = _options(context, tvms)
        options = replace(options, device=device, timeout=timeout, memory=memory)
        options = replace(options, for_models=for_models)
        options = replace(options, large_downloads=large_downloads, since=new_id() if again else "")
        with open_output(folder, schedule.left, notify) as out:
            cases = [InboxEntry(each, out.case(each.identity, each.stem)) for each in found]
            for case in cases if again else ():
                case.folder.begin_again()
            if force:
                _allow_replacing(out, cases)
            inbox = _Inbox(cases, out, options, schedule, notify, executor)
            return inbox.sort(case_limit is not None)
    except TimeIsUp:
        raise StoreError(
            "The time ran out before the first report could be read.", "raise --time-limit"
        ) from None
    finally:
        executor.close()


def check_limits(limits: Mapping[str, float | None]) -> None:
    for flag, value in limits.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(
                f"--{flag} {value:g} leaves room for nothing.", "give a number above 0"
            )


def _allow_replacing(out: OutputFolder, cases: Sequence[InboxEntry]) -> None:
    inputs = [case.source.path for case in cases if case.source.path]
    out.top.force([out.top.path / INDEX], inputs)
    for own in (case.folder for case in cases):
        own.force((own.path / name for name in (INDEX, *CASE_FILES)), inputs)


def _check_settings(settings: Settings, tvms: Sequence[str]) -> None:
    """What would stop every case stops the call, at once."""
    settings.require_trust("repo", "build-cmd")
    Origin.named(settings.repo)
    for text in tvms:
        if parse_spec(text).kind != "release":
            raise UsageError(
                f"--tvm {text} is not a release, and a status is about releases.",
                "give versions; `tvmrepro run` takes any other TVM",
            )


def _options(context: Context, tvms: Sequence[str]) -> Options:
    context.notify("Looking up TVM's releases")
    listed = list_releases(context.settings)
    final = tuple(each.version for each in listed if each.final) or (listed[-1].version,)
    if tvms:
        named = {find_release(parse_spec(text).name, context.settings).version for text in tvms}
        chosen = tuple(sorted(named, key=version_order))
        return Options(context.settings, chosen, chosen, final)
    return Options(context.settings, final, landmarks(final), final)


class _Inbox:
    """Verdicts for all come before the depth for any, and builds come last."""

    def __init__(
        self,
        cases: Sequence[InboxEntry],
        out: OutputFolder,
        options: Options,
        schedule: Schedule,
        notify: Notify,
        executor: Executor,
    ) -> None:
        self._cluster = executor if isinstance(executor, ClusterExecutor) else None
        self._cases = {case.name: case for case in cases}
        self._folders = {case.source.label: case.name for case in cases}
        self._out, self._options, self._schedule, self._notify = out, options, schedule, notify
        self._thorough: dict[str, Clues] = {}
        """By source: the cases that have had all their steps, or are having them."""

    def sort(self, builds_are_capped: bool) -> Triage:
        cases, turns = list(self._cases.values()), self._schedule.take_turns
        turns("Reading", list(self._cases), self._read, alone=True)
        runnable = [case for case in cases if case.reproducer]
        self._install(bool(runnable) and not self._cluster)
        turns("Verdicts", [case.name for case in runnable], partial(self._work, "verdict"))

        if any(case.state.basis("main") for case in runnable):
            self._find_main()
        regroup(cases)
        shallow = [case for case in runnable if self._lacks(case, *_DEPTH)]
        if shallow:
            so_far = self._write()
            if any(self._lacks(case, "diagnose") for case in shallow):
                self._notify(Notice(f"{so_far.headline} {so_far.index} can be read meanwhile."))
            shallow = self._in_order(shallow, so_far)
            turns("Depth", [case.name for case in shallow], partial(self._work, "depth"))
            regroup(cases)
            # What was found of the other case meanwhile may have set the two apart.
            parted = [case.name for case in shallow if _is_no_longer_duplicate(case)]
            self._thorough.clear()
            turns("Depth", parted, partial(self._work, "depth"))
        if unbuilt := [
            x for x in runnable if self._lacks(x, "build") and not self._is_duplicate(x)
        ]:
            regroup(cases)
            names = [case.name for case in self._in_order(unbuilt, self._write())]
            builds = partial(self._work, "builds")
            turns("Builds", names, builds, alone=True, capped=builds_are_capped)
        regroup(cases)
        return self._write()

    def _lacks(self, case: InboxEntry, *steps: StepName) -> bool:
        return any(due(step, case.state, self._options) for step in steps)

    def _is_duplicate(self, case: InboxEntry) -> bool:
        return bool(case.state.duplicate_of) and not _is_no_longer_duplicate(case)

    def _read(self, turn: Turn) -> bool:
        case = self._cases[turn.name]
        source, settings = case.source, self._options.settings
        if source.path is None:
            turn.notify("Fetching")
        case.unread, case.state = False, CaseState()
        try:
            with deadline(turn.seconds):
                if source.path is None and turn.seconds <= 0:
                    raise TimeIsUp
                reading = partial(reproducer_for, source, case.folder.path, Context(settings))
                reproducer = unless_cancelled(reading)
                case.reproducer = replace(reproducer, begun_by=case.folder.manifest.begun_by)
        except TimeIsUp:
            case.unread, case.state = True, CaseState(cut_short=True)
        except Exception as error:
            problem = case_error(error, turn.notify)
            case.lacks_script = isinstance(problem, NoScript)
            case.lacks_download = isinstance(problem, ScriptIsLinked)
            case.unread = not isinstance(problem, UsageError)
            case.state = CaseState(obstacle=Obstacle(problem.message, problem.hint))
            case.link = link_of(source)
        return not case.state.cut_short

    def _install(self, needed: bool) -> None:
        """Every case waits for these, so no one case is charged for them."""

        def install(version: str) -> None:
            with suppress(InstallError):  # Each case will say so.
                wheels.release(version, Context(self._options.settings, self._notify))

        with suppress(TimeIsUp), deadline(self._schedule.left):
            parallel_map(install, self._options.landmarks if needed else (), self._schedule.jobs)

    def _find_main(self) -> None:
        if not self._options.settings.repo:
            return
        # Each case will say what went wrong.
        with suppress(TimeIsUp, InstallError, UsageError), deadline(self._schedule.left):
            repository = Repository(self._options.settings.repo, self._notify)
            self._options = replace(self._options, main=repository.main_branch())

    def _in_order(self, cases: Sequence[InboxEntry], so_far: Triage) -> list[InboxEntry]:
        """The most urgent first, but likely duplicates last, when their groups are known."""
        rank = {each.name: place for place, each in enumerate(so_far.cases)}
        for case in self._cases.values():
            if case.state.failed and not self._lacks(case, "diagnose", "bisect", "reduce"):
                self._thorough[case.source.label] = case.state.clues
        return sorted(cases, key=lambda case: (case is not case.group[0], rank[case.name]))

    def _work(self, phase: Phase, turn: Turn) -> bool:
        case = self._cases[turn.name]
        assert case.reproducer is not None
        label, options = case.source.label, self._options
        others = {name: clues for name, clues in self._thorough.copy().items() if name != label}
        leads = phase == "depth" and case.group[1:] and case is case.group[0]
        if leads:
            self._thorough[label] = case.state.clues
        task = Task(case.reproducer, phase, options, turn.seconds, case.state, others)
        do = partial(run_task, task, turn.notify, turn.cores)
        if self._cluster:
            do = partial(run_on_cluster, self._cluster, task, turn.notify)
        try:
            # It keeps its own time, but for work that never waits, such as porting a huge script.
            with deadline(turn.seconds + _GRACE):
                state = unless_cancelled(do, _GRACE)
        except TimeIsUp:
            state = replace(case.state, cut_short=True)
        case.state = state
        if phase == "depth" and state.failed and not state.duplicate_of:
            self._thorough[label] = state.clues
        elif leads:
            self._thorough.pop(label, None)
        if phase != "verdict":
            write_case(case, self._options, self._folders)
        return not state.cut_short

    def _write(self) -> Triage:
        pages = {
            x: write_case(case, self._options, self._folders) for x, case in self._cases.items()
        }
        urgency = {name: page.case.urgency for name, page in pages.items()}
        # A group stays together, where its most urgent case would stand.
        lead = {x: min((urgency[y.name], y.name) for y in self._cases[x].group) for x in pages}
        names = sorted(pages, key=lambda name: (urgency[name][0], lead[name], name))
        cases = tuple(pages[name].case for name in names)
        rows = [pages[x].row(self._cases[x].folder.manifest.places.get(INDEX, "")) for x in names]
        earlier = {
            folder.path.name: folder.manifest.summary
            for folder in self._out.cases.values()
            if folder.path.name not in self._cases and folder.manifest.summary
        }
        advice = tuple(_advice(cases, self._options.settings))
        text = index_text(cases, rows, advice, earlier).encode(errors="replace")
        return Triage(cases, self._out.top.path / self._out.top.write({INDEX: text})[INDEX], advice)


def _is_no_longer_duplicate(case: InboxEntry) -> bool:
    other = case.state.duplicate_of
    return bool(other) and all(each.source.label != other for each in case.group)


def _advice(cases: Sequence[Triaged], settings: Settings) -> Iterator[str]:
    def counted(some: Sequence[Triaged]) -> str:
        return f"{len(some)} case{'s' * (len(some) > 1)}"

    if cut := [case for case in cases if case.cut_short]:
        yield (
            f"The time ran out for {counted(cut)}. The same command goes on from there; "
            "--time-limit and --case-limit give more."
        )
    changed = [case for case in cases if case.status in ("fixed", "regressed")]
    unnamed = [case for case in changed if not case.bisect]
    if unnamed and not (settings.repo or settings.build_cmd):
        yield (
            f"With a clone of TVM (--repo PATH), triage would look for the commit behind "
            f"{counted(unnamed)}, by trying Python changes on the wheels."
        )
    open_ = [x for x in changed if x.bisect and not (x.bisect["culprit"] or x.bisect["likely"])]
    if open_ and not settings.build_cmd:
        yield f"Only builds can name the commit behind {counted(open_)}: give --build-cmd."

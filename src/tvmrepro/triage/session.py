"""`tvmrepro triage`, for Python programs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.errors import InstallError, StoreError, UsageError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.executor import Executor
from tvmrepro.execute.strangers import settings_for_triage
from tvmrepro.executors import executor_for
from tvmrepro.git.origin import Origin
from tvmrepro.importing.choice import NoScript
from tvmrepro.install import wheels
from tvmrepro.install.releases import find_release, list_releases
from tvmrepro.install.spec import parse_spec
from tvmrepro.parallel import TimeIsUp, deadline, parallel_map, unless_cancelled
from tvmrepro.process.sandbox import require_sandbox
from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.report.standing import version_order
from tvmrepro.settings import Settings, load_settings
from tvmrepro.store.ids import new_id
from tvmrepro.triage.casework import Obstacle, StepName, Worked, trouble_of
from tvmrepro.triage.desk import Entry, file_away, regroup
from tvmrepro.triage.folder import INDEX, OutputFolder, open_output
from tvmrepro.triage.intake import job_for, link_of
from tvmrepro.triage.job import Terms
from tvmrepro.triage.pages import CASE_FILES, index_text
from tvmrepro.triage.releases import landmarks
from tvmrepro.triage.result import Triage, Triaged
from tvmrepro.triage.schedule import Schedule, Turn
from tvmrepro.triage.sources import find_sources
from tvmrepro.triage.steps import due
from tvmrepro.triage.work import Errand, Phase, work
from tvmrepro.verdict.duplicates import Clues

TIME_LIMIT = 3600.0
CASE_LIMIT = 600.0
SEARCH_LIMIT = 50
_GRACE = 2.5
_DEPTH: tuple[StepName, ...] = ("diagnose", "bisect", "reduce", "reply")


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
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Triage:
    """A status, the evidence and a reply for each report, in `output`. Nothing is posted.

    A new file goes beside one that the user edited, or with `force` replaces it.
    """
    settings = settings or load_settings()
    if not (sources or search):
        raise UsageError(
            "There is nothing to triage.", "name files, folders or issues, or --search"
        )
    for flag, value in (("time-limit", time_limit), ("case-limit", case_limit), ("limit", limit)):
        if value is not None and not 0 < value < math.inf:
            raise UsageError(
                f"--{flag} {value:g} leaves room for nothing.", "give a number above 0"
            )
    RunOptions(timeout=timeout, memory=memory)
    where = parse_device(device) if device else CPU
    _check_rig(settings, tvms)
    here = settings.scheduler() is None
    settings = settings_for_triage(settings, silent, here=here)
    if here and settings.sandbox:  # Else each worker checks.
        require_sandbox()

    folder = Path(os.path.abspath(os.path.expanduser(output)))
    executor = executor_for(settings, notify)
    try:
        executor.require([where])
        schedule = Schedule(time_limit, case_limit or CASE_LIMIT, executor.capacity(where), notify)
        with deadline(schedule.left):
            found = find_sources(sources, search, limit, settings, notify)
            if not (found or search):
                raise UsageError(
                    f"There is no report in {', '.join(map(str, sources))}.",
                    "reports end in .md, .txt, .eml or .json; scripts and models will do too",
                )
            terms = _terms(settings, tvms, notify)
        terms = replace(terms, device=device, timeout=timeout, memory=memory)
        terms = replace(terms, large_downloads=large_downloads, since=new_id() if again else "")
        with open_output(folder, schedule.left, notify) as out:
            entries = [Entry(each, out.case(each.identity, each.stem)) for each in found]
            for entry in entries if again else ():
                entry.folder.begin_again()
            if force:
                inputs = [each.path for each in found if each.path]
                out.top.force([folder / INDEX], inputs)
                for own in (entry.folder for entry in entries):
                    own.force((own.path / name for name in (INDEX, *CASE_FILES)), inputs)
            inbox = _Inbox(entries, out, terms, schedule, notify, executor)
            return inbox.sort(case_limit is not None)
    except TimeIsUp:
        raise StoreError(
            "The time ran out before the first report could be read.", "raise --time-limit"
        ) from None
    finally:
        executor.close()


def _check_rig(settings: Settings, tvms: Sequence[str]) -> None:
    """What would stop every case stops the call, at once."""
    settings.require_trust("repo", "build-cmd")
    Origin.named(settings.repo)
    for text in tvms:
        if parse_spec(text).kind != "release":
            raise UsageError(
                f"--tvm {text} is not a release, and a status is about releases.",
                "give versions; `tvmrepro run` takes any other TVM",
            )


def _terms(settings: Settings, tvms: Sequence[str], notify: Notify) -> Terms:
    notify("Looking up TVM's releases")
    listed = list_releases(settings)
    final = tuple(each.version for each in listed if each.final) or (listed[-1].version,)
    if tvms:
        named = {find_release(parse_spec(text).name, settings).version for text in tvms}
        chosen = tuple(sorted(named, key=version_order))
        return Terms(settings, chosen, chosen, final)
    return Terms(settings, final, landmarks(final), final)


class _Inbox:
    """Verdicts for all come before the depth for any, and builds come last."""

    def __init__(
        self,
        entries: Sequence[Entry],
        out: OutputFolder,
        terms: Terms,
        schedule: Schedule,
        notify: Notify,
        executor: Executor,
    ) -> None:
        self._cluster = executor if isinstance(executor, ClusterExecutor) else None
        self._entries = {entry.name: entry for entry in entries}
        self._folders = {entry.source.label: entry.name for entry in entries}
        self._out, self._terms, self._schedule, self._notify = out, terms, schedule, notify
        self._thorough: dict[str, Clues] = {}
        """By source: the cases that have had all their steps, or are having them."""

    def sort(self, builds_are_capped: bool) -> Triage:
        entries, turns = list(self._entries.values()), self._schedule.take_turns
        turns("Reading", list(self._entries), self._read, alone=True)
        runnable = [entry for entry in entries if entry.job]
        self._install(bool(runnable) and not self._cluster)
        turns("Verdicts", [entry.name for entry in runnable], partial(self._work, "verdict"))

        regroup(entries)
        shallow = [entry for entry in runnable if self._lacks(entry, *_DEPTH)]
        if shallow:
            so_far = self._write()
            if any(self._lacks(entry, "diagnose") for entry in shallow):
                self._notify(Notice(f"{so_far.headline} {so_far.index} can be read meanwhile."))
            shallow = self._in_order(shallow, so_far)
            turns("Depth", [entry.name for entry in shallow], partial(self._work, "depth"))
            regroup(entries)
            # What was found of the twin meanwhile may have set the two apart.
            parted = [entry.name for entry in shallow if _is_parted(entry)]
            self._thorough.clear()
            turns("Depth", parted, partial(self._work, "depth"))
        if unbuilt := [x for x in runnable if self._lacks(x, "build") and not self._is_served(x)]:
            regroup(entries)
            names = [entry.name for entry in self._in_order(unbuilt, self._write())]
            builds = partial(self._work, "builds")
            turns("Builds", names, builds, alone=True, capped=builds_are_capped)
        regroup(entries)
        return self._write()

    def _lacks(self, entry: Entry, *steps: StepName) -> bool:
        return any(due(step, entry.worked, self._terms) for step in steps)

    def _is_served(self, entry: Entry) -> bool:
        return bool(entry.worked.twin) and not _is_parted(entry)

    def _read(self, turn: Turn) -> bool:
        entry = self._entries[turn.name]
        source, settings = entry.source, self._terms.settings
        if source.path is None:
            turn.notify("Fetching")
        entry.unread, entry.worked = False, Worked()
        try:
            with deadline(turn.seconds):
                if source.path is None and turn.seconds <= 0:
                    raise TimeIsUp
                reading = partial(job_for, source, entry.folder.path, settings, silent)
                job = unless_cancelled(reading)
                entry.job = replace(job, begun_by=entry.folder.manifest.begun_by)
        except TimeIsUp:
            entry.unread, entry.worked = True, Worked(cut_short=True)
        except Exception as error:
            problem = trouble_of(error, turn.notify)
            entry.lacks_script = isinstance(problem, NoScript)
            entry.unread = not isinstance(problem, UsageError)
            entry.worked = Worked(obstacle=Obstacle.of(problem))
            entry.link = link_of(source)
        return not entry.worked.cut_short

    def _install(self, needed: bool) -> None:
        """Every case waits for these, so no one case is charged for them."""

        def install(version: str) -> None:
            with suppress(InstallError):  # Each case will say so.
                wheels.release(version, self._terms.settings, self._notify)

        with suppress(TimeIsUp), deadline(self._schedule.left):
            parallel_map(install, self._terms.landmarks if needed else (), self._schedule.jobs)

    def _in_order(self, entries: Sequence[Entry], so_far: Triage) -> list[Entry]:
        """The most urgent first, but likely duplicates last, when their twins are known."""
        rank = {case.name: place for place, case in enumerate(so_far.cases)}
        for entry in self._entries.values():
            if entry.worked.failed and not self._lacks(entry, "diagnose", "bisect", "reduce"):
                self._thorough[entry.source.label] = entry.worked.clues
        return sorted(entries, key=lambda entry: (entry is not entry.kin[0], rank[entry.name]))

    def _work(self, phase: Phase, turn: Turn) -> bool:
        entry = self._entries[turn.name]
        assert entry.job is not None
        label, terms = entry.source.label, self._terms
        others = {name: clues for name, clues in self._thorough.copy().items() if name != label}
        leads = phase == "depth" and entry.kin[1:] and entry is entry.kin[0]
        if leads:
            self._thorough[label] = entry.worked.clues
        errand = Errand(entry.job, phase, terms, turn.seconds, entry.worked, others)
        do = partial(work, errand, turn.notify, turn.cores)
        if self._cluster:
            from tvmrepro.triage.remote import work_on

            do = partial(work_on, self._cluster, errand, turn.notify)
        try:
            # It keeps its own time, but for work that never waits, such as porting a huge script.
            with deadline(turn.seconds + _GRACE):
                worked = unless_cancelled(do, _GRACE)
        except TimeIsUp:
            worked = replace(entry.worked, cut_short=True)
        entry.worked = worked
        if phase == "depth" and worked.failed and not worked.twin:
            self._thorough[label] = worked.clues
        elif leads:
            self._thorough.pop(label, None)
        if phase != "verdict":
            file_away(entry, self._terms, self._folders)
        return not worked.cut_short

    def _write(self) -> Triage:
        filed = [
            (*file_away(entry, self._terms, self._folders), entry)
            for entry in self._entries.values()
        ]
        urgency = {entry.name: case.urgency for case, _, entry in filed}
        # A group stays together, where its most urgent case would stand.
        lead = {x.name: min((urgency[y.name], y.name) for y in x.kin) for _, _, x in filed}
        filed.sort(key=lambda each: (each[0].urgency[0], lead[each[0].name], each[0].name))
        cases = tuple(case for case, _, _ in filed)
        rows = [page.row(x.folder.manifest.places.get(INDEX, "")) for _, page, x in filed]
        earlier = {
            folder.path.name: folder.manifest.summary
            for folder in self._out.cases.values()
            if folder.path.name not in self._entries and folder.manifest.summary
        }
        advice = tuple(_advice(cases, self._terms.settings))
        text = index_text(cases, rows, advice, earlier).encode(errors="replace")
        return Triage(cases, self._out.top.path / self._out.top.write({INDEX: text})[INDEX], advice)


def _is_parted(entry: Entry) -> bool:
    twin = entry.worked.twin
    return bool(twin) and all(each.source.label != twin for each in entry.kin)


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

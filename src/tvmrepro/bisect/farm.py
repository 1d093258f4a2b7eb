"""Several machines that build at once: who has what, who builds what, and where a run goes.

It does no I/O of its own. A build stays on the machine that made it, and is run there.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from tvmrepro.bisect.tester import Cost, OutOfBuilds, Untestable, stopped_at
from tvmrepro.cluster.wire import MOST_LOSSES
from tvmrepro.install.revision import Revision

_GRACE = 0.15
"""Of a build's time. Those that began with it get so much longer, to be weighed together."""
_WITNESSES = 3
"""Machines that have built nothing yet, and must all fail before a commit is to blame."""
_DOUBTFUL_FAILURES = 2


@dataclass(frozen=True)
class BuildResult:
    seconds: float = 0.0
    error: str | None = None
    builds: int = 1
    """How often it ran the build command, a control included."""
    wheel: bool = False
    """A release stood in, which serves no neighbour."""
    obstructed: bool = False
    """The error may be this machine's, whatever it has built before."""
    withdrawn: bool = False
    """The machine proved unable to build, and is no longer present."""


class Builders(Protocol):
    """The machines, each known by a name."""

    def present(self) -> Sequence[str]:
        """At least one, in a steady order."""

    def cached_builds(self, machine: str) -> Mapping[Hashable, float]:
        """The builds that it has, and the seconds that each took."""

    def begin(self, machine: str, revision: Revision) -> None: ...

    def stop(self, machine: str) -> None: ...

    def ended(self, seconds: float) -> Mapping[str, BuildResult | None]:
        """Waits so long at most for a build to end or a machine to come. None is a lost one."""

    def now(self) -> float: ...


@dataclass(frozen=True)
class _Job:
    revision: Revision
    began: float


class BuildFarm:
    """The `Farm` of a `Tester`, which also tells that tester where each run goes."""

    def __init__(
        self,
        builders: Builders,
        build_of: Callable[[Revision], Hashable],
        max_builds: int | None = None,
    ) -> None:
        self._builders, self._find_build, self._max_builds = builders, build_of, max_builds
        self.built: list[Revision] = []
        """One for each build that was begun, though it was stopped or lost."""
        self._builds: dict[Revision, Hashable] = {}
        self._places: dict[Hashable, int] = {}
        self._has: dict[str, dict[Hashable, float]] = {}
        self._proven: set[str] = set()
        """Those whose build command is known to work."""
        self._failed: dict[Hashable, dict[str, str]] = {}
        self._jobs: dict[str, _Job] = {}
        self._pins: dict[Revision, str] = {}
        self._losses: Counter[Revision] = Counter()

    # ---- Who has what

    def _build(self, revision: Revision) -> Hashable:
        if revision not in self._builds:
            self._builds[revision] = self._find_build(revision)
        return self._builds[revision]

    def _present(self) -> Sequence[str]:
        present = self._builders.present()
        self._has = {machine: has for machine, has in self._has.items() if machine in present}
        for machine in (each for each in present if each not in self._has):
            self._has[machine] = dict(self._builders.cached_builds(machine))
            self._proven.update([machine] if self._has[machine] else [])
        return present

    def machines_with(self, revision: Revision) -> list[str]:
        if revision.is_release:
            return list(self._builders.present())
        present, keys = self._present(), (self._build(revision), revision)
        return [each for each in present if any(map(self._has[each].__contains__, keys))]

    def _error(self, build: Hashable) -> str | None:
        """Why it does not build, unless that may be the fault of the machines that tried."""
        failed = self._failed.get(build, {})
        enough = len(failed) >= _WITNESSES and not self._proven
        sure = enough or self._proven & failed.keys() or failed.keys() >= self._has.keys()
        return next(iter(failed.values()), None) if sure else None

    def is_ready(self, revision: Revision) -> bool:
        return bool(self.machines_with(revision) or self._error(self._build(revision)))

    def costs(self, revisions: Sequence[Revision], builds: Sequence[Hashable]) -> list[Cost]:
        if all(revision.is_release for revision in revisions):
            return [Cost("ready")] * len(revisions)
        self._builds.update(zip(revisions, builds, strict=True))
        self._places = {build: place for place, build in enumerate(builds)}
        self._present()
        known = {build: Cost("broken") for build in self._failed if self._error(build)}
        known |= {key: Cost("ready", s) for has in self._has.values() for key, s in has.items()}
        needed, pairs = Cost("needed"), zip(revisions, builds, strict=True)
        return [known.get(each) or known.get(build, needed) for each, build in pairs]

    def lacks(self, machine: str, revision: Revision) -> None:
        """It has been seen not to have the build after all, or to be gone."""
        for key in () if revision.is_release else (self._build(revision), revision):
            self._has.get(machine, {}).pop(key, None)
        self._lost(revision)

    def _lost(self, revision: Revision) -> None:
        self._losses[revision] += 1
        if self._losses[revision] >= MOST_LOSSES:
            cause = f"{MOST_LOSSES} times, a worker or its build was lost over it."
            raise stopped_at(revision, cause, "see the workers' logs, memory and clocks", None)

    # ---- Building

    @property
    def building(self) -> set[Hashable]:
        return {self._build(job.revision) for job in self._jobs.values()}

    @property
    def _budget(self) -> float:
        return math.inf if self._max_builds is None else self._max_builds - len(self.built)

    def _idle(self) -> list[str]:
        """Without those that keep failing where no other machine is known to."""
        present = self._present()
        doubtful = (m for b, failed in self._failed.items() if not self._error(b) for m in failed)
        failures = Counter(machine for machine in doubtful if machine not in self._proven)
        return [m for m in present if m not in self._jobs and failures[m] < _DOUBTFUL_FAILURES]

    def free_slots(self) -> int:
        return int(min(len(self._idle()), self._budget))

    def start(self, revisions: Sequence[Revision]) -> None:
        """Each on the idle machine with the nearest build, which has the least to compile."""
        wanted = {self._build(each): each for each in reversed(revisions)}
        wanted = {b: each for b, each in reversed(wanted.items()) if b not in self.building}
        offers = [
            (self._distance(machine, build), order, machine, build)
            for machine in self._idle()
            for order, build in enumerate(wanted)
            if machine not in self._failed.get(build, ())
        ]
        for *_, machine, build in sorted(offers, key=lambda offer: offer[:2]):
            if build in wanted and machine not in self._jobs and self._budget > 0:
                self._begin(machine, wanted.pop(build))

    def start_on(self, machine: str, revision: Revision) -> None:
        if machine not in (*self._jobs, *self.machines_with(revision)) and self._budget > 0:
            self._begin(machine, revision)

    def _distance(self, machine: str, build: Hashable) -> tuple[bool, float]:
        here, places = self._places.get(build), self._places
        held = (places[each] for each in self._has.get(machine, ()) if each in places)
        nearest = math.inf if here is None else min((abs(p - here) for p in held), default=math.inf)
        # Only a machine that can build can settle whose fault a failure was.
        return (build in self._failed and machine not in self._proven, nearest)

    def _begin(self, machine: str, revision: Revision) -> None:
        self._builders.begin(machine, revision)
        self._jobs[machine] = _Job(revision, self._builders.now())
        self.built.append(revision)

    def stop(self, keep: Set[Hashable] = frozenset()) -> None:
        for machine, job in list(self._jobs.items()):
            if self._build(job.revision) not in keep:
                self._builders.stop(machine)
                del self._jobs[machine]

    def collect(self) -> list[Revision]:
        return [job.revision for job in self._take(0)]

    def wait(self) -> list[Revision]:
        jobs = self._take(math.inf)
        if jobs:
            began, now = jobs[0].began, self._builders.now()
            grace = _GRACE * (now - began)
            while any(abs(job.began - began) < grace for job in self._jobs.values()):
                if not (more := self._take(max(0.0, now + grace - self._builders.now()))):
                    break
                jobs += more
        return [job.revision for job in jobs]

    def _take(self, seconds: float) -> list[_Job]:
        jobs = []
        for machine, built in self._builders.ended(seconds).items() if self._jobs else ():
            jobs.append(job := self._jobs.pop(machine))
            if built is None:
                self._lost(job.revision)
                continue
            if built.withdrawn:
                self._proven.discard(machine)
                continue
            build = self._build(job.revision)
            if not built.builds:
                self.built.remove(job.revision)
            self.built += [job.revision] * (built.builds - 1)
            if built.error is not None:
                self._failed.setdefault(build, {})[machine] = built.error
                self._proven.difference_update([machine] if built.obstructed else [])
            elif machine in self._has:
                self._has[machine][job.revision if built.wheel else build] = built.seconds
                self._proven.update([] if built.wheel else [machine])
        return jobs

    # ---- Running

    def pin(self, revisions: Sequence[Revision]) -> None:
        """On the machine that has the fewest of them to build."""
        held = Counter(machine for each in revisions for machine in self.machines_with(each))
        pinned = Counter(map(self._pins.get, revisions))
        present = self._builders.present()
        able = [each for each in present if each in self._proven or held[each] == len(revisions)]
        chosen = max(able or present, key=lambda each: (held[each], pinned[each]))
        self._pins |= dict.fromkeys(revisions, chosen)

    @contextmanager
    def only_on(self, machine: str, revision: Revision) -> Iterator[None]:
        before, self._pins = self._pins, self._pins | {revision: machine}
        try:
            yield
        finally:
            self._pins = before

    def obtain(self, revision: Revision) -> str | Untestable:
        """The machine to run it on, after a build if it needs one. Raises `OutOfBuilds`."""
        while True:
            holders, present = self.machines_with(revision), self._builders.present()
            pinned = [each for each in present if each == self._pins.get(revision)]
            if ready := [each for each in holders if each in (pinned or present)]:
                # Wheels all run on one machine, so that theirs is the only difference.
                busy = () if revision.is_release else self._jobs
                return min(ready, key=lambda each: each in busy)
            build = self._build(revision)
            failed = self._failed.get(build, {})
            if error := failed.get(pinned[0]) if pinned else self._error(build):
                return Untestable(error)
            fit = pinned or [each for each in present if each not in failed and each in self._has]
            self._build_on_one_of(fit, revision)
            self.wait()

    def _build_on_one_of(self, machines: Sequence[str], revision: Revision) -> None:
        """Unless one is already at it, or all are busy."""
        build = self._build(revision)
        jobs = (job for machine, job in self._jobs.items() if machine in machines)
        if any(self._build(job.revision) == build for job in jobs):
            return
        if self._budget <= 0:
            raise OutOfBuilds
        if free := [each for each in machines if each not in self._jobs]:
            self._begin(min(free, key=lambda each: self._distance(each, build)), revision)

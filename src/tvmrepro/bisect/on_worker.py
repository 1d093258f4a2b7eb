"""What a search asks of a worker. Each is a task: a function of plain data, which runs there."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.bisect.bench import LocalBench, Reached
from tvmrepro.bisect.crew import Built
from tvmrepro.bisect.local import UNTESTABLE, LocalTester, in_words
from tvmrepro.bisect.tester import OutOfBuilds
from tvmrepro.cluster import wire
from tvmrepro.execute.case import require_confinable
from tvmrepro.execute.parcel import unpacked
from tvmrepro.execute.remote import Order, Ran, handed_over
from tvmrepro.install.build_command import HalfWritten, Hindered
from tvmrepro.install.builder import start_clean
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.install.trees import remembered_tree
from tvmrepro.progress import Notify
from tvmrepro.settings import Settings
from tvmrepro.store.ids import new_id


@dataclass(frozen=True)
class BuildOrder:
    settings: Settings
    needs: Needs
    rebuild_since: str
    commit: str = ""


@dataclass(frozen=True)
class Tested:
    """With neither, the worker no longer has the build."""

    ran: Ran | None = None
    untestable: str | None = None


@dataclass(frozen=True)
class PatchOrder:
    order: Order
    patches: tuple[Patch, ...]


def _commits(order: BuildOrder, notify: Notify) -> Commits:
    settings = wire.on_this_worker(order.settings)
    wire.require_repository(settings)
    return Commits(settings, notify, rebuild_since=order.rebuild_since, needs=order.needs)


def holdings(order: BuildOrder, notify: Notify) -> dict[str, float]:
    known = _commits(order, notify).known_builds()
    return {hex(build): seconds for build, (seconds, worked) in known.items() if worked}


def build(order: BuildOrder, notify: Notify) -> Built:
    began, commits = time.monotonic(), _commits(order, notify)
    commits.repository.resolve(order.commit)
    try:
        try:
            install = commits.install(order.commit)
        except HalfWritten:  # By a build that the search stopped.
            start_clean(commits.repository)
            commits = _commits(order, notify)
            install = commits.install(order.commit)
    except UNTESTABLE as error:
        hindered = isinstance(error, Hindered)
        return Built(error=in_words(error), compiled=commits.builds > 0, hindered=hindered)
    wheel = install.identity.kind == "release"
    return Built(time.monotonic() - began, None, commits.builds > 0, wheel)


@contextmanager
def _tester(order: Order, notify: Notify) -> Iterator[tuple[LocalTester, Commits, Path]]:
    """One that builds nothing, and recalls nothing."""
    settings, device = wire.on_this_worker(order.settings), order.device
    require_confinable([device], settings)
    with unpacked(order.parcel) as (subject, root):
        needs = Needs.of(subject.recipe, device.kind)
        commits = Commits(settings, notify, rebuild_since=order.rebuild_since, needs=needs)
        given = (subject, device, commits, settings, order.options, notify)
        yield LocalTester(*given, since=new_id(), max_builds=0), commits, root


def run(order: Order, notify: Notify) -> Tested:
    assert order.revision is not None
    with _tester(order, notify) as (tester, commits, root):
        if not (order.revision.is_release or remembered_tree(order.revision.name)):
            # It may be newer than the clone, and still share a build.
            commits.repository.resolve(order.revision.name)
        try:
            result = tester.run(order.revision, order.options.reference)
        except OutOfBuilds:
            return Tested()
        except UNTESTABLE as error:
            return Tested(untestable=in_words(error))
        return Tested(handed_over(result, root))


@contextmanager
def _bench(order: Order, notify: Notify) -> Iterator[tuple[LocalBench, Revision]]:
    assert order.revision is not None
    wire.require_repository(wire.on_this_worker(order.settings))
    with _tester(order, notify) as (tester, commits, _):
        yield LocalBench(tester.case_on, lambda: commits.repository, notify), order.revision


def reached(order: Order, notify: Notify) -> Reached:
    with _bench(order, notify) as (bench, release):
        return bench.reached(release)


def fitting(asked: PatchOrder, notify: Notify) -> list[int]:
    with _bench(asked.order, notify) as (bench, release):
        return list(map(asked.patches.index, bench.fitting(release, asked.patches)))


def parent_folders(asked: PatchOrder, notify: Notify) -> Patch | None:
    with _bench(asked.order, notify) as (bench, release):
        return bench.parent_folders(release, asked.patches[0])

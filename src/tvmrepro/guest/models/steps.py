"""Trying one node of a model after another, each on the reference's values."""

from __future__ import annotations

import traceback
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Callable

import numpy as np

from tvmrepro.guest import journal
from tvmrepro.guest.compare import epsilon, is_float, mismatch
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models.network import Arrays, Network, like
from tvmrepro.guest.models.on_vm import import_module
from tvmrepro.guest.models.reply import Finding, Reporter, Stop
from tvmrepro.guest.models.request import Suspect
from tvmrepro.guest.models.ruling import Backend, Judge
from tvmrepro.guest.models.search import Nodes, ancestry, fewest
from tvmrepro.guest.models.tensors import Tensors


class Steps:
    """Cuts each node out as a model of its own, which suits any format."""

    keeps_context = False
    """Whether what the frontend made of a node's inputs is handed on to it."""

    def __init__(
        self, tensors: Tensors, tolerance: Tolerance, backend: Backend, cut: Iterable[int]
    ) -> None:
        """The reference's values stand in for those of the nodes that are `cut`."""
        self.tensors = tensors
        self.tolerance = tolerance
        self.cut = set(cut)
        self.constants = tensors.network.constants()
        self._backend = backend
        self._known: dict[Hashable, Suspect | None] = {}

    def take(self, index: int, runs: bool) -> list[Suspect]:
        """Nodes come in order. Unless it `runs`, it is only imported."""
        if not runs or index in self.cut:
            return []
        found = self.once(index, lambda: self._alone(index))
        return [found] if found else []

    def once(self, index: int, attempt: Callable[[], Suspect | None]) -> Suspect | None:
        """A node's repeats in later layers end as it did. A wrong result depends on the values."""
        signature = self.tensors.signature(index, self.constants)
        if signature in self._known:
            earlier = self._known[signature]
            return earlier and replace(earlier, node=index, part=(index,))
        found = attempt()
        if not (found and found.kind == "wrong-result"):
            self._known[signature] = found
        return found

    def agrees(self, got: Any, wanted: Any, inputs: Arrays) -> bool:
        """Tiny results may be off by the last place of an input, as `log(1 + exp(-12))` is."""
        got = like(got, wanted)
        if getattr(got, "dtype", None) == wanted.dtype and np.array_equal(got, wanted):
            return True
        slack = 0.0
        if is_float(wanted) and wanted.itemsize > 1 and not self.tolerance.given:
            sizes = (
                np.abs(a.ravel()[:1000]).max(initial=0) for a in inputs.values() if is_float(a)
            )
            slack = epsilon(wanted) * min(1.0, float(max(sizes, default=0)))
        return not mismatch(got, wanted, self.tolerance, slack)

    def _alone(self, index: int) -> Suspect | None:
        runs = range(len(self.tensors.runs))
        found = (self._check(self.tensors.part((index,), run), index, run) for run in runs)
        return next(filter(None, found), None)

    def narrowed(self, suspect: Suspect) -> tuple[Suspect, Network]:
        """With as few of its nodes as fail alike, and those as a model. Forks would cost more."""
        index, nodes = suspect.node, suspect.part
        smallest = self.tensors.part(nodes, suspect.run)
        if len(nodes) == 1 or smallest.places != nodes:
            return suspect, smallest
        within, feeders = Tensors([smallest]), smallest.feeders()
        # A wrong shape is seen at import, and may raise before it gives a result.
        cause = None if suspect.kind == "wrong-result" else suspect.cause

        every = tuple(range(len(nodes)))

        def cause_of(part: Network) -> str | None:
            again = self._check(part, index, suspect.run, suspect.importing)
            return again.cause if again else None

        @lru_cache(maxsize=None)
        def shows(kept: Nodes) -> bool:
            nonlocal smallest, cause
            part = within.part(kept)
            seen = cause_of(part)
            if seen is None or cause not in (None, seen):
                return False
            # A stand-in can make an earlier node fail, and no build says which node failed.
            unplaced = suspect.kind == "exception" and not suspect.importing
            if unplaced and 1 < len(kept) < len(every) and cause_of(within.part(kept[:-1])) == seen:
                return False
            smallest, cause = part, seen
            return True

        def fails(kept: Nodes) -> bool:
            inner = [[each for each in makers if each in kept] for makers in feeders]
            return kept[-1] == every[-1] and shows(ancestry(inner, kept[-1]))

        if not fails(every):
            return suspect, smallest
        fewest(feeders, every, every[-1], fails)
        return replace(suspect, part=smallest.places, narrowed=True), smallest

    def _check(
        self, part: Network, index: int, run: int, only_import: bool = False
    ) -> Suspect | None:
        """If its last node fails."""
        reporter, last = silent(), (None, len(part.nodes) - 1)
        try:
            if only_import:
                import_module(part, reporter)
                return None
            finding, got = Judge(self.tolerance, self._backend, reporter).check(part)
        except Exception as error:
            blamed = reporter.reply.raised_at in last
            return suspect_of(index, error, reporter, run) if blamed else None
        blamed = finding.kind == "wrong" and finding.node in last
        answer, place = part.answer() if blamed else None, finding.output
        if answer and place is not None and isinstance(answer.results[place], np.ndarray):
            blamed = not self.agrees(got[place], answer.results[place], part.inputs)
        return wrong(index, finding, run) if blamed else None


def silent() -> Reporter:
    return Reporter(lambda _: None)


def wrong(index: int, finding: Finding, run: int) -> Suspect:
    return Suspect(index, "wrong-result", finding.difference.kind, (index,), run=run)


def suspect_of(index: int, error: Exception, reporter: Reporter, run: int = 0) -> Suspect | None:
    """None where it is only the cut that a reference, or TVM's way in and out, cannot take."""
    stage = reporter.reply.stage
    if isinstance(error, Stop):
        refused = error.finding.kind == "unsupported" and stage == "import"
        if not (refused and error.__cause__):
            return None
        return Suspect(index, "unsupported", _site(error.__cause__), (index,), True, str(error))
    can_run = "no_card" not in journal.get("device", {})
    if stage not in ("import", "compile", *["run"] * can_run):
        return None
    return Suspect(index, "exception", _site(error), (index,), stage == "import", run=run)


def _site(error: BaseException) -> str:
    """Its message would not do, as it quotes names and sizes."""
    frames = list(traceback.walk_tb(error.__traceback__))[-1:]
    lines = (f"{frame.f_code.co_filename}:{line}" for frame, line in frames)
    return " ".join((type(error).__name__, *lines))

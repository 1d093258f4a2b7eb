"""The hunt's loop: draw cases, isolate the failures that are new, and prove each new cause.

A round's cases, and the order in which they are counted, do not depend on the clock or the cores.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from tvmrepro.errors import TvmreproError
from tvmrepro.execute.devices import CPU
from tvmrepro.guest.models.request import Collect, Generated
from tvmrepro.hunt import tally
from tvmrepro.hunt.causes import Cause, explains
from tvmrepro.hunt.endings import BUGS, HEALTHY, ending_of
from tvmrepro.hunt.isolation import Isolated, at_first_sight, isolate
from tvmrepro.hunt.proof import Prover
from tvmrepro.hunt.servers import Server
from tvmrepro.hunt.state import CHAINS, CaseId, Ending, Entry, State
from tvmrepro.parallel import parallel_map
from tvmrepro.process.scratch import remove_left
from tvmrepro.progress import Notify, Progress
from tvmrepro.subgraphs.trials import Trial
from tvmrepro.triage.steps import case_error

_BATCH = 12
"""Cases in one fork."""
_LEAST_BATCHES, _MOST_BATCHES = 4, 32
"""In one round. A call's early ones are short, so that a short call has something to show."""


@dataclass(frozen=True)
class Tried:
    """One case, on each TVM."""

    id: CaseId
    trial: Trial
    """On the newest."""
    endings: tuple[Ending | None, ...]
    healthy: Server | None
    """The newest of the others on which it passes."""

    @cached_property
    def sight(self) -> Cause:
        return at_first_sight(self.trial, regressed=self.healthy is not None)


class Rounds:
    def __init__(
        self, state: State, prover: Prover, jobs: int, notify: Notify, keep: Callable[[], object]
    ) -> None:
        """`keep` stores the state."""
        self._state, self._prover, self._jobs = state, prover, jobs
        self._notify, self._keep = notify, keep
        *self._older, self._newest = prover.servers
        self._node_cases = self._newest.forks.new_path()
        self._isolated: dict[CaseId, Isolated] = {}
        self._keeping = threading.Lock()

    def run(self, seed: int, cases: int | None) -> None:
        """Until the deadline, or until so many more have been drawn."""
        drawn = self._state.drawn
        first = drawn.setdefault(str(seed), 0)
        stop = first + (cases or sys.maxsize)
        self._notify("Reading ONNX's node cases")
        outcome = self._newest.perform(Collect(str(self._node_cases)), patient=True)
        if outcome.returncode:
            reason = self._newest.case.judge(outcome).reason
            raise TvmreproError(f"The hunt could not start: {reason}", "see `tvmrepro doctor`")
        while (start := drawn[str(seed)]) < stop:
            size = _BATCH * min(max((start - first) // _BATCH // 2, _LEAST_BATCHES), _MOST_BATCHES)
            self._round([CaseId(seed, n) for n in range(start, min(start + size, stop))])
        self._prove_and_try([])

    def _round(self, ids: Sequence[CaseId]) -> None:
        state, servers = self._state, self._prover.servers
        old = {path for each in servers for path in each.forks.shared.iterdir()}
        self._tell(f"Running cases {ids[0].number + 1:,} to {ids[-1].number + 1:,}")
        tried = self._prove_and_try(ids)
        self._isolated.clear()
        for path in old - {self._node_cases}:
            remove_left(path)
        if not tried and len(ids) >= _BATCH:
            raise TvmreproError("No model could be run on this TVM.", "see `tvmrepro doctor`")
        failures = [each for each in tried if self._is_bug(each)]
        self._isolate_new(failures)
        # Nothing waits from here on, so a round is counted whole or not at all.
        for each in tried:
            self._count(each)
        for case, isolated in sorted(self._isolated.items()):
            tally.add_cause(state, isolated.cause, case)
        for each in failures:
            if each.id not in self._isolated and (entry := tally.entry_for(state, each.sight)):
                tally.count_failure(entry, each.sight, each.id)
        state.drawn[str(ids[-1].seed)] = ids[-1].number + 1
        self._keep()

    def _prove_and_try(self, ids: Sequence[CaseId]) -> list[Tried]:
        """The last round's causes are proven first, and these cases keep the other cores busy."""
        tried: list[Tried] = []
        waiting = [each for each in self._state.entries if each.waiting]
        waiting.sort(key=lambda entry: entry.causes[0].urgency)
        work = [partial(self._prove, entry) for entry in waiting]
        batches = (ids[first : first + _BATCH] for first in range(0, len(ids), _BATCH))
        work += (partial(lambda some: tried.extend(self._try(some)), each) for each in batches)
        parallel_map(lambda do: do(), work, self._jobs)
        return sorted(tried, key=lambda each: each.id)

    def _try(self, ids: Sequence[CaseId]) -> list[Tried]:
        """Those that are valid."""
        newest, for_gpu = self._newest, self._newest.case.device.kind != "cpu"
        trials = newest.check([Generated(str(self._node_cases), *each, for_gpu) for each in ids])
        valid = [
            (each, trial) for each, trial in zip(ids, trials, strict=True) if trial.reply.nodes
        ]
        before = [x.check([trial.model for _, trial in valid], newest) for x in self._older]
        found = []
        for (case, trial), *others in zip(valid, *before, strict=True):
            endings = tuple(map(ending_of, (*others, trial)))
            passing = [x for x, end in zip(self._older, endings, strict=False) if end in HEALTHY]
            found.append(Tried(case, trial, endings, passing[-1] if passing else None))
        return found

    def _is_bug(self, tried: Tried) -> bool:
        """A frontend's errors are the same on any device, and would bury the device's own."""
        if self._newest.case.device != CPU and tried.trial.reply.stage == "import":
            return False
        ending = tried.endings[-1]
        return ending in BUGS or (ending == "refused" and tried.healthy is not None)

    def _isolate_new(self, failures: Sequence[Tried]) -> None:
        """In waves of the smallest that look different, since each may explain many others."""
        new = [each for each in failures if not tally.entry_for(self._state, each.sight)]
        new.sort(key=lambda each: (len(each.sight.chain), len(each.sight.needs)), reverse=True)
        while new:
            wave = {(x.sight.site or x.sight.operator, x.sight.urgency): x for x in new}
            self._tell("Isolating failures")
            causes = parallel_map(self._isolate, list(wave.values()), self._jobs)
            rest = (each for each in new if each.id not in self._isolated)
            new = [x for x in rest if not any(explains(cause, x.sight) for cause in causes)]

    def _isolate(self, tried: Tried) -> Cause:
        found = self._isolated[tried.id] = isolate(tried.trial, self._newest, tried.healthy)
        return found.cause

    def _count(self, tried: Tried) -> None:
        state, reply = self._state, tried.trial.reply
        tally.count_case(state, CHAINS if reply.nodes[1:] else reply.nodes[0].type, tried.endings)
        if tried.endings[-1] == "refused" and not self._is_bug(tried):
            tally.count_refusal(state, tried.sight, tried.trial.judgement.headline)

    def _prove(self, entry: Entry) -> None:
        assert entry.waiting is not None
        self._tell(f"Confirming {entry.causes[0].operator}")
        proof = None
        try:
            if found := self._least_model(entry.waiting):
                proof = self._prover.prove(entry.waiting, found)
        except Exception as error:
            entry.doubt = case_error(error, self._notify).message
        with self._keeping:
            if proof and entry.proof:
                self._prover.discard(entry.proof.case)
            entry.proof, entry.waiting = proof or entry.proof, None
            entry.attempts += 1
            self._keep()

    def _least_model(self, case: CaseId) -> Isolated | None:
        """That of an earlier round or call is made again."""
        if case not in self._isolated:
            for each in filter(self._is_bug, self._try([case])):
                self._isolate(each)
        return self._isolated.get(case)

    def _tell(self, activity: str) -> None:
        state = self._state
        bugs = sum(each.proof is not None for each in state.entries)
        self._notify(Progress(activity, f"{state.cases:,} cases, {bugs} bugs"))

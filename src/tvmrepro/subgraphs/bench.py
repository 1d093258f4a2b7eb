"""What the search for blockers asks for, done beside TVM. A sweep's place is kept as it goes."""

from __future__ import annotations

import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tvmrepro.errors import StoreError
from tvmrepro.guest.models.request import (
    SWEEP_LOG,
    Check,
    File,
    Model,
    Saved,
    Subgraph,
    Suspect,
    Sweep,
    with_names,
)
from tvmrepro.guest.models.search import Nodes
from tvmrepro.parallel import background
from tvmrepro.process.scratch import read_left
from tvmrepro.progress import Notice, Progress
from tvmrepro.store import cache, files
from tvmrepro.subgraphs.blockers import Leg, Swept
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.fingerprint import Strictness
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import LIMITS

_SECONDS_BETWEEN_LOOKS = 1.0
_LOG_BYTES = 2**26
_LINE = msgspec.json.Decoder(int | Suspect)


@dataclass(frozen=True)
class Part:
    """Some nodes of the model, and the trial in which they failed."""

    nodes: Nodes
    trial: Trial
    is_the_wholes: bool
    other_size: bool = False
    only_imported: bool = False
    named: bool = False

    @property
    def blamed(self) -> int | None:
        suspect = self.trial.reply.suspect
        return None if suspect is None else self.nodes[suspect]


class ModelBench:
    def __init__(self, trials: SubgraphTrials, whole: Trial, *, named: bool = False) -> None:
        """With `named`, it is the model with names for its unnamed sizes that is searched."""
        self._trials, self._whole, self._named = trials, whole, named
        self._model = with_names(whole.model, named)
        self._count = len(whole.reply.nodes)
        self._folders: list[Path] = []
        case = trials.baseline.case
        where = case.install.identity.key, case.device.name
        key = files.digest(case.subject.key, *where, JUDGE, str(named))
        # What a script gives TVM may differ from one run to the next.
        is_file = isinstance(whole.model, File)
        self._kept = cache.folder("sweeps", key) / "sweep.json" if is_file else None

    def start(self) -> Swept:
        """Where an earlier search was interrupted, if one was."""
        if self._count == 1 and self._whole.failure and not self._named:
            return Swept(2)
        so_far = (self._kept and files.read_cached(self._kept, Swept)) or Swept()
        if so_far.position:
            self._trials.notify(Notice(f"Resuming: {self._progress(so_far)}"))
        return so_far

    def finish(self) -> None:
        if self._kept:
            shutil.rmtree(self._kept.parent, ignore_errors=True)

    def sweep(self, so_far: Swept) -> Leg:
        trials, over = self._trials, threading.Event()
        self._folders.append(folder := trials.baseline.forks.new_path())
        task = Sweep(self._model, str(folder), so_far.position, so_far.cut)

        def watch() -> None:
            while not over.wait(_SECONDS_BETWEEN_LOOKS):
                self._keep(now := read_leg(folder, self._count).after(so_far))
                trials.notify(self._progress(now))

        trials.notify(self._progress(so_far))
        with background(watch):
            try:
                trial = trials.perform(task, patient=True)
            finally:
                over.set()
                leg = read_leg(folder, self._count)
                self._keep(leg.after(so_far))
        if trial.reply.conclusion:
            return leg._replace(finished=trial.reply.conclusion.kind == "right")
        if limit := trial.outcome.limit:  # Whether that is a hang is for the node's own trial.
            return leg._replace(death=(limit, ""))
        failure = trial.judgement.failure
        return leg._replace(death=(failure.kind, failure.signal or "") if failure else None)

    def check(self, nodes: Nodes, suspect: Suspect | None) -> Part | None:
        whole = self._whole
        if suspect is None and len(nodes) == self._count and not self._named:
            return Part(nodes, whole, True) if whole.failure else None
        other_size = bool(suspect and suspect.run)
        model: Model = Subgraph(self._model, nodes, other_size)
        if suspect and nodes == tuple(suspect.part):
            saved = (folder / suspect.file for folder in self._folders)
            model = next((Saved(str(path)) for path in saved if read_left(path, 1)), model)
        only_imported = bool(suspect and suspect.importing)
        trial = self._perform(model, only_imported)
        if suspect is None or suspect.kind == "wrong-result":  # A wrong shape may raise.
            fails = trial.failure is not None
        else:
            fails = trial.kind == suspect.kind or {trial.kind, suspect.kind} <= LIMITS
        if not fails:
            return None
        return self._part(Part(nodes, trial, False, other_size, only_imported, self._named))

    def check_within(self, failing: Part, nodes: Nodes) -> Part | None:
        local = {place: index for index, place in enumerate(failing.nodes)}
        model = Subgraph(failing.trial.model, [local[place] for place in nodes])
        first, trial = failing.trial, self._perform(model, failing.only_imported)
        if first is self._whole:
            alike = self._trials.fails_alike(trial)
        elif first.failure and trial.failure:
            alike = first.fingerprint.matches(trial.fingerprint, Strictness.SUBGRAPH)
        else:
            alike = first.kind == trial.kind
        return self._part(replace(failing, trial=trial)) if alike else None

    def needs_names(self, part: Part) -> bool:
        """Whether its inputs have unnamed sizes, and it fails so no more once they have names."""
        before = part.trial
        if not (before.failure and before.reply.has_unnamed_sizes):
            return False
        after = self._perform(with_names(before.model, True), part.only_imported)
        if after.failure:  # Its message may quote the names, and so cannot be compared.
            return (before.kind, before.reply.stage) != (after.kind, after.reply.stage)
        return bool(after.reply.nodes and after.reply.conclusion)

    def _perform(self, model: Model, only_imported: bool) -> Trial:
        trials = self._trials
        trials.notify(Progress("Proving each blocker", f"{trials.count} trials"))
        return trials.perform(Check(model, only_import=only_imported), patient=True)

    def _part(self, part: Part) -> Part | None:
        """With the nodes that its trial really had."""
        trial, reply = part.trial, part.trial.reply
        if len(reply.places) != len(reply.nodes) or max(reply.places, default=0) >= self._count:
            return None
        both_unsupported = trial.kind == self._whole.kind == "unsupported"
        is_the_wholes = both_unsupported or self._trials.fails_alike(trial)
        return replace(part, nodes=reply.places, is_the_wholes=is_the_wholes)

    def _keep(self, so_far: Swept) -> None:
        if self._kept:
            with suppress(StoreError):
                files.write_json(self._kept, so_far, private=True)

    def _progress(self, so_far: Swept) -> Progress:
        runs, index = divmod(so_far.position, self._count)
        found = f"{index} of {self._count}; {len(so_far.suspects)} failed"
        return Progress("Running each node" if runs else "Importing each node", found)


def read_leg(folder: Path, count: int) -> Leg:
    """From a sweep's log, where a confined model's code may have written anything."""
    begun, suspects, said = list[int](), list[Suspect](), None
    for line in read_left(folder / SWEEP_LOG, _LOG_BYTES).split(b"\n")[:-1]:
        with suppress(msgspec.DecodeError):
            said = _LINE.decode(line)
            if isinstance(said, int):
                begun += [said] * (0 <= said < 2 * count)
            elif all(0 <= each < count for each in said.places):
                suspects.append(said)
    return Leg(begun, suspects, isinstance(said, Suspect))

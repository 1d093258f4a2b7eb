"""Checks of pieces of a model, each in a fork. A piece's file is only ever opened beside TVM."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import CPU
from tvmrepro.process.scratch import read_left
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import bare_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.subgraphs.search import Nodes, narrow
from tvmrepro.verdict.fingerprint import Fingerprint, Strictness
from tvmrepro.verdict.model import Failure, Judgement, ModelSeen, Outcome, Verdict

_MODELS_TRIED = 5


@dataclass(frozen=True)
class Trial:
    """A model with its inputs, and how its check ended."""

    file: str
    """Empty for the subject's own model."""
    outcome: Outcome
    judgement: Judgement

    @property
    def seen(self) -> ModelSeen:
        return self.outcome.model or ModelSeen()

    @property
    def failure(self) -> Failure | None:
        return self.judgement.failure if self.judgement.verdict is Verdict.REPRODUCED else None


class SubgraphTrials:
    def __init__(self, baseline: Baseline, notify: Notify) -> None:
        self.baseline = baseline
        self.notify = notify
        self.count = 0
        case = baseline.case
        self._recipe = case.recipe if case.subject.model else bare_recipe()

    def whole(self) -> Trial | None:
        """The subject's model; or of those that a script gives TVM, the last that fails as it does.

        Where none does, the last of them all.
        """
        baseline, case = self.baseline, self.baseline.case
        if case.subject.model:
            return Trial("", baseline.outcome, baseline.judgement)
        if "onnx" not in case.install.identity.facts.packages:
            return None
        self.notify("Looking for an ONNX model in the script")
        folder = baseline.forks.new_path()
        baseline.execute(case, {"hook": "models.capture", "models": str(folder)})
        made = itertools.takewhile(lambda n: read_left(folder / f"{n}.json"), itertools.count())
        numbers = sorted(made, reverse=True)
        if baseline.outcome.returncode:  # It stopped at its failure, and did not just print it.
            latest = read_left(folder / "latest", 1000).split()
            numbers = [number for number in reversed(numbers) if b"%d" % number in latest]
        last = None
        for number in numbers[:_MODELS_TRIED]:
            piece = self.check(str(folder / f"{number}.onnx"))
            if self.fails_alike(piece):
                return piece
            last = last or piece
        return last

    def fails_alike(self, piece: Trial) -> bool:
        if piece.failure is None:
            return False
        whole = Fingerprint.of(self.baseline.failure, self.baseline.outcome.raised)
        return whole.matches(
            Fingerprint.of(piece.failure, piece.outcome.raised), Strictness.SUBGRAPH
        )

    def narrowed(self, whole: Trial) -> Iterator[tuple[Nodes, Trial]]:
        """Ever fewer of its nodes that fail alike, as trials show. None, if no trial does."""
        pieces: dict[Nodes, Trial] = {}
        feeders = [node[2] for node in whole.seen.nodes]

        def fails(nodes: Nodes) -> bool:
            self.notify(Progress("Looking for the node at fault", f"{self.count} trials"))
            piece = self.check(whole.file, data_set=whole.seen.data_set, keep=nodes)
            if alike := self.fails_alike(piece):
                pieces[nodes] = piece
            return alike

        for nodes in narrow(feeders, whole.seen.suspect, fails):
            yield nodes, pieces[nodes]
        if pieces:
            return
        again = self.check(whole.file, data_set=whole.seen.data_set)
        if self.fails_alike(again):
            yield tuple(range(len(feeders))), again
        elif self.baseline.forks_fail_alike:
            self.baseline = replace(self.baseline, forks_fail_alike=False)
            yield from self.narrowed(whole)

    def check(
        self,
        start: str,
        *,
        data_set: str = "",
        keep: Nodes | None = None,
        tried: Collection[str] | None = None,
        skip: int = 0,
        explain: int = 0,
        write: bool = False,
    ) -> Trial:
        """Change the piece in the file `start`, save that, and check it.

        `keep` leaves only those nodes. With `tried`, it takes the next step towards smaller tensors
        that is not among those, after `skip` others. `write` gives its script and checks nothing.
        `explain` is the node, counted from 1, whose fault is to be examined.
        """
        self.count += 1
        file = str(self.baseline.forks.new_path())
        order = {"data_set": data_set, "keep": keep, "skip": skip, "explain": explain}
        steps = None if tried is None else list(tried)
        case = self.case(start, **order, tried=steps, write=write, save=file)
        outcome = self.baseline.execute(case)
        return Trial(file, outcome, case.judge(outcome))

    def case(self, start: str, **order: object) -> Case:
        """With no `order`, it checks the piece as it is."""
        usual = dict.fromkeys(("keep", "tried", "explain", "write", "save"))
        model = str(self.baseline.case.subject.model or "")
        return self.alone(self._recipe, model, json.dumps(usual | order | {"start": start}))

    def alone(self, recipe: Recipe, *arguments: str) -> Case:
        """Another script, written for the CPU, on the subject's install and device."""
        case = self.baseline.case
        moves = {} if case.device == CPU else {"move_builds": True, "move_runs": True}
        return replace(
            case,
            subject=Subject(recipe, replace(case.subject.extras, arguments=arguments)),
            source=recipe.source,
            unedited=recipe.source,
            writable=(),
            limits=self.baseline.trial_limits,
            placement={**case.placement, **moves},
        )

"""Checks of subgraphs of a model, each in a fork. Their files are only opened beside TVM."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import CPU
from tvmrepro.guest.models.reply import Reply
from tvmrepro.guest.models.request import (
    Check,
    Explain,
    File,
    Saved,
    Shrink,
    Subgraph,
    Sweep,
    Task,
    Write,
    arguments_for,
)
from tvmrepro.guest.models.search import Nodes, narrow
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import bare_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.blockers import BlockerKind
from tvmrepro.subgraphs.of_script import Candidate, candidates
from tvmrepro.verdict.fingerprint import Fingerprint, Strictness
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.of_model import last_reply

_MODELS_TRIED = 24
_OPTIMISES = re.compile(r"pipeline|Fuse(?:Ops|TIR)|FoldConstant")
"""`relax.build` neither fuses nor folds, and the pipeline `zero` does both."""


@dataclass(frozen=True)
class Trial:
    """A model with its inputs, and how its check ended."""

    model: File | Saved
    outcome: Outcome
    judgement: Judgement

    @cached_property
    def reply(self) -> Reply:
        return last_reply(self.outcome)

    @property
    def failure(self) -> Failure | None:
        return self.judgement.failure if self.judgement.verdict is Verdict.REPRODUCED else None

    @property
    def kind(self) -> BlockerKind | None:
        """None unless TVM failed, or declined the model."""
        if self.failure:
            return self.failure.kind
        return "unsupported" if self.reply.is_unsupported else None

    @property
    def fingerprint(self) -> Fingerprint:
        """Of a trial that failed."""
        assert self.failure is not None
        return Fingerprint.of(self.failure, self.outcome.raised, self.reply.difference.kind)


class SubgraphTrials:
    def __init__(self, baseline: Baseline, notify: Notify) -> None:
        self.baseline = baseline
        self.notify = notify
        self.count = 0
        self.checked: list[tuple[Candidate, Trial]] = []
        """A script's models, as far as `whole` went."""
        case = baseline.case
        self._pipeline = case.subject.extras.pipeline
        self._recipe = case.recipe if case.subject.model else bare_recipe()

    def whole(self, frontends: Collection[str] = ()) -> Trial | None:
        """The subject's model; or of those that a script gives TVM, one that fails as it does.

        Where none does, the likeliest. `frontends` names the only functions that count.
        """
        baseline, case = self.baseline, self.baseline.case
        if case.subject.model:
            file = File(str(case.subject.model), last_reply(baseline.outcome).data_set)
            return Trial(file, baseline.outcome, baseline.judgement)
        kept = [each for each in self.candidates if each.model]
        kept = [each for each in kept if not frontends or each.attempt.frontend in frontends]
        found = self._alike(kept[:_MODELS_TRIED])
        if found is None and _OPTIMISES.search(case.source):
            self._pipeline = "zero"
            found = self._alike(kept[:_MODELS_TRIED])
            self._pipeline = self._pipeline if found else ""
        return found or next((trial for _, trial in self.checked), None)

    def _alike(self, kept: list[Candidate]) -> Trial | None:
        script, alike = self.script, []
        for candidate in kept:
            assert candidate.model is not None
            trial = self.perform(Check(candidate.model))
            self.checked += [(candidate, trial)] * (not self._pipeline)
            if self.fails_alike(trial):
                alike.append(trial)
                # Two of its models may fail one check, each with its own operator.
                if script.kind != "exception" or trial.fingerprint.detail == script.detail:
                    return trial
        return next(iter(alike), None)

    @cached_property
    def candidates(self) -> list[Candidate]:
        case = self.baseline.case
        if case.subject.model or {"onnx", "torch"}.isdisjoint(case.install.identity.facts.packages):
            return []
        self.notify("Looking for a model in the script")
        return candidates(self.baseline)

    @property
    def script(self) -> Fingerprint:
        """Of the subject's own failure, which it may have caught."""
        failure = self.baseline.failure
        return Fingerprint.of(failure, self.baseline.outcome.error_behind(failure))

    def fails_alike(self, trial: Trial) -> bool:
        if trial.failure is None:
            return False
        return self.script.matches(trial.fingerprint, Strictness.SUBGRAPH)

    def narrowed(self, whole: Trial) -> Iterator[tuple[Nodes, Trial]]:
        """Ever fewer of its nodes that fail alike, as trials show. Nothing, if no trial does."""
        failing: dict[Nodes, Trial] = {}
        feeders = [node.feeders for node in whole.reply.nodes]

        def fails(nodes: Nodes) -> bool:
            self.notify(Progress("Looking for the node at fault", f"{self.count} trials"))
            trial = self.perform(Check(Subgraph(whole.model, nodes)))
            if alike := self.fails_alike(trial):
                failing[nodes] = trial
            return alike

        for nodes in narrow(feeders, whole.reply.suspect, fails):
            yield nodes, failing[nodes]
        if failing:
            return
        again = self.perform(Check(whole.model))
        if self.fails_alike(again):
            yield tuple(range(len(feeders))), again
        elif self.baseline.forks_fail_alike:
            self.baseline = replace(self.baseline, forks_fail_alike=False)
            yield from self.narrowed(whole)

    def perform(
        self, task: Check | Sweep | Explain | Shrink | Write, *, patient: bool = False
    ) -> Trial:
        """The model that it makes is saved for later tasks.

        What is `patient` has the whole time limit, as it may get further than the whole model did.
        """
        self.count += 1
        saved = Saved(str(self.baseline.forks.new_path()))
        case = self.case(task if isinstance(task, Sweep) else replace(task, save=saved.path))
        case = replace(case, limits=self.baseline.case.limits) if patient else case
        outcome = self.baseline.execute(case)
        return Trial(saved, outcome, case.judge(outcome))

    def case(self, task: Task) -> Case:
        return self.alone(self._recipe, *arguments_for(task))

    def alone(self, recipe: Recipe, *arguments: str) -> Case:
        """Another script, written for the CPU, on the subject's install and device."""
        case = self.baseline.case
        moves = {} if case.device == CPU else {"move_builds": True, "move_runs": True}
        extras = replace(case.subject.extras, arguments=arguments, pipeline=self._pipeline)
        return replace(
            case,
            subject=Subject(recipe, extras),
            source=recipe.source,
            unedited=recipe.source,
            writable=(),
            limits=self.baseline.trial_limits,
            placement={**case.placement, **moves},
        )

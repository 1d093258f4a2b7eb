"""Checking many models on one TVM, several to a fork."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.forks import DIRTY_HEAP, Forks, fork_server
from tvmrepro.guest.models.request import Check, Model, Saved, Task, arguments_for
from tvmrepro.install.model import Install
from tvmrepro.repeats import Tally
from tvmrepro.subgraphs.trials import Trial
from tvmrepro.verdict.model import Outcome, Raised

_PRELOADS = [f"tvmrepro.guest.models.{x}" for x in ("cases.generator", "sweep", "onnx_steps")]


@dataclass(frozen=True)
class Server:
    install: Install
    """Without the packages that `case` has."""
    case: Case
    forks: Forks

    @property
    def label(self) -> str:
        return self.case.install.identity.label

    def perform(
        self, *tasks: Task, reading: Server | None = None, patient: bool = False
    ) -> Outcome:
        """They may name files that were saved on the server that it is `reading`."""
        case = self.case.sharing(self.forks.shared)
        if patient:
            case = replace(case, limits=replace(case.limits, seconds=None))
        if reading and case.confined:
            case = case.sharing(reading.forks.shared)
        return self.forks.execute(case, {"arguments": arguments_for(*tasks)})

    def check(self, models: Sequence[Model], reading: Server | None = None) -> list[Trial]:
        """One for each. A model that ends a process which others have used is checked again."""
        # What is seen of a device is seen of the whole process.
        together = self.case.device == CPU
        saved = [Saved(str(self.forks.new_path())) for _ in models]
        tasks = [Check(m, s.path, goes_on=together) for m, s in zip(models, saved, strict=True)]
        outcomes: list[Outcome] = []
        while rest := tasks[len(outcomes) :]:
            outcome = self.perform(*rest[: None if together else 1], reading=reading)
            ended = [_of_task(each) for each in outcome.model_replies if _has_ended(each)]
            outcomes += ended[: len(rest)] if together and ended else [outcome]
        pairs = zip(saved, outcomes, strict=True)
        return [Trial(model, outcome, self.case.judge(outcome)) for model, outcome in pairs]

    def baseline(self, trial: Trial, case: Case | None = None) -> Baseline:
        """For a trial that failed, to start a search from."""
        assert trial.failure is not None
        return Baseline(
            case=replace(case or self.case, known_failure=trial.failure),
            forks=self.forks,
            # A sandbox shows the server only the files of the case that it was started for.
            forks_fail_alike=not (case and case.confined),
            judgement=trial.judgement,
            failure=trial.failure,
            outcome=trial.outcome,
            tally=Tally(failures=1),
            steady_detail=True,
            seconds=trial.outcome.seconds,
            jobs=1,
        )


@contextmanager
def serving(install: Install, case: Case) -> Iterator[Server]:
    # A pass by luck on one TVM would look like a regression in the other.
    with fork_server(case.with_variables(DIRTY_HEAP), _PRELOADS) as forks:
        yield Server(install, case, forks)


def _has_ended(reply: dict[str, Any]) -> bool:
    return reply.get("stage") == "done" or bool(reply.get("error"))


def _of_task(reply: dict[str, Any]) -> Outcome:
    """As if it had been the only one of its process."""
    raised = msgspec.convert(reply.get("error"), Raised | None)
    return Outcome(int(raised is not None), raised=raised, model_replies=(reply,))

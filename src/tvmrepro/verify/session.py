"""`tvmrepro verify`, for Python programs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tvmrepro.execute.case import RunOptions, default_device, limits_for, require_confinable
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.strangers import context_for
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.patch_sources import read_change
from tvmrepro.install.spec import parse_spec
from tvmrepro.install.strangers import context_for_pull
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.records.runs import Requester, Run
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.model import KERNELS_NOT_RUN
from tvmrepro.verify.outcome import Answer, BeforeAfter, Observations, Way
from tvmrepro.verify.own_tests import Suite, files_to_run, own_suites
from tvmrepro.verify.trials import Trials
from tvmrepro.verify.verifier import Verifier


@dataclass(frozen=True)
class Verification:
    change: str
    outcome: Answer
    reason: str
    tvm: str | None
    way: Way | None
    tests: tuple[BeforeAfter, ...]
    device: str = "cpu"
    last_run: Run | None = None

    @property
    def method(self) -> str:
        """How the two sides were made."""
        return {
            "applied": "The change was applied to that TVM's Python.",
            "reverted": "That TVM has the change, which was reverted from its Python.",
            "transplanted": "That TVM was given the changed folders as of the commit's parent, "
            "and then the change.",
            "built": "That commit was built without the change, and with it.",
            None: "",
        }[self.way]

    def document(self) -> dict[str, object]:
        return {
            "change": self.change,
            "outcome": self.outcome,
            "reason": self.reason,
            "tvm": self.tvm,
            "how": "applied" if self.way == "transplanted" else self.way,
            "method": self.method,
            "device": self.device,
            "tests": [row.document() for row in self.tests],
        }


def verify(
    recipe: str | Path | None = None,
    *,
    patch: str,
    tvm: str | None = None,
    device: str | None = None,
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    extras: Extras = NO_EXTRAS,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Verification:
    """Run the recipe, or else the tests that `patch` adds or edits, without it and with it."""
    context = Context.of(settings, notify)
    options = RunOptions(repeat, timeout, memory, port, origin=Requester.VERIFY)
    named, where = parse_spec(tvm) if tvm else None, parse_device(device) if device else None
    suites = [Suite(find_subject(recipe, context.settings, extras))] if recipe is not None else []
    clone = Commits(context)
    change = read_change(patch, lambda: clone.repository, context)
    if change.pull:
        context = context_for_pull(change.name, context)
    suites = suites or own_suites(change, lambda: clone.repository, extras)
    for suite in suites:
        context = context_for(suite.subject.recipe, context, options.origin)
    first = suites[0].subject.recipe
    limits_for(first, context.settings, options)
    where = where or default_device(first, context.settings)
    require_confinable([where], context.settings)
    needs = Needs.of(first, where.kind)
    trials = Trials(suites, where, context, options)
    observed, commits = (Observations(own_tests=recipe is None), Commits(context, needs=needs))
    decision = Verifier(change, trials, observed, commits, context, needs).decide(named)
    tried, reason = decision.attempt, decision.reason
    if recipe is None and (left_out := files_to_run(change)[1]):
        reason += f" {left_out} more test files that it edits were not run."
    if trials.kernels_not_run:
        reason += f" {KERNELS_NOT_RUN}."
    return Verification(
        change.name,
        decision.answer,
        reason,
        tried.tvm if tried else None,
        tried.way if tried else None,
        decision.rows,
        where.name,
        trials.last,
    )

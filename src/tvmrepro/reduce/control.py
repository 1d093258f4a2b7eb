"""A healthy TVM, on which every step of a reduction must still pass."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.execute import execution
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case, RunOptions, resolve_case
from tvmrepro.execute.forks import Forks, fork_server
from tvmrepro.install.spec import find_install
from tvmrepro.port import port_for
from tvmrepro.records import findings, reuse
from tvmrepro.records.index import runs_of
from tvmrepro.settings import RELEASE, Context
from tvmrepro.subgraphs.chosen import is_part
from tvmrepro.verdict.model import Judgement, Outcome, Verdict

_CANDIDATES_TRIED = 3


@dataclass(frozen=True)
class Control:
    case: Case
    forks: Forks

    @property
    def label(self) -> str:
        return self.case.install.identity.label

    def judge(self, text: str, *, fresh: bool) -> Judgement:
        return self.run(text, fresh=fresh)[1]

    def run(self, text: str, *, fresh: bool) -> tuple[Outcome, Judgement]:
        if self.case.rewrites:
            text = port_for(text, self.case.install, self.case.recipe.path).text
        case = replace(self.case, source=text)
        outcome = execution.execute(case) if fresh else self.forks.execute(case)
        return outcome, case.judge(outcome)


def choose_control(
    named: str | None, baseline: Baseline, context: Context, options: RunOptions, stack: ExitStack
) -> Control | None:
    """The `named` one; else one that a wrong result, or a model's blocker, is known to pass on.

    A few nodes fewer can turn a regression into an older bug with the same message.
    """

    def start(spec: str) -> Control:
        install = find_install(spec, context)
        context.notify(f"Checking that it passes on TVM {install.identity.label}")
        recipe = replace(baseline.case.recipe, source=baseline.case.source)
        subject = replace(baseline.case.subject, recipe=recipe)
        case = resolve_case(subject, install, baseline.case.device, context, options)
        case = replace(case, known_failure=baseline.case.known_failure)
        with ExitStack() as attempt:
            forks = attempt.enter_context(fork_server(case))
            control = Control(case, forks)
            judgement = control.judge(recipe.source, fresh=False)
            if judgement.verdict is not Verdict.PASSED:
                raise UsageError(
                    f"TVM {control.label} cannot be the control: {recipe.name} does not pass on "
                    f"it ({judgement.reason.rstrip('.')}).",
                    "give --control a TVM on which `tvmrepro run` says passed",
                )
            stack.push(attempt.pop_all())
        limits = baseline.trial_limits
        return replace(control, case=replace(control.case, limits=limits))

    if named is not None:
        return start(named)
    if baseline.failure.kind == "wrong-result" or is_part(baseline.case.subject):
        for spec in list(dict.fromkeys(_known_healthy(baseline)))[:_CANDIDATES_TRIED]:
            with suppress(TvmreproError):
                return start(spec)
    return None


def _known_healthy(baseline: Baseline) -> Iterator[str]:
    """No commits: building one is more than a user who named no control has asked for."""
    recipe, affected = baseline.case.recipe, baseline.case.install.identity
    now = reuse.Conditions(baseline.case.subject, baseline.case.device.name, baseline.case.limits)
    for run in runs_of(recipe.hash):
        other = run.tvm.key != affected.key and run.tvm.kind not in ("commit", "none")
        other = other and not run.tvm.patches
        if other and run.verdict is Verdict.PASSED and reuse.stands(run, now):
            yield run.tvm.spec
    revisions = list(recipe.header.fixed)
    with suppress(TvmreproError):
        if bisection := findings.bisection_for(recipe.hash):
            revisions += [step.revision for step in bisection.steps if step.verdict == "passed"]
    yield from filter(RELEASE.fullmatch, revisions)

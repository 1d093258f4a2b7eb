"""Which of dlight's rules a failure goes away without, and which function's schedule it is."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from tvmrepro.diagnose.trace import TriedRule
from tvmrepro.diagnose.watching import Watched, cured, watch
from tvmrepro.execute.baseline import Baseline
from tvmrepro.records.findings import Rule
from tvmrepro.verdict.model import Verdict

_UNDECIDED = (Verdict.NOT_APPLICABLE, Verdict.ERROR, Verdict.UNCHECKED)


@dataclass(frozen=True)
class Omission:
    rules: tuple[str, ...]
    """The one that was asked about, then each that took its place and failed too."""
    run: Watched
    cures: bool


def rule_of(tried: TriedRule, *, at_fault: bool) -> Rule:
    return Rule(tried.name, tried.family, tried.function, at_fault)


def omit(
    baseline: Baseline, watched: Watched, name: str, only_for: Sequence[str] | None = None
) -> Omission:
    """Leave a rule out, for every function or for some, and then its successors in turn."""
    functions = {each.function for each in watched.trace.rules if each.name == name and each.took}
    names = [name]
    while True:
        run = watch(baseline, leave_out_rules=names, only_for=only_for)
        if cured(watched, run):
            return Omission(tuple(names), run, cures=True)
        failure = run.judgement.failure
        failing = failure and run.trace.failing_rule(run.outcome, failure)
        heirs = (each for each in run.trace.rules if each.took and each.function in functions)
        heir = failing or next(heirs, None)
        # Each further try at a limit would cost the whole limit.
        undecided = run.outcome.limit or run.judgement.verdict in _UNDECIDED
        if undecided or not heir or heir.name in names:
            return Omission(tuple(names), run, cures=False)
        names.append(heir.name)


def find_suspect(baseline: Baseline, watched: Watched) -> tuple[Rule, Omission] | None:
    """A rule that gave a schedule, with which something later fails."""
    given: dict[str, dict[str, TriedRule]] = {}
    for each in watched.trace.rules:
        if each.scheduled:
            given.setdefault(each.name, {}).setdefault(each.function, each)
    for name, by_function in given.items():
        functions = list(by_function)
        # A successor must keep its own functions, or its fault would be put down to this rule.
        omission = omit(baseline, watched, name, functions)
        if omission.cures and (function := _function(baseline, watched, omission, functions)):
            return rule_of(by_function[function], at_fault=False), omission
    return None


def _function(
    baseline: Baseline, watched: Watched, omission: Omission, functions: list[str]
) -> str | None:
    """The first whose schedule brings the failure back. None if the cure does not repeat."""

    def fails_with(count: int) -> bool:
        run = watch(baseline, leave_out_rules=omission.rules, only_for=functions[count:])
        return not cured(watched, run)

    if any(fails_with(0) for _ in range(baseline.passes_for_cure - 1)):
        return None
    return functions[bisect_left(range(1, len(functions)), True, key=fails_with)]

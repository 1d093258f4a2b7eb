"""Code that leaves out a pass or a dlight rule, given only once the script has passed with it."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from tvmrepro.diagnose.culprit import PassBlame
from tvmrepro.diagnose.rules import omit
from tvmrepro.diagnose.trace import Trace
from tvmrepro.diagnose.watching import (
    Watched,
    cured_without,
    lacks_schedule,
    needed_a_card,
    passed,
)
from tvmrepro.execute import execution
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.guard import may_run_edits
from tvmrepro.process.limits import Limits
from tvmrepro.progress import Notify
from tvmrepro.records.findings import Rule, Workaround
from tvmrepro.repeats import Policy
from tvmrepro.source.tree import syntax_tree
from tvmrepro.verdict.launches import excesses
from tvmrepro.verdict.model import Outcome, Verdict

_POLICY = Policy(most_runs=60)
_SECONDS_FOR_REPEATS = 120

_DISABLED = """\
import tvm
tvm.transform.PassContext(disabled_pass=[{name}]).__enter__()
"""
_INSTRUMENT = """\
import atexit
import tvm

@tvm.ir.instrument.pass_instrument
class LeaveOut:  # disabled_pass only reaches the passes that a Sequential lists.
    def should_run(self, mod, info):
        return info.name != {name}

"""
_ONE_CONTEXT = "context = tvm.transform.PassContext(instruments=[LeaveOut()])\n"
_EVERY_CONTEXT = """\
def add_leave_out(self, opt_level=2, required_pass=None, disabled_pass=None, instruments=None,
                  *args, _init=tvm.transform.PassContext.__init__, _extra=LeaveOut, **kwargs):
    instruments = [*(instruments or ()), _extra()]
    _init(self, opt_level, required_pass, disabled_pass, instruments, *args, **kwargs)

tvm.transform.PassContext.__init__ = add_leave_out  # A context inherits nothing from another.
context = tvm.transform.PassContext()
"""
# A context that is still open at exit outlives Python, and must hold none of its objects.
_ENTER = """\
context.__enter__()
atexit.register(context.__exit__, None, None, None)
"""
_WITHOUT_RULES = """\
from {parent} import dlight

def without_rules(self, *rules, _init=dlight.ApplyDefaultSchedule.__init__):
    _init(self, *(rule for rule in rules if type(rule).__name__ not in {names}))

dlight.ApplyDefaultSchedule.__init__ = without_rules
"""


@dataclass(frozen=True)
class _Way:
    omits: str
    code: str
    limits: Limits
    effect: str = ""


def find_workaround(baseline: Baseline, found: PassBlame, notify: Notify) -> Workaround | None:
    watched, case = found.watched, baseline.case
    if watched is None or not (found.rule or _passes(found)):
        return None
    if not may_run_edits(case):
        found.evidence.append(
            "No workaround was tried, as writes cannot be guarded: see --unguarded."
        )
        return None
    needed = baseline.passes_for_cure
    too_slow = baseline.flaky and needed * baseline.seconds > _SECONDS_FOR_REPEATS
    if needed > _POLICY.most_runs or too_slow:
        found.evidence.append("It fails too seldom for a workaround to be tested.")
        return None
    notify("Trying a workaround")
    for way in _ways(baseline, watched, found):
        source, where = paste(way.code, case.source)
        pasted = replace(case, source=source, limits=way.limits)
        if outcome := _cure(baseline, pasted, needed):
            tested = _tested(outcome, f"{needed} of {needed} runs", case.install.identity.label)
            text = f"To leave out {way.omits}, paste this {where}.{way.effect} {tested}"
            return Workaround(text, way.code)
    return None


def _tested(outcome: Outcome, runs: str, tvm: str) -> str:
    said = f"With it, the script passed {runs} on TVM {tvm}."
    if needed_a_card(outcome):
        said = f"With it, the script got as far as needing a GPU in {runs} on TVM {tvm}."
    return " ".join([said, *(outcome.kernels.notes if outcome.kernels else ())])


def _passes(found: PassBlame) -> list[str]:
    return list(dict.fromkeys(filter(None, (found.culprit, *found.suspects, *found.untied))))


def _ways(baseline: Baseline, watched: Watched, found: PassBlame) -> Iterator[_Way]:
    """Those that cured a watched run. A rule costs less to lose than a pass, so it comes first."""
    if found.rule:
        yield from _without_rule(baseline, watched, found.rule, found.evidence)
    for name in _passes(found):
        if name in found.suspects or cured_without(baseline, watched, name):
            for code in _codes(name, watched.trace, baseline.case.source):
                yield _Way(name, code, baseline.trial_limits)


def _without_rule(
    baseline: Baseline, watched: Watched, rule: Rule, evidence: list[str]
) -> Iterator[_Way]:
    omission = omit(baseline, watched, rule.name)
    run, names = omission.run, omission.rules
    omits = f"the rule{'s' * bool(names[1:])} {' and '.join(names)}"
    if not omission.cures:
        evidence.append(f"Leaving out {omits} is no cure. {_obstacle(watched, run, rule)}".rstrip())
        return
    heir = next((x for x in run.trace.rules if x.scheduled and x.function == rule.function), None)
    # A whole model's functions are not named as those of the part that was watched.
    on_gpu = any(each.on_gpu for each in run.trace.rules)
    unscheduled = "" if on_gpu else " No other rule takes over."
    effect = f" {heir.name} then takes over." if heir else unscheduled
    parent = watched.trace.rules[0].package.rpartition(".")[0]
    literal = json.dumps(names, ensure_ascii=False)
    code = _WITHOUT_RULES.format(parent=parent, names=literal)
    yield _Way(omits, code, baseline.case.limits, effect)


def _obstacle(watched: Watched, without: Watched, rule: Rule) -> str:
    kernels, failure = without.outcome.kernels, without.judgement.failure
    if lacks_schedule(watched, without) and without.trace.unscheduled:
        bare = min(without.trace.unscheduled, key=lambda each: (each != rule.function, each))
        return f"Nothing then schedules {bare} for the GPU."
    if excess := next(excesses(kernels.launches if kernels else ()), None):
        return f"{excess}."
    if without.judgement.verdict is Verdict.NOT_APPLICABLE:
        return without.judgement.headline.removesuffix(f"; {without.judgement.advice}") + "."
    return f"It then fails with: {failure.message.rstrip('.: ')}." if failure else ""


def paste(code: str, source: str) -> tuple[str, str]:
    """The script with `code` in it, and where that is in words."""
    last = 0
    with suppress(SyntaxError, ValueError):
        for node in syntax_tree(source).body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                last = node.end_lineno or node.lineno
    lines = source.split("\n")
    where = "below the script's `__future__` imports" if last else "at the top of the script"
    return "\n".join([*lines[:last], code, *lines[last:]]), where


def _codes(name: str, trace: Trace, source: str) -> Iterator[str]:
    """The simplest first, but none that is bound to fail: a hang would cost its whole limit."""
    literal = json.dumps(name, ensure_ascii=False)
    instrument = _INSTRUMENT.format(name=literal)
    if any(each.within for each in trace.passes if each.name == name):
        yield _DISABLED.format(name=literal)
    if "PassContext" not in source:
        yield instrument + _ONE_CONTEXT + _ENTER
    yield instrument + _EVERY_CONTEXT + _ENTER


def _cure(baseline: Baseline, pasted: Case, needed: int) -> Outcome | None:
    """The last of its runs, if they all passed."""
    outcome = None
    # Only a fresh process imports and exits as the user's will, and has a heap of its own.
    forked = 0 if baseline.flaky else needed - 1
    for number in range(needed):
        outcome = baseline.execute(pasted) if number < forked else execution.execute(pasted)
        if not passed(outcome, pasted.judge(outcome)):
            return None
    return outcome

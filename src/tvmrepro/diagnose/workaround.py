"""Code that leaves a pass out, given only once the script has passed with it pasted in."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tvmrepro.diagnose.culprit import PassBlame, cured_without
from tvmrepro.diagnose.trace import Trace
from tvmrepro.execute import execution
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.guard import may_run_edits
from tvmrepro.progress import Notify
from tvmrepro.records.findings import Workaround
from tvmrepro.repeats import Policy
from tvmrepro.source.tree import syntax_tree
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


def find_workaround(baseline: Baseline, found: PassBlame, notify: Notify) -> Workaround | None:
    watched, case = found.watched, baseline.case
    names = dict.fromkeys(filter(None, (found.culprit, *found.suspects, *found.untied)))
    if watched is None or not names:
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
    for name in names:
        if name not in found.suspects and not cured_without(baseline, watched, name):
            continue
        for code in _codes(name, watched.trace, case.source):
            source, where = paste(code, case.source)
            if _cures(baseline, replace(case, source=source, limits=baseline.trial_limits), needed):
                label = case.install.identity.label
                tested = f"the script passed {needed} of {needed} runs on TVM {label}"
                text = f"To leave out {name}, paste this {where}. With it, {tested}."
                return Workaround(text, code)
    return None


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


def _cures(baseline: Baseline, pasted: Case, needed: int) -> bool:
    def passes(outcome: Outcome) -> bool:
        return outcome.returncode == 0 and pasted.judge(outcome).verdict is Verdict.PASSED

    # Only a fresh process imports and exits as the user's will, and has a heap of its own.
    forked = 0 if baseline.flaky else needed - 1
    return all(
        passes(baseline.execute(pasted) if number < forked else execution.execute(pasted))
        for number in range(needed)
    )

"""The rule for text that a script expects TVM to print, which would fail as though by a bug."""

from __future__ import annotations

import ast
import re

from tvmrepro.port import table
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.tree import callee

_ROWS = {word: row for row in table.PRINTED for word in row[:2]}
_WORD = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, _ROWS))})\b")


def port_printed(plan: EditPlan) -> None:
    script = plan.script
    candidates = [
        node
        for node in script.all(ast.Constant)
        if isinstance(node.value, str) and _WORD.search(node.value)
        if node not in plan.guarded and not isinstance(script.parent[node], ast.JoinedStr)
    ]
    expected = _asserted(plan) if candidates else set()
    for node in filter(expected.__contains__, candidates):
        text = script.text_of(node)
        words = {word: _as_printed(plan, word) for word in _WORD.findall(text)}
        if changed := {old: new for old, new in words.items() if old != new}:
            code = _WORD.sub(lambda found: _as_printed(plan, found[0]), text)
            old, new = (", ".join(f'"{w}"' for w in side) for side in (changed, changed.values()))
            plan.edit(node, "replace", code, old=old, new=new)


def _as_printed(plan: EditPlan, word: str) -> str:
    newer, older, check = _ROWS[word]
    return newer if plan.dialect.holds(check) else older


def _asserted(plan: EditPlan) -> set[ast.AST]:
    """All that goes into a comparison in an `assert`, or into a function that asserts."""
    script = plan.script
    tests = (node for each in script.all(ast.Assert) for node in ast.walk(each.test))
    sides = [x for n in tests if isinstance(n, ast.Compare) for x in (n.left, *n.comparators)]
    sides += [x for call in script.all(ast.Call) if "assert" in callee(call) for x in call.args]
    return {
        node
        for value in plan.origins.values(*sides)
        for node in ast.walk(value)
        if not script.in_tvmscript(node)
    }

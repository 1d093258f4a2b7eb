"""The rule for text that a script expects TVM to print, which would fail as though by a bug."""

from __future__ import annotations

import ast
import re

from tvmrepro.port import table
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.tree import callee

_WORD = r"(?<![\w.]){}\b"
# A pattern, its replacement, a check, and the answer to it for which the replacement is right.
_RESPELLINGS = [
    *(
        (re.compile(_WORD.format(re.escape(old))), new, check, new == newer)
        for newer, older, check in table.PRINTED
        for old, new in ((older, newer), (newer, older))
    ),
    *((re.compile(pattern), new, check, True) for pattern, new, check in table.PRINTED_FORMS),
]
_ANY = re.compile("|".join(pattern.pattern for pattern, *_ in _RESPELLINGS))


def port_printed(plan: EditPlan) -> None:
    script = plan.script
    own_keys = {
        x.value for d in script.all(ast.Dict) for x in d.keys if isinstance(x, ast.Constant)
    }
    candidates = [
        node
        for node in script.all(ast.Constant)
        if isinstance(node.value, str) and _ANY.search(node.value) and node.value not in own_keys
        if node not in plan.guarded and not isinstance(script.parent[node], ast.JoinedStr)
    ]
    expected = _asserted(plan) if candidates else set()
    for node in filter(expected.__contains__, candidates):
        code, changed = script.text_of(node), dict[str, str]()
        for pattern, replacement, check, answer in _RESPELLINGS:
            if pattern.search(code) and plan.dialect.holds(check) == answer:
                changed |= {each[0]: each.expand(replacement) for each in pattern.finditer(code)}
                code = pattern.sub(replacement, code)
        if changed:
            old, new = (", ".join(map(_quoted, side)) for side in (changed, changed.values()))
            plan.edit(node, "replace", code, old=old, new=new)


def _quoted(words: str) -> str:
    return '"' + "".join(words.split()) + '"'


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

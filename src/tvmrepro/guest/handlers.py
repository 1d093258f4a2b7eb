"""Add a call to a script's syntax tree wherever it can swallow an error, or give up quietly.

A trace function would slow every call in TVM. TVMScript reads the file, so it sees no change.
"""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator

_NOTES = "__import__('sys').modules['tvmrepro.guest.caught'].Notes({!r})"
_OF_THE_WORLD = re.compile(
    r"Not\(\).*'(?:exists?|isfile|\w*enabled|is_available|which)'|'len'.*'argv'"
)
_AWAITED = re.compile(
    r"^OK\b|(?i:as expected|(?<!un)expected(?:ly)? \w*(?:error|exception|fail|refus|reject)"
    r"|expected\W*[.)]|(?<!in)correctly|as it should)"
)
_FALLS_BACK = re.compile(r"(?i)fall(?:ing|s)? ?back")
_COMPLAINS = re.compile(r"(?i)\bbug|reproduc|fail|crash")
_REPORTS = re.compile(
    r"print\w*|format\w*|warn\w*|info|debug|error|exception|log|write|flush|append|_?exit|quit"
)
_ANY_ERROR = {"BaseException", "Exception", "RuntimeError", "TVMError", "InternalError", "Error"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def add_notes(tree: Any, path: str, script: str) -> Any:
    """`path` is the script's, or that of a module beside it, whose guards are not the script's."""
    of_script, notes = path == script, _NOTES.format(script)
    nodes: list[Any] = list(ast.walk(tree))
    asserted = _names([node.test for node in nodes if isinstance(node, ast.Assert)])
    owners = {p: f.name for f in nodes if isinstance(f, _FUNCTIONS) for p in ast.walk(f)}
    # These are read before any edit, since the notes are calls and raises too.
    openings = list(_openings(nodes, asserted, owners, of_script))
    own_managers = bool(
        {"__exit__", "__aexit__", "ExitStack"} & {*owners.values(), *_names([tree])}
    )
    passing = {node: _on_leaving(node, asserted, own_managers) for node in nodes}
    for node in nodes:
        _note_before_leaving(getattr(node, "finalbody", []), notes)
        for block in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
            if isinstance(block, list):
                block[:] = [n for old in block for n in _with_holding(old, passing.get(old), notes)]
    for node, call in passing.items():
        if call:
            _note_passing(node, f"{notes}.{call}")
    for node, call in openings:
        node.body.insert(0, _code(f"{notes}.{call}", node))
    return tree


def _openings(
    nodes: list[Any], asserted: set[str], owners: dict[Any, str], of_script: bool
) -> Iterator[tuple[Any, str]]:
    """Each guard and handler, with the call that its body is to begin with."""
    for node in nodes:
        if of_script and _is_guard(node):
            yield node, f"give_up({node.lineno})"
        for handler in getattr(node, "handlers", ()):
            if not (isinstance(handler.body[-1], ast.Raise) and _only_rises(handler)):
                yield handler, _note(node, handler, asserted, owners.get(handler, ""), of_script)


def _code(text: str, place: Any) -> Any:
    statement = ast.parse(text).body[0]
    for part in ast.walk(statement):
        ast.copy_location(part, place)
    return statement


def _note_passing(node: Any, call: str) -> None:
    """Make the call for each error that leaves the node's body."""
    kept = int(isinstance(node, _FUNCTIONS) and ast.get_docstring(node) is not None)
    attempt = _code(f"try: pass\nexcept: {call}; raise", node)
    attempt.body = node.body[kept:] or attempt.body
    node.body[kept:] = [attempt]


def _on_leaving(node: Any, asserted: set[str], own_managers: bool) -> str:
    """The call for an error that leaves the node's body, if that can be the last of it."""
    if isinstance(node, ast.AsyncFunctionDef):
        # A task keeps its error to itself, until somebody asks.
        inspected = any(name.endswith(("Error", "Exception")) for name in asserted)
        return "note('expected')" if inspected else "note('handled')"
    if not isinstance(node, (ast.With, ast.AsyncWith)):
        return ""
    manager: Any = node.items[-1].context_expr
    if any(word in _called(manager).lower() for word in ("raises", "expect")):
        return "note('expected')"
    if _called(manager) == "suppress":
        return f"note('ignored', {not _ANY_ERROR & _names(manager.args)})"
    return f"hold({node.lineno})" if own_managers else ""


def _with_holding(node: Any, call: str | None, notes: str) -> list[Any]:
    if not (call or "").startswith("hold"):
        return [node]
    calls = (f"held.pop({node.lineno}, None)", f"note_held({node.lineno})")
    before, after = (_code(f"{notes}.{each}", node) for each in calls)
    return [before, node, after]


def _only_rises(handler: Any) -> bool:
    again = getattr(handler.body[-1].exc, "id", handler.body[-1].exc) in (None, handler.name)
    return again and not any(map(_leaves, _walk(handler.body)))


def _note_before_leaving(block: list[Any], notes: str) -> None:
    """To leave a `finally` is to drop the error that was on its way."""
    for statement in list(block):
        if _leaves(statement):
            block.insert(block.index(statement), _code(f"{notes}.note('handled')", statement))
        elif isinstance(statement, (ast.If, ast.With)):
            _note_before_leaving(statement.body, notes)
            _note_before_leaving(getattr(statement, "orelse", []), notes)


def _note(attempt: Any, handler: Any, asserted: set[str], function: str, of_script: bool) -> str:
    classes = _names([handler.type]) if handler.type else _ANY_ERROR
    if of_script and classes & {"ImportError", "ModuleNotFoundError"} and _gives_up(handler.body):
        return f"give_up({handler.lineno})"
    foreseen = not classes & _ANY_ERROR
    parts = list(_walk(handler.body))
    # Python 3.7 keeps a string in `s`.
    texts = (vars(part).get("value", vars(part).get("s")) for part in parts)
    words = " ".join(text for text in texts if isinstance(text, str))
    acts = any(isinstance(p, ast.Call) for p in parts) or handler.name in _names(handler.body)
    if _demands(attempt, handler, words) or _records_for(handler, asserted, function):
        fate = "expected"
    elif _FALLS_BACK.search(words) or _retries(attempt, handler):
        fate = "retried"
    elif all(isinstance(each, ast.Pass) for each in handler.body) or (foreseen and not acts):
        fate = "ignored"
    else:
        fate = "handled"
    return f"note({fate!r}, {foreseen})"


def _demands(attempt: Any, handler: Any, words: str) -> bool:
    """Whether the script fails without the error, checks it, or says that it was due."""

    def fails(node: Any) -> bool:
        never = isinstance(node, ast.Assert) and getattr(node.test, "value", True) in (False, 0)
        named = _called(getattr(node, "value", None)) == "fail"
        return never or named or isinstance(node, ast.Raise)

    def lets_others_rise(node: Any) -> bool:
        sorts = isinstance(node, ast.If) and any(map(fails, node.body))
        return sorts and not _COMPLAINS.search(words)

    checks = any(isinstance(p, ast.Assert) or lets_others_rise(p) for p in _walk(handler.body))
    demanded = any(map(fails, [*attempt.body[1:][-1:], *attempt.orelse]))
    return demanded or checks or _AWAITED.search(words) is not None


def _records_for(handler: Any, asserted: set[str], function: str) -> bool:
    """Whether it keeps the error, or a flag such as `raised`, for the script to assert on."""
    for node in handler.body:
        value = getattr(node, "value", None)
        if handler.name in _names([node]) or isinstance(getattr(value, "value", None), bool):
            kept = {function} if isinstance(node, ast.Return) else _bound([node])
            if _called(value) == "append":
                kept |= _names([node.value.func])
            if kept & asserted:
                return True
    return False


def _retries(attempt: Any, handler: Any) -> bool:
    """Whether the step is then tried in another way, as with another release's spelling."""
    if all(isinstance(each, (ast.Pass, ast.Continue)) for each in handler.body):
        return isinstance([*attempt.body, *attempt.orelse][-1], (ast.Break, ast.Return))
    tells = handler.name in _names(handler.body) or "traceback" in _names(handler.body)
    for node in handler.body:
        value = getattr(node, "value", None)
        works = isinstance(value, (ast.Call, ast.Attribute)) and handler.name not in _names([node])
        works = works and not _REPORTS.fullmatch(_called(value))
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            works = node.names[0].name not in ("traceback", "sys", "logging", "warnings")
        rebinds = _bound([node]) & _bound(attempt.body)
        if (works or isinstance(node, ast.Try)) and (rebinds or not tells):
            return True
    return False


def _is_guard(node: Any) -> bool:
    if not isinstance(node, ast.If) or not _gives_up(node.body):
        return False
    return _OF_THE_WORLD.search(ast.dump(node.test)) is not None


def _gives_up(body: list[Any]) -> bool:
    """Whether all that it does is say something and leave."""
    *said, last = [_called(getattr(node, "value", None)) for node in body]
    returns = isinstance(body[-1], ast.Return) and body[-1].value is None
    return (returns or last in ("exit", "quit")) and all(name == "print" for name in said)


def _leaves(node: Any) -> bool:
    exits = isinstance(node, ast.Expr) and _called(node.value) in ("exit", "quit", "_exit")
    return exits or isinstance(node, (ast.Return, ast.Break, ast.Continue))


def _called(node: Any) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _walk(nodes: Any) -> Iterator[Any]:
    return (part for node in nodes for part in ast.walk(node))


def _names(nodes: Any) -> set[str]:
    named = (getattr(part, "id", None) or getattr(part, "attr", None) for part in _walk(nodes))
    return {name for name in named if name}


def _bound(nodes: Any) -> set[str]:
    names = (part for part in _walk(nodes) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}

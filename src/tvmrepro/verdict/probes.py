"""Whether a step that this TVM lacks was only a probe, or held the script's real work."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tvmrepro.source.tree import syntax_tree
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.model import Outcome, Raised

_LOOK_UPS = vocabulary("get_global_func get getattr import_module get_pipeline Target device print")
_IMPORTS = (ast.Import, ast.ImportFrom)


def did_without(raised: Raised, outcome: Outcome) -> bool:
    """Whether the script caught this, and evidently did what it is for all the same."""
    try:
        tree = syntax_tree(outcome.source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    lines = _lines(raised)
    attempts = [node for node in ast.walk(tree) if isinstance(node, ast.Try) and node.handlers]
    around = [
        (depth, node)
        for depth, line in enumerate(lines)
        for node in attempts
        if any(_holds(each, line) for each in node.body)
    ]
    if not around:
        return False
    depth, attempt = around[-1]
    if any(map(_ends_the_script, _walk(attempt.handlers))):
        return False
    if _got_past(tree, attempt, lines[depth:], outcome):
        return True
    if any(isinstance(each, ast.Return) and not each.value for each in _walk(attempt.handlers)):
        return False
    rest = [node for node in tree.body if node is not attempt and not isinstance(node, _IMPORTS)]
    looks_up = _LOOK_UPS.issuperset(map(_called, _calls(attempt.body)))
    return (looks_up and bool(rest)) or _worked_elsewhere(tree, attempt, outcome)


def _got_past(tree: ast.Module, attempt: ast.Try, lines: list[int], outcome: Outcome) -> bool:
    """Whether it printed what follows the failed step, as it does where another case works."""
    later = list(attempt.orelse)
    skips = all(isinstance(each.body[-1], ast.Return | ast.Continue) for each in attempt.handlers)
    for node in ast.walk(tree):
        if skips and isinstance(node, ast.FunctionDef | ast.For) and attempt in node.body:
            later += node.body[node.body.index(attempt) + 1 :]
        if node is attempt or isinstance(node, ast.FunctionDef):
            for line in lines if node is attempt else lines[1:]:
                if any(_holds(each, line) for each in node.body):
                    later += [each for each in node.body if each.lineno > line]
    said = _strings(call for call in _calls(later) if _called(call) == "print")
    others = [text for node, text in _strings([tree]).items() if node not in said]
    others += [each.message for each in outcome.errors()]
    return any(
        text in outcome.log and not any(text in other for other in others)
        for text in said.values()
        if any(map(str.isalpha, text))
    )


def _worked_elsewhere(tree: ast.Module, attempt: ast.Try, outcome: Outcome) -> bool:
    """Calls of TVM before the step may only set it up, so there it takes a check of values."""
    failed = [line for each in outcome.errors() for line in _lines(each)]
    names = {"tvm"} | {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, _IMPORTS)
        for alias in node.names
        if (getattr(node, "module", None) or alias.name).partition(".")[0] == "tvm"
    }
    for node in _surely_run(tree, tree.body, failed, set()):
        for call in _calls([node]):
            of_tvm = ast.unparse(call.func).partition(".")[0] in names
            if "allclose" in _called(call) or (of_tvm and node.lineno > attempt.lineno):
                return True
    return False


def _surely_run(
    tree: ast.Module, block: list[ast.stmt], failed: list[int], entered: set[str]
) -> Iterator[ast.stmt]:
    """The simple statements that no condition and no error kept from running."""
    for node in block:
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            yield from _surely_run(tree, node.body, failed, entered)
        elif isinstance(node, ast.With | ast.For | ast.Try):
            if not any(_holds(node, line) for line in failed):
                yield from _surely_run(tree, node.body, failed, entered)
        elif isinstance(node, ast.Expr | ast.Assign | ast.Assert | ast.Return):
            yield node
            called = set(map(_called, _calls([node]))) - entered
            entered |= called
            for each in tree.body:
                if isinstance(each, ast.FunctionDef) and each.name in called:
                    yield from _surely_run(tree, each.body, failed, entered)
        elif isinstance(node, ast.If) and any(map(_may_skip_the_rest, ast.walk(node))):
            return


def _lines(raised: Raised) -> list[int]:
    return [frame.line for frame in raised.stack if frame.origin == "script"]


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _ends_the_script(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) or _called(node) in ("exit", "quit")


def _may_skip_the_rest(node: ast.AST) -> bool:
    return _ends_the_script(node) or isinstance(node, ast.Return | ast.Continue | ast.Break)


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (part for node in nodes for part in ast.walk(node))


def _calls(nodes: Iterable[ast.AST]) -> Iterator[ast.Call]:
    return (part for part in _walk(nodes) if isinstance(part, ast.Call))


def _called(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _strings(nodes: Iterable[ast.AST]) -> dict[ast.AST, str]:
    constants = (part for part in _walk(nodes) if isinstance(part, ast.Constant))
    return {each: each.value.strip() for each in constants if isinstance(each.value, str)}

"""Whether a script that was stopped had anything left to build."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from tvmrepro.source.script import parse
from tvmrepro.verdict.model import StackFrame

_BUILDERS = frozenset({"build", "compile", "jit"})
_REPEATING = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def may_build_again(source: str, stack: Sequence[StackFrame]) -> bool:
    """Doubt means yes."""
    script, own = parse(source), [each for each in stack if each.origin == "script"]
    if script is None or not own:
        return True
    functions = list(script.all(ast.FunctionDef))
    builders = set(_BUILDERS)
    while more := {f.name for f in functions if builders & set(_names(f))} - builders:
        builders |= more
    if builders.isdisjoint(_names(script.tree)):
        return True  # It builds through code that is not here to be read.
    for frame in own:
        around = [f for f in functions if f.name == frame.function and _spans(f, frame.line)]
        body = around[-1] if around else script.tree
        for node in _run_by(body):
            later = getattr(node, "lineno", 0) > frame.line and isinstance(node, ast.expr)
            again = isinstance(node, _REPEATING) and _spans(node, frame.line)
            if (later or again) and not builders.isdisjoint(_names(node)):
                return True
    return False


def _run_by(body: ast.AST) -> Iterator[ast.AST]:
    """Without the functions that it only defines."""
    for child in ast.iter_child_nodes(body):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from _run_by(child)


def _names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute):
            yield node.id if isinstance(node, ast.Name) else node.attr


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)

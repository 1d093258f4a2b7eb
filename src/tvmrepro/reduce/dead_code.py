"""What can go from a wrong-result script when no healthy TVM can vouch for the comparison.

Almost any other edit makes such a script "fail", by making its expected value wrong.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tvmrepro.reduce.statements import drop, mentions
from tvmrepro.source.editing import Change, Definition, Source, bound_names, callee


def drop_dead_code(source: Source) -> Iterator[Change]:
    """Statements that the comparison's values cannot depend on."""
    for node in source.statements:
        if _is_dead(source, node):
            yield (drop(source, node),)


def _is_dead(source: Source, node: ast.stmt) -> bool:
    if isinstance(node, ast.Pass):
        return True
    if isinstance(node, Definition):
        return node.name not in _mentioned_outside(source, node) and not _registers(source, node)
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        stores = any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts)
        return not stores and _unread(source, node) and not _has_effect(source, node)
    if isinstance(node, ast.For | ast.If):
        return all(_is_dead(source, each) for each in (*node.body, *node.orelse)) and (
            _unread(source, node)
        )
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return True
    observes = isinstance(node, ast.Assert) or callee(node).startswith(("print", "assert", "show"))
    return observes and not source.in_tvmscript(node) and not _has_effect(source, node)


def _registers(source: Source, node: Definition) -> bool:
    return bool(node.decorator_list) and not source.in_tvmscript(node)


def _has_effect(source: Source, node: ast.stmt) -> bool:
    """Whether it hands a variable to compiled code that could write to it and return nothing."""
    if source.in_tvmscript(node):
        return any(word in x for x in mentions(node) for word in ("packed", "inplace", "match_"))
    variables = {x for n in source.nodes if isinstance(n, ast.Assign) for x in bound_names(n)}
    for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
        compiled = isinstance(call.func, ast.Name) and call.func.id in variables
        if compiled or callee(call) in (
            "set_input",
            "invoke_stateful",
            "copyfrom",
            "copyto",
            "run",
        ):
            return True
    return False


def _mentioned_outside(source: Source, node: ast.stmt) -> set[str]:
    simple = (each for each in source.statements if each is not node)
    found: set[str] = set()
    for each in simple:
        if node not in source.ancestors(each):
            own = [x for x in ast.iter_child_nodes(each) if not _holds_statements(x)]
            found.update(*map(mentions, own))
    return found


def _holds_statements(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)


def _unread(source: Source, node: ast.stmt) -> bool:
    scope = next((x for x in source.ancestors(node) if isinstance(x, Definition)), source.tree)
    if isinstance(scope, ast.ClassDef) or any(isinstance(x, ast.Global) for x in source.nodes):
        return not set(bound_names(node)) & _mentioned_outside(source, node)
    elsewhere = set(ast.walk(scope)) - set(ast.walk(node))
    return not any(use in elsewhere for x in bound_names(node) for use in source.loads.get(x, ()))

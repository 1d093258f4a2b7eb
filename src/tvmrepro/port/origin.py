"""Follow assignments backwards, to see where a value may have come from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from tvmrepro.source.script import Script, is_tvm

Origin = Literal["tvm", "other", "unknown"]
_PASS_ITEMS_ON = ("enumerate", "list", "tuple", "sorted", "reversed", "next", "iter")
_LITERALS = (ast.Constant, ast.JoinedStr)


def origin(script: Script, node: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> Origin:
    """Whose object `node` is: one that TVM made, someone else's, or there is no telling."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        if not isinstance(node, ast.Call):
            node = node.value
        elif isinstance(node.func, ast.Name) and node.func.id in _PASS_ITEMS_ON and node.args:
            node = node.args[0]
        elif isinstance(node.func, ast.Attribute) and node.func.attr in ("numpy", "asnumpy"):
            return "other"
        else:
            node = node.func
    if isinstance(node, _LITERALS):
        return "other"
    if not isinstance(node, ast.Name) or len(seen) > 8:
        return "unknown"
    origins: set[Origin] = set()
    for binding in script.bindings(node.id, node):
        if binding.node in seen:
            continue
        if binding.path:
            ours = binding.path.partition(".")[0] == "tvmrepro"
            origins.add("tvm" if is_tvm(binding.path) or ours else "other")
        elif isinstance(binding.node, (ast.ClassDef, ast.FunctionDef)):
            scripted = in_tvmscript(script, binding.node.body[0])
            origins.add("tvm" if scripted else "unknown")
        elif binding.value is not None and not isinstance(binding.node, ast.arg):
            siblings = {other.node for other in script.bindings(node.id, node)}
            if _root(binding.value) != node.id:
                origins.add(origin(script, binding.value, seen | siblings))
        else:
            origins.add("unknown")
    return origins.pop() if len(origins) == 1 else "unknown"


def _root(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def in_tvmscript(script: Script, node: ast.AST) -> bool:
    """Whether TVM's parser reads `node`, and Python never runs it."""
    return any(
        script.path(getattr(decorator, "func", decorator)).startswith("tvm.script.")
        for parent in script.ancestors(node)
        for decorator in getattr(parent, "decorator_list", ())
    )


def strings(script: Script, *nodes: ast.expr) -> Iterator[ast.Constant]:
    """The string literals that the values of `nodes` may be, or hold as items or keys."""
    pending: list[ast.expr | None] = list(nodes)
    seen = set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node
        elif isinstance(node, ast.Name):
            for binding in script.bindings(node.id, node):
                pending.append(binding.value)
                if isinstance(binding.node, ast.arg):
                    pending += _arguments_for(script, binding.node)
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            pending += node.elts
        elif isinstance(node, ast.Dict):
            pending += [*node.keys, *node.values]
        elif isinstance(node, ast.IfExp):
            pending += [node.body, node.orelse]
        elif isinstance(node, (ast.Subscript, ast.Starred)):
            pending.append(node.value)


def _arguments_for(script: Script, parameter: ast.arg) -> Iterator[ast.expr]:
    function = script.parent[script.parent[parameter]]
    if not isinstance(function, ast.FunctionDef) or parameter not in function.args.args:
        return
    position = function.args.args.index(parameter)
    for call in script.all(ast.Call):
        if isinstance(call.func, ast.Name) and call.func.id == function.name:
            yield from call.args[position : position + 1]
            yield from (given.value for given in call.keywords if given.arg == parameter.arg)

"""The rule for `call_tir(..., tir_vars=...)`: scalars came after the outputs, and now precede them.

The calls and the kernel's signature have to change together, or not at all.
"""

from __future__ import annotations

import ast
from collections import defaultdict

from tvmrepro.port import table
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.tree import callee


def port_tir_vars(plan: EditPlan) -> None:
    if "tir_vars" not in plan.script.source:
        return
    parameters = plan.dialect.parameters(table.CALL_TIR)
    if not parameters or "tir_vars" in parameters:
        return
    for module in plan.script.all(ast.ClassDef):
        uses = defaultdict(list)
        for node in ast.walk(module):
            if isinstance(node, ast.Attribute):
                uses[node.attr].append(plan.script.parent[node])
        for kernel in module.body:
            if isinstance(kernel, ast.FunctionDef) and module not in plan.guarded:
                _port_kernel(plan, kernel, uses[kernel.name])


def _port_kernel(plan: EditPlan, kernel: ast.FunctionDef, uses: list[ast.AST]) -> None:
    calls: dict[ast.Call, list[ast.expr]] = {}
    for call in uses:
        if not isinstance(call, ast.Call) or not (scalars := _scalars(plan, call)):
            return
        calls[call] = scalars
    counts = {(len(_items(call.args[1])), len(scalars)) for call, scalars in calls.items()}
    old = kernel.args.args
    if len(counts) != 1 or any(parameter.lineno != parameter.end_lineno for parameter in old):
        return
    inputs, extra = counts.pop()
    if inputs + extra >= len(old):
        return
    for here, moved in zip(old, [*old[:inputs], *old[-extra:], *old[inputs:-extra]], strict=True):
        if here is not moved:
            plan.edit(here, "parameter", ast.unparse(moved), old=here.arg, new=moved.arg)
    for call, scalars in calls.items():
        items = [ast.unparse(scalar) for scalar in scalars]
        inputs_text = ", ".join(map(ast.unparse, _items(call.args[1])))
        new = f"({', '.join(filter(None, [inputs_text, *items]))})"
        given = call.args[1]
        plan.edit(call, "extend", "1", *items, old=ast.unparse(given), new=new, line=given.lineno)
        [line] = [keyword.lineno for keyword in call.keywords if keyword.arg == "tir_vars"]
        plan.edit(call, "keyword", "tir_vars", "", old="tir_vars=...", new="", line=line)


def _scalars(plan: EditPlan, call: ast.Call) -> list[ast.expr]:
    if not plan.script.path(call.func).endswith(".call_tir") or len(call.args) < 2:
        return []
    given = next((keyword.value for keyword in call.keywords if keyword.arg == "tir_vars"), None)
    if isinstance(given, ast.Call) and plan.script.path(given.func).endswith(
        (".shape", ".ShapeExpr")
    ):
        given = given.args[0] if given.args else None
    return given.elts if isinstance(given, (ast.List, ast.Tuple)) else []


def _items(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call) and callee(node) == "tuple":
        return node.args
    return node.elts if isinstance(node, (ast.List, ast.Tuple)) else [node]

"""The rule for Relax's types on a TVM that has struct info, and other uses for their names."""

from __future__ import annotations

import ast
import re

from tvmrepro.port import table
from tvmrepro.port.dialect import prefixes
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.script import Script
from tvmrepro.source.tree import arguments, callee

_OLDER = {new: old for old, new in table.STRUCT_INFO.items()} | table.TYPE_ALIASES
_RELAX = ("tvm.relax.", "tvm.script.relax.")
_TYPE_ERA_WORDS = re.compile(r"\b(out_ty|ty_args|ret_ty|AnyType)\b|\.ty\b")


def port_types_back(plan: EditPlan) -> None:
    script = plan.script
    found = {
        node: _OLDER[name] + reference.path.removeprefix(name)
        for node, reference in script.references()
        for name in prefixes(reference.path)
        if name in _OLDER and node not in plan.guarded
    }
    if not found or any(plan.uses(name) for name in table.STRUCT_INFO):
        return
    mixed = _using_both_kinds(script)
    given = _given_to_relax(plan)
    found = {
        node: old
        for node, old in found.items()
        if mixed.isdisjoint(script.ancestors(node))
        # The types in tvm.ir have other uses, which they had all along.
        if _is_relax(script, node) or node in given or _tests_relax(plan, node)
    }
    means_struct_info = (
        _TYPE_ERA_WORDS.search(script.source)
        or "tvm.relax.PrimStructInfo" in found.values()
        or any(_is_given_a_shape(plan, node) or _annotates_a_var(script, node) for node in found)
    )
    if found and means_struct_info and plan.dialect.has("tvm.relax.StructInfo"):
        plan.chosen.update(found.items())


def _using_both_kinds(script: Script) -> set[ast.FunctionDef]:
    """Round `get_static_type` one name stands for both kinds, so any guess could be wrong."""
    return {
        function
        for node, reference in script.references()
        if reference.path.endswith(".get_static_type")
        for function in script.ancestors(node)
        if isinstance(function, ast.FunctionDef)
    }


def _annotates_a_var(script: Script, node: ast.expr) -> bool:
    """A variable never took a static type."""
    calls = (each for each in script.ancestors(node) if isinstance(each, ast.Call))
    return any(script.path(c.func) in ("tvm.relax.Var", "tvm.relax.DataflowVar") for c in calls)


def _is_given_a_shape(plan: EditPlan, node: ast.expr) -> bool:
    """The static types of the same names took a rank."""
    call = plan.script.call_of(node)
    if call is None or not plan.script.path(node).endswith((".TensorType", ".ShapeType")):
        return False
    if any(keyword.arg in ("shape", "values", "vdevice") for keyword in call.keywords):
        return True
    return bool(call.args) and not isinstance(call.args[0], (ast.Constant, ast.UnaryOp))


def _given_to_relax(plan: EditPlan) -> set[ast.expr]:
    """What goes into Relax's functions, less what another part of TVM takes on the way."""
    script, found = plan.script, set[ast.expr]()
    pending = [x for c in script.all(ast.Call) if _is_relax(script, c) for x in arguments(c)]
    while values := set(plan.origins.values(*pending)) - found:
        found |= values
        pending = [each.elt for each in values if isinstance(each, ast.ListComp)]
        for call in values:
            if isinstance(call, ast.Call) and script.path(call.func) in ("", *_OLDER):
                found.add(call.func)
                pending += arguments(call)
    return found


def _tests_relax(plan: EditPlan, node: ast.expr) -> bool:
    """Whether the class at `node` is held against one of Relax's types."""
    test = plan.script.parent[plan.script.call_of(node) or node]
    test = plan.script.parent[test] if isinstance(test, ast.Tuple) else test
    return (isinstance(test, ast.Compare) or callee(test) == "isinstance") and any(
        getattr(part, "attr", "") == "ty" or plan.origins.may_be(part, _is_relax)
        for part in ast.walk(test)
        if isinstance(part, ast.expr)
    )


def _is_relax(script: Script, value: ast.expr) -> bool:
    return script.path(value.func if isinstance(value, ast.Call) else value).startswith(_RELAX)

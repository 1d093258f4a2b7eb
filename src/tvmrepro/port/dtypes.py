"""The rule for `.dtype`, which was a string. On IR it is now a type, which NumPy refuses."""

from __future__ import annotations

import ast

from tvmrepro.port import table
from tvmrepro.port.members import own_attributes
from tvmrepro.port.plan import ITSELF, EditPlan
from tvmrepro.source.script import Script
from tvmrepro.source.tree import arguments, callee

_MAKERS = ("tvm.te.", "tvm.topi.", "topi.")
_BUFFERS = ("decl_buffer", "buffer_map")
# TVM's own functions that want a string too.
_AT_RUN_TIME = ("tvm.runtime.", "tvm.nd.", "tvm.DataType")
_STRING_METHODS = frozenset(dir(str)) - frozenset(dir(object))


def port_dtypes(plan: EditPlan) -> None:
    script = plan.script
    reads = [
        node
        for node in script.all(ast.Attribute)
        if node.attr == "dtype" and isinstance(node.ctx, ast.Load) and node not in plan.guarded
        if not script.in_tvmscript(node) and plan.origins.owner(node.value) != "other"
    ]
    if not reads:
        return
    as_text = set(plan.origins.values(*_used_as_text(plan)))
    has_struct_info = "struct_info" not in own_attributes(script)
    for node in reads:
        if has_struct_info and plan.origins.may_be(node.value, _is_struct_info):
            check = table.DTYPE_IS_A_TYPE
        elif node in as_text and plan.origins.may_be(node.value, _is_tensor_or_buffer):
            check = table.TE_DTYPE_IS_A_TYPE
        else:
            continue
        if plan.dialect.holds(check):
            code = f'(lambda t: getattr(t, "dtype", t))({ITSELF})'
            plan.edit(node, "replace", code, old=".dtype", new=".dtype.dtype", line=node.end_lineno)


def _is_struct_info(_: Script, value: ast.expr) -> bool:
    return getattr(value, "attr", "") == "struct_info"


def _is_tensor_or_buffer(script: Script, value: ast.expr) -> bool:
    made = isinstance(value, ast.Call) and script.path(value.func).startswith(_MAKERS)
    return made or (callee(value) or getattr(value, "attr", "")) in _BUFFERS


def _used_as_text(plan: EditPlan) -> list[ast.expr]:
    """Where a type will not do. A script that was written for one has no such use of it."""
    script, found = plan.script, []
    for call in script.all(ast.Call):
        # `.astype` of a TE expression takes a string as well as NumPy's does.
        outside = callee(call) == "astype" or plan.origins.owner(call.func) == "other"
        if outside or script.path(call.func).startswith(_AT_RUN_TIME):
            found += arguments(call)
    found += [node.value for node in script.all(ast.Attribute) if node.attr in _STRING_METHODS]
    for comparison in script.all(ast.Compare):
        if isinstance(comparison.left, ast.Constant) and isinstance(
            comparison.ops[0], ast.In | ast.NotIn
        ):
            found.append(comparison.comparators[0])
    return found

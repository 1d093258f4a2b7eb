"""Rules for calls whose keywords, or whose meaning under the same name, changed."""

from __future__ import annotations

import ast
import re

from tvmrepro.port import table
from tvmrepro.port.dialect import spellings
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.script import Script
from tvmrepro.source.tree import callee, is_tested_for_none

_WELL_FORMED = "tvm.relax.analysis.well_formed"
_CHECK_WELL_FORMED = "tvm.relax.analysis.check_well_formed"
_DEVICE = ("tvm.device", "tvm.context", *spellings("tvm.runtime.device"))


def port_calls(plan: EditPlan) -> None:
    for call in plan.script.all(ast.Call):
        if call in plan.guarded:
            continue
        path = plan.script.path(call.func)
        if call.keywords:
            _port_keywords(plan, call, path)
        if path.startswith(("tvm.relax.", "tvm.script.relax.")):
            _port_unknown_dtype(plan, call)
        if path == _WELL_FORMED:
            _port_well_formed(plan, call)
        elif is_device_call(plan, call):
            _port_device(plan, call)


def _port_keywords(plan: EditPlan, call: ast.Call, path: str) -> None:
    callee = path.rpartition(".")[2] or getattr(call.func, "attr", "")
    given = {keyword.arg: keyword for keyword in call.keywords}
    for row in table.KEYWORDS:
        names = row.spellings.split()
        old = next((name for name in names if name in given), None)
        if old is None or (row.callees and callee not in row.callees.split()):
            continue
        if not path and (row.callees or plan.origins.owner(call.func) != "tvm"):
            continue
        if row.callees and not _is_kin(plan, path, row.witness):
            continue
        accepted = plan.dialect.parameters(row.witness)
        new = next((name for name in names if name in accepted), None)
        if new and old not in accepted and new not in given:
            line = given[old].lineno
            plan.edit(call, "keyword", old, new, old=f"{old}=", new=f"{new}=", line=line)


def _is_kin(plan: EditPlan, path: str, witness: str) -> bool:
    """Keeps `relax.Var` apart from `tirx.Var`, and `relax.build` from `tvm.build`."""
    if path == "tvm.compile":
        return plan.dialect.lacks(path)
    ours, theirs = plan.dialect.spell(path), plan.dialect.spell(witness)
    if ours.startswith("tvm.script."):
        ours = ours.replace(".script", "", 1)
    return ours.split(".")[:2] == theirs.split(".")[:2]


def _port_unknown_dtype(plan: EditPlan, call: ast.Call) -> None:
    """IR dumps wrote a dtype that is to be inferred as "void", which is now a type of its own."""
    given = [(f"{k.arg}=", k.value) for k in call.keywords if k.arg in ("dtype", "out_dtype")]
    if callee(call) in ("Tensor", "TensorType", "TensorStructInfo"):
        given += [("", value) for value in call.args[1:2]]
    for label, value in given:
        is_void = isinstance(value, ast.Constant) and value.value in ("", "void")
        if is_void and plan.dialect.holds(table.TELLS_VOID_FROM_NONE):
            plan.edit(value, "replace", "None", old=f'{label}"{_text(value)}"', new=f"{label}None")


def _port_well_formed(plan: EditPlan, call: ast.Call) -> None:
    # It used to return a bool. Now it raises or returns None, so `assert well_formed(m)` fails.
    if (
        not isinstance(plan.script.parent[call], ast.Expr)
        and not is_tested_for_none(plan.script, call)
        and not plan.uses(_CHECK_WELL_FORMED)
        and plan.dialect.has(_CHECK_WELL_FORMED)
    ):
        plan.chosen[call.func] = _CHECK_WELL_FORMED


def is_device_call(plan: EditPlan, call: ast.Call) -> bool:
    return bool(call.args) and plan.script.path(call.func) in _DEVICE


def _port_device(plan: EditPlan, call: ast.Call) -> None:
    argument = call.args[0]
    is_literal = isinstance(argument, ast.Constant)
    has_options = not is_literal and plan.origins.may_be(argument, _has_options)
    code = "" if is_literal else ast.unparse(argument)
    is_called_target = re.search("(?i)target|tgt|kind", code) and "device_type" not in code
    if not (has_options or is_called_target or plan.origins.may_be(argument, _is_no_device)):
        return
    # A target with options becomes JSON, which `tvm.device` never took.
    if not plan.dialect.wants_json_targets or (
        plan.dialect.holds(table.TAKES_TARGET_AS_DEVICE) and not has_options
    ):
        return
    if is_literal:
        new = '"cuda"' if _text(argument).startswith("nvptx") else '"cpu"'
        plan.edit(argument, "replace", new, old=f'"{_text(argument)}"', new=new)
    else:
        plan.chosen[call.func] = table.DEVICE_OR_TARGET


def _text(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _has_options(_: Script, target: ast.expr) -> bool:
    return " -" in _text(target)


def _is_no_device(_: Script, target: ast.expr) -> bool:
    return _text(target).partition(" ")[0] in ("llvm", "c", "nvptx")

"""Rules for attributes of TVM's objects, such as `.asnumpy()` and `.struct_info`."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from tvmrepro.port import table
from tvmrepro.port.origin import Test
from tvmrepro.port.plan import ITSELF, RECEIVER, EditPlan
from tvmrepro.source.script import ROOTS, Script
from tvmrepro.source.tree import callee, is_tested_for_none

_ROWS = {
    spelling.removesuffix("()"): row for row in table.MEMBERS for spelling in row.spellings.split()
}
_NO_LOOKALIKES = {*ROOTS, *sys.stdlib_module_names, "numpy", "pytest", "scipy", "tvmrepro"}
_MAKE_ATTRIBUTES = ("SimpleNamespace", "Namespace", "namedtuple", "setattr", "type")
# `.name` and the like are everywhere in TVM. These hint at the one class that renamed each.
_HINTS = {
    "name": ("Var(", ".params", ".var", ".emit", "free_vars", "all_vars", "bound_vars"),
    "index": (".device", "cpu(", "cuda("),
    "kind": (".mod", ".imports", "build(", "load_module("),
    "save": (".mod", ".imported_modules", "build(", "load_module("),
    "imports": ("",),
}


def port_members(plan: EditPlan) -> None:
    script = plan.script
    defined, lookalikes = own_attributes(script), _has_lookalikes(script)
    for node, row, whose in _candidates(plan):
        present = plan.dialect.members(row.sample)
        new = next((s for s in row.spellings.split() if s.removesuffix("()") in present), None)
        is_type = new in ("ty", "struct_info") and node.attr not in defined
        if new and is_type and is_tested_for_none(script, node):
            new = _port_unknown_type(plan, node, new)
        if new is None or node.attr in present:
            continue
        own = node.attr in defined
        if own and whose != "tvm":
            continue
        certain = not (row.partial or own) and (whose == "tvm" or not lookalikes)
        if certain:
            line = node.end_lineno
            plan.edit(node, "rename", new, old=f".{node.attr}", new=f".{new}", line=line)
        elif not script.in_tvmscript(node):
            _choose_at_run_time(plan, node, new, called=f"{node.attr}()" in row.spellings.split())


def _candidates(plan: EditPlan) -> Iterator[tuple[ast.Attribute, table.Member, str]]:
    """Each read of a renamed attribute on what may be TVM's object, with its row and its owner."""
    for node in plan.script.all(ast.Attribute):
        row = _ROWS.get(node.attr)
        if row is None or node in plan.guarded or not isinstance(node.ctx, ast.Load):
            continue
        whose = plan.origins.owner(node.value)
        if whose == "other" or plan.script.reference(node):
            continue
        if node.attr not in row.ordinary.split() or (whose == "tvm" and _is_hinted(plan, node)):
            yield node, row, whose


def _port_unknown_type(plan: EditPlan, node: ast.Attribute, new: str) -> str:
    """Before inference, `.struct_info` raised and `.ty` was None; `.ty` is now a placeholder."""
    if plan.dialect.holds(table.HAS_A_MISSING_TYPE) and "is_missing" not in plan.words:
        code = f"(lambda t: None if getattr(t, 'is_missing', bool)() else t)({ITSELF})"
        described = "None for a missing type"
        plan.edit(node, "replace", code, old=f".{node.attr}", new=described, line=node.end_lineno)
    return "struct_info_" if new == "struct_info" else new


def _choose_at_run_time(plan: EditPlan, node: ast.Attribute, new: str, *, called: bool) -> None:
    """Write an expression that leaves any object with the old attribute as it was."""
    whole = plan.script.call_of(node) if called else node
    if whole is None:
        return
    fallback = f"(lambda: {{0}}.{new})" if called else f"{{0}}.{new}"
    choice = f'{{0}}.{node.attr} if hasattr({{0}}, "{node.attr}") else {fallback}'
    if isinstance(node.value, ast.Name):
        code = f"({choice.format(node.value.id)})"
    else:
        code = f"(lambda o: {choice.format('o')})({RECEIVER})"
    described = f".{new} where there is no .{node.attr}"
    plan.edit(node, "replace", code, old=f".{node.attr}", new=described, line=node.end_lineno)


def _hinted(hints: tuple[str, ...]) -> Test:
    return lambda _, value: any(hint in ast.unparse(value) for hint in hints)


_IS_HINTED = {name: _hinted(hints) for name, hints in _HINTS.items()}


def _is_hinted(plan: EditPlan, node: ast.Attribute) -> bool:
    return plan.origins.may_be(node.value, _IS_HINTED[node.attr])


def own_attributes(script: Script) -> set[str]:
    """The attributes that the script gives to objects of its own."""
    names = {node.attr for node in script.all(ast.Attribute) if isinstance(node.ctx, ast.Store)}
    names.update(name for scope, name in script.variables if isinstance(scope, ast.ClassDef))
    for call in script.all(ast.Call):
        if callee(call) in _MAKE_ATTRIBUTES and not script.reference(call.func):
            for node in ast.walk(call):
                if isinstance(node, ast.keyword) and node.arg:
                    names.add(node.arg)
                elif isinstance(node, ast.Constant):
                    names.update(str(node.value).replace(",", " ").split())
    return names


def _has_lookalikes(script: Script) -> bool:
    """Another library's objects may have the same attribute, as MXNet's have `.asnumpy()`."""
    return any(name.partition(".")[0] not in _NO_LOOKALIKES for name in script.imported_names())

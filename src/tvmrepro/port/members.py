"""Rules for attributes of TVM's objects, such as `.asnumpy()` and `.struct_info`."""

from __future__ import annotations

import ast
import sys

from tvmrepro.port import table
from tvmrepro.port.origin import in_tvmscript, origin
from tvmrepro.port.plan import ITSELF, RECEIVER, EditPlan
from tvmrepro.source.script import ROOTS, Script

_ROWS = {
    spelling.removesuffix("()"): row for row in table.MEMBERS for spelling in row.spellings.split()
}
_NO_LOOKALIKES = {*ROOTS, *sys.stdlib_module_names, "numpy", "pytest", "scipy", "tvmrepro"}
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
    for node in script.all(ast.Attribute):
        if node.attr == "dtype" and node not in plan.guarded and isinstance(node.ctx, ast.Load):
            _port_dtype(plan, node)
        row = _ROWS.get(node.attr)
        if row is None or node in plan.guarded or not isinstance(node.ctx, ast.Load):
            continue
        whose = origin(script, node.value)
        if whose == "other" or script.reference(node):
            continue
        if node.attr in row.ordinary.split() and not (whose == "tvm" and _is_hinted(script, node)):
            continue
        present = plan.dialect.members(row.sample)
        new = next((s for s in row.spellings.split() if s.removesuffix("()") in present), None)
        if new is None or node.attr in present:
            continue
        own = _defines(script, node.attr)
        if own and whose != "tvm":
            continue
        certain = not (row.partial or own) and (whose == "tvm" or not _has_lookalikes(script))
        if certain:
            line = node.end_lineno
            plan.edit(node, "rename", new, old=f".{node.attr}", new=f".{new}", line=line)
        elif not in_tvmscript(script, node):
            _choose_at_run_time(plan, node, new, called=f"{node.attr}()" in row.spellings.split())


def _port_dtype(plan: EditPlan, node: ast.Attribute) -> None:
    """A struct info's dtype was a string. A type's is another type, which NumPy refuses."""
    script = plan.script
    is_old = any(getattr(v, "attr", "") == "struct_info" for v in _values(script, node.value))
    if not is_old or in_tvmscript(script, node) or _defines(script, "struct_info"):
        return
    if plan.dialect.holds(table.DTYPE_IS_A_TYPE):
        code = f'(lambda t: getattr(t, "dtype", t))({ITSELF})'
        plan.edit(node, "replace", code, old=".dtype", new=".dtype.dtype", line=node.end_lineno)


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


def _is_hinted(script: Script, node: ast.Attribute) -> bool:
    values = _values(script, node.value)
    return any(hint in ast.unparse(value) for value in values for hint in _HINTS[node.attr])


def _values(script: Script, node: ast.expr) -> list[ast.expr]:
    """What is assigned to a name; any other expression itself."""
    if not isinstance(node, ast.Name):
        return [node]
    return [each.value for each in script.bindings(node.id, node) if each.value is not None]


def _defines(script: Script, name: str) -> bool:
    """Whether the script gives objects of its own an attribute of this name."""
    return (
        any(n.attr == name and isinstance(n.ctx, ast.Store) for n in script.all(ast.Attribute))
        or any(
            binding.node is not cls and cls in script.ancestors(binding.node)
            for cls in script.all(ast.ClassDef)
            for binding in script.bindings(name, cls.body[0])
        )
        or any(
            _passes(call, name) and not script.reference(call.func) for call in script.all(ast.Call)
        )
    )


def _passes(call: ast.Call, name: str) -> bool:
    """As in `SimpleNamespace(ty=...)`, `namedtuple("Row", "ty size")` and `setattr`."""
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if function not in ("SimpleNamespace", "Namespace", "namedtuple", "setattr", "type"):
        return False
    return any(
        getattr(node, "arg", None) == name
        or (isinstance(node, ast.Constant) and name in str(node.value).replace(",", " ").split())
        for node in ast.walk(call)
    )


def _has_lookalikes(script: Script) -> bool:
    """Another library's objects may have the same attribute, as MXNet's have `.asnumpy()`."""
    return any(name.partition(".")[0] not in _NO_LOOKALIKES for name in script.imported_names())

"""Rules for dotted names and the imports that they start from."""

from __future__ import annotations

import ast

from tvmrepro.port import table
from tvmrepro.port.dialect import is_within
from tvmrepro.port.plan import EditPlan
from tvmrepro.port.table import Shim
from tvmrepro.source.script import ImportStatement, Reference, imported, is_tvm


def port_names(plan: EditPlan) -> None:
    """Runs last, to write out what other rules put in `plan.chosen`."""
    moved_off: set[str] = set()
    still_used: set[str] = set()
    for node, reference in plan.script.references():
        keeps_head = node in plan.guarded or _port_reference(plan, node, reference)
        (still_used if keeps_head else moved_off).add(reference.head)
        if not keeps_head:
            moved_off.add(reference.path.rpartition(".")[0])
    unneeded = moved_off - still_used
    for statement in plan.script.imports():
        if statement not in plan.guarded:
            _port_import(plan, statement, unneeded)


def _port_reference(plan: EditPlan, node: ast.expr, reference: Reference) -> bool:
    """Returns whether the expression still starts from the same name."""
    dialect = plan.dialect
    old = ast.unparse(node)
    successor = plan.chosen.get(node) or _successor(plan, node, reference.path)
    if isinstance(successor, Shim):
        new = plan.define(reference.path.rpartition(".")[2], successor, node, reference.source)
        plan.edit(node, "replace", new, old=old, new=new)
        return False

    head = dialect.spell(reference.head)
    keeps_head = is_within(successor, head)
    root = successor.partition(".")[0]
    if keeps_head:
        new = reference.name.id + successor[len(head) :]
    elif root == "builtins":
        new = successor.partition(".")[2]
    elif plan.is_free(root, node):
        new = successor
    else:
        return True

    if not keeps_head and root != "builtins":
        plan.require(dialect.module_to_import(successor), node, reference.source)
    elif keeps_head and (successor != reference.path or _counts_on_preload(plan, reference)):
        module = dialect.module_to_import(successor)
        if not is_within(head, module) and dialect.can_import(module):
            plan.require(module, node, reference.source)
    if new != old:
        plan.edit(node, "replace", new, old=old, new=new)
    return keeps_head


def _successor(plan: EditPlan, node: ast.expr, path: str) -> str | Shim:
    dialect = plan.dialect
    name = dialect.spell(path)
    shim = table.SHIMS.get(path)
    if path in table.SCALARS and (call := plan.script.call_of(node)):
        shim = None if call in plan.inspected else table.SCALARS[path]
    if shim and dialect.lacks(name) and dialect.has(shim.needs):
        return shim
    function = table.CONSTRUCTORS.get(path)
    if function and plan.script.call_of(node) and dialect.lacks(name) and dialect.has(function):
        return function
    return name


def _counts_on_preload(plan: EditPlan, reference: Reference) -> bool:
    return any(
        is_within(reference.path, module) and not plan.imports(module) for module in table.PRELOADED
    )


def _port_import(plan: EditPlan, statement: ImportStatement, unneeded: set[str]) -> None:
    wanted: list[tuple[str, str]] = []
    changed = False
    for alias in statement.names:
        old = imported(statement, alias)
        new = _imported_successor(plan, old) if is_tvm(old) else old
        binds_root = isinstance(statement, ast.Import) and not alias.asname
        if old in unneeded and plan.dialect.lacks(new):
            # Every use now goes elsewhere. A lost module that nothing uses stays, and fails:
            # it may be imported for what it registers.
            wanted += [("", old.partition(".")[0])] if binds_root else []
            changed = True
        elif new == old:
            module = statement.module or "" if isinstance(statement, ast.ImportFrom) else ""
            wanted.append((module, ast.unparse(alias)))
        else:
            wanted += _bind(new, old, alias, binds_root=binds_root)
            changed = True
    if changed:
        statements = _statements(wanted)
        new = "; ".join(statements)
        plan.edit(statement, "import", *statements, old=ast.unparse(statement), new=new)


def _imported_successor(plan: EditPlan, name: str) -> str:
    if name.endswith(".*"):
        return plan.dialect.spell(name[:-2]) + ".*"
    return plan.dialect.spell(name)


def _bind(new: str, old: str, alias: ast.alias, *, binds_root: bool) -> list[tuple[str, str]]:
    """(module or "", clause) pairs that import `new` under the name that `alias` binds."""
    if binds_root:
        root = old.partition(".")[0]
        if is_within(new, root):
            return [("", new)]
        if root == "tvm":
            return [("", root), ("", new)]
        module = new.removesuffix(old[len(root) :])
        return [("", f"{module} as {root}")] + ([("", new)] if new != module else [])
    module, _, name = new.rpartition(".")
    bound = alias.asname or alias.name
    return [(module, name if name == bound else f"{name} as {bound}")]


def _statements(wanted: list[tuple[str, str]]) -> list[str]:
    clauses: dict[str, list[str]] = {}
    for module, clause in wanted:
        clauses.setdefault(module, []).append(clause)
    return [
        f"{f'from {module} ' if module else ''}import {', '.join(names)}"
        for module, names in clauses.items()
    ]

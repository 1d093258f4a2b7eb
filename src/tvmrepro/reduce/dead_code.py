"""Code that the failure cannot depend on.

It is all that can go from a wrong-result script when no healthy TVM can vouch for the comparison.
Almost any other edit makes such a script "fail", by making its expected value wrong.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from tvmrepro.reduce.statements import drop
from tvmrepro.reduce.usage import Usage, checks_in, mention, mentions, observes
from tvmrepro.reduce.variant import failing_statement
from tvmrepro.source.editing import Change
from tvmrepro.source.script import Script
from tvmrepro.source.tree import Definition, bound_name, callee

_WRITES_TO_ARGUMENTS = ("set_input", "invoke_stateful", "copyfrom", "copyto", "run")


def drop_dead_code(script: Script, *, keep_checks: bool = False) -> Iterator[Change]:
    """Whole chains at once: what only dead code reads is dead too."""
    live = _Liveness(script, checks_in(script) if keep_checks else []).live
    for node in script.statements:
        parent = script.parent[node]
        if node not in live and (parent in live or not isinstance(parent, ast.stmt)):
            yield (drop(script, node),)


class _Liveness:
    """Marks the statements that act, then those that bind what a marked one reads."""

    def __init__(self, script: Script, kept: list[ast.stmt]) -> None:
        self.live: set[ast.AST] = set()
        self._script, self._usage = script, Usage(script)
        self._pending: list[ast.stmt] = kept
        #: Each statement's nodes, less those of the statements inside it.
        self._parts: dict[ast.AST, list[ast.AST]] = defaultdict(list)
        #: By scope and name. With no scope, any mention of the name counts as reading it.
        self._binders: dict[tuple[ast.AST | None, str], list[ast.stmt]] = defaultdict(list)
        self._bodies: dict[ast.AST, list[ast.stmt]] = defaultdict(list)
        self._index()
        self._enter(script.tree)
        if failing := failing_statement(script):
            self._pending += [
                n for n in (failing, *script.ancestors(failing)) if isinstance(n, ast.stmt)
            ]
        while self._pending:
            self._mark(self._pending.pop())

    def _index(self) -> None:
        script = self._script
        owners: dict[ast.AST, ast.stmt] = {}
        for node, parent in script.parent.items():
            owner = owners[node] = node if isinstance(node, ast.stmt) else owners[parent]
            self._parts[owner].append(node)
            if owner is node:
                self._bodies[self._usage.scopes(node)[0]].append(owner)
            if (name := bound_name(node)) and not isinstance(node, ast.arg):
                scope = self._usage.scopes(owner)[0]
                shared = isinstance(scope, ast.ClassDef) or script.all(ast.Global)
                anywhere = shared or isinstance(node, Definition)
                self._binders[None if anywhere else scope, name].append(owner)

    def _enter(self, scope: ast.AST) -> None:
        for node in self._bodies[scope]:
            if self._acts(node):
                self._pending.append(node)
            elif observes(node):
                # It may be the comparison, so what it shows stays for as long as it does.
                self._read(node)
                for outer in self._script.ancestors(node):
                    if isinstance(outer, ast.For | ast.If):
                        self._read(outer)

    def _mark(self, node: ast.stmt) -> None:
        if node in self.live:
            return
        self.live.add(node)
        self._read(node)
        if isinstance(node, Definition):
            self._enter(node)
        parent = self._script.parent[node]
        if isinstance(parent, ast.stmt) and not isinstance(parent, Definition):
            self._pending.append(parent)

    def _read(self, node: ast.stmt) -> None:
        scopes = self._usage.scopes(node)
        for part in self._parts.pop(node, ()):
            if word := mention(part):
                for scope in (None, *scopes) if isinstance(part, ast.Name) else (None,):
                    self._pending += self._binders.pop((scope, word), ())

    def _acts(self, node: ast.stmt) -> bool:
        """Whether it is needed even if nothing reads the names that it binds."""
        if isinstance(node, ast.Pass | ast.For | ast.If):
            return False
        if isinstance(node, Definition):
            registers = bool(node.decorator_list) and not self._script.in_tvmscript(node)
            return registers or node.name.startswith("__")
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in ast.walk(target)]
            stores = any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts)
            return stores or self._has_effect(node)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return False
        return not observes(node) or self._script.in_tvmscript(node) or self._has_effect(node)

    def _has_effect(self, node: ast.stmt) -> bool:
        """Whether it hands a variable to compiled code that could write to it."""
        if self._script.in_tvmscript(node):
            return any(
                x in word for word in mentions(node) for x in ("packed", "inplace", "match_")
            )
        return any(
            (isinstance(call.func, ast.Name) and call.func.id in self._usage.assigned)
            or callee(call) in _WRITES_TO_ARGUMENTS
            for call in ast.walk(node)
            if isinstance(call, ast.Call)
        )

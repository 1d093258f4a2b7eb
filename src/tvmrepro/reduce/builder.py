"""The Relax functions that a script makes with `BlockBuilder`, and the calls that run them."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tvmrepro.reduce.usage import Usage, observes
from tvmrepro.source.script import Script
from tvmrepro.source.tree import arguments, assigned, bound_names, callee

_EMITS = ("emit", "emit_te", "emit_output")
_MAKES_DATA = ("Var", "Tuple", "const", "tensor", "array", "astype", "numpy")
_WRAPS_A_LIST = ("Tuple", "emit", "emit_output", "tuple", "list")


@dataclass(frozen=True)
class Items:
    """Some of what stands between two brackets."""

    holder: ast.List | ast.Tuple | ast.Call
    items: list[ast.expr]


@dataclass(frozen=True)
class Run:
    call: ast.Call
    arguments: Items | None
    """None where they are not written out, one for each parameter."""


@dataclass(frozen=True)
class Function:
    block: ast.With
    parameters: Items | None
    values: dict[ast.stmt, str]
    """Each statement that emits one, with its name, in the order of the text."""
    result: ast.expr | None
    outputs: Items | None
    runs: list[Run]


def uses_builder(script: Script) -> bool:
    return "emit_func_output" in script.source


def is_emit(node: ast.AST) -> bool:
    return callee(node) in _EMITS


def is_structure(statement: ast.stmt) -> bool:
    """Whether it declares a parameter, emits a value or returns one, and so deserves its line."""
    value = getattr(statement, "value", statement)
    return is_emit(value) or callee(value) in ("Var", "emit_func_output")


class Program:
    def __init__(self, script: Script) -> None:
        self.script, self.usage = script, Usage(script)

    @cached_property
    def functions(self) -> list[Function]:
        blocks = ((block, block.items[0].context_expr) for block in self.script.all(ast.With))
        return [
            self._function(block, opening)
            for block, opening in blocks
            if isinstance(opening, ast.Call) and callee(opening) == "function"
            if arguments(opening)
        ]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.script.ancestors(node)) if isinstance(n, ast.stmt))

    def reads(self, statement: ast.stmt) -> list[ast.Name]:
        """Of the names that it assigns."""
        names = bound_names(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else []
        return [read for name in names for read in self.usage.reads_of(statement, name)]

    def with_users(self, statements: Iterable[ast.stmt]) -> list[ast.stmt]:
        """These, and all that could not run without them."""
        found = list(dict.fromkeys(statements))
        for statement in found:
            users = dict.fromkeys(map(self.statement_of, self.reads(statement)))
            found += [user for user in users if user not in found]
        return found

    def definition(self, node: ast.expr) -> ast.stmt | None:
        """The last assignment before it, if it is a name."""
        if not isinstance(node, ast.Name):
            return None
        targets = (each.node for each in self.script.bindings(node.id, node) if each.whole)
        before = [each for each in map(self.statement_of, targets) if each.lineno < node.lineno]
        return before[-1] if before else None

    def value_of(self, node: ast.expr) -> ast.expr:
        """What a name was assigned; any other expression is itself."""
        binding = assigned(statement) if (statement := self.definition(node)) else None
        return binding[1] if binding else node

    def unused(self, spared: Collection[str] = ()) -> dict[ast.stmt, str]:
        """Values, variables and data that nothing needs, with the checks of their types."""
        found: dict[ast.stmt, str] = {}
        for node in self.script.statements:
            binding = assigned(node)
            if binding and binding[0] not in spared and _only_makes(binding[1]):
                readers = set(map(self.statement_of, self.reads(node))) - found.keys()
                if not readers or (is_emit(binding[1]) and all(map(observes, readers))):
                    found |= dict.fromkeys([node, *readers], binding[0])
        return found

    def _function(self, block: ast.With, opening: ast.Call) -> Function:
        name, *given = arguments(opening)
        inside = [node for node in ast.walk(block) if isinstance(node, ast.stmt)]
        inside.sort(key=lambda node: node.lineno)
        calls = (getattr(node, "value", node) for node in inside)
        ends = [c for c in calls if isinstance(c, ast.Call) and callee(c) == "emit_func_output"]
        returned = arguments(ends[0]) if len(ends) == 1 else []
        listed = (self.listed(each) for each in (*given[:1], *returned[1:]))
        parameters = next(filter(None, listed), None)
        bindings = ((node, assigned(node)) for node in inside)
        return Function(
            block,
            parameters,
            values={node: each[0] for node, each in bindings if each and is_emit(each[1])},
            result=returned[0] if returned else None,
            outputs=self.listed(returned[0]) if returned else None,
            runs=list(self._runs(ast.dump(name), len(parameters.items) if parameters else -1)),
        )

    def _runs(self, name: str, count: int) -> Iterator[Run]:
        for call in self.script.all(ast.Call):
            target = self.value_of(call.func)
            if isinstance(target, ast.Subscript) and ast.dump(target.slice) == name:
                given = call.args
            elif callee(call) == "set_input" and call.args and ast.dump(call.args[0]) == name:
                given = call.args[1:]
            else:
                continue
            spread = len(given) == 1 and isinstance(given[0], ast.Starred)
            items = self.listed(given[0]) if spread else Items(call, given)
            yield Run(call, items if items and len(items.items) == count else None)

    def listed(self, node: ast.expr) -> Items | None:
        """The list that is written out behind it, item for item."""
        if isinstance(node, ast.List | ast.Tuple):
            spread = any(isinstance(each, ast.Starred) for each in node.elts)
            return None if spread else Items(node, node.elts)
        if isinstance(node, ast.Starred):
            inner = node.value
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            inner = node.generators[0].iter
        elif isinstance(node, ast.Call) and callee(node) in _WRAPS_A_LIST and node.args:
            inner = node.args[0]
        else:
            inner = self.value_of(node)
        return None if inner is node else self.listed(inner)


def _only_makes(value: ast.expr) -> bool:
    """Whether leaving it out is unlikely to matter, once nothing reads it."""
    calls = [node for node in ast.walk(value) if isinstance(node, ast.Call)]
    if is_emit(value) or not calls:
        return True
    runs = any(not isinstance(c.func, ast.Attribute) and callee(c) != "hasattr" for c in calls)
    from_numpy = ast.unparse(calls[0].func).startswith(("np.", "numpy."))
    return not runs and (from_numpy or callee(calls[0]) in (*_MAKES_DATA, "hasattr"))

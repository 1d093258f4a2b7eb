"""Follow assignments backwards, to see where a value may have come from."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

from tvmrepro.source.script import Binding, Script, Variable, is_tvm
from tvmrepro.source.tree import callee

Origin = Literal["tvm", "other", "unknown"]
Test = Callable[[Script, ast.expr], bool]
_PASS_ITEMS_ON = ("enumerate", "list", "tuple", "sorted", "reversed", "next", "iter")
_LITERALS = (ast.Constant, ast.JoinedStr)
_DEEPEST = 50


class Origins:
    """Each variable is looked into once, however often it is bound or read."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._owners: dict[Variable, Origin] = {}
        self._answers: dict[tuple[Variable, Test], bool] = {}

    def owner(self, node: ast.expr, depth: int = 0) -> Origin:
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
        if not isinstance(node, ast.Name) or depth > _DEEPEST:
            return "unknown"
        variable = self._script.variable(node.id, node)
        if variable not in self._owners:
            self._owners[variable] = "unknown"  # Ends a cycle.
            owners = {
                self._owner_of(binding, depth)
                for binding in self._script.variables.get(variable, ())
                if binding.value is None or _root(binding.value) != node.id
            }
            self._owners[variable] = owners.pop() if len(owners) == 1 else "unknown"
        return self._owners[variable]

    def may_be(self, node: ast.expr, test: Test) -> bool:
        """Whether `test` holds for one of the `values` of `node`."""
        if not isinstance(node, ast.Name):
            return any(test(self._script, value) for value in self.values(node))
        key = self._script.variable(node.id, node), test
        if key not in self._answers:
            self._answers[key] = any(test(self._script, value) for value in self.values(node))
        return self._answers[key]

    def values(self, *nodes: ast.expr) -> Iterator[ast.expr]:
        """The expressions that the values of `nodes` may be, or hold as items or keys."""
        pending: list[ast.expr | None] = list(nodes)
        seen: set[Variable] = set()
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                variable = self._script.variable(node.id, node)
                if variable not in seen:
                    seen.add(variable)
                    for binding in self._script.variables.get(variable, ()):
                        pending += [binding.value, *self._arguments_for(binding.node)]
            elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
                pending += node.elts
            elif isinstance(node, ast.Dict):
                pending += [*node.keys, *node.values]
            elif isinstance(node, ast.IfExp):
                pending += [node.body, node.orelse]
            elif isinstance(node, (ast.Subscript, ast.Starred)):
                pending.append(node.value)
            elif node is not None:
                yield node

    def strings(self, *nodes: ast.expr) -> Iterator[ast.Constant]:
        for value in self.values(*nodes):
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                yield value

    def _owner_of(self, binding: Binding, depth: int) -> Origin:
        if binding.path:
            ours = binding.path.partition(".")[0] == "tvmrepro"
            return "tvm" if is_tvm(binding.path) or ours else "other"
        if isinstance(binding.node, (ast.ClassDef, ast.FunctionDef)):
            return "tvm" if self._script.in_tvmscript(binding.node) else "unknown"
        if binding.value is None or isinstance(binding.node, ast.arg):
            return "unknown"
        return self.owner(binding.value, depth + 1)

    def _arguments_for(self, parameter: ast.AST) -> Iterator[ast.expr]:
        if not isinstance(parameter, ast.arg):
            return
        function = self._script.parent[self._script.parent[parameter]]
        if not isinstance(function, ast.FunctionDef) or parameter not in function.args.args:
            return
        position = function.args.args.index(parameter)
        for call in self._calls.get(function.name, ()):
            yield from call.args[position : position + 1]
            yield from (given.value for given in call.keywords if given.arg == parameter.arg)

    @cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        found = defaultdict(list)
        for call in self._script.all(ast.Call):
            if isinstance(call.func, ast.Name):
                found[callee(call)].append(call)
        return found


def _root(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""

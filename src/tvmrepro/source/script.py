"""A parsed script, and what each of its names stands for."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, cast

from tvmrepro.source.tree import Definition, Tree, bound_name

ROOTS = ("tvm", "tvm_ffi", "topi")

ImportStatement = ast.Import | ast.ImportFrom
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TVMSCRIPT = ("ir_module", "function", "prim_func", "macro", "inline")

Variable = tuple[ast.AST, str]
"""A scope, and a name in it."""


class Binding(NamedTuple):
    """One place that gives a name its value."""

    node: ast.AST
    #: The dotted name that an import binds.
    path: str | None = None
    #: The expression that is assigned, or that the value is taken out of.
    value: ast.expr | None = None
    #: Whether the name is `value` itself and not an item of it.
    whole: bool = False


class Reference(NamedTuple):
    """An expression such as `T.block`, with `head` the full name of its `T`."""

    head: str
    path: str
    name: ast.Name
    source: ImportStatement


def is_tvm(path: str) -> bool:
    return path.partition(".")[0] in ROOTS


def imported(statement: ImportStatement, alias: ast.alias) -> str:
    """The full name of what `alias` imports."""
    if isinstance(statement, ast.Import):
        return alias.name
    return f"{'.' * statement.level}{statement.module or ''}.{alias.name}"


def parse(source: str) -> Script | None:
    try:
        return Script(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class Script(Tree):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._references: dict[ast.AST, Reference | None] = {}
        self._imports_of: dict[Variable, tuple[str, ImportStatement] | None] = {}

    def imports(self) -> list[ImportStatement]:
        return [*self.all(ast.Import), *self.all(ast.ImportFrom)]

    def imported_names(self) -> list[str]:
        return [imported(node, alias) for node in self.imports() for alias in node.names]

    def variable(self, name: str, where: ast.AST) -> Variable:
        """`name` in the scope that Python would find it in, seen from `where`."""
        scope, innermost = self._scope.get(where, where), True
        while scope is not self.tree:
            if (scope, name) in self.variables and (innermost or type(scope) is not ast.ClassDef):
                break
            scope, innermost = self._scope[scope], False
        return scope, name

    def bindings(self, name: str, where: ast.AST) -> list[Binding]:
        return self.variables.get(self.variable(name, where), [])

    def reference(self, node: ast.AST) -> Reference | None:
        """What a dotted expression names, if it starts at an import from TVM."""
        if node not in self._references:
            self._references[node] = self._reference(node)
        return self._references[node]

    def path(self, node: ast.AST) -> str:
        reference = self.reference(node)
        return reference.path if reference else ""

    def references(self) -> Iterator[tuple[ast.expr, Reference]]:
        """Each longest dotted expression that reads something of TVM's."""
        for name in self.all(ast.Name):
            if isinstance(name.ctx, ast.Load) and self.reference(name):
                node: ast.expr = name
                while isinstance(parent := self.parent[node], ast.Attribute):
                    node = parent
                yield node, cast(Reference, self.reference(node))

    def in_tvmscript(self, node: ast.AST) -> bool:
        """Whether TVM's parser reads `node`, and Python never runs it."""
        return not self._scripted.isdisjoint((node, *self.ancestors(node)))

    @cached_property
    def variables(self) -> dict[Variable, list[Binding]]:
        found = defaultdict(list)
        shared = {(self._scope[node], name) for node in self.all(ast.Global) for name in node.names}

        def bind(scope: ast.AST, node: ast.AST, binding: Binding) -> None:
            if name := bound_name(node):
                found[self.tree if (scope, name) in shared else scope, name].append(binding)

        for statement in sorted(self.imports(), key=lambda node: node.lineno):
            for alias in statement.names:
                path = imported(statement, alias)
                if isinstance(statement, ast.Import) and not alias.asname:
                    path = path.partition(".")[0]
                bind(self._scope[statement], alias, Binding(statement, path))
        for target in self.all(ast.Name):
            if isinstance(target.ctx, ast.Store):
                bind(self._scope[target], target, self._assignment(target))
        for node in (*self._definitions, *self.all(ast.ExceptHandler)):
            bind(self._scope[node], node, Binding(node))
        for given in self.all(ast.arguments):
            positional = [*given.posonlyargs, *given.args]
            defaults = dict(zip(positional[::-1], given.defaults[::-1], strict=False))
            for each in filter(None, (*positional, given.vararg, *given.kwonlyargs, given.kwarg)):
                bind(self.parent[given], each, Binding(each, value=defaults.get(each)))
        return dict(found)

    @cached_property
    def _definitions(self) -> list[Definition]:
        return [
            *self.all(ast.FunctionDef),
            *self.all(ast.AsyncFunctionDef),
            *self.all(ast.ClassDef),
        ]

    @cached_property
    def _scope(self) -> dict[ast.AST, ast.AST]:
        scopes: dict[ast.AST, ast.AST] = {}
        for node, parent in self.parent.items():
            # Decorators, defaults, annotations and bases belong to the scope outside.
            inside = (
                (isinstance(node, ast.stmt) and isinstance(parent, Definition))
                or (isinstance(parent, ast.Lambda) and node is parent.body)
                or isinstance(parent, _COMPREHENSIONS)
            )
            scopes[node] = parent if inside else scopes.get(parent, parent)
        return scopes

    @cached_property
    def _scripted(self) -> set[ast.AST]:
        return {
            node for node in self._definitions if any(map(self._is_parser, node.decorator_list))
        }

    def _is_parser(self, decorator: ast.expr) -> bool:
        function = decorator.func if isinstance(decorator, ast.Call) else decorator
        if path := self.path(function):
            return path.startswith("tvm.script.")
        # `T` may come from a star import or a feature test, but `tf.function` is not TVM's.
        words = ast.unparse(function).split(".")
        paths = [binding.path for binding in self.bindings(words[0], function) if binding.path]
        return words[-1] in _TVMSCRIPT and all(map(is_tvm, paths))

    def _reference(self, node: ast.AST) -> Reference | None:
        if isinstance(node, ast.Attribute):
            base = self.reference(node.value)
            return base and base._replace(path=f"{base.path}.{node.attr}")
        if not isinstance(node, ast.Name):
            return None
        variable = self.variable(node.id, node)
        if variable not in self._imports_of:
            self._imports_of[variable] = None  # Ends a cycle such as `a = a.b`.
            self._imports_of[variable] = self._import_of(variable)
        found = self._imports_of[variable]
        return found and Reference(found[0], found[0], node, found[1])

    def _import_of(self, variable: Variable) -> tuple[str, ImportStatement] | None:
        found = []
        for binding in self.variables.get(variable, ()):
            if binding.path and is_tvm(binding.path):
                found.append((binding.path, cast(ImportStatement, binding.node)))
            elif binding.whole and binding.value and (alias := self.reference(binding.value)):
                found.append((alias.path, alias.source))
            else:
                return None
        return found[0] if found else None

    def _assignment(self, target: ast.Name) -> Binding:
        for node in self.ancestors(target):
            if isinstance(node, (ast.Assign, ast.AnnAssign, ast.NamedExpr)):
                return Binding(target, value=node.value, whole=self.parent[target] is node)
            if isinstance(node, (ast.For, ast.comprehension)):
                return Binding(target, value=node.iter)
            if isinstance(node, ast.withitem):
                return Binding(target, value=node.context_expr)
            if isinstance(node, ast.stmt):
                break
        return Binding(target)

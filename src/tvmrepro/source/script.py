"""A parsed script, and what each of its names stands for."""

from __future__ import annotations

import ast
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar, cast

ROOTS = ("tvm", "tvm_ffi", "topi")

Node = TypeVar("Node", bound=ast.AST)
ImportStatement = ast.Import | ast.ImportFrom
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_FILE_NAME = "<script to port>"
# In some Python 3.11 releases, two threads in `ast.parse` corrupt its recursion count.
_PARSING = threading.Lock()
# A stray escape in a string is for the script's own run to warn about.
warnings.filterwarnings("ignore", module=_FILE_NAME)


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


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        with _PARSING:
            self.tree = ast.parse(source, _FILE_NAME)
        self.parent: dict[ast.AST, ast.AST] = {}
        self._scope: dict[ast.AST, ast.AST] = {}
        self._nodes: dict[type, list[ast.AST]] = defaultdict(list)
        self._bindings: dict[tuple[ast.AST, str], list[Binding]] = defaultdict(list)
        self._references: dict[ast.AST, Reference | None] = {}
        self._index()
        self._bind()

    def all(self, kind: type[Node]) -> list[Node]:
        return cast("list[Node]", self._nodes.get(kind, []))

    def imports(self) -> list[ImportStatement]:
        return [*self.all(ast.Import), *self.all(ast.ImportFrom)]

    def imported_names(self) -> list[str]:
        return [imported(node, alias) for node in self.imports() for alias in node.names]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def bindings(self, name: str, where: ast.AST) -> list[Binding]:
        """The bindings of `name` in the scope that Python would find it in, seen from `where`."""
        scope: ast.AST | None = self._scope.get(where, where)
        innermost = True
        while scope is not None:
            found = self._bindings.get((scope, name))
            if found and (innermost or not isinstance(scope, ast.ClassDef)):
                return found
            scope, innermost = self._scope.get(scope), False
        return []

    def reference(self, node: ast.AST) -> Reference | None:
        """What a dotted expression names, if it starts at an import from TVM."""
        if node not in self._references:
            self._references[node] = None  # Ends a cycle such as `a = a.b`.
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

    def call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.parent[node]
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def _reference(self, node: ast.AST) -> Reference | None:
        if isinstance(node, ast.Attribute):
            base = self.reference(node.value)
            return base and base._replace(path=f"{base.path}.{node.attr}")
        if not isinstance(node, ast.Name):
            return None
        found = []
        for binding in self.bindings(node.id, node):
            if binding.path and is_tvm(binding.path):
                source = cast(ImportStatement, binding.node)
                found.append(Reference(binding.path, binding.path, node, source))
            elif binding.whole and binding.value and (alias := self.reference(binding.value)):
                found.append(Reference(alias.path, alias.path, node, alias.source))
            else:
                return None
        return found[0] if found else None

    def _index(self) -> None:
        pending: list[tuple[ast.AST, ast.AST]] = [(self.tree, self.tree)]
        while pending:
            node, scope = pending.pop()
            self._nodes[type(node)].append(node)
            # Decorators, defaults, annotations and bases belong to the scope outside.
            inside: set[ast.AST] = set()
            if isinstance(node, ast.Lambda):
                inside = {node.body}
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                inside = set(node.body)
            elif isinstance(node, _COMPREHENSIONS):
                inside = set(ast.iter_child_nodes(node))
            for child in reversed(list(ast.iter_child_nodes(node))):
                if not isinstance(child, ast.expr_context):
                    self.parent[child] = node
                    self._scope[child] = node if child in inside else scope
                    pending.append((child, self._scope[child]))

    def _bind(self) -> None:
        shared = {(self._scope[node], name) for node in self.all(ast.Global) for name in node.names}

        def bind(scope: ast.AST, name: str, binding: Binding) -> None:
            self._bindings[self.tree if (scope, name) in shared else scope, name].append(binding)

        for statement in sorted(self.imports(), key=lambda node: node.lineno):
            for alias in statement.names:
                path = imported(statement, alias)
                if isinstance(statement, ast.Import) and not alias.asname:
                    name = path = path.partition(".")[0]
                else:
                    name = alias.asname or alias.name
                bind(self._scope[statement], name, Binding(statement, path))
        for target in self.all(ast.Name):
            if isinstance(target.ctx, ast.Store):
                bind(self._scope[target], target.id, self._assignment(target))
        for kind in (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler):
            for node in self._nodes[kind]:
                bind(self._scope[node], getattr(node, "name", None) or "", Binding(node))
        for parameter in self.all(ast.arg):
            function = next(n for n in self.ancestors(parameter) if isinstance(n, _FUNCTIONS))
            positional = [*function.args.posonlyargs, *function.args.args]
            defaults = dict(zip(positional[::-1], function.args.defaults[::-1], strict=False))
            bind(function, parameter.arg, Binding(parameter, value=defaults.get(parameter)))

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

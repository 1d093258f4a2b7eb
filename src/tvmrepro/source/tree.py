"""A script's text and syntax tree: its nodes by kind and by place. Each index is built on use."""

from __future__ import annotations

import ast
import gc
import itertools
import threading
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, cast

Node = TypeVar("Node", bound=ast.AST)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Located = ast.stmt | ast.expr | ast.arg | ast.keyword | ast.alias

# One such node serves the whole tree, so it has no parent.
_SHARED = (ast.expr_context, ast.operator, ast.cmpop, ast.unaryop, ast.boolop)
_FILE_NAME = "<script>"
# In some Python 3.11 releases, two threads in `ast.parse` corrupt its recursion count.
_PARSING = threading.Lock()
# A stray escape in a string is for the script's own run to warn about.
warnings.filterwarnings("ignore", module=_FILE_NAME)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A tree has no cycles, but each long one would set off a search of the whole heap for some."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def syntax_tree(source: str) -> ast.Module:
    """`ast.parse`, for any thread, and without warnings."""
    with _PARSING, _collector_paused():
        return ast.parse(source, _FILE_NAME)  # noqa: TID251


@dataclass(frozen=True)
class Span:
    """Bytes of the script. As part of a replacement, they are copied with their own edits."""

    start: int
    end: int
    dedent: int = 0


class Tree:
    def __init__(self, source: str) -> None:
        """Raises `SyntaxError`."""
        self.source = source
        self.tree = syntax_tree(source)

    @cached_property
    def data(self) -> bytes:
        """What spans index, because `ast` counts columns in bytes."""
        return self.source.encode()

    @cached_property
    def lines(self) -> list[str]:
        return self.source.replace("\r\n", "\n").replace("\r", "\n").split("\n")

    @cached_property
    def parent(self) -> dict[ast.AST, ast.AST]:
        """In the order of `nodes`."""
        found = {}
        pending: list[tuple[ast.AST, ast.AST]] = [(self.tree, self.tree)]
        while pending:
            node, above = pending.pop()
            found[node] = above
            children = [
                (child, node)
                for child in ast.iter_child_nodes(node)
                if not isinstance(child, _SHARED)
            ]
            pending += reversed(children)
        del found[self.tree]
        return found

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Each before those inside it, and statements in the order of the text."""
        return [self.tree, *self.parent]

    def all(self, kind: type[Node]) -> list[Node]:
        return cast("list[Node]", self._by_kind.get(kind, []))

    @cached_property
    def blocks(self) -> list[list[ast.stmt]]:
        """Every list of statements, outer ones first."""
        holders = (n for n in self.nodes if not isinstance(n, ast.expr) and hasattr(n, "body"))
        fields = (getattr(n, f, None) for n in holders for f in ("body", "orelse", "finalbody"))
        return [block for block in fields if block]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Last first, so that a use comes before its definition, and outer before inner."""
        found = (node for block in self.blocks for node in block)
        return sorted(found, key=lambda node: (-self.span(node).end, self.span(node).start))

    @cached_property
    def loads(self) -> dict[str, list[ast.Name]]:
        """The reads of each name, in any scope, in the order of the text."""
        found = defaultdict(list)
        for node in sorted(self.all(ast.Name), key=lambda name: (name.lineno, name.col_offset)):
            if not isinstance(node.ctx, ast.Store):
                found[node.id].append(node)
        return dict(found)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.parent[node]
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def span(self, node: Located) -> Span:
        """A definition starts at its first decorator."""
        start = self.line_start(node.lineno) + node.col_offset
        if decorators := getattr(node, "decorator_list", None):
            start = self.data.rindex(b"@", 0, self.span(decorators[0]).start)
        assert node.end_lineno is not None and node.end_col_offset is not None
        return Span(start, self.line_start(node.end_lineno) + node.end_col_offset)

    def line_start(self, line: int) -> int:
        return self._line_starts[line - 1]

    def line_end(self, line: int) -> int:
        return self.line_start(line) + len(self.lines[line - 1].encode())

    def line_at(self, position: int) -> int:
        return bisect_right(self._line_starts, position)

    def column(self, line: int, offset: int) -> int:
        """In characters, for one of `ast`'s in bytes."""
        text = self.lines[line - 1]
        return offset if text.isascii() else len(text.encode()[:offset].decode())

    def text_of(self, node: Located) -> str:
        span = self.span(node)
        return self.data[span.start : span.end].decode()

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.data.splitlines(keepends=True)))]

    @cached_property
    def _by_kind(self) -> dict[type, list[ast.AST]]:
        found = defaultdict(list)
        for node in self.nodes:
            found[type(node)].append(node)
        return found


def bound_name(node: ast.AST) -> str | None:
    """The name that this very node binds."""
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, Definition | ast.ExceptHandler) else None


def bound_names(root: ast.AST) -> list[str]:
    """Every name that `root` binds, in any scope, once for each time."""
    return list(filter(None, map(bound_name, ast.walk(root))))


def assigned(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The name and value of `name = value`."""
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = statement.targets[0]
    elif isinstance(statement, ast.AnnAssign):
        target = statement.target
    else:
        return None
    return (
        (target.id, statement.value) if isinstance(target, ast.Name) and statement.value else None
    )


def callee(node: ast.AST) -> str:
    """The last name of what a call or a call statement calls: `add` for `R.add(a, b)`."""
    call = node.value if isinstance(node, ast.Expr) else node
    function = call.func if isinstance(call, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def is_tested_for_none(tree: Tree, node: ast.expr) -> bool:
    """As in `node is None` and `node != None`."""
    test = tree.parent[node]
    other = test.comparators[0] if isinstance(test, ast.Compare) else None
    return isinstance(other, ast.Constant) and other.value is None

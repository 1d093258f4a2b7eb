"""A script's text and syntax tree, and edits that leave the rest of the text as it was written."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Located = ast.stmt | ast.expr | ast.arg | ast.keyword | ast.alias

_TVMSCRIPT = re.compile(r"\b(ir_module|function|prim_func|macro|inline)\b")


@dataclass(frozen=True)
class Span:
    """Bytes of the script. As part of a replacement, they are copied with their own edits."""

    start: int
    end: int
    dedent: int = 0


@dataclass(frozen=True)
class Edit:
    span: Span
    replacement: tuple[str | Span, ...]


Change = tuple[Edit, ...]
"""Edits that only make sense together. Any set of changes can be applied at once."""


class Source:
    def __init__(self, text: str) -> None:
        """Raises `SyntaxError`."""
        self.text = text
        self.data = text.encode()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(text)
        lengths = (len(line) + 1 for line in self.data.split(b"\n"))
        self._line_starts = [0, *itertools.accumulate(lengths)]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def blocks(self) -> list[list[ast.stmt]]:
        """Every list of statements, outer ones first."""
        fields = (getattr(n, f, None) for n in self.nodes for f in ("body", "orelse", "finalbody"))
        return [block for block in fields if isinstance(block, list) and block]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Last first, so that a use comes before its definition, and outer before inner."""
        found = (node for node in self.nodes if isinstance(node, ast.stmt))
        return sorted(found, key=lambda node: (-self.span(node).end, self.span(node).start))

    @cached_property
    def loads(self) -> dict[str, list[ast.Name]]:
        found = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                found[node.id].append(node)
        return dict(found)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def in_tvmscript(self, node: ast.AST) -> bool:
        return any(
            _TVMSCRIPT.search(ast.unparse(decorator))
            for each in (node, *self.ancestors(node))
            for decorator in getattr(each, "decorator_list", ())
        )

    def span(self, node: Located) -> Span:
        start = self._line_starts[node.lineno - 1] + node.col_offset
        if decorators := getattr(node, "decorator_list", None):
            start = self.data.rindex(b"@", 0, self.span(decorators[0]).start)
        assert node.end_lineno is not None and node.end_col_offset is not None
        return Span(start, self._line_starts[node.end_lineno - 1] + node.end_col_offset)

    def line_end(self, line: int) -> int:
        return self._line_starts[line] - 1

    def text_of(self, node: Located) -> str:
        span = self.span(node)
        return self.data[span.start : span.end].decode()

    def replace(self, node: Located, *replacement: str | Span) -> Edit:
        return Edit(self.span(node), replacement)

    def substitute(self, node: ast.expr, value: ast.expr) -> Edit:
        """Put `value` in the place of `node`, in brackets where it could need them."""
        closed = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List)
        parent = self.parents[node]
        free = isinstance(parent, (ast.stmt, ast.keyword)) or node in getattr(parent, "args", ())
        text = self.text_of(value)
        bracketed = isinstance(value, ast.Tuple) and text[0] + text[-1] == "()"
        simple = free and not isinstance(value, ast.Tuple) and "\n" not in text
        if isinstance(value, closed) or bracketed or simple:
            return self.replace(node, self.span(value))
        return self.replace(node, "(", self.span(value), ")")

    def edited(self, edits: Iterable[Edit]) -> str:
        """Of two edits that overlap, the first or outer one wins."""
        ordered = sorted(edits, key=lambda edit: (edit.span.start, -edit.span.end))
        return self._render(Span(0, len(self.data)), ordered).decode()

    def _render(self, span: Span, edits: list[Edit]) -> bytes:
        pieces, position = [], span.start
        for edit in edits:
            if position <= edit.span.start and edit.span.end <= span.end:
                pieces.append(self.data[position : edit.span.start])
                for part in edit.replacement:
                    if isinstance(part, str):
                        pieces.append(part.encode())
                    else:
                        pieces.append(self._render(part, [e for e in edits if e is not edit]))
                position = edit.span.end
        pieces.append(self.data[position : span.end])
        return re.sub(rb"\n[ \t]{0,%d}" % span.dedent, b"\n", b"".join(pieces))


def parse(text: str) -> Source | None:
    try:
        return Source(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def bound_names(root: ast.AST) -> list[str]:
    """Every name that `root` binds, in any scope, once for each time."""
    names = []
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.append(node.arg)
        elif isinstance(node, Definition | ast.ExceptHandler) and node.name:
            names.append(node.name)
    return names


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

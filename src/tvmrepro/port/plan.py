"""The edits that the rules decide on, before any text changes."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import Literal, NamedTuple

from tvmrepro.port.dialect import Dialect, is_within
from tvmrepro.port.guards import guarded_nodes
from tvmrepro.port.model import Rewrite
from tvmrepro.port.table import Shim
from tvmrepro.source.script import ImportStatement, Script, imported, is_tvm

Span = tuple[int, int, int, int]
Action = Literal[
    "replace",  # the expression's new code, in which ITSELF and RECEIVER stand for old parts
    "rename",  # the attribute's new name
    "keyword",  # the old keyword, or an argument's position; then the new keyword, or "" to drop it
    "argument",  # a keyword argument to add to the call
    "extend",  # an argument's position, then items to add to that tuple
    "parameter",  # the parameter that takes this one's place
    "uncall",  # nothing: the call gives way to its function
    "annotate",  # the assignment's new annotation
    "import",  # the statements that take this import's place
    "append",  # a statement to add on this import's line
]
ITSELF = "__itself__"
RECEIVER = "__receiver__"


class NodeEdit(NamedTuple):
    span: Span
    action: Action
    arguments: tuple[str, ...]
    rewrite: Rewrite


class EditPlan:
    def __init__(self, script: Script, dialect: Dialect) -> None:
        self.script = script
        self.dialect = dialect
        self.guarded = guarded_nodes(script)
        self.edits: list[NodeEdit] = []
        #: Names that a rule has given a successor which the table alone would not choose.
        self.chosen: dict[ast.AST, str | Shim] = {}
        self._appended: set[tuple[ast.AST, str]] = set()

    def edit(
        self,
        node: ast.expr | ast.stmt | ast.arg,
        action: Action,
        *arguments: str,
        old: str,
        new: str,
        line: int | None = None,
    ) -> None:
        first, last = node.lineno, node.end_lineno or node.lineno
        start, end = self._column(first, node.col_offset), self._column(last, node.end_col_offset)
        rewrite = Rewrite(line or first, old, new)
        self.edits.append(NodeEdit((first, start, last, end), action, arguments, rewrite))

    def uses(self, name: str) -> bool:
        """Whether the script, outside its feature tests, counts on `name` or something in it."""
        return any(is_within(path, name) for path in self._used)

    def require(self, module: str, use: ast.expr | ast.stmt, source: ImportStatement) -> None:
        """See to it that `module` is imported, and its first part bound, by the time of `use`."""
        anchor = self._anchor(use, source)
        root = module.partition(".")[0]
        earlier = [
            (statement, alias)
            for statement in self.script.imports()
            for alias in statement.names
            if statement is anchor
            or (
                self.script.parent[statement] is self.script.tree
                and statement.lineno < anchor.lineno
            )
        ]
        bound = any(
            isinstance(statement, ast.Import) and not alias.asname and is_within(alias.name, root)
            for statement, alias in earlier
        )
        loaded = module == root or any(
            is_within(self.dialect.spell(imported(*pair)), module) for pair in earlier
        )
        if not (bound and loaded):
            self._append(anchor, f"import {module}")

    def define(
        self, name: str, shim: Shim, use: ast.expr | ast.stmt, source: ImportStatement
    ) -> str:
        """Give `shim` a name of its own, on the line of an import, and return that name."""
        for module in shim.imports.split():
            self.require(module, use, source)
        name = f"_{name}"
        while re.search(rf"\b{name}\b", self.script.source):
            name += "_"
        self._append(self._anchor(use, source), f"{name} = {shim.code}")
        return name

    def _append(self, anchor: ImportStatement, statement: str) -> None:
        if (anchor, statement) not in self._appended:
            self._appended.add((anchor, statement))
            self.edit(anchor, "append", statement, old="", new=statement)

    def _anchor(self, use: ast.expr | ast.stmt, source: ImportStatement) -> ImportStatement:
        head = self.last_leading_import
        return head if head and head.lineno < use.lineno else source

    @cached_property
    def last_leading_import(self) -> ImportStatement | None:
        """The end of the first run of top-level imports that takes in one from TVM."""
        last = None
        for statement in self.script.tree.body:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                if last or any(is_tvm(imported(statement, alias)) for alias in statement.names):
                    last = statement
            elif last:
                break
        return last

    @cached_property
    def _used(self) -> set[str]:
        return {
            reference.path
            for node, reference in self.script.references()
            if node not in self.guarded and reference.source not in self.guarded
        }

    def _column(self, line: int, offset: int | None) -> int:
        # `ast` counts bytes, LibCST characters.
        return len(self.script.lines[line - 1].encode()[:offset].decode(errors="ignore"))

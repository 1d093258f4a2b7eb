"""The edits that the rules decide on, before any text changes."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import Literal, NamedTuple

from tvmrepro.port.dialect import Dialect, prefixes
from tvmrepro.port.guards import guarded_nodes
from tvmrepro.port.model import Rewrite
from tvmrepro.port.origin import Origins
from tvmrepro.port.table import Shim
from tvmrepro.source.script import ImportStatement, Script, Variable, imported, is_tvm
from tvmrepro.source.tree import callee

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
        self.origins = Origins(script)
        self.edits: list[NodeEdit] = []
        #: Names that a rule has given a successor which the table alone would not choose.
        self.chosen: dict[ast.AST, str | Shim] = {}
        self._free: dict[Variable, bool] = {}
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
        start = self.script.column(first, node.col_offset)
        end = self.script.column(last, node.end_col_offset or 0)
        rewrite = Rewrite(line or first, old, new)
        self.edits.append(NodeEdit((first, start, last, end), action, arguments, rewrite))

    def uses(self, name: str) -> bool:
        """Whether the script, outside its feature tests, counts on `name` or something in it."""
        return name in self._used

    def imports(self, name: str) -> bool:
        """Whether the script imports `name` or something in it."""
        return name in self._imported

    def is_free(self, root: str, use: ast.AST) -> bool:
        """Whether `root`, at `use`, can mean nothing but the package of that name."""
        variable = self.script.variable(root, use)
        if variable not in self._free:
            self._free[variable] = all(b.path == root for b in self.script.bindings(root, use))
        return self._free[variable]

    def require(self, module: str, use: ast.expr | ast.stmt, source: ImportStatement) -> None:
        """See to it that `module` is imported, and its first part bound, by the time of `use`."""
        anchor = self._anchor(use, source)
        root = module.partition(".")[0]
        needed = {("binds", root), ("loads", module)} - {("loads", root)}
        if any(
            self._first_provided.get(each, anchor.lineno) >= anchor.lineno
            for each in needed - self._provided_by(anchor)
        ):
            self._append(anchor, f"import {module}")

    def define(
        self, name: str, shim: Shim, use: ast.expr | ast.stmt, source: ImportStatement
    ) -> str:
        """Give `shim` a name of its own, on the line of an import, and return that name."""
        for module in shim.imports.split():
            self.require(module, use, source)
        name = f"_{name}"
        while name in self.words:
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
    def inspected(self) -> set[ast.expr]:
        """The values whose class, identity or `.value` the script looks at. No stand-in will do."""
        reads = self.script.all(ast.Attribute)
        looked_at = [node.value for node in reads if node.attr in ("value", "same_as")]
        for call in self.script.all(ast.Call):
            looked_at += call.args[:1] if callee(call) in ("isinstance", "type") else ()
        return set(self.origins.values(*looked_at))

    @cached_property
    def _used(self) -> set[str]:
        return {
            prefix
            for node, reference in self.script.references()
            if node not in self.guarded and reference.source not in self.guarded
            for prefix in prefixes(reference.path)
        }

    @cached_property
    def _imported(self) -> set[str]:
        return {prefix for name in self.script.imported_names() for prefix in prefixes(name)}

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.script.source))

    def _provided_by(self, statement: ImportStatement) -> set[tuple[str, str]]:
        """The roots that it binds, and the modules that it loads once it is ported."""
        found = set()
        for alias in statement.names:
            if isinstance(statement, ast.Import) and not alias.asname:
                found.add(("binds", alias.name.partition(".")[0]))
            spelled = self.dialect.spell(imported(statement, alias))
            found.update(("loads", prefix) for prefix in prefixes(spelled))
        return found

    @cached_property
    def _first_provided(self) -> dict[tuple[str, str], int]:
        """The first line at the top level that provides each."""
        return {
            provided: statement.lineno
            for statement in reversed(self.script.tree.body)
            if isinstance(statement, ImportStatement)
            for provided in self._provided_by(statement)
        }

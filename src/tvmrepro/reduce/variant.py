"""A variant of the script: tidied, measured, and with its failing statement marked."""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tvmrepro.recipe.model import header_lines
from tvmrepro.reduce.builder import Program, is_emit, uses_builder
from tvmrepro.source.editing import Change, Edit, edited, replace
from tvmrepro.source.script import Script, parse
from tvmrepro.source.tree import (
    Definition,
    Span,
    bound_name,
)

# As a comment on the failing statement, it moves with that text through every edit.
_MARK = "  # tvmrepro: it fails here"


@dataclass(frozen=True)
class Variant:
    script: Script

    @property
    def text(self) -> str:
        return self.script.source.replace(_MARK, "")

    @cached_property
    def failing(self) -> ast.stmt | None:
        return failing_statement(self.script)

    @cached_property
    def size(self) -> tuple[int, ...]:
        """Every accepted variant is smaller than the last, so a reduction ends."""
        nodes = self.script.nodes
        values = (node.value for node in self.script.all(ast.Constant))
        numbers = sum(value for value in values if isinstance(value, int))
        work = [node for node in self.script.statements if not isinstance(node, ast.Pass)]
        emitted = sum(map(is_emit, self.script.all(ast.Call)))
        return emitted, len(work), len(nodes), numbers, len(self.script.source)

    @cached_property
    def _undefined(self) -> set[str]:
        return self.script.loads.keys() - map(bound_name, self.script.nodes)

    @cached_property
    def _unused(self) -> set[str]:
        return set(Program(self.script).unused().values())

    def with_changes(self, changes: Iterable[Change]) -> Variant | None:
        """None when the result is no smaller, or is seen to be useless without running it."""
        try:
            changed = parse(edited(self.script, (edit for change in changes for edit in change)))
            if changed and uses_builder(self.script):
                changed = self._without_orphans(changed)
        except RecursionError:
            return None
        if changed is None or (tidy := _without_needless_lines(changed)) is None:
            return None
        variant = Variant(tidy)
        lost = self.failing is not None and variant.failing is None
        return (
            None
            if lost or variant._undefined - self._undefined or variant.size >= self.size
            else variant
        )

    def _without_orphans(self, changed: Script) -> Script | None:
        """What a change has left unused goes with it, so whatever fails still feeds an output."""
        orphans = Program(changed).unused(spared=self._unused)
        edits = [replace(changed, each, "pass") for each in orphans]
        return parse(edited(changed, edits)) if edits else changed

    def without_comments(self) -> Variant:
        """Comments would describe code that is gone. A PEP 723 header stays."""
        script, header = self.script, header_lines(self.script.source)
        lines = script.source.split("\n")
        try:
            for token in tokenize.generate_tokens(io.StringIO(script.source).readline):
                row, column = token.start
                kept = row - 1 in header or token.string.startswith(_MARK.strip())
                if token.type == tokenize.COMMENT and not kept:
                    lines[row - 1] = lines[row - 1][:column].rstrip()
        except (tokenize.TokenError, SyntaxError):
            return self
        bare = parse("\n".join(lines))
        tidy = bare and _without_needless_lines(bare)
        return Variant(tidy) if tidy else self


def failing_statement(script: Script) -> ast.stmt | None:
    """The statement that must go on failing. None when that was not a simple statement."""
    before, found, _ = script.source.partition(_MARK)
    return _simple_statement_at(script, before.count("\n") + 1) if found else None


def first_variant(script: Script, failing_line: int | None) -> Variant:
    statement = _simple_statement_at(script, failing_line) if failing_line else None
    if statement is None or _MARK in script.source:
        return Variant(script)
    end = script.span(statement).end
    rest = script.data[end : script.line_end(statement.end_lineno or 0)]
    end += len(rest.partition(b"#")[0].rstrip())
    line_end = script.line_end(statement.end_lineno or 0)
    marked = parse(edited(script, [Edit(Span(end, line_end), (_MARK,))]))
    same = marked is not None and ast.dump(marked.tree) == ast.dump(script.tree)
    return Variant(marked if marked and same else script)


def _simple_statement_at(script: Script, line: int) -> ast.stmt | None:
    for node in script.statements:
        simple = not hasattr(node, "body") and not isinstance(node, ast.Pass)
        if simple and node.lineno <= line <= (node.end_lineno or 0):
            return node
    return None


def _without_needless_lines(script: Script) -> Script | None:
    """No `pass` that a block can do without, and blank lines only round top-level definitions."""
    lines = script.source.split("\n")
    dropped, in_strings, spaced = set(), set[int](), set()
    for block in script.blocks:
        passes = [node.lineno for node in block if isinstance(node, ast.Pass)]
        needed = len(passes) == len(block) and block is not script.tree.body
        dropped |= {n for n in passes[needed:] if lines[n - 1].split("#")[0].strip() == "pass"}
    for node in script.nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            in_strings.update(range(node.lineno + 1, node.end_lineno or 0))
    previous: ast.stmt | None = None
    for top in (each for each in script.tree.body if each.lineno not in dropped):
        if previous and (isinstance(top, Definition) or isinstance(previous, Definition)):
            spaced.add(script.line_at(script.span(top).start))
        previous = top
    kept = []
    for number, line in enumerate(lines, 1):
        if number in in_strings or (line.strip() and number not in dropped):
            kept += ["", line] if number in spaced else [line]
    text = "\n".join(kept) + "\n"
    return script if text == script.source else parse(text)

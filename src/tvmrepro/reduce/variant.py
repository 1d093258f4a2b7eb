"""A candidate script: tidied, measured, and with the statement that fails kept track of."""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tvmrepro.recipe.model import header_lines
from tvmrepro.source.editing import Change, Definition, Edit, Source, Span, bound_names, parse

# As a comment on the failing statement, it moves with that text through every edit.
_MARK = "  # tvmrepro: it fails here"


@dataclass(frozen=True)
class Variant:
    source: Source

    @property
    def text(self) -> str:
        return self.source.text.replace(_MARK, "")

    @cached_property
    def failing(self) -> ast.stmt | None:
        """The statement that must go on failing. None when that was not a simple statement."""
        before, found, _ = self.source.text.partition(_MARK)
        return _simple_statement_at(self.source, before.count("\n") + 1) if found else None

    @cached_property
    def size(self) -> tuple[int, ...]:
        """Every accepted variant is smaller than the last, so a reduction ends."""
        nodes = self.source.nodes
        values = (node.value for node in nodes if isinstance(node, ast.Constant))
        numbers = sum(value for value in values if isinstance(value, int))
        work = [node for node in self.source.statements if not isinstance(node, ast.Pass)]
        return len(work), len(nodes), numbers, len(self.source.text)

    @cached_property
    def _undefined(self) -> set[str]:
        return self.source.loads.keys() - bound_names(self.source.tree)

    def with_changes(self, changes: Iterable[Change]) -> Variant | None:
        """None when the result is no smaller, or is seen to be useless without running it."""
        try:
            edited = parse(self.source.edited(edit for change in changes for edit in change))
        except RecursionError:
            return None
        if edited is None or (tidy := _without_needless_lines(edited)) is None:
            return None
        variant = Variant(tidy)
        lost = self.failing is not None and variant.failing is None
        return (
            None
            if lost or variant._undefined - self._undefined or variant.size >= self.size
            else variant
        )

    def without_comments(self) -> Variant:
        """Comments would describe code that is gone. A PEP 723 header stays."""
        source, header = self.source, header_lines(self.source.text)
        lines = source.text.split("\n")
        try:
            for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
                row, column = token.start
                kept = row - 1 in header or token.string.startswith(_MARK.strip())
                if token.type == tokenize.COMMENT and not kept:
                    lines[row - 1] = lines[row - 1][:column].rstrip()
        except (tokenize.TokenError, SyntaxError):
            return self
        bare = parse("\n".join(lines))
        tidy = bare and _without_needless_lines(bare)
        return Variant(tidy) if tidy else self


def first_variant(source: Source, failing_line: int | None) -> Variant:
    statement = _simple_statement_at(source, failing_line) if failing_line else None
    if statement is None or _MARK in source.text:
        return Variant(source)
    end = source.span(statement).end
    rest = source.data[end : source.line_end(statement.end_lineno or 0)]
    end += len(rest.partition(b"#")[0].rstrip())
    line_end = source.line_end(statement.end_lineno or 0)
    marked = parse(source.edited([Edit(Span(end, line_end), (_MARK,))]))
    same = marked is not None and ast.dump(marked.tree) == ast.dump(source.tree)
    return Variant(marked if marked and same else source)


def _simple_statement_at(source: Source, line: int) -> ast.stmt | None:
    for node in source.statements:
        simple = not hasattr(node, "body") and not isinstance(node, ast.Pass)
        if simple and node.lineno <= line <= (node.end_lineno or 0):
            return node
    return None


def _without_needless_lines(source: Source) -> Source | None:
    """No `pass` that a block can do without, and blank lines only round top-level definitions."""
    lines = source.text.split("\n")
    dropped, in_strings, spaced = set(), set[int](), set()
    for block in source.blocks:
        passes = [node.lineno for node in block if isinstance(node, ast.Pass)]
        needed = len(passes) == len(block) and block is not source.tree.body
        dropped |= {n for n in passes[needed:] if lines[n - 1].split("#")[0].strip() == "pass"}
    for node in source.nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            in_strings.update(range(node.lineno + 1, node.end_lineno or 0))
    previous: ast.stmt | None = None
    for top in (each for each in source.tree.body if each.lineno not in dropped):
        if previous and (isinstance(top, Definition) or isinstance(previous, Definition)):
            spaced.add(source.data.count(b"\n", 0, source.span(top).start) + 1)
        previous = top
    kept = []
    for number, line in enumerate(lines, 1):
        if number in in_strings or (line.strip() and number not in dropped):
            kept += ["", line] if number in spaced else [line]
    text = "\n".join(kept) + "\n"
    return source if text == source.text else parse(text)

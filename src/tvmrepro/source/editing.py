"""Edits that leave the rest of a script's text as it was written."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from tvmrepro.source.tree import Located, Span, Tree


@dataclass(frozen=True)
class Edit:
    span: Span
    replacement: tuple[str | Span, ...]


Change = tuple[Edit, ...]
"""Edits that only make sense together. Any set of changes can be applied at once."""


def replace(script: Tree, node: Located, *replacement: str | Span) -> Edit:
    return Edit(script.span(node), replacement)


def substitute(script: Tree, node: ast.expr, value: ast.expr) -> Edit:
    """Put `value` in the place of `node`, in brackets where it could need them."""
    closed = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List)
    if isinstance(value, closed):
        return replace(script, node, script.span(value))
    parent = script.parent[node]
    free = isinstance(parent, (ast.stmt, ast.keyword)) or (
        isinstance(parent, ast.Call) and parent.func is not node
    )
    text = script.text_of(value)
    bracketed = isinstance(value, ast.Tuple) and text[0] + text[-1] == "()"
    if bracketed or (free and not isinstance(value, ast.Tuple) and "\n" not in text):
        return replace(script, node, script.span(value))
    return replace(script, node, "(", script.span(value), ")")


def edited(script: Tree, edits: Iterable[Edit]) -> str:
    """An insertion comes before what starts there. Of two that overlap, the first or outer wins."""
    ordered = sorted(edits, key=lambda e: (e.span.start, e.span.start < e.span.end, -e.span.end))
    starts = [edit.span.start for edit in ordered]
    under_way: set[int] = set()

    def render(span: Span) -> bytes:
        pieces, position = [], span.start
        index = bisect_left(starts, position)
        while index < len(ordered) and starts[index] <= span.end:
            edit = ordered[index]
            if edit.span.end <= span.end and index not in under_way:
                pieces.append(script.data[position : edit.span.start])
                under_way.add(index)
                for part in edit.replacement:
                    pieces.append(part.encode() if isinstance(part, str) else render(part))
                under_way.remove(index)
                position = edit.span.end
            index = bisect_left(starts, position, index + 1)
        pieces.append(script.data[position : span.end])
        text = b"".join(pieces)
        return re.sub(rb"\n[ \t]{0,%d}" % span.dedent, b"\n", text) if span.dedent else text

    return render(Span(0, len(script.data))).decode()

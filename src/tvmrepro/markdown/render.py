"""Blocks as Markdown that is fit to publish."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

from tvmrepro import blocks
from tvmrepro.blocks import Block, Inline
from tvmrepro.markdown.escaping import code, excerpt, fence, prose
from tvmrepro.text import printable

if TYPE_CHECKING:
    from tvmrepro.markdown.redact import Redactor

_COMMIT = re.compile(r"[0-9a-f]{9,40}")
_PLAIN_URL = re.compile(r"https?://[\w.-]+(?:/[\w./#=?%-]{0,300})?", re.ASCII)


class Markdown:
    def __init__(self, redactor: Redactor | None) -> None:
        """Only text that is public already can do without a redactor."""
        self._redact = redactor.text if redactor else printable
        self._redact_code = redactor.script if redactor else printable

    def page(self, content: Iterable[Block]) -> str:
        return self._blocks(content) + "\n"

    def can_link(self, url: str) -> bool:
        """Whether it can be shown whole, as it is."""
        return _PLAIN_URL.fullmatch(url) is not None and self._redact(url) == url

    def inline(self, part: Inline) -> str:
        match part:
            case str():
                return part
            case tuple():
                return "".join(map(self.inline, part))
            case blocks.Strong(text):
                return f"**{text}**"
            case blocks.Status(word):
                return word
            case blocks.Link(target, ""):
                return f"<{target}>" if self.can_link(target) else ""
            case blocks.Link(target, text):
                url = quote(self._redact(target), safe=":/?#&=%+@,;")
                return f"[{prose(self._redact(text))}]({url})"
            case blocks.FileLink(path, text):
                return f"[{prose(text)}]({quote(path)})"
            case _:
                return self._foreign(part)

    def _foreign(self, part: blocks.Foreign) -> str:
        if isinstance(part, blocks.Revision) and _COMMIT.fullmatch(part.text):
            return part.text
        text = part.shown(self._redact)
        if isinstance(part, blocks.Code | blocks.Revision):
            return code(text)
        escaped = prose(text)
        is_cluttered = "\\" in escaped or "&#" in escaped
        return code(text) if isinstance(part, blocks.Value) and is_cluttered else escaped

    def _blocks(self, content: Iterable[Block]) -> str:
        return "\n\n".join(filter(None, map(self._block, content)))

    def _block(self, block: Block) -> str:
        match block:
            case blocks.Paragraph():
                return self.inline(block.parts).strip()
            case blocks.Heading(text, level):
                return f"{'#' * level} {self.inline(text)}"
            case blocks.Bullets(items):
                return "\n".join(f"- {self.inline(item)}" for item in items)
            case blocks.Table():
                return self._table(block)
            case blocks.Listing(text, room, language):
                redact = self._redact_code if isinstance(block, blocks.Snippet) else self._redact
                text = redact(text)
                return fence(text, language) if room is None else excerpt(text, room, language)
            case blocks.Script(text):
                return fence(text, "python")
            case blocks.Folded(summary, content):
                inner = self._blocks(content)
                return inner and f"<details>\n<summary>{summary}</summary>\n\n{inner}\n\n</details>"
            case blocks.Unpublished():
                return ""

    def _table(self, table: blocks.Table) -> str:
        rows = table.rows[: table.most_rows]
        # A bar ends a cell even inside code, where nothing escapes it.
        text = "\n".join(
            f"| {' | '.join(self.inline(cell).replace('|', '¦') for cell in row)} |"
            for row in (table.headings, ["---"] * len(table.headings), *rows)
        )
        more = len(table.rows) - len(rows)
        return text + f"\n\n{more} more rows are left out." * bool(more)

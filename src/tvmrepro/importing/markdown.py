"""A post, cut into its fenced blocks and the text between them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

_TAG = re.compile(
    r"<summary\b.{0,300}?</summary>|</?(?:details|summary|pre|code|p|div|span|br|html|body)\b[^<>]{0,300}>",
    re.I,
)
_STARTS_WITH_IMPORT = re.compile(r"import \w|from [\w.]+ import ")
_LABEL = re.compile(
    r"(?i)[#* ]*((?:expected|actual|observed)(?: (?:behaviou?r|results?|output)|(?=\**:\*))"
    r"|environment|steps to reproduce|triage)[:* ]*"
)


@dataclass(frozen=True)
class Block:
    lines: tuple[str, ...]
    start: int
    """The index of its first line in the post."""
    fenced: bool
    heading: str
    """The title of its section, in lower case."""


def as_typed(text: str) -> str:
    """Without what web pages and terminals leave in pasted text, which Python refuses."""
    return re.sub(r"\x1b\[[0-9;]*m|[\u200b\x00]", "", text).replace("\u00a0", " ")


def blocks_of(text: str) -> list[Block]:
    lines = _without_html(as_typed(text).split("\n"))
    blocks: list[Block] = []
    heading, done = "", 0
    tokens = _parse(lines, with_html=False)
    # One `#` starts a comment in an unfenced script far more often than it starts a section.
    headings = {
        token.map[0]: tokens[index + 1].content.lower()
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and token.markup.startswith("##")
    }

    def between(stop: int) -> Iterator[Block]:
        nonlocal heading
        start = done
        for index in range(done, stop):
            label = _LABEL.fullmatch(lines[index][:80])
            if label or (index in headings and not _inside_code(lines, index)):
                yield Block(tuple(lines[start:index]), start, False, heading)
                heading, start = label[1].lower() if label else headings[index], index + 1
        yield Block(tuple(lines[start:stop]), start, False, heading)

    for token in tokens:
        if token.type == "fence" and token.map:
            blocks += between(token.map[0])
            content = token.content.removesuffix("\n").split("\n")
            if _STARTS_WITH_IMPORT.match(token.info.strip()):
                content.insert(0, token.info.strip())
                blocks.append(Block(tuple(content), token.map[0], True, heading))
            else:
                blocks.append(Block(tuple(content), token.map[0] + 1, True, heading))
            done = token.map[1]
    blocks += between(len(lines))
    return [block for block in blocks if any(line.strip() for line in block.lines)]


def _inside_code(lines: list[str], index: int) -> bool:
    """Whether a `## line` is a comment: the next line is an indented or a plain statement."""
    if re.search(r"(?i)repro|script|example|code|test", lines[index]):
        return False
    following = next((line for line in lines[index + 1 : index + 4] if line.strip()), "")
    return re.match(r"\s*(?:@\w+\.|def |class |[\w.]+(?: = |\())", following) is not None


def _parse(lines: list[str], *, with_html: bool) -> list[Token]:
    return MarkdownIt("commonmark", {"html": with_html}).disable("inline").parse("\n".join(lines))


def _without_html(lines: list[str]) -> list[str]:
    """Markdown hides a fence that follows `<details>` directly. Line numbers stay as they were."""
    if not any(line.lstrip().startswith("<") for line in lines):
        return lines
    for token in _parse(lines, with_html=True):
        if token.type == "html_block" and token.map:
            text = "\n".join(lines[slice(*token.map)])
            if text.lstrip().startswith("<!--"):
                hidden, _, rest = text.partition("-->")
                text = "\n" * hidden.count("\n") + rest
            escaped = re.search(r"(?i)<(?:pre|code)\b", text)
            parts = (_TAG.sub("", line) for line in text.split("\n"))
            lines[slice(*token.map)] = [html.unescape(p) if escaped else p for p in parts]
    return lines

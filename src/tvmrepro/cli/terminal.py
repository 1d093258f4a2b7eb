"""Blocks, laid out for a terminal. Nothing is redacted, and no text is taken for markup."""

from __future__ import annotations

from collections.abc import Iterable

from rich.text import Text

from tvmrepro import blocks
from tvmrepro.blocks import Block, Chart, Inline
from tvmrepro.cli import output
from tvmrepro.cli.chart import print_chart
from tvmrepro.cli.results import print_evidence

_COMMIT_LENGTH = 40


def show(content: Iterable[Block]) -> None:
    """With a blank line between blocks, unless one belongs to the paragraph before it."""
    for index, block in enumerate(_unfolded(content)):
        belongs = isinstance(block, blocks.Bullets | Chart) or (
            type(block) is blocks.Listing and block.language != "diff"
        )
        if index and not belongs:
            output.say()
        _show(block)


def _unfolded(content: Iterable[Block | Chart]) -> Iterable[Block | Chart]:
    for block in content:
        if isinstance(block, blocks.Folded | blocks.Unpublished):
            yield from _unfolded(block.content)
        elif not isinstance(block, blocks.Paragraph) or _text(block.parts):
            yield block


def _show(block: Block | Chart) -> None:
    match block:
        case blocks.Paragraph():
            output.prose(_text(block.parts))
        case blocks.Heading(text):
            output.prose((_text(text).plain, "bold"))
        case blocks.Bullets(items):
            for item in items:
                output.prose(_text(item), indent=2, hang=2)
        case blocks.Table(headings, rows, ends_in_evidence=True):
            print_evidence(headings[:-1], [list(map(_text, row)) for row in rows])
        case blocks.Table(headings, rows):
            table = output.table(*map(output.printable, headings))
            for row in rows:
                table.add_row(*map(_text, row))
            output.console().print(table)
        case blocks.Snippet(text) | blocks.Script(text):
            # Not indented, so that it can be pasted.
            output.say((text.rstrip("\n"), "cyan"))
        case blocks.Listing(text, language="diff"):
            output.diff(text)
        case blocks.Listing(text):
            for line in text.splitlines():
                output.say(f"  {line}")
        case Chart():
            print_chart(block)


def _text(part: Inline) -> Text:
    match part:
        case tuple():
            return Text().join(map(_text, part))
        case blocks.Strong(text):
            return Text(text, "bold")
        case blocks.Status(word):
            return output.verdict_text(word)
        case blocks.Link(target, text) | blocks.FileLink(target, text):
            return Text(output.printable(f"{text} ({target})" if text else target))
        case blocks.Revision(name) if len(name) >= _COMMIT_LENGTH:
            return Text(output.printable(name[:10]), "cyan")
        case blocks.Foreign():
            style = "" if isinstance(part, blocks.Prose | blocks.Value) else "cyan"
            return Text(part.shown(output.printable), style)
        case _:
            return Text(output.printable(part))

"""Cases by TVMs, as a grid that fits the terminal and can be read without colour."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from tvmrepro.cli import output

_GAP = 2
_NAMES_AT_LEAST = 20


@dataclass(frozen=True)
class Mark:
    """One kind of cell: a word, or its sign where words do not fit."""

    word: str
    sign: str
    style: str
    meaning: str


VERDICTS = {
    word: Mark(word, sign, output.VERDICT_STYLES[word], meaning)
    for word, sign, meaning in (
        ("reproduced", "X", "the bug shows"),
        ("passed", ".", "no sign of the bug"),
        ("other-failure", "!", "something else fails"),
        ("unchecked", "?", "nothing checked the result"),
        ("not-applicable", "-", "it cannot run there"),
        ("error", "E", "it could not be set up"),
    )
}


@dataclass(frozen=True)
class Cell:
    mark: Mark
    detail: str = ""
    """A few characters that are always shown, such as `2/3`."""
    note: str = ""
    """Printed below the grid, once for all the cells that have it."""


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[Cell | None]
    """One for each heading."""


def print_grid(headings: Sequence[str], rows: Sequence[Row], corner: str = "") -> None:
    """The grid, its legend, and the notes that its cells refer to."""
    cells = [cell for row in rows for cell in row.cells if cell]
    notes = dict.fromkeys(cell.note for cell in cells if cell.note)
    numbers = {note: f"[{number}]" for number, note in enumerate(notes, 1)}
    names = [_one_line(name) for name in (corner, *(row.name for row in rows))]
    words = _print_cells(list(map(_one_line, headings)), names, rows, numbers)
    marks = dict.fromkeys(cell.mark for cell in cells)
    _print_key([_explained(mark, words=words) for mark in marks])
    if numbers:
        output.say()
    for note, number in numbers.items():
        output.prose((f"{number} ", "dim"), note, hang=len(number) + 1)


def _print_cells(
    headings: list[str], names: list[str], rows: Sequence[Row], numbers: dict[str, str]
) -> bool:
    """In the fullest form that fits. Says whether that has words, rather than signs."""
    width, longest = output.console().width, max(map(cell_len, names))
    # One very long name gets a line of its own, rather than the room of every row's cells.
    usual = min(longest, max(width // 2, _NAMES_AT_LEAST))

    letters = list(map(_letter, range(len(headings))))
    for shown, words in ((headings, True), (headings, False), (letters, False)):
        table = [[Text(heading, "bold") for heading in shown]]
        table += [[_text(cell, numbers, words=words) for cell in row.cells] for row in rows]
        sizes = [_GAP + max(text.cell_len for text in each) for each in zip(*table, strict=True)]
        if usual + sum(sizes) <= width:
            break
    room = longest if longest + sum(sizes) <= width else usual
    room = max(cell_len(name) for name in ("", *names) if cell_len(name) <= room)

    for band in _bands(sizes, width - room):
        lines = (
            _line(name, room, row[band], sizes[band])
            for name, row in zip(names, table, strict=True)
        )
        output.say(Text("\n").join(lines), "\n")
    if shown is letters:
        _print_key(
            [Text.assemble((a, "bold"), f" {b}") for a, b in zip(letters, headings, strict=True)]
        )
    return words


def _one_line(text: str) -> str:
    return " ".join(output.printable(text).split())


def _letter(index: int) -> str:
    """As a spreadsheet names its columns, but in lower case, unlike any sign."""
    return (_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("a") + index % 26)


def _text(cell: Cell | None, numbers: dict[str, str], *, words: bool) -> Text:
    if cell is None:
        return Text()
    return Text.assemble(
        (cell.mark.word if words else cell.mark.sign, cell.mark.style),
        f" {_one_line(cell.detail)}" if cell.detail else "",
        (f" {numbers[cell.note]}" if cell.note else "", "dim"),
    )


def _bands(sizes: Sequence[int], room: int) -> Iterator[slice]:
    """The columns that fit side by side. The rest follow in another grid."""
    start = used = 0
    for index, size in enumerate(sizes):
        if used and used + size > room:
            yield slice(start, index)
            start, used = index, 0
        used += size
    yield slice(start, None)


def _line(name: str, room: int, cells: Sequence[Text], sizes: Sequence[int]) -> Text:
    spare = room - cell_len(name)
    line = Text(name + (" " * spare if spare >= 0 else "\n" + " " * room))
    pad = _GAP
    for cell, size in zip(cells, sizes, strict=True):
        line += Text(" " * pad) + cell
        pad = size - cell.cell_len
    line.rstrip()
    return line


def _explained(mark: Mark, *, words: bool) -> Text:
    lead = [(mark.word, mark.style)] if words else [(mark.sign, mark.style), (f" {mark.word}", "")]
    return Text.assemble(*lead, (f": {mark.meaning}" if mark.meaning else "", "dim"))


def _print_key(entries: Sequence[Text]) -> None:
    """As many to a line as fit."""
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 3 + entry.cell_len <= output.console().width:
            lines[-1] += Text("   ") + entry
        else:
            lines.append(entry)
    for line in lines:
        output.say(line)

"""Printing. Markup is off throughout, so users' text stays text; style with `rich.text.Text`."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro.progress import Notice, Notify, activity_of
from tvmrepro.text import printable as printable

if TYPE_CHECKING:
    from typing import TypeAlias

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    Part: TypeAlias = str | Text | tuple[str, str]
    """A pair is text and its style."""

SCHEMA = 1
VERDICT_STYLES = {
    "reproduced": "bold red",
    "passed": "bold green",
    "other-failure": "bold yellow",
    "not-applicable": "bold blue",
    "unchecked": "bold cyan",
    "error": "bold magenta",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "[": "dim", "\\": "dim"}
# What a reader may copy stays on one line: a command that follows a colon, `code`, a quoted path,
# and a flag with its value.
_WORD = re.compile(
    r"(?<=: )(?:tvmrepro|git|gh|uv|pip|python3?|sudo|apt|apt-get|export) [^`]*$"
    r"|(?:`[^`]{1,300}`|'[/~][^']{1,300}'|--[a-z][\w-]* (?=[^\s-])(?![a-z]+\b[^:/])|\S)+"
)


@cache
def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def _assembled(parts: Iterable[Part]) -> Text:
    from rich.text import Text

    clean = [printable(part) if isinstance(part, str) else part for part in parts]
    clean = [(printable(part[0]), part[1]) if isinstance(part, tuple) else part for part in clean]
    return Text.assemble(*clean)


def say(*parts: Part, stderr: bool = False) -> None:
    """One line, never folded: for what is copied, such as code, a path or a command."""
    console(stderr=stderr).print(_assembled(parts), soft_wrap=True)


def prose(*parts: Part, indent: int = 0, hang: int = 0, stderr: bool = False) -> None:
    """Sentences, wrapped between words on a terminal, and left whole in a pipe.

    Every line starts `indent` columns in, and what wraps starts `hang` further. A later line of
    the text that is itself indented is taken for code, and is not wrapped.
    """
    from rich.text import Text

    target = console(stderr=stderr)
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    lines: list[Text] = []
    for number, line in enumerate(_assembled(parts).split(allow_blank=True)):
        whole = not on_terminal or (number and line.plain[:1].isspace())
        first, *rest = [line] if whole else wrapped(line, target.width - indent, hang)
        lines.append(Text(" " * indent if first else "") + first)
        lines += (Text(" " * (indent + hang)) + each for each in rest)
    target.print(Text("\n").join(lines), soft_wrap=True)


def wrapped(line: Text, width: int, hang: int = 0) -> list[Text]:
    """Lines after the first are `hang` narrower. A word that fits no line is left whole."""
    from rich.cells import cell_len

    plain = line.plain
    lines: list[Text] = []
    start = end = used = 0
    for word in _WORD.finditer(plain):
        used += cell_len(plain[end : word.end()])
        # A label stays with its text, which would gain no room on the next line.
        if used > width - (hang if lines else 0) and end and (lines or word.start() > hang):
            lines.append(line[start:end])
            start, used = word.start(), cell_len(word[0])
        end = word.end()
    return [*lines, line[start:end]] if end else [line]


def diff(text: str, *, indent: int = 0, stderr: bool = False) -> None:
    """A unified diff, in colour and never folded."""
    in_hunk = False
    for line in printable(text).splitlines():
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        heading = not in_hunk and line.startswith(("diff ", "--- ", "+++ "))
        style = "bold" if heading else _DIFF_STYLES.get(line[:1], "")
        say(" " * indent, (line, style), stderr=stderr)


@contextmanager
def clear_of(file: Path) -> Iterator[None]:
    """If `file` is standard output, what is said about it goes to standard error."""
    taken = False
    with suppress(OSError):
        taken = os.path.samestat(file.stat(), os.fstat(1))
    with redirect_stdout(sys.stderr if taken else sys.stdout):
        yield


def note(text: str, label: str = "hint") -> None:
    style = "yellow" if label == "warning" else "cyan"
    prose((f"{label}: ", style), text, hang=len(label) + 2, stderr=True)


def error(message: str, hint: str, *, as_json: bool = False) -> None:
    prose(("error: ", "bold red"), message, hang=len("error: "), stderr=True)
    note(hint)
    if as_json:
        print_json({"error": message, "hint": hint})


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"schema": SCHEMA, **document}, indent=2))


def verdict_text(verdict: str) -> Text:
    from rich.text import Text

    return Text(verdict, VERDICT_STYLES.get(verdict, ""))


def table(*headings: str) -> Table:
    from rich import box
    from rich.table import Column, Table

    columns = [Column(heading, overflow="fold") for heading in headings]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


@contextmanager
def progress() -> Iterator[Notify]:
    """A spinner on a terminal. In a log, one line for each new kind of work."""
    if sys.stderr.isatty():
        from rich.text import Text

        with console(stderr=True).status(Text("Starting")) as status:

            def show(text: str) -> None:
                if isinstance(text, Notice):
                    note(text, "note")
                else:
                    status.update(Text(printable(text)))

            yield show
        return
    seen: set[str] = set()

    def notify(text: str) -> None:
        subject = activity_of(text)
        if subject not in seen:
            seen.add(subject)
            sys.stderr.write(printable(text) + "\n")

    yield notify

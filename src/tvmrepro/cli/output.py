"""Printing. Markup is off throughout, so users' text stays text; style with `rich.text.Text`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from tvmrepro.progress import Notice, Notify, activity_of

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

SCHEMA = 1
_VERDICT_STYLES = {
    "reproduced": "bold red",
    "passed": "bold green",
    "other-failure": "bold yellow",
    "not-applicable": "bold blue",
    "unchecked": "bold cyan",
    "error": "bold magenta",
}
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@cache
def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def printable(text: str) -> str:
    """`text` without the control sequences by which a log could drive the terminal."""
    return _CONTROL.sub("", text)


def say(*parts: str | Text | tuple[str, str], stderr: bool = False) -> None:
    """One line, never folded. A pair is text and its style."""
    from rich.text import Text

    clean = [printable(part) if isinstance(part, str) else part for part in parts]
    clean = [(printable(part[0]), part[1]) if isinstance(part, tuple) else part for part in clean]
    console(stderr=stderr).print(Text.assemble(*clean), soft_wrap=True)


def note(text: str, label: str = "hint") -> None:
    say((f"{label}: ", "yellow" if label == "warning" else "cyan"), text, stderr=True)


def error(message: str, hint: str, *, as_json: bool = False) -> None:
    say(("error: ", "bold red"), message, stderr=True)
    note(hint)
    if as_json:
        print_json({"error": message, "hint": hint})


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"schema": SCHEMA, **document}, indent=2))


def verdict_text(verdict: str) -> Text:
    from rich.text import Text

    return Text(verdict, _VERDICT_STYLES.get(verdict, ""))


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

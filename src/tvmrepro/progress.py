"""How long work says what it is doing. Only the command line prints it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Notify = Callable[[str], None]
P = TypeVar("P", bound="Progress")


def silent(_: str) -> None:
    """The `Notify` of a caller that does not want to know."""


class Notice(str):
    """Something to be read now, which the next activity must not replace on the screen."""


class LargeDownload(Notice):
    """Comes before a gigabyte or more is fetched. A listener that raises prevents it."""

    size: str
    packages: str

    def __new__(cls, size: str, packages: str) -> LargeDownload:
        text = super().__new__(cls, f"Downloading {size} for {packages}; Ctrl-C stops it")
        text.size, text.packages = size, packages
        return text


class OutputMoved(Notice):
    """Someone else changed an output file during the work, so the result goes to `path`."""

    path: Path

    def __new__(cls, asked: Path, path: Path) -> OutputMoved:
        said = f"{asked} was changed meanwhile, so it is kept. The result goes to {path}."
        text = super().__new__(cls, said)
        text.path = path
        return text


class Progress(str):
    """An activity with a count or a time, which changes while the activity stays the same."""

    activity: str

    def __new__(cls: type[P], activity: str, detail: str) -> P:
        text = super().__new__(cls, f"{activity} ({detail})" if detail else activity)
        text.activity = activity_of(activity)
        return text


class Board(Progress):
    """The news from one of several pieces of work, with a line for each that is going on."""

    lines: tuple[str, ...] = ()


def activity_of(text: str) -> str:
    return text.activity if isinstance(text, Progress) else text

"""What tvmrepro has to say, before it is laid out as Markdown or for a terminal.

A plain `str` is tvmrepro's own words, and is written as it is. Whatever a script, a commit, a
machine or a user supplied is `Foreign`: it is redacted and escaped when it is published.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

LISTED = 8
"""So many names are enough for one sentence."""


@dataclass(frozen=True)
class Foreign:
    text: str
    limit: int | None = None
    """The most characters to show, on one line."""
    first_line: bool = False
    after: str = ""
    """What the reader has seen already. If the text quotes it, only what follows is shown."""

    def shown(self, redact: Callable[[str], str]) -> str:
        # Cut only afterwards, because half a secret may not look like one.
        text, seen = redact(self.text), redact(self.after).rstrip(".: ")
        if seen and seen in text:
            text = text.partition(seen)[2].lstrip(".: ")
        text = text.partition("\n")[0] if self.first_line else text
        return one_line(text, self.limit) if self.limit else text


class Prose(Foreign):
    """Sentences, in which only `code spans` keep their meaning."""


class Code(Foreign):
    """A name, a statement or a message."""


class Value(Foreign):
    """Prose, or code where prose would need escapes that a reader of the source would see."""


class Revision(Foreign):
    """A version, or a commit's id, which GitHub links."""


@dataclass(frozen=True)
class Link:
    """Both parts are foreign. Without a text, the URL is shown."""

    url: str
    text: str = ""


@dataclass(frozen=True)
class FileLink:
    """To a file that goes wherever the page does, so that its name is no secret."""

    path: str
    text: str


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Status:
    """A verdict or an outcome, which a terminal colours."""

    word: str


Inline: TypeAlias = "str | Foreign | Link | FileLink | Strong | Status | tuple[Inline, ...]"

TODO = Strong("TODO:")


class Paragraph:
    def __init__(self, *parts: Inline) -> None:
        self.parts = parts


@dataclass(frozen=True)
class Heading:
    text: Inline
    level: int = 3


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Inline]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Inline]]
    most_rows: int | None = None
    """To publish."""
    ends_in_evidence: bool = False
    """Whether a narrow terminal may move the last column below the table."""


@dataclass(frozen=True)
class Listing:
    """Foreign lines. To be published in its `room`, it loses some from its middle."""

    text: str
    room: int | None = None
    language: str = "text"


class Snippet(Listing):
    """Python to paste, of which only the strings and comments are redacted."""


@dataclass(frozen=True)
class Script:
    """Shown exactly, because it was redacted first and then run."""

    text: str


@dataclass(frozen=True)
class Folded:
    summary: str
    content: Sequence[Block]


@dataclass(frozen=True)
class Unpublished:
    """For the user's terminal only: no redactor can tell a model's values or a person's name."""

    content: Sequence[Block | Chart]


@dataclass(frozen=True)
class Chart:
    """Relative errors on a logarithmic scale, with one of them marked."""

    errors: Sequence[float]
    marked: int
    label: str


Block: TypeAlias = Paragraph | Heading | Bullets | Table | Listing | Script | Folded | Unpublished


def joined(parts: Iterable[Inline], separator: str = ", ") -> tuple[Inline, ...]:
    """Those that are not empty."""
    return tuple(each for part in parts if part for each in (separator, part))[1:]


def listed(names: Sequence[str]) -> Inline:
    more = f", and {len(names) - LISTED} more" if names[LISTED:] else ""
    return joined(map(Code, names[:LISTED])), more


def one_line(text: str, limit: int = 500) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"

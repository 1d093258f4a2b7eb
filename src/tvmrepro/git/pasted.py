"""Undoing what a terminal, an editor or a web page did to a diff on its way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from unidiff.patch import Hunk, PatchSet

from tvmrepro.text import COLOUR_CODE

_COLOURED_HEADER = re.compile(rf"(?m)^[ \t>]*(?:{COLOUR_CODE})+(?:diff |\+\+\+ |@@ )")
_FILE_HEADER = re.compile(r"(?m)^([ \t>]*)\+\+\+ .*?(?<![ \t])([ \t]*)\n\1@@ ")
_LAST_CONTEXT = re.compile(r"(?m)^ .*\n(?=\n*(?:\Z|(?:```|~~~)(?![\s\S]*^@@ )))")
_MOST_BLANK_LINES = 2


def as_made(text: str) -> str:
    """Only its headers say what was done to it, since its lines may hold anything."""
    if _COLOURED_HEADER.search(text):
        text = re.sub(COLOUR_CODE, "", text)
    if re.search(r"(?m)^\xa0", text):
        text = text.replace("\xa0", " ")
    text = text if text.endswith("\n") else text + "\n"
    # A commit's message may quote a diff, further in than the diff itself.
    margin, padding = min(_FILE_HEADER.findall(text), key=lambda h: len(h[0]), default=("", ""))
    lines = text.split("\n")
    if margin:
        lines = ["" if x == margin.rstrip() else x.removeprefix(margin) for x in lines]
    # git itself ends a name that has a space with a tab.
    return "\n".join(map(_trimmed, lines) if " " in padding else lines)


def with_blank_endings(text: str) -> Iterator[str]:
    """With the blank lines of context that trimming the whole text may have taken."""
    for count in range(1, _MOST_BLANK_LINES + 1):
        yield _LAST_CONTEXT.sub(r"\g<0>" + r" \n" * count, text, count=1)


def with_line_ends_of(diff: str, read: Callable[[str], str], *, reverse: bool) -> str:
    """With the trailing spaces of the files that it is to go on, where only those differ."""
    files = PatchSet(diff)
    hunks = [(hunk, _own_lines(hunk, read(f.path), reverse)) for f in files for hunk in f]
    padded = False
    for hunk, own in hunks:
        for line, text in zip(hunk.target_lines() if reverse else hunk.source_lines(), own):  # noqa: B905
            padded |= len(line.value) > len(text) + 1
            line.value = text + "\n"
    for line in (line for hunk, _ in hunks if padded for line in hunk):
        if line.is_removed if reverse else line.is_added:
            line.value = _trimmed(line.value[:-1]) + "\n"
    return str(files)


def lacks_its_end(diff: str, read: Callable[[str], str], *, reverse: bool) -> bool:
    """Whether its last hunk fits but for the blank lines that it ends in."""
    for file in PatchSet(diff)[-1:]:
        for hunk in file[-1:]:
            text = read(file.path)
            whole = _own_lines(hunk, text, reverse)
            while hunk and hunk[-1].is_context and not hunk[-1].value.strip():
                hunk.pop()
            return not whole and bool(_own_lines(hunk, text, reverse))
    return False


def _own_lines(hunk: Hunk, text: str, reverse: bool) -> list[str]:
    """The file's lines that the hunk starts from: of several places, the nearest."""
    side = hunk.target_lines() if reverse else hunk.source_lines()
    wanted, start = [e.value.rstrip() for e in side], (hunk.source_start, hunk.target_start)
    lines = text.split("\n")
    bare = [line.rstrip() for line in lines]
    places = (i for i in range(len(bare)) if bare[i : i + len(wanted)] == wanted)
    place = min(places, key=lambda i: abs(i + 1 - start[reverse]), default=None)
    return [] if place is None else lines[place : place + len(wanted)]


def _trimmed(line: str) -> str:
    return line.rstrip(" \t")

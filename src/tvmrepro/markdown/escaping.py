"""Markdown in which foreign text stays text: it opens no block, mentions nobody, links nothing."""

from __future__ import annotations

import re

from tvmrepro.blocks import one_line

BODY_LIMIT = 65_536

_LINE_LIMIT = 1000
# GitHub acts on these even after a backslash, though never inside code.
_ACTIVE = re.compile(r"@|#\d|\bGH-\d|://|www\.|:\w+:|\b[0-9a-f]{7,40}\b", re.IGNORECASE)


def size(text: str) -> int:
    """Length as a browser's form sends it, which is the larger count: UTF-16, with CRLF."""
    return len(text.encode("utf-16-le", "replace")) // 2 + text.count("\n")


def code(text: str) -> str:
    text = _tame(one_line(text)) or "(empty)"
    ticks, space = "`" * (_longest_ticks(text) + 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def prose(text: str) -> str:
    """One paragraph. Only its `code spans` keep their meaning."""
    parts = []
    for found in re.finditer(r"(?<!\S)`([^`]+)`([.,;:]?)(?!\S)|\S+", one_line(text, 4000)):
        if found[1]:
            parts.append(code(found[1]) + found[2])
        elif _ACTIVE.search(found[0]):
            word = found[0].rstrip(".,;")
            parts.append(code(word) + found[0][len(word) :])
        else:
            word = re.sub(r"[\\`*_\[\]<>&~#$]", r"\\\g<0>", found[0])
            # Renderers differ on a backslash before a bar in a table.
            parts.append(word.replace("|", "&#124;"))
    return re.sub(r"^(?:[-+=]|(\d+)[.)](?= |$))", _escape_marker, " ".join(parts))


def fence(text: str, language: str = "text") -> str:
    """A script is kept exactly."""
    text = text if language == "python" else _tame(text)
    ticks = "`" * max(3, _longest_ticks(text) + 1)
    return f"{ticks}{language}\n" + text.rstrip("\n") + f"\n{ticks}"


def excerpt(text: str, room: int, language: str = "text") -> str:
    """A fence of at most `room`: the start and the longer end of `text`. Empty if none fits."""
    lines = [
        line if len(line) <= _LINE_LIMIT else f"{line[: _LINE_LIMIT - 200]} […] {line[-195:]}"
        for line in text.strip("\n").split("\n")
    ]
    if size(whole := fence("\n".join(lines), language)) <= room:
        return whole
    room -= 120  # The fence, and the line that says what is missing.
    head = _fitting(lines, room // 4)
    tail = _fitting(lines[len(head) :][::-1], room - size("\n".join(head)))[::-1]
    gap = f"[{len(lines) - len(head) - len(tail)} lines left out]"
    return fence("\n".join([*head, gap, *tail]), language) if head or tail else ""


def _fitting(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= size(line) + 2
        if room < 0:
            return lines[:count]
    return lines


def _escape_marker(marker: re.Match[str]) -> str:
    return f"{marker[1] or ''}\\{marker[0][-1]}"


def _tame(text: str) -> str:
    """GitHub's parser stops counting backticks at some point, so no delimiter may need many."""
    return re.sub(r"`{21,}", "`" * 20, text)


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)

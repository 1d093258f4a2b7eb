"""Putting `sandbox = true` in a script's header, and taking the header off."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

import msgspec

from tvmrepro import tomlfile
from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import (
    ANY_SANDBOX_LINE,
    FIRST_LINE,
    FORMAT_LINE,
    LAST_LINE,
    SANDBOX_LINE,
    TABLE_LINE,
    block_text,
    header_lines,
    parse_recipe,
)

_ANY_FORMAT = re.compile(r"#\s*format\s*=\s*\d+\s*")
# Python and the shell look for these only in the first two lines.
_STAYS_FIRST = re.compile(r"#!.*|\s*#.*coding[:=].*")


def marked(source: str) -> str:
    """With a header that has the script confined, whatever its own header said."""
    edited = _with_key(source)
    try:
        own = parse_recipe(source, "")
    except UsageError:  # Nothing runs it until it is corrected.
        return edited
    if own.header.sandbox:
        return source
    header = msgspec.structs.replace(own.header, format=3, sandbox=True)
    with suppress(UsageError):
        if parse_recipe(edited, "") == replace(own, source=edited, header=header):
            return edited
    return _with_new_block(source)


def _with_key(source: str) -> str:
    lines, span = source.split("\n"), header_lines(source)
    if not span:
        top = max((n for n, x in enumerate(lines[:2], 1) if _STAYS_FIRST.fullmatch(x)), default=0)
        lines[top:top] = (FIRST_LINE, TABLE_LINE, SANDBOX_LINE, FORMAT_LINE, LAST_LINE)
        return "\n".join(lines)
    block = [line for line in lines[span.start : span.stop] if not ANY_SANDBOX_LINE.fullmatch(line)]
    if found := [n for n, line in enumerate(block) if _ANY_FORMAT.fullmatch(line)]:
        block[found[0] : found[0] + 1] = (FORMAT_LINE, SANDBOX_LINE)
    elif TABLE_LINE in block:
        place = block.index(TABLE_LINE) + 1
        block[place:place] = (SANDBOX_LINE, FORMAT_LINE)
    else:
        block[-1:-1] = (TABLE_LINE, SANDBOX_LINE, FORMAT_LINE)
    lines[span.start : span.stop] = block
    return "\n".join(lines)


def _with_new_block(source: str) -> str:
    """TOML has many other ways to spell a table, and a string can look like any line of one."""
    lines, span = source.split("\n"), header_lines(source)
    table = tomlfile.parse(block_text(source, ""), "")
    tools = table["tool"] if isinstance(table.get("tool"), dict) else {}
    own = tools.get("tvmrepro", {}) | {"format": 3, "sandbox": True}
    lines[span.start : span.stop] = [
        as_block(table | {"tool": tools | {"tvmrepro": own}}).removesuffix("\n")
    ]
    return "\n".join(lines)


def as_block(table: dict[str, object]) -> str:
    import tomli_w

    lines = tomli_w.dumps(table).encode(errors="replace").decode().rstrip("\n").split("\n")
    return "".join(f"# {line}".rstrip() + "\n" for line in ("/// script", *lines, "///"))


def without_header(source: str) -> str:
    lines = source.split("\n")
    span = header_lines(source)
    return "\n".join(lines[: span.start] + lines[span.stop :]).strip("\n") + "\n"

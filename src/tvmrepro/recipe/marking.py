"""`sandbox = true` in a script's header: putting it in, and the text as it was without it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

import msgspec

from tvmrepro import tomlfile
from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import Recipe, block_text, header_lines, parse_recipe

_KEY, _FORMAT, _TABLE = "# sandbox = true", "# format = 3", "# [tool.tvmrepro]"
_OPENING, _CLOSING = "# /// script", "# ///"
_ANY_KEY = re.compile(r"#\s*sandbox\s*=\s*(true|false)\s*")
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


def unmarked(recipe: Recipe) -> str:
    """Undoes `marked`, and a user's own adding or changing of the key."""
    lines, span = recipe.source.split("\n"), header_lines(recipe.source)
    text = "".join(f"{line}\n" for line in lines[span.start : span.stop])
    # The key comes first only where `marked` had to add the format as well.
    if f"{_KEY}\n{_FORMAT}\n" in text:
        text = text.replace(f"{_KEY}\n{_FORMAT}\n", "")
        text = text.replace(f"{_TABLE}\n{_CLOSING}\n", f"{_CLOSING}\n")
        text = text.removeprefix(f"{_OPENING}\n{_CLOSING}\n")
    least = msgspec.structs.replace(recipe.header, sandbox=None).least_format
    block = [line for line in text.split("\n")[:-1] if not _ANY_KEY.fullmatch(line)]
    lines[span.start : span.stop] = (f"# format = {least}" if x == _FORMAT else x for x in block)
    return "\n".join(lines)


def _with_key(source: str) -> str:
    lines, span = source.split("\n"), header_lines(source)
    if not span:
        top = max((n for n, x in enumerate(lines[:2], 1) if _STAYS_FIRST.fullmatch(x)), default=0)
        lines[top:top] = (_OPENING, _TABLE, _KEY, _FORMAT, _CLOSING)
        return "\n".join(lines)
    block = [line for line in lines[span.start : span.stop] if not _ANY_KEY.fullmatch(line)]
    if found := [n for n, line in enumerate(block) if _ANY_FORMAT.fullmatch(line)]:
        block[found[0] : found[0] + 1] = (_FORMAT, _KEY)
    elif _TABLE in block:
        place = block.index(_TABLE) + 1
        block[place:place] = (_KEY, _FORMAT)
    else:
        block[-1:-1] = (_TABLE, _KEY, _FORMAT)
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

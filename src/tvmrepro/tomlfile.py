"""TOML that users write, checked against a type, with errors that give file and line."""

from __future__ import annotations

import re
import sys
from typing import Any, TypeVar

import msgspec

from tvmrepro.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")


def parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found = re.search(r"line (\d+)", place)
        line = found[1] if found else len(text.splitlines())
        if "\u00a0" in "".join(text.split("\n")[int(line) - 1 : int(line)]):
            cause = "it has a no-break space where a plain one belongs"
        raise UsageError(
            f"{name}, line {line}: broken TOML: {cause or error}.",
            "correct that line; text values need straight quotes round them",
        ) from error


def convert(table: object, kind: type[T], *, text: str, name: str, newest: int) -> T:
    """`table` as a `kind`. `text` is the TOML that it came from, for finding the line."""
    version = table.get("format") if isinstance(table, dict) else None
    if isinstance(version, int) and version > newest:
        raise UsageError(
            f"{name} has format {version}, and this tvmrepro reads up to format {newest}.",
            "upgrade tvmrepro",
        )
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Object contains unknown field", "unknown key")
        cause = cause.replace("`$.", "`")
        key = re.search(r"unknown key `(.*?)`|at `(?:.*\.)?([\w-]+)", cause)
        place = key and re.search(
            rf"(?m)^[ \t\[]*(?:[\w.]+\.)?{re.escape(key[1] or key[2])}\b", text
        )
        line = text.count("\n", 0, place.start()) + 1 if place else None
        raise UsageError(
            f"{name}{f', line {line}' if line else ''}: {cause}.",
            _known_keys(kind) if key and key[1] else "correct that value",
        ) from error


def _known_keys(kind: type) -> str:
    tables = msgspec.json.schema(kind)["$defs"].values()
    return "the keys are " + "; within those, ".join(", ".join(x["properties"]) for x in tables)

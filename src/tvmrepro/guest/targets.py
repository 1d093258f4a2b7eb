"""Target strings, for a TVM that no longer reads them. The porter uses this too."""

from __future__ import annotations

_LISTS = ("mattr", "keys", "libs", "cl-opt")


def target_options(text: str) -> dict[str, object] | None:
    """`llvm -mcpu x -mattr=+a,+b` as the table that newer TVMs take. None if it is no target."""
    kind, *words = text.split()
    options: dict[str, object] = {"kind": kind}
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            return None
        name, has_value, value = word.lstrip("-").partition("=")
        if not has_value and words and not words[0].startswith("-"):
            value = words.pop(0)
        value = value.strip("'")
        if name in _LISTS:
            options[name] = value.split(",")
        elif value.lower() in ("", "true", "false"):
            options[name] = value.lower() != "false"
        else:
            options[name] = int(value) if value.isdecimal() and name != "model" else value
    return options

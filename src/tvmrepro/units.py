"""Sizes and durations as people write and read them."""

from __future__ import annotations

import re

from tvmrepro.errors import UsageError

_UNITS = "BKMGT"


def parse_size(text: str) -> int:
    """Bytes in "512M", "4G" or "1.5 GiB". A number without a unit is ambiguous."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(?:I?B)?|B)\s*", text.upper())
    if match is None:
        raise UsageError(f"{text!r} is not a size.", "write a number and a unit, as in 512M or 4G")
    return int(float(match[1]) * 1024 ** _UNITS.index(match[2] or "B"))


def format_size(size: float) -> str:
    power = 0
    while size >= 1024 and power < len(_UNITS) - 1:
        size, power = size / 1024, power + 1
    return f"{size:.1f}".removesuffix(".0") + (f" {_UNITS[power]}B" if power else " B")


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

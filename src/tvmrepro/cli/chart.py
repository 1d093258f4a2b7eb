"""A chart of a model's nodes that shows where the error jumps."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tvmrepro.blocks import Chart
from tvmrepro.cli import output

_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN = " ...::::#"
_AXIS = ("1", "1e-2", "1e-4", "1e-6")
"""Each row of the chart spans two powers of ten, up to its label."""
_MARGIN = 9


def print_chart(shown: Chart) -> None:
    screen = output.console()
    blocks = _PLAIN if screen.options.ascii_only else _BLOCKS
    rows, column = chart(shown.errors, shown.marked, min(screen.width, 80) - _MARGIN, blocks)
    for label, row in zip(_AXIS, rows, strict=True):
        bars = row[:column], (row[column], "red"), row[column + 1 :].rstrip()
        output.say((f"{label:>{_MARGIN - 2}} |", "dim"), *bars)
    name = shown.label[-30:]
    if column + _MARGIN > len(name) + 30:
        output.say((f"{name} ^".rjust(_MARGIN + column + 1), "red"))
    else:
        output.say(" " * (_MARGIN + column), (f"^ {name}", "red"))


def chart(
    errors: Sequence[float], place: int, width: int, blocks: str = _BLOCKS
) -> tuple[list[str], int]:
    """Its rows from the top, and the column of `place`. A column shows the worst of its nodes."""
    each = math.ceil(len(errors) / max(width, 10))
    worst = (max(errors[start : start + each]) for start in range(0, len(errors), each))
    # In eighths of a row.
    heights = [round(4 * (math.log10(error) + 2 * len(_AXIS))) if error else 0 for error in worst]
    rows = [
        "".join(blocks[min(max(height - 8 * row, 0), 8)] for height in heights)
        for row in reversed(range(len(_AXIS)))
    ]
    return rows, place // each

"""Printing a model's guilty node: what it is, its worst values, and where the error jumps."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tvmrepro import api
from tvmrepro.cli import output

_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN = " ...::::#"
_AXIS = ("1", "1e-2", "1e-4", "1e-6")
"""Each row of the chart spans two powers of ten, up to its label."""
_MARGIN = 9
_FAULTS = {"frontend": "the frontend", "later": "after the frontend", "undecided": "not proven"}


def print_facts(operator: api.Operator, node: api.NodeFacts) -> None:
    output.say(
        "  operator ", (operator.type, "bold red"), f", node {node.place + 1}: {operator.name}"
    )
    for name, value in node.attributes.items():
        output.say((" " * 11 + f"{name} = ", "dim"), value)
    for index, (name, kind) in enumerate(node.inputs):
        output.say(" " * 11 if index else "  inputs   ", (f"{name}: ", "dim"), kind)
    output.say("  fault    ", (_FAULTS[node.fault], "bold"))


def print_evidence(operator: api.Operator, node: api.NodeFacts) -> None:
    if node.worst:
        table = output.table("  Worst at", "TVM", node.reference)
        for place, got, wanted in node.worst:
            table.add_row(*map(output.printable, (f"  {place}", got, wanted)))
        output.console().print("", table)
    if node.relax:
        output.say("\n", ("What the frontend makes of it:", "bold"))
        for line in node.relax:
            output.say(f"  {line}")
    if len(node.errors) > 1:
        screen = output.console()
        blocks = _PLAIN if screen.options.ascii_only else _BLOCKS
        rows, column = chart(node.errors, node.place, min(screen.width, 80) - _MARGIN, blocks)
        output.say("\n", (f"Relative error by node, 1 to {len(node.errors)}:", "bold"))
        for label, row in zip(_AXIS, rows, strict=True):
            bars = row[:column], (row[column], "red"), row[column + 1 :].rstrip()
            output.say((f"{label:>{_MARGIN - 2}} |", "dim"), *bars)
        name = operator.name[-30:]
        late = column + _MARGIN > len(name) + 30
        mark = (
            f"{name} ^".rjust(_MARGIN + column + 1)
            if late
            else " " * (_MARGIN + column) + f"^ {name}"
        )
        output.say((mark, "red"))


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

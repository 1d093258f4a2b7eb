"""The words for a model's blockers."""

from __future__ import annotations

from collections.abc import Iterator

from tvmrepro.blocks import Block, Code, Inline, Paragraph, Strong, Table, joined
from tvmrepro.records.findings import Blocker, Diagnosis

_DOES = {
    "unsupported": "unsupported",
    "exception": "raises",
    "signal": "crashes",
    "wrong-result": "wrong result",
    "timeout": "hangs",
    "memory": "out of memory",
}
_LOST = {
    "size": "a size becomes unknown at ",
    "shape": "the shape is lost at ",
    "tensor": "the tensor becomes a shape at ",
}


def blockers(found: Diagnosis) -> Iterator[Block]:
    count, working = len(found.blockers), found.working_nodes
    share = f"{1000 * working // found.node_count / 10:g}%"
    yield Paragraph(
        Strong(f"{count} blocker{'s' * (count > 1)}."),
        f" {working} of the model's {found.node_count} nodes work ({share}).",
    )
    rows = [
        (Code(b.type), _DOES[b.kind], str(len(b.nodes)), Code(b.nodes[0]), Code(b.reason, 200))
        for b in found.blockers
    ]
    yield Table(("Operator", "Cause", "Nodes", "First", "Reason"), rows, ends_in_evidence=True)
    yield from (Paragraph(*_losses(each)) for each in found.blockers if each.lost_at)


def _losses(blocker: Blocker) -> Iterator[Inline]:
    first = {each.lost: each for each in reversed(blocker.lost_at)}
    steps = (
        (words, Code(first[lost].type), " (", Code(first[lost].name), ")")
        for lost, words in _LOST.items()
        if lost in first
    )
    yield "TVM notices at ", Code(blocker.type), " (", Code(blocker.nodes[0]), "). Before that, "
    yield joined(steps, ", then "), "."

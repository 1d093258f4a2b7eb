"""The words for a model's blockers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmrepro.blocks import Block, Bullets, Code, Inline, Paragraph, Prose, Strong, Table, joined
from tvmrepro.records.blockers import Attempt, Blocker, ReleaseStatus
from tvmrepro.records.findings import Diagnosis

MISREAD_INPUTS = (
    "TVM's frontend misreads the inputs' dynamic sizes that have no name, and no operator is at"
    " fault: this failure goes away when they are named."
)
_WAYS_LISTED = 2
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
    only_built = any(each.failure and each.failure.without_card for each in found.blockers)
    verb = "build" if only_built else "work"
    yield Paragraph(
        Strong(f"{count} blocker{'s' * (count > 1)}."),
        f" {working} of the model's {found.node_count} nodes {verb} ({share}).",
    )
    rows = [
        (Code(b.type), _DOES[b.kind], str(len(b.nodes)), Code(b.nodes[0]), Code(b.reason, 200))
        for b in found.blockers
    ]
    yield Table(("Operator", "Cause", "Nodes", "First", "Reason"), rows, ends_in_evidence=True)
    yield from (Paragraph(*_losses(each)) for each in found.blockers if each.lost_at)
    if any(each.at_inputs for each in found.blockers[1:]):
        yield Paragraph(MISREAD_INPUTS)
    if tried := [(named(b), ": ", _status(b.releases)) for b in found.blockers if b.releases]:
        yield Paragraph("On TVM's releases, each cut out of the model:")
        yield Bullets(tried)


def named(blocker: Blocker) -> Inline:
    return Code(blocker.type), " (", Code(blocker.nodes[0]), ")"


def _status(on: ReleaseStatus) -> str:
    does = {"passes": on.passing, "fails": on.failing, "fails in another way": on.other}
    seen = "; ".join(f"{verb} on {', '.join(where)}" for verb, where in does.items() if where)
    news = {"regressed": "a regression. It", "fixed": "fixed since. It"}.get(on.status, "it")
    doubt = " That is too few runs to prove a change." * bool(on.passing and news == "it")
    return f"{news} {seen or 'could not be run'}.{doubt}"


def no_workaround(attempts: Sequence[Attempt]) -> Iterator[Block]:
    yield Paragraph(
        Strong("No workaround was found."),
        " Of fixed sizes, folded constants, another pipeline, ONNX's definition of an operator and"
        " the releases that were run, all that could help was tried:",
    )
    rows = []
    for result in dict.fromkeys(each.result for each in attempts):
        ways = [each.changes for each in attempts if each.result == result and each.changes]
        if not ways:
            rows.append(Prose(f"{result}, and none of those applies to it"))
        elif len(ways) > _WAYS_LISTED:
            changes = dict.fromkeys(change for way in ways for change in way)
            rows.append(Prose(f"With {', '.join(changes)}, alone and together, {result}"))
        else:
            rows += [Prose(f"With {' and '.join(way)}, {result}") for way in ways]
    yield Bullets(rows)


def _losses(blocker: Blocker) -> Iterator[Inline]:
    first = {each.lost: each for each in reversed(blocker.lost_at)}
    steps = (
        (words, Code(first[lost].type), " (", Code(first[lost].name), ")")
        for lost, words in _LOST.items()
        if lost in first
    )
    yield "TVM notices at ", Code(blocker.type), " (", Code(blocker.nodes[0]), "). Before that, "
    yield joined(steps, ", then "), "."

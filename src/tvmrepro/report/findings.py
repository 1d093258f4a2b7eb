"""The words for each kind of finding, which a terminal, a draft and triage's page all show."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from tvmrepro.blocks import (
    LISTED,
    Block,
    Bullets,
    Chart,
    Code,
    Folded,
    Inline,
    Link,
    Listing,
    Paragraph,
    Prose,
    Revision,
    Snippet,
    Status,
    Strong,
    Table,
    Unpublished,
    joined,
    listed,
)
from tvmrepro.diagnose.diagnosis import Diagnosed
from tvmrepro.execute.devices import device_label
from tvmrepro.git.model import CommitInfo
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.records.findings import Bisection, Diagnosis, NodeFacts, Reduction
from tvmrepro.verdict.model import Failure

if TYPE_CHECKING:
    from tvmrepro.verify.session import Verification

_FRAMES = 20
_TESTS = 40
_SURE = 0.995
_WHEN = {"parse": "before anything is compiled", "compile": "while compiling", "run": "at run time"}
_VERIFIED = {
    "fixes": "This change fixes it.",
    "does-not-fix": "This change does not fix it.",
    "breaks": "This change breaks something that passed.",
    "not-failing": "This proves nothing about the change, because nothing fails without it.",
    "undecided": "These runs could not tell whether the change fixes it.",
}


def describe(
    found: Bisection | Diagnosed | Diagnosis | Reduction | KnownBug | Verification,
) -> list[Block]:
    """A finding, for a reader who has seen nothing else of it."""
    match found:
        case Bisection():
            return list(bisection(found))
        case Diagnosis():
            return list(diagnosis(found))
        case Diagnosed():
            known = (block for bug in found.known for block in describe(bug))
            passes = Paragraph("It passes on TVM ", joined(map(Code, found.healthy)), ".")
            return [*diagnosis(found.diagnosis), *known, *([passes] if found.healthy else [])]
        case Reduction():
            return list(_reduction(found))
        case KnownBug():
            fixed = Paragraph("That recipe passes on TVM ", listed(found.fixed), ".")
            return [known_bug(found, found.link), *([fixed] if found.fixed else [])]
        case _:
            return list(_verification(found))


def bisection(found: Bisection, told: Collection[str] = ()) -> Iterator[Block]:
    """`told` is the releases whose results the reader has seen already."""
    ends_are_news = not (found.old in told and found.new in told)
    if found.outcome == "inconclusive" or not (ends_are_news or found.likely):
        return
    old, new = Revision(found.old or "unknown"), Revision(found.new or "unknown")
    label = Strong("Bisection"), f" on {device_label(found.device)}: "
    if found.outcome == "no-change":
        yield Paragraph(label, old, " and ", new, " give the same result.")
        return
    before, after = ("fails", "passes") if found.direction == "fix" else ("passes", "fails")
    ends = f" The script {before} at ", old, f" and {after} at ", new, "."
    yield Paragraph(label, _change(found, ends if ends_are_news else ""))
    if commit := found.commit:
        pull = f", in pull request #{commit.pull_request}" if commit.pull_request else ""
        written = Prose(f"{commit.author}, {commit.date}{pull}")
        yield Unpublished([Bullets([("Commit: ", Code(commit.id)), ("Author: ", written)])])


def _change(found: Bisection, ends: Inline) -> Inline:
    verb = "fixed" if found.direction == "fix" else "introduced"
    if found.culprit:
        sure = found.confidence is None or found.confidence > _SURE
        doubt = "" if sure else f", with {found.confidence:.0%} confidence"
        return f"{verb} by ", _commit(found.culprit), f"{doubt}.", ends
    if likely := found.likely:
        return f"likely {verb} by ", _commit(likely.commit), ". ", Prose(likely.shown), ends
    if not found.candidates:
        return "only releases were compared.", ends
    left: Inline = f" {len(found.candidates)} candidates remain."
    if len(found.candidates) <= LISTED:
        left = " Candidates: ", joined(map(Revision, found.candidates)), "."
    return "no single commit was found.", ends, left


def _commit(commit: CommitInfo) -> Inline:
    return Revision(commit.id), " (", Code(commit.subject), ")"


def diagnosis(found: Diagnosis, shown: Failure | None = None) -> Iterator[Block]:
    """`shown` is the failure, if the reader has seen it already."""
    stage = f": it fails {_WHEN[found.stage]}."
    yield Paragraph(Strong("Diagnosis"), " on TVM ", Code(found.tvm), stage, *_blame(found))
    evidence = Paragraph(Prose(found.evidence, after=shown.message if shown else ""))
    # With a complaint, the paragraph above has said most of it.
    is_folded = found.complaint and found.diff
    if not is_folded:
        yield evidence
    if not set(found.frames) <= set(shown.frames if shown else ()):
        yield Listing("\n".join(f"in {frame}" for frame in found.frames[:_FRAMES]), 3000)
    if found.node:
        yield from _node(found.node, found.operator.name if found.operator else "")
    if found.diff:
        diff = Listing(found.diff, 6000, "diff")
        yield Folded("What the pass changed", [evidence, diff] if is_folded else [diff])
    if workaround := found.workaround:
        yield Paragraph(Strong("Workaround:"), " ", Prose(workaround.text))
        # Not `python`, by which readers and programs find a draft's script.
        yield Snippet(workaround.code, 6000, "py")


def _blame(found: Diagnosis) -> Iterator[Inline]:
    if operator := found.operator:
        node = (", at the node ", Code(operator.name)) if operator.name else ""
        yield " The guilty operator is ", Code(operator.type), node, "."
    if found.culprit:
        yield " The guilty pass is ", Code(found.culprit), "."
        if found.complaint:
            yield " The IR that it makes is ill-formed: ", Code(found.complaint)
    elif found.suspects:
        suspects = listed(found.suspects)
        yield " No pass is proven guilty, but the failure goes away without: ", suspects, "."


def _node(node: NodeFacts, name: str) -> Iterator[Block]:
    facts = {
        "Attributes": [f"{name}={value}" for name, value in node.attributes.items()],
        "Inputs": [f"{name}: {kind}" for name, kind in node.inputs],
        "Only together with": list(map(str, node.together_with)),
    }
    yield Bullets([(f"{label}: ", listed(values)) for label, values in facts.items() if values])
    if node.worst:
        rows = [tuple(map(Code, row)) for row in node.worst]
        yield Unpublished([Table(("Worst at", "TVM", node.reference), rows)])
    if node.relax:
        yield Paragraph("The frontend makes of it:")
        yield Listing("\n".join(node.relax), 2000, "py")
    if len(node.errors) > 1:
        title = f"Relative error by node, 1 to {len(node.errors)}; it is node {node.place + 1}:"
        yield Unpublished([Paragraph(title), Chart(node.errors, node.place, name)])


def reduced_from(found: Reduction, header_lines: int = 0) -> str:
    """A draft's reader never sees a recipe's header, and so its lines are not counted there."""
    lines = max(found.original_lines - header_lines, 1)
    return f"reduced from {replace(found, original_lines=lines).origin}"


def _reduction(found: Reduction) -> Iterator[Block]:
    size: Inline = str(len(found.script.splitlines()))
    if found.operators:
        size = f"{len(found.operators)} (", listed(found.operators), ")"
    said: list[Inline] = [f": {reduced_from(found)} to ", size, "."]
    if found.operators and not found.kept_values:
        said.append(" None of the model's weights or inputs remain.")
    if found.control:
        said += [" It passes on TVM ", Code(found.control), "."]
    yield Paragraph(Strong("Reduction"), " on TVM ", Code(found.tvm), *said)


def known_bug(bug: KnownBug, link: str) -> Paragraph:
    """`link` is its issue's, if that is to be shown."""
    what = (Link(link), ", which is") if link else "a known bug,"
    title = (" (", Prose(bug.title), ")") if bug.title else ""
    recipe = " tvmrepro's recipe ", Code(bug.name), title
    shared = joined(map(Prose, bug.evidence), ", and ")
    return Paragraph("This looks like ", what, recipe, ". Matched by ", shared, ".")


def _verification(found: Verification) -> Iterator[Block]:
    yield Paragraph(Strong(_VERIFIED[found.outcome]), " ", Prose(found.reason))
    rows = []
    for test in sorted(found.tests, key=lambda each: each.effect == "passes anyway"):
        sides = test.before, test.after
        reasons = dict.fromkeys(seen.reason for seen in sides if not seen.passed)
        evidence = joined((Code(each, 200, first_line=True) for each in reasons), ", then ")
        verdicts = (Status(seen.verdict.value) for seen in sides)
        rows.append((Code(test.id), *verdicts, test.effect, evidence))
    if rows:
        headings = "Test", "Before", "After", "Effect", "Evidence"
        yield Table(headings, rows, _TESTS, ends_in_evidence=True)
    device = "" if found.device == "cpu" else f"The device was {device_label(found.device)}."
    if found.method or device:
        yield Paragraph(joined((found.method, device), " "))

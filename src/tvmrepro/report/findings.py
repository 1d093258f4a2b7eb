"""The words for each kind of finding, which a terminal, a draft and triage's page all show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from tvmrepro.records.findings import (
    Bisection,
    Diagnosis,
    NodeFacts,
    Operator,
    Reduction,
    stored_revision,
)
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.report.blockers import MISREAD_INPUTS, blockers, named, no_workaround
from tvmrepro.verdict.model import Failure

if TYPE_CHECKING:
    from tvmrepro.verify.session import Verification

_FRAMES = 20
_TESTS = 40
_SURE = 0.995
_WHEN = {"parse": "before anything is compiled", "compile": "while compiling", "run": "at run time"}
_FRONTEND = {
    "frontend": "TVM's frontend translates it incorrectly.",
    "later": "The fault is in the compiler, after the frontend.",
}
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
        case Unreleased():
            return list(unreleased(found))
        case Bisection():
            return list(bisection(found))
        case Diagnosis():
            return list(_diagnosis(found))
        case Diagnosed():
            return [*_diagnosis(found.diagnosis), *_leads(found)]
        case Reduction():
            return list(_reduction(found))
        case KnownBug():
            fixed = Paragraph("That recipe passes on TVM ", listed(found.fixed), ".")
            return [known_bug(found, found.link), *([fixed] if found.fixed else [])]
        case _:
            return list(_verification(found))


def _leads(found: Diagnosed) -> Iterator[Block]:
    diagnosis = found.diagnosis
    if diagnosis.attempts is not None and not diagnosis.workaround:
        yield Unpublished(list(no_workaround(diagnosis.attempts)))
    for bug in found.known:
        yield from describe(bug)
    told = {bug.name for bug in found.known}
    for blocker in diagnosis.blockers:
        for bug in (each for each in blocker.known_bugs if each.name not in told):
            said = duplicate_of(bug, bug.link, named(blocker))
            yield Unpublished([Paragraph(said, " Its recipe is ", Code(bug.name), ".")])
    if found.healthy:
        yield Paragraph("It passes on TVM ", joined(map(Code, found.healthy)), ".")


def names_commits(found: Bisection) -> bool:
    """Whether it says more than the runs on the releases do."""
    return found.outcome != "inconclusive" and bool(found.commit or found.candidates)


def bisection(found: Bisection, *, with_releases: bool = True) -> Iterator[Block]:
    """Without releases, for a reader who has been told how each of them does."""
    if found.outcome == "inconclusive":
        return
    old, new = Revision(found.old or "unknown"), Revision(found.new or "unknown")
    device = "" if found.device == "cpu" else f" on {device_label(found.device)}"
    label = Strong("Bisection"), f"{device}: "
    if found.outcome == "no-change":
        yield Paragraph(label, old, " and ", new, " give the same result.")
        return
    before, after = ("fails", "passes") if found.direction == "fix" else ("passes", "fails")
    ends = f" The script {before} at ", old, f" and {after} at ", new, "."
    are_releases = all(stored_revision(end.text).is_release for end in (old, new))
    yield Paragraph(label, _change(found, "" if are_releases and not with_releases else ends))
    yield from _origin(found.commit)


def unreleased(found: Unreleased) -> Iterator[Block]:
    if not (likely := found.likely):
        yield Paragraph(found.summary)
        return
    said = Strong(found.headline), ", by ", _commit(likely.commit), ". ", Prose(likely.shown)
    yield Paragraph(*said, " ", found.not_run)
    yield from _origin(likely.commit)


def _origin(commit: CommitInfo | None) -> Iterator[Block]:
    if commit:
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
        return f"{verb} between two releases; no commit was tried.", ends
    left: Inline = f" {len(found.candidates)} candidates remain."
    if len(found.candidates) <= LISTED:
        left = " Candidates: ", joined(map(Revision, found.candidates)), "."
    return "no single commit was found.", ends, left


def _commit(commit: CommitInfo) -> Inline:
    return Revision(commit.id), " (", Code(commit.subject), ")"


def _diagnosis(found: Diagnosis) -> Iterator[Block]:
    """With every step that was taken, for the one who asked for it."""
    stage = f": it fails {_WHEN[found.stage]}."
    heading = Strong("Diagnosis"), " on TVM ", Code(found.tvm), stage
    yield Paragraph(joined([heading, *cause(found)], " "))
    yield Paragraph(Prose(found.evidence))
    yield from details(found)


def details(found: Diagnosis, shown: Failure | None = None) -> Iterator[Block]:
    """What follows its `cause`. `shown` is the failure, if the reader has seen it already."""
    if found.blockers and (found.node_count > 1 or found.blockers[0].releases):
        yield Unpublished(list(blockers(found)))
    if not set(found.frames) <= set(shown.frames if shown else ()):
        yield Paragraph("The native stack, innermost first:")
        yield Listing("\n".join(f"in {frame}" for frame in found.frames[:_FRAMES]), 3000)
    if found.node:
        yield from _node(found.node, found.operator or Operator("", ""))
    if found.diff:
        # Up to the pass's name, the evidence only repeats the failure.
        proof = "".join(found.evidence.partition(found.culprit)[1:]) if found.culprit else ""
        said = (
            [Paragraph("On TVM ", Code(found.tvm), ", ", Prose(proof))] if shown and proof else []
        )
        yield Folded("What the pass changed", [*said, Listing(found.diff, 6000, "diff")])
    if workaround := found.workaround:
        yield Paragraph(Strong("Workaround:"), " ", Prose(workaround.text))
        # Not `python`, by which readers and programs find a draft's script.
        yield Snippet(workaround.code, 6000, "py")


def cause(found: Diagnosis, *, reduced: bool = False) -> Iterator[Inline]:
    """A sentence for each thing that it blames. `reduced`: the reader sees a reduced script."""
    if found.at_inputs:
        yield MISREAD_INPUTS
    if operator := found.operator:
        node = (" (node ", Code(operator.name), ")") if operator.name else ""
        others = [each.type for each in found.node.together_with] if found.node else []
        if others:
            company = listed(list(dict.fromkeys(others)))
            yield (
                "It fails at ",
                Code(operator.type),
                node,
                ", and only together with ",
                company,
                ".",
            )
        else:
            yield "The operator at fault is ", Code(operator.type), node, "."
        if found.stage == "parse":
            yield "TVM's frontend cannot import it."
        elif found.node and found.node.fault in _FRONTEND:
            yield _FRONTEND[found.node.fault]
    rule = found.rule
    made = (", which produces ill-formed IR (", Code(found.complaint), ")")
    # Fusion names a function after its operators, so a reduced script's may have another name.
    function = (Code(rule.function), " in the full script" * reduced) if rule else ""
    if rule and rule.at_fault:
        given = (" It was scheduling ", function, ".") if rule.function else ""
        blamed = Code(str(rule)), made if found.complaint else ""
        yield "The dlight rule at fault is ", blamed, ".", given
        return
    if found.culprit:
        yield "The pass at fault is ", Code(found.culprit), made if found.complaint else "", "."
    if rule:
        which = (", which schedules ", function) if rule.function else ""
        yield "The failure goes away without the dlight rule ", Code(str(rule)), which, "."
    if found.suspects and not found.culprit:
        passes = "any one of these passes" if found.suspects[1:] else "this pass"
        goes = "It also goes" if rule else "The failure goes"
        yield f"{goes} away if {passes} is disabled: ", listed(found.suspects), "."


def _node(node: NodeFacts, operator: Operator) -> Iterator[Block]:
    facts = {
        "Attributes": [f"{name}={value}" for name, value in node.attributes.items()],
        "Inputs": [f"{name}: {kind}" for name, kind in node.inputs],
        "Fails only together with": list(map(str, node.together_with)),
    }
    if items := [(f"{label}: ", listed(values)) for label, values in facts.items() if values]:
        yield Paragraph("The ", Code(operator.type), " node:")
        yield Bullets(items)
    if node.worst:
        rows = [tuple(map(Code, row)) for row in node.worst]
        yield Unpublished([Table(("Worst at", "TVM", node.reference), rows)])
    if node.relax:
        yield Paragraph("The frontend translates it to:")
        yield Listing("\n".join(node.relax), 2000, "py")
    if len(node.errors) > 1:
        title = f"Relative error by node, 1 to {len(node.errors)}; it is node {node.place + 1}:"
        yield Unpublished([Paragraph(title), Chart(node.errors, node.place, operator.name)])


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
    return Paragraph(duplicate_of(bug, link, "This"), " Its recipe is ", Code(bug.name), ".")


def duplicate_of(bug: KnownBug, link: str, subject: Inline) -> Inline:
    title = (" (", Prose(bug.title), ")") if bug.title else ""
    verb = "is possibly" if bug.only_possible else "looks like"
    what = ("a duplicate of ", Link(link)) if link else "a known bug"
    return subject, f" {verb} ", what, title, ".", in_common(bug.evidence)


def in_common(evidence: Sequence[str]) -> Inline:
    """To follow a sentence that names a duplicate."""
    return (" They share ", joined(map(Prose, evidence), ", and "), ".") if evidence else ""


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

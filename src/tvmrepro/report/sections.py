"""What a draft says that the runs showed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from tvmrepro.blocks import (
    LISTED,
    Block,
    Code,
    Inline,
    Link,
    Listing,
    Paragraph,
    Prose,
    Strong,
    Table,
)
from tvmrepro.execute.devices import device_label, parse_device
from tvmrepro.records.standing import RunCount
from tvmrepro.report import findings
from tvmrepro.report.evidence import Evidence, local_kind
from tvmrepro.units import format_size
from tvmrepro.verdict.model import Failure, Kernels, Verdict

_ROWS = 20
_KNOWN = 2
_FLAG_ADVICE = re.compile(r"; --[a-z][^;]*\.$")
_IR_DUMP = re.compile(r"The IR with diagnostic is|# from tvm\.script import")


def place(evidence: Evidence) -> Inline:
    """The TVM and device of the run, to follow a verb."""
    run = evidence.run
    if run.tvm.kind == "none":
        return "in the environment below" if evidence.has_result else "without TVM"
    device = "" if run.device == "cpu" else f" ({device_label(run.device)})"
    return "on TVM ", Code(run.tvm.label), device


def how_it_fails(evidence: Evidence, failure: Failure) -> Iterator[Block]:
    run = evidence.run
    own = "The model" if evidence.is_model else "The script"
    subject = "The RPC server" if failure.in_server else own
    memory = f" (the limit was {format_size(run.memory)})" if run.memory else ""
    checked = failure.exception and failure.statement
    what = {
        "signal": f"crashes with {failure.signal}",
        "exception": "fails with an error",
        "wrong-result": "fails an assertion" if checked else "gives a wrong result",
        "timeout": f"does not finish within {run.timeout:g} s",
        "memory": f"runs out of memory{memory}",
    }[failure.kind]
    # A decorator is where TVMScript is parsed, and says nothing of the line at fault.
    telling = failure.statement and not re.match(r"@[IRT]\.|@tvm\.", failure.statement)
    is_whole = failure.statement.count("(") == failure.statement.count(")")
    at = (", at ", Code(failure.statement)) if telling and is_whole else ""
    sentence = f"{subject} {what} ", place(evidence), at
    if failure.foreseen:
        yield Paragraph(f"{own} builds a launch that no GPU accepts, ", place(evidence), at, ":")
        yield Listing(f"{failure.message}.", 4000)
        return
    said = takewhile(lambda line: not _IR_DUMP.match(line), failure.detail.split("\n"))
    detail = [x for x in said if x.removeprefix("Error message: ") not in failure.message]
    frames = [f"  in {frame}" for frame in failure.frames]
    headline = failure.message.replace(frames[0][1:], "") if frames else failure.message
    if not (detail or frames) and (failure.kind == "timeout" or headline == failure.signal):
        yield Paragraph(sentence, ".")
    elif failure.kind == "wrong-result" and failure.exception is None and "`" in headline:
        yield Paragraph(sentence, ". ", Prose(headline, 4000), ".")
    else:
        yield Paragraph(sentence, ":")
        yield Listing("\n".join([headline, *detail[:LISTED], *frames]), 4000)


def obstacle(evidence: Evidence) -> Iterator[Block]:
    """What kept the script from running. A fault of our own machine is not the reader's."""
    run = evidence.run
    if run.verdict is Verdict.NOT_APPLICABLE and not evidence.missing:
        said = run.failure.message if run.failure else run.cause.partition("\n")[0]
        yield Paragraph("This is what stops it ", place(evidence), ":")
        yield Listing(said, 2000)
        if run.tvm.facts.features.get("relay") is False and re.search(r"(?i)\brelay\b", said):
            yield Paragraph("Relay was removed in TVM 0.20, and Relax has taken its place.")


def cautions(evidence: Evidence) -> Iterator[Block]:
    # Those of a missing feature only doubt that it is a bug.
    run = evidence.run
    warnings = () if evidence.feature else run.warnings[:LISTED]
    if (kernels := run.kernels) and evidence.standing.kernels_not_run:
        said_above = Kernels(kernels["arch"], kernels["arch"], kernels["compiler"]).notes
        warnings = tuple(text for text in warnings if text not in said_above)
    for text in warnings:
        yield Paragraph(Strong("Note:"), " ", Prose(_FLAG_ADVICE.sub(".", text)))


def earlier_report(evidence: Evidence, can_link: Callable[[str], bool]) -> Iterator[Block]:
    own = evidence.recipe.header.link
    if evidence.as_described and not evidence.comment and can_link(own):
        yield Paragraph("Reported earlier: ", Link(own))


def duplicates(evidence: Evidence, can_link: Callable[[str], bool], subject: str) -> list[Block]:
    """A recipe's name means nothing to a reader who has its issue."""
    own = evidence.recipe.header.link
    return [
        Paragraph(findings.duplicate_of(bug, bug.link, subject))
        if can_link(bug.link)
        else findings.known_bug(bug, "")
        for bug in [each for each in evidence.known if not own or each.link != own][:_KNOWN]
    ]


def what_was_found(evidence: Evidence, can_link: Callable[[str], bool]) -> Iterator[Block]:
    """Nothing of a step that found nothing, but for main, which a reader would ask about."""
    yield from _other_failure(evidence)
    if not evidence.as_described:
        yield from duplicates(evidence, can_link, "That failure")
    if evidence.over_rpc:
        yield Paragraph(_without_rpc(evidence))
    yield from _versions(evidence)
    if evidence.bisection and findings.names_commits(evidence.bisection):
        yield from findings.bisection(evidence.bisection, with_releases=False)
    if evidence.main and not evidence.main.likely:
        yield from findings.unreleased(evidence.main)
    if evidence.diagnosis:
        yield from findings.details(evidence.diagnosis, evidence.run.failure)


def _other_failure(evidence: Evidence) -> Iterator[Block]:
    run, other = evidence.run, evidence.other
    if evidence.missing:
        return
    if evidence.comment and run.verdict is Verdict.OTHER_FAILURE and run.failure:
        is_plain = run.rule.endswith("another-bug") or evidence.is_wrong_elsewhere
        why = "" if is_plain else run.preamble
        because = (": ", Prose(why[0].lower() + why[1:])) if why else ""
        yield Paragraph("That is not the reported failure", because, ".")
    elif other and other.failure and other.id != run.id:
        instead = Code(other.failure.message)
        yield Paragraph("On TVM ", Code(other.tvm.label), " it fails instead with: ", instead)


def _without_rpc(evidence: Evidence) -> str:
    remote = parse_device(evidence.run.device).remote
    cause = "RPC, or the server's machine or TVM" if remote else "RPC"
    return {
        "fails": "It fails in the same way without RPC, so RPC is not the cause.",
        "passes": f"It passes without RPC on the same install, which points to {cause}.",
        "cannot-run": "The script needs RPC, so it could not be tried without.",
        "other": "Without RPC it fails too, in another way.",
    }.get(
        evidence.without_rpc or "", "It was not tried without RPC, so the cause may lie elsewhere."
    )


def _versions(evidence: Evidence) -> Iterator[Block]:
    """Only what the opening has not said."""
    run, tallies = evidence.run, evidence.tallies
    if len(tallies) == 1:
        only = tallies[0]
        count, verb = (only.same, "failed") if run.failure else (only.passed, "passed")
        is_told = not run.failure and run.tvm.release
        if count and only.total > 1 and not is_told:
            how = " in this way" * bool(run.failure and only.other)
            yield Paragraph(f"It {verb}{how} in {count} of {only.total} runs.")
        return
    told = {(version, device_label(run.device)) for version, _ in evidence.standing.releases}
    if evidence.without_rpc:
        told.add((run.tvm.label, local_kind(run)))
    if not all((t.tvm, t.device) in told and t.same in (0, t.total) for t in tallies):
        rows = [(Code(t.tvm), t.device, _outcome(t)) for t in tallies]
        yield Table(("TVM", "Device", "Result"), rows, _ROWS)


def _outcome(tally: RunCount) -> str:
    if not tally.total:
        return "cannot run there"
    if tally.same:
        return f"fails ({tally.same} of {tally.total})"
    if not tally.passed or tally.other:
        return "fails in another way" if tally.other else "runs, with its result unchecked"
    return f"passes ({tally.passed} of {tally.total})"

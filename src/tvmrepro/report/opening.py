"""What a draft opens with: the answer, and what to do about it today."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmrepro.blocks import Block, Code, Inline, Paragraph, Revision, joined, listed
from tvmrepro.execute.devices import parse_device
from tvmrepro.records.findings import Bisection
from tvmrepro.report import environment, sections
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.standing import version_order

_RELEASED_FROM = "apache/tvm"


def opening(evidence: Evidence, script: str) -> Iterator[Block]:
    run, is_fixed = evidence.run, evidence.standing.apparent == "fixed"
    if run.tvm.kind == "none" and not evidence.comment:
        return
    sentences = list(_answer(evidence))
    if evidence.comment and run.failure is None and not is_fixed:
        seen = evidence.fix or any(tally.same for tally in evidence.tallies)
        if run.verdict.conclusive and not (seen or evidence.reply):
            sentences.append("It was not seen to fail, so this alone does not show a fix.")
    yield Paragraph(joined(sentences, " "))
    if evidence.healthy and _is_about_releases(evidence):
        purpose = "To get the fix: " if is_fixed else "To go back to a release that works: "
        yield Paragraph(purpose, Code(environment.release_line(evidence.healthy, script)))


def _answer(evidence: Evidence) -> Sequence[Inline]:
    run, standing = evidence.run, evidence.standing
    if evidence.comment and evidence.missing:
        files = listed(evidence.missing)
        return [("This could not be tried, because the script reads ", files, ".")]
    device = parse_device(run.asked_device)
    on = " over RPC" if device.link else "" if device.kind == "cpu" else f" with {device.name}"
    if evidence.without_rpc == "fails":
        on = ""
    if _is_about_releases(evidence) and (standing.apparent == "fixed" or not evidence.fix):
        return standing.sentences(_by(evidence.cause), on)
    overview = [] if run.tvm.kind == "none" else standing.overview()
    return [_fix(evidence.fix) if evidence.fix else _own_result(evidence), *overview]


def _is_about_releases(evidence: Evidence) -> bool:
    """Whether they give the answer. A build from before their fix says nothing against it."""
    tvm, (_, after) = evidence.run.tvm, evidence.standing.turn or ("", "")
    is_older = bool(tvm.revision) and version_order(tvm.version or after) < version_order(after)
    return tvm.release is not None or (is_older and evidence.standing.apparent == "fixed")


def _by(found: Bisection | None) -> str:
    if found is None or (commit := found.commit) is None:
        return ""
    pull = f" ({_RELEASED_FROM}#{commit.pull_request})" if commit.pull_request else ""
    return f", {'by' if found.culprit else 'likely by'} {commit.id}{pull}"


def _fix(found: Bisection) -> Inline:
    if found.culprit and found.outcome == "found":
        return "Fixed by ", Revision(found.culprit.id), "."
    old, new = (Revision(end or "unknown") for end in (found.old, found.new))
    likely = (", likely by ", Revision(found.likely.commit.id)) if found.likely else ""
    return "Fixed between ", old, " and ", new, likely, "."


def _own_result(evidence: Evidence) -> Inline:
    """Of a run whose TVM is no release."""
    run, found, place = evidence.run, evidence.bisection, sections.place(evidence)
    if not evidence.has_result:
        return "Neither reproduced nor ruled out ", place, "."
    if run.failure is None:
        return "The script below passes ", place, "."
    if evidence.comment and not evidence.as_described:
        return "The script below fails, though not as reported."
    since: Inline = ""
    if found and found.culprit and (found.direction, found.device) == ("regression", run.device):
        since = ", since ", Revision(found.culprit.id)
    return "This still fails " if evidence.comment else "Fails ", place, since, "."

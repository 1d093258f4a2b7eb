"""What a draft opens with: the answer, and what to do about it today."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmrepro.blocks import Block, Code, Inline, Paragraph, Prose, Revision, joined, listed
from tvmrepro.execute.devices import parse_device
from tvmrepro.records.findings import Bisection
from tvmrepro.records.standing import version_order
from tvmrepro.report import environment, findings, sections
from tvmrepro.report.evidence import Evidence
from tvmrepro.verdict.model import Verdict

_RELEASED_FROM = "apache/tvm"
_REFUSALS = ("failed/healthy-refusal", "failed/clear-error")


def opening(
    evidence: Evidence, script: str, duplicates: Sequence[Block], *, reduced: bool
) -> Iterator[Block]:
    """Whoever met a bug knows that it fails, so its cause or its duplicate goes before that."""
    run, standing = evidence.run, evidence.standing
    news = [Paragraph(joined(_cause(evidence, reduced), " ")), *duplicates]
    if evidence.main and evidence.main.likely:
        yield from findings.unreleased(evidence.main)
    is_refused_model = evidence.feature and not run.verdict.conclusive
    if is_refused_model or (run.tvm.kind == "none" and not evidence.comment):
        yield from news
        return
    answer = [Paragraph(joined([*_answer(evidence), *_doubt(evidence)], " "))]
    if evidence.healthy and _is_about_releases(evidence):
        back = standing.apparent == "regressed"
        purpose = "To go back to a release that works: " if back else "To upgrade: "
        answer.append(Paragraph(purpose, Code(environment.release_line(evidence.healthy, script))))
    only_fails = run.verdict is Verdict.REPRODUCED and not (evidence.fix or standing.turn)
    yield from [*news, *answer] if only_fails else [*answer, *news]


def _cause(evidence: Evidence, reduced: bool) -> list[Inline]:
    found = list(findings.cause(evidence.diagnosis, reduced=reduced)) if evidence.diagnosis else []
    if evidence.feature is None:
        node = evidence.diagnosis.node if evidence.diagnosis else None
        excuse = ("That may be no bug. ", Prose(node.excuse), ".") if node and node.excuse else ""
        return [*found, excuse] if excuse else found
    if evidence.standing.apparent == "fixed":
        operator = evidence.diagnosis.operator if evidence.diagnosis else None
        of = (" of ", Code(operator.type)) if operator and not evidence.feature.operators else ""
        lacked = evidence.feature.operators
        which = (": TVM lacked ", listed(lacked)) if lacked else ""
        return [("It was a missing feature", of, " rather than a bug", which, ".")]
    if not (operators := evidence.feature.operators):
        return ["This looks like a missing feature rather than a bug.", *found]
    return [("This is a missing feature rather than a bug: TVM lacks ", listed(operators), ".")]


def _doubt(evidence: Evidence) -> Iterator[Inline]:
    """What a pass does not mean."""
    run, healthy = evidence.run, evidence.healthy or evidence.run
    if healthy.verdict is Verdict.PASSED and healthy.rule in _REFUSALS:
        yield "To pass here means that TVM refuses the script with a clear error."
    seen = evidence.fix or any(tally.same for tally in evidence.tallies)
    if run.verdict is Verdict.PASSED and not (seen or evidence.reply):
        yield "It was not seen to fail, so this alone does not show a fix."


def _answer(evidence: Evidence) -> Sequence[Inline]:
    run, standing = evidence.run, evidence.standing
    if evidence.comment and evidence.missing:
        files = listed(evidence.missing)
        if evidence.recipe.header.attachments:
            return [("This has not been tried yet: the attached ", files, " was not downloaded.")]
        return [("This could not be tried, because the script reads ", files, ".")]
    if evidence.comment and run.tvm.release and (instead := _in_its_place(evidence)):
        return instead
    device = parse_device(run.asked_device)
    on = " over RPC" if device.link else "" if device.kind == "cpu" else f" with {device.name}"
    if evidence.without_rpc == "fails":
        on = ""
    if _is_about_releases(evidence) and (standing.apparent == "fixed" or not evidence.fix):
        cause = evidence.cause
        return standing.sentences(_by(cause), on, cause.new if cause else None)
    overview = [] if run.tvm.kind == "none" else standing.overview()
    return [_fix(evidence.fix) if evidence.fix else _own_result(evidence), *overview]


def _in_its_place(evidence: Evidence) -> list[Inline]:
    """No release shows the reported failure, and what they do instead is itself an answer."""
    standing, place = evidence.standing, sections.place(evidence)
    if standing.where("fails") or not standing.where("other"):
        return []
    if evidence.is_wrong_elsewhere:
        said = "The values that were reported as wrong are right ", place, ", but others are wrong."
    elif evidence.is_refused_now:
        said = "The reported failure is not reached ", place, ", which refuses this as unsupported."
    else:
        return []
    older = version_order(standing.where("other")[0])
    regressed = any(version_order(each) < older for each in standing.where("passes"))
    overview = standing.overview() if standing.releases[1:] or standing.untried else []
    return [said, *overview, *["That looks like a separate regression."] * regressed]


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
        return "The script below fails, but not in the reported way."
    since: Inline = ""
    if found and found.culprit and (found.direction, found.device) == ("regression", run.device):
        since = ", since ", Revision(found.culprit.id)
    return "This still fails " if evidence.comment else "Fails ", place, since, "."

"""What a draft opens with: the answer, and what to do about it today."""

from __future__ import annotations

from tvmrepro.execute.devices import parse_device
from tvmrepro.markdown.building import blocks
from tvmrepro.records.findings import Bisection
from tvmrepro.report import environment
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.sections import Sections
from tvmrepro.report.standing import version_order

_RELEASED_FROM = "apache/tvm"


def opening(sections: Sections) -> str:
    evidence = sections.evidence
    if evidence.run.tvm.kind == "none" and not evidence.comment:
        return ""
    answer, *rest = _sentences(sections)
    if evidence.comment and evidence.run.failure is None and evidence.standing.status != "fixed":
        seen = evidence.fix or any(tally.same for tally in evidence.tallies)
        if evidence.run.verdict.conclusive and not (seen or evidence.reply):
            rest.append("It was not seen to fail, so this alone does not show a fix.")
    return blocks(" ".join(filter(None, [answer, *rest])), _healthy_release(sections))


def _sentences(sections: Sections) -> list[str]:
    evidence = sections.evidence
    run, standing = evidence.run, evidence.standing
    if evidence.comment and evidence.missing:
        files = sections.listed(evidence.missing)
        return [f"This could not be tried, because the script reads {files}."]
    device = parse_device(run.asked_device)
    on = " over RPC" if device.link else "" if device.kind == "cpu" else f" with {device.name}"
    if evidence.without_rpc == "fails":
        on = ""
    if standing.status == "fixed" and _is_about_releases(evidence):
        return standing.sentences(_by(sections), on)
    if evidence.fix:
        return [_fix(evidence.fix, sections), *_overview(sections)]
    if run.tvm.release:
        return standing.sentences(_by(sections), on)
    return [_own_result(sections), *_overview(sections)]


def _is_about_releases(evidence: Evidence) -> bool:
    """Whether they give the answer. A build from before their fix says nothing against it."""
    tvm, (_, after) = evidence.run.tvm, evidence.standing.last_change or ("", "")
    is_older = bool(tvm.revision) and version_order(tvm.version or after) < version_order(after)
    return tvm.release is not None or (is_older and evidence.standing.status == "fixed")


def _by(sections: Sections) -> str:
    found = sections.evidence.cause
    if found is None:
        return ""
    commit = found.culprit or (found.likely.commit if found.likely else None)
    if commit is None:
        return ""
    pull = f" ({_RELEASED_FROM}#{commit.pull_request})" if commit.pull_request else ""
    return f", {'by' if found.culprit else 'likely by'} {sections.revision(commit.id)}{pull}"


def _fix(found: Bisection, sections: Sections) -> str:
    if found.culprit and found.outcome == "found":
        return f"Fixed by {sections.revision(found.culprit.id)}."
    old, new = (sections.revision(end or "unknown") for end in (found.old, found.new))
    likely = f", likely by {sections.revision(found.likely.commit.id)}" if found.likely else ""
    return f"Fixed between {old} and {new}{likely}."


def _own_result(sections: Sections) -> str:
    """Of a run whose TVM is no release."""
    evidence, place = sections.evidence, sections.place()
    run, found = evidence.run, evidence.bisection
    if not evidence.has_result:
        return f"Neither reproduced nor ruled out {place}."
    if run.failure is None:
        return f"The script below passes {place}."
    if evidence.comment and not evidence.as_described:
        return "The script below fails, though not as reported."
    since = ""
    if found and found.culprit and (found.direction, found.device) == ("regression", run.device):
        since = f", since {sections.revision(found.culprit.id)}"
    return f"{'This still fails' if evidence.comment else 'Fails'} {place}{since}."


def _overview(sections: Sections) -> list[str]:
    evidence = sections.evidence
    return [] if evidence.run.tvm.kind == "none" else evidence.standing.overview()


def _healthy_release(sections: Sections) -> str:
    evidence = sections.evidence
    if evidence.healthy is None or not _is_about_releases(evidence):
        return ""
    line = sections.code(environment.release_line(evidence.healthy, sections.printed.script.text))
    if evidence.standing.status == "fixed":
        return f"To get the fix: {line}"
    return f"To go back to a release that works: {line}"

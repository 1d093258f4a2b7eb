"""What a draft opens with: the answer, and what to do about it today."""

from __future__ import annotations

from tvmrepro.execute.devices import parse_device
from tvmrepro.markdown.building import blocks
from tvmrepro.records.findings import Bisection
from tvmrepro.report import environment
from tvmrepro.report.dossier import Dossier
from tvmrepro.report.sections import Sections
from tvmrepro.report.standing import release_of, version_order

_RELEASED_FROM = "apache/tvm"


def lead(sections: Sections) -> str:
    dossier = sections.dossier
    if dossier.run.tvm.kind == "none" and not dossier.comment:
        return ""
    answer, *rest = _sentences(sections)
    if dossier.comment and dossier.run.failure is None and dossier.standing.status != "fixed":
        seen = dossier.fix or any(tally.same for tally in dossier.tallies)
        if dossier.run.verdict.conclusive and not (seen or dossier.reply):
            rest.append("It was not seen to fail, so this alone does not show a fix.")
    return blocks(" ".join(filter(None, [answer, *rest])), _healthy_release(sections))


def _sentences(sections: Sections) -> list[str]:
    dossier = sections.dossier
    run, standing = dossier.run, dossier.standing
    if dossier.comment and dossier.missing:
        files = sections.listed(dossier.missing)
        return [f"This could not be tried, because the script reads {files}."]
    device = parse_device(run.asked_device)
    on = " over RPC" if device.link else "" if device.kind == "cpu" else f" with {device.name}"
    if dossier.without_rpc == "fails":
        on = ""
    if standing.status == "fixed" and _is_about_releases(dossier):
        return standing.sentences(_by(sections), on)
    if dossier.fix:
        return [_fix(dossier.fix, sections), *_overview(sections)]
    if release_of(run.tvm):
        return standing.sentences(_by(sections), on)
    return [_own_result(sections), *_overview(sections)]


def _is_about_releases(dossier: Dossier) -> bool:
    """Whether they give the answer. A build from before their fix says nothing against it."""
    tvm, (_, after) = dossier.run.tvm, dossier.standing.turn or ("", "")
    is_older = tvm.is_stock and version_order(tvm.version or after) < version_order(after)
    return release_of(tvm) is not None or (is_older and dossier.standing.status == "fixed")


def _by(sections: Sections) -> str:
    found = sections.dossier.cause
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
    dossier, place = sections.dossier, sections.place()
    run, found = dossier.run, dossier.bisection
    if not dossier.has_result:
        return f"Neither reproduced nor ruled out {place}."
    if run.failure is None:
        return f"The script below passes {place}."
    if dossier.comment and not dossier.as_described:
        return "The script below fails, though not as reported."
    since = ""
    if found and found.culprit and (found.direction, found.device) == ("regression", run.device):
        since = f", since {sections.revision(found.culprit.id)}"
    return f"{'This still fails' if dossier.comment else 'Fails'} {place}{since}."


def _overview(sections: Sections) -> list[str]:
    dossier = sections.dossier
    return [] if dossier.run.tvm.kind == "none" else dossier.standing.overview()


def _healthy_release(sections: Sections) -> str:
    dossier = sections.dossier
    if dossier.healthy is None or not _is_about_releases(dossier):
        return ""
    line = sections.code(environment.release_line(dossier.healthy, sections.trial.script.text))
    if dossier.standing.status == "fixed":
        return f"To get the fix: {line}"
    return f"To go back to a release that works: {line}"

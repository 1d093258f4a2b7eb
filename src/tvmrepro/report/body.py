"""An issue in TVM's bug template, or a comment, within GitHub's limits."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from tvmrepro import __version__
from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import BODY_LIMIT, TODO, blocks, folded, size
from tvmrepro.report.sections import Sections
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.sameness import normalise

TITLE_LIMIT = 256
COMMENT_FOLD = "Environment and script"

_PREFIX = "[Bug] "
# Room for the title and the run, which the printed draft carries in comments.
_ROOM = BODY_LIMIT - 2 * TITLE_LIMIT
_FOOTER = f"Drafted with tvmrepro {__version__}."
_LINK = re.compile(r"https?://[\w.-]+(?:/[\w./#=?%-]{0,300})?", re.ASCII)


@dataclass(frozen=True)
class Body:
    text: str
    has_script: bool = True


def title(sections: Sections, chosen: str | None = None) -> str:
    dossier = sections.dossier
    run = dossier.run
    text = chosen or (dossier.recipe.header.title if dossier.as_described else "")
    if not text and run.failure:
        text = sections.redact(_summary(run.failure, run.recipe))
        # A log's words must not mention or link from the title either.
        text = markdown.one_line(re.sub(r"@|#(?=\d)|(?<=GH)-(?=\d)|https?://", " ", text), 140)
    text = re.sub(r"<!--+|--+!?>", " ", sections.redact(text)).strip().removeprefix(_PREFIX)
    line = markdown.one_line(_PREFIX + text, TITLE_LIMIT)
    return line if size(line) <= TITLE_LIMIT else markdown.one_line(line, TITLE_LIMIT // 2)


def issue(sections: Sections, expected: str | None = None) -> Body:
    dossier = sections.dossier
    header, failure = dossier.recipe.header, dossier.run.failure
    assert failure is not None
    expected = sections.prose(expected or header.expected)
    linked = _LINK.fullmatch(header.link) and sections.redact(header.link) == header.link
    before = blocks(
        "### Expected behavior",
        expected or f"{TODO} say what should have happened.",
        "### Actual behavior",
        sections.failure(failure),
        "" if dossier.as_described else f"{TODO} check that the script itself is not at fault.",
        sections.cautions(),
        sections.versions(),
        sections.bisection(),
        sections.diagnosis(),
        f"Reported earlier: <{header.link}>" if linked and dossier.as_described else "",
    )
    environment = sections.environment()

    def whole(steps: str, log: str = "") -> str:
        after = ("### Environment", environment, "### Steps to reproduce", steps)
        return blocks(before, log, *after, _FOOTER, "### Triage", "* needs-triage") + "\n"

    steps, has_script = _fitting_steps(sections, whole)
    summary = "Log of the recorded run (line numbers are the original script's)"
    room = _ROOM - size(whole(steps, folded(summary, "")))
    log = sections.redact(dossier.log)
    log = markdown.excerpt(log, room) if log.strip() else ""
    return Body(whole(steps, log and folded(summary, log)), has_script)


def comment(sections: Sections) -> Body:
    dossier = sections.dossier
    failure, found = dossier.run.failure, dossier.fix
    if found and found.culprit and found.outcome == "found":
        lead = f"Fixed by {sections.revision(found.culprit.id)}."
    elif found:
        old, new = (sections.revision(end or "unknown") for end in (found.old, found.new))
        lead = f"Fixed between {old} and {new}"
        lead += f", likely by {sections.revision(found.likely.commit.id)}." if found.likely else "."
    elif failure is None:
        seen = any(tally.same for tally in dossier.tallies)
        lead = f"The script below passes {sections.place()}."
        lead += "" if seen else " It was not seen to fail, so this alone does not show a fix."
    elif dossier.as_described:
        lead = f"This still fails {sections.place()}."
    else:
        lead = "The script below fails, though not as reported."
    before = blocks(
        lead,
        sections.failure(failure) if failure else "",
        sections.cautions(),
        sections.versions(),
        sections.bisection(),
        sections.diagnosis(),
    )
    environment = sections.environment()

    def whole(steps: str) -> str:
        details = folded(COMMENT_FOLD, blocks(environment, steps))
        return blocks(before, details, _FOOTER) + "\n"

    steps, has_script = _fitting_steps(sections, whole)
    return Body(whole(steps), has_script)


def _fitting_steps(sections: Sections, whole: Callable[[str], str]) -> tuple[str, bool]:
    """A script is there in full or not at all."""
    steps = sections.steps(with_script=True)
    for text in (blocks(steps, sections.unconfirmed_reduction()), steps):
        if size(whole(text)) <= _ROOM:
            return text, True
    return sections.steps(with_script=False), False


def _summary(failure: Failure, name: str) -> str:
    place = "::".join(failure.frames[0].split("::")[-2:]) if failure.frames else ""
    statement = f"`{failure.statement}`" if failure.statement else name
    if failure.kind == "signal":
        server = " of the RPC server" if failure.in_server else ""
        words = f": {normalise(failure.detail)}" if failure.detail else ""
        return f"{failure.signal} in {place or statement}{server}{words}"
    if failure.kind in ("timeout", "memory"):
        return f"{'Hang' if failure.kind == 'timeout' else 'Memory runs out'} in {statement}"
    message = normalise(re.sub(r"^(\w+\.)+(?=\w+: )", "", failure.message)).rstrip(" :")
    if failure.kind == "wrong-result":
        said = message.removeprefix("AssertionError").lstrip(": ")
        return f"Wrong result in {name}: {said or statement}"
    return f"{place}: {message}" if place else message

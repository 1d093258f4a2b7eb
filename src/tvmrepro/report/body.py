"""An issue in TVM's bug template, or a comment, within GitHub's limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tvmrepro import __version__
from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import BODY_LIMIT, TODO, blocks, folded, size
from tvmrepro.report.opening import opening
from tvmrepro.report.questions import questions
from tvmrepro.report.sections import Sections
from tvmrepro.report.title import TITLE_LIMIT

COMMENT_FOLD = "Environment and script"

# Room for the title and the run, which the printed draft carries in comments.
_ROOM = BODY_LIMIT - 2 * TITLE_LIMIT
FOOTER = f"Drafted with tvmrepro {__version__}."
_EXPECTED = {
    "signal": "The script runs to its end, or TVM refuses it with an error. It does not crash.",
    "timeout": "The script finishes, or TVM refuses it with an error.",
    "memory": "The script finishes, or TVM refuses it with an error.",
    "wrong-result": "TVM's result agrees with the one that the script expects.",
}


@dataclass(frozen=True)
class Body:
    text: str
    has_script: bool = True


def issue(sections: Sections, expected: str | None = None) -> Body:
    evidence = sections.evidence
    header, failure = evidence.recipe.header, evidence.run.failure
    assert failure is not None
    expected = sections.prose(expected or header.expected)
    before = blocks(
        opening(sections),
        sections.cautions(),
        sections.known(),
        "### Expected behavior",
        expected or _EXPECTED.get(failure.kind) or f"{TODO} say what should have happened.",
        "### Actual behavior",
        sections.failure(failure),
        "" if evidence.as_described else f"{TODO} check that the script itself is not at fault.",
        sections.findings(),
    )
    environment = sections.environment()

    def whole(steps: str, log: str = "") -> str:
        after = ("### Environment", environment, "### Steps to reproduce", steps)
        return blocks(before, log, *after, FOOTER, "### Triage", "* needs-triage") + "\n"

    steps, has_script = _fitting_steps(sections, whole)
    summary = "Log of the recorded run (line numbers are the original script's)"
    summary = "Log of the script below" if evidence.whole else summary
    room = _ROOM - size(whole(steps, folded(summary, "")))
    log = sections.redact(evidence.log)
    log = markdown.excerpt(log, room) if log.strip() else ""
    return Body(whole(steps, log and folded(summary, log)), has_script)


def comment(sections: Sections) -> Body:
    evidence = sections.evidence
    failure = None if evidence.missing else evidence.run.failure
    before = blocks(
        opening(sections),
        sections.cautions(),
        sections.known(),
        sections.failure(failure) if failure and evidence.has_result else sections.obstacle(),
        sections.findings(),
        questions(sections),
    )
    if evidence.missing or not evidence.has_result:
        return Body(blocks(before, FOOTER) + "\n")
    environment = sections.environment()

    def whole(steps: str) -> str:
        details = folded(COMMENT_FOLD, blocks(environment, steps))
        return blocks(before, details, FOOTER) + "\n"

    steps, has_script = _fitting_steps(sections, whole)
    return Body(whole(steps), has_script)


def _fitting_steps(sections: Sections, whole: Callable[[str], str]) -> tuple[str, bool]:
    """A script is there in full or not at all."""
    steps = sections.steps(with_script=True)
    for text in (blocks(steps, sections.unconfirmed_reduction()), steps):
        if size(whole(text)) <= _ROOM:
            return text, True
    return sections.steps(with_script=False), False

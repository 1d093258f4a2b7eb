"""An issue in TVM's bug template, or a comment, within GitHub's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tvmrepro import __version__
from tvmrepro.blocks import TODO, Block, Folded, Heading, Listing, Paragraph, Prose
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.markdown.escaping import BODY_LIMIT, size
from tvmrepro.markdown.render import Markdown
from tvmrepro.report import sections
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.findings import describe
from tvmrepro.report.opening import opening
from tvmrepro.report.printed_script import PrintedScript
from tvmrepro.report.questions import questions
from tvmrepro.report.steps import environment_list, is_much_smaller, steps, unconfirmed_reduction
from tvmrepro.report.title import TITLE_LIMIT

if TYPE_CHECKING:
    from tvmrepro.verify.session import Verification

COMMENT_FOLD = "Environment and script"
FOOTER = f"Drafted with tvmrepro {__version__}."

# Room for the title and the run, which the printed draft carries in comments.
_ROOM = BODY_LIMIT - 2 * TITLE_LIMIT
_FOLD_ROOM = 150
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


def issue(
    evidence: Evidence, printed: PrintedScript, markdown: Markdown, expected: str | None = None
) -> Body:
    before = [
        *_introduction(evidence, printed, markdown),
        *_behaviour(evidence, markdown, expected),
    ]
    environment = Heading("Environment"), environment_list(evidence), Heading("Steps to reproduce")
    end = Paragraph(FOOTER), Heading("Triage"), Paragraph("* needs-triage")

    def whole(steps: Sequence[Block], *log: Block) -> str:
        return markdown.page([*before, *log, *environment, *steps, *end])

    fitting, body = _fitting(evidence, printed, whole)
    if not evidence.log.strip():
        return body
    summary = "Log of the recorded run (line numbers are the original script's)"
    log = Listing(evidence.log, _ROOM - _FOLD_ROOM - size(body.text))
    folded = Folded(
        "Log of the script below" if evidence.whole or printed.reduced else summary, [log]
    )
    return Body(whole(fitting, folded), body.has_script)


def comment(evidence: Evidence, printed: PrintedScript, markdown: Markdown) -> Body:
    failure = evidence.run.failure if evidence.shows_script else None
    before = [
        *_introduction(evidence, printed, markdown),
        *(sections.how_it_fails(evidence, failure) if failure else sections.obstacle(evidence)),
        *sections.what_was_found(evidence, markdown.can_link),
        *questions(evidence),
    ]
    if not evidence.shows_script:
        return Body(markdown.page([*before, Paragraph(FOOTER)]))

    def whole(steps: Sequence[Block]) -> str:
        details = Folded(COMMENT_FOLD, [environment_list(evidence), *steps])
        return markdown.page([*before, details, Paragraph(FOOTER)])

    return _fitting(evidence, printed, whole)[1]


def verification_comment(found: Verification) -> str:
    """Markdown for the pull request that `verify` tried. Nothing is posted."""
    markdown = Markdown(redactor_for_runs([found.last_run] if found.last_run else []))
    return markdown.page([*describe(found), Paragraph(FOOTER)])


def _introduction(
    evidence: Evidence, printed: PrintedScript, markdown: Markdown
) -> Iterator[Block]:
    duplicates = sections.duplicates(evidence, markdown.can_link, "This")
    told = duplicates * evidence.as_described
    yield from opening(evidence, printed.script.text, told, reduced=printed.reduced)
    if evidence.comment:
        yield Paragraph(_offer(evidence, printed))
    yield from sections.cautions(evidence)
    yield from sections.earlier_report(evidence, markdown.can_link)


def _offer(evidence: Evidence, printed: PrintedScript) -> str:
    """What a reader could miss, further down or folded away."""
    parts = ["a workaround"] if evidence.diagnosis and evidence.diagnosis.workaround else []
    if printed.is_confirmed and is_much_smaller(evidence, printed):
        parts.append(f"a reduced script of {len(printed.script.text.splitlines())} lines")
    return f"Below {'are' if parts[1:] else 'is'} {' and '.join(parts)}." if parts else ""


def _behaviour(evidence: Evidence, markdown: Markdown, expected: str | None) -> Iterator[Block]:
    failure, expected = evidence.run.failure, expected or evidence.recipe.header.expected
    assert failure is not None
    usual = _EXPECTED.get(failure.kind) or (TODO, " say what should have happened.")
    wanted, actual = "Expected behavior", "Actual behavior"
    if evidence.feature:
        usual = "TVM supports what the script below uses."
        wanted, actual = "Requested feature", "Current behavior"
    yield Heading(wanted)
    yield Paragraph(Prose(expected) if expected.strip() else usual)
    yield Heading(actual)
    yield from sections.how_it_fails(evidence, failure)
    if not evidence.as_described:
        yield Paragraph(TODO, " check that the script itself is not at fault.")
    yield from sections.what_was_found(evidence, markdown.can_link)


def _fitting(
    evidence: Evidence, printed: PrintedScript, whole: Callable[[Sequence[Block]], str]
) -> tuple[list[Block], Body]:
    """The fullest steps that fit, and the body with them. A script is whole or absent."""
    needed = list(steps(evidence, printed, with_script=True))
    for shown in ([*needed, *unconfirmed_reduction(evidence, printed)], needed):
        if size(text := whole(shown)) <= _ROOM:
            return shown, Body(text)
    shown = list(steps(evidence, printed, with_script=False))
    return shown, Body(whole(shown), has_script=False)

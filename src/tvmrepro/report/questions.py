"""What a reply asks of the reporter, when the runs leave the matter open."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tvmrepro.blocks import Block, Bullets, Paragraph
from tvmrepro.markdown.render import Markdown
from tvmrepro.report.evidence import Evidence
from tvmrepro.verdict.model import Verdict
from tvmrepro.verdict.signature import Signature

_VERSION = 'your version of TVM (`python -c "import tvm; print(tvm.__version__)"`), or its commit'
_OUTPUT = "the full output of a run that goes wrong"
_GPU = re.compile(r"(?i)\b(?:cuda|rocm|vulkan|opencl|metal)\b")


def questions(evidence: Evidence) -> Iterator[Block]:
    run, standing = evidence.run, evidence.standing
    if evidence.missing:
        them = "them" if evidence.missing[1:] else "it"
        if not evidence.recipe.header.attachments:
            yield Paragraph(f"Could you attach {them} zipped, or have the script make {them}?")
        return
    settled = evidence.fix or standing.where("fails") or run.verdict is Verdict.REPRODUCED
    settled = settled or evidence.is_wrong_elsewhere or evidence.is_refused_now
    if settled or evidence.feature or not evidence.reply or run.verdict is Verdict.ERROR:
        return
    newest = f"TVM {standing.newest}" if standing.newest else "the newest release"
    if standing.probably_fixed:
        yield Paragraph(f"If it still fails for you on {newest}, please post the output.")
        return
    wanted = list(_unanswered(evidence, newest))
    if run.verdict is Verdict.PASSED and not standing.tried_reported:
        ask = f"If it still fails for you on {newest}, could you add"
    else:
        ask = "Could you add"
    yield from (
        (Paragraph(ask, ":"), Bullets(wanted))
        if wanted[1:]
        else [Paragraph(ask, " ", *wanted, "?")]
    )


def _unanswered(evidence: Evidence, newest: str) -> Iterator[str]:
    """Only what would help, and what the report does not say already."""
    run, header = evidence.run, evidence.recipe.header
    if run.verdict is Verdict.UNCHECKED:
        yield "the result that you expect and the one that you get, or an assertion that fails"
        return
    if run.verdict is Verdict.PASSED:
        yield "what differs between your set-up and the environment below"
    else:
        on_cpu = ", on the CPU if possible" if _GPU.search(evidence.script) else ""
        yield f"a script that shows the bug on {newest}{on_cpu}"
    told = header.result and (header.result.output or header.result.wrong)
    if not (told or any(each != Signature("wrong-result") for each in header.signature)):
        yield _OUTPUT
    if not header.reported:
        yield _VERSION


def reply_without_a_run() -> str:
    """For a report in which no script was found."""
    ask = (
        "This could not be tried, because the report has no script that runs. Could you add a "
        "complete one that shows the problem, with any file that it reads in a zip?"
    )
    return Markdown(None).page([Paragraph(ask)])

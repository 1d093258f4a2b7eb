"""What a reply asks of the reporter, when the runs leave the matter open."""

from __future__ import annotations

from collections.abc import Iterator

from tvmrepro.blocks import Block, Bullets, Code, Inline, Paragraph
from tvmrepro.markdown.render import Markdown
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.standing import version_order
from tvmrepro.verdict.model import Verdict

_VERSION = 'your version of TVM (`python -c "import tvm; print(tvm.__version__)"`), or its commit'
_SETTING = "the target, the device and the OS"
_OUTPUT = "all that it prints when it fails, with the stack trace"


def questions(evidence: Evidence) -> Iterator[Block]:
    run, reported, standing = evidence.run, evidence.recipe.header.reported, evidence.standing
    if evidence.missing:
        them = "them" if evidence.missing[1:] else "it"
        if not evidence.recipe.header.attachments:
            yield Paragraph(f"Could you attach {them} zipped, or have the script make {them}?")
        return
    settled = evidence.fix or standing.where("fails") or run.verdict is Verdict.REPRODUCED
    if settled or not evidence.reply or run.verdict is Verdict.ERROR:
        return
    newest = f"TVM {standing.newest}" if standing.newest else "the newest release"
    ask: Inline = f"Does it still happen for you on {newest}? If so, could you add:"
    tried = [version_order(version).release[:2] for version, _ in standing.releases]
    if reported and version_order(reported).release[:2] not in tried:
        ask = "You report ", Code(reported), ", which was not tried. ", ask
    elif run.verdict is not Verdict.PASSED:
        ask = "Could you add:"
    wanted = [_OUTPUT]
    if run.verdict is Verdict.UNCHECKED:
        wanted = ["a check in the script that fails, or the values that you expect and get"]
    elif run.verdict is not Verdict.PASSED:
        wanted = [
            f"a script that shows the bug on {newest}, on the CPU if that is possible",
            _OUTPUT,
        ]
    yield Paragraph(ask)
    yield Bullets([*wanted, _SETTING] if reported else [*wanted, _VERSION, _SETTING])


def reply_without_a_run() -> str:
    """For a report in which no script was found."""
    script = "a whole script that shows the problem, with any file that it reads"
    ask = "This could not be tried, because the report has no script that runs. Could you add:"
    return Markdown(None).page([Paragraph(ask), Bullets([script, _OUTPUT, _VERSION, _SETTING])])

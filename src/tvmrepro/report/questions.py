"""What a reply asks of the reporter, when the runs leave the matter open."""

from __future__ import annotations

from tvmrepro.markdown.building import blocks, bullets
from tvmrepro.report.sections import Sections
from tvmrepro.report.standing import version_order
from tvmrepro.verdict.model import Verdict

_VERSION = 'your version of TVM (`python -c "import tvm; print(tvm.__version__)"`), or its commit'
_SETTING = "the target, the device and the OS"
_OUTPUT = "all that it prints when it fails, with the stack trace"


def questions(sections: Sections) -> str:
    evidence = sections.evidence
    run, header, standing = evidence.run, evidence.recipe.header, evidence.standing
    if evidence.missing:
        them = "them" if evidence.missing[1:] else "it"
        return f"Could you attach {them}, or have the script make {them}?"
    if not evidence.reply or evidence.fix or run.verdict in (Verdict.REPRODUCED, Verdict.ERROR):
        return ""
    if standing.where("fails"):
        return ""
    newest = f"TVM {standing.newest}" if standing.newest else "the newest release"
    wanted = []
    if run.verdict is Verdict.UNCHECKED:
        wanted.append("a check in the script that fails, or the values that you expect and get")
    elif run.verdict is not Verdict.PASSED:
        wanted.append(f"a script that shows the bug on {newest}, on the CPU if that is possible")
    if run.verdict is not Verdict.UNCHECKED:
        wanted.append(_OUTPUT)
    wanted += [_SETTING] if header.reported else [_VERSION, _SETTING]
    tried = [version_order(version).release[:2] for version, _ in standing.releases]
    elsewhere = header.reported and version_order(header.reported).release[:2] not in tried
    other = f"You report {sections.code(header.reported)}, which was not tried. " * bool(elsewhere)
    ask = "Could you add:"
    if elsewhere or run.verdict is Verdict.PASSED:
        ask = f"{other}Does it still happen for you on {newest}? If so, could you add:"
    return blocks(ask, bullets(wanted))


def reply_without_a_run() -> str:
    """For a report in which no script was found."""
    script = "a whole script that shows the problem, with any file that it reads"
    opening = "This could not be tried, because the report has no script that runs. Could you add:"
    return blocks(opening, bullets([script, _OUTPUT, _VERSION, _SETTING])) + "\n"

"""One line that says what goes wrong, and where in TVM."""

from __future__ import annotations

import re

from tvmrepro.markdown import building as markdown
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.sections import Sections
from tvmrepro.report.topics import FEW, operators_of, own_words, place_of
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.wording import normalise

TITLE_LIMIT = 256

_PREFIX = "[Bug] "
_SHORT = 70
_ANY_PREFIX = re.compile(r"(?i)^(?:\s*bug\s*:)+|\[\s*bug(?: report)?\s*\]:?")


def title(sections: Sections, chosen: str | None = None) -> str:
    line = markdown.one_line(_PREFIX + summary(sections, chosen), TITLE_LIMIT)
    return line if markdown.size(line) <= TITLE_LIMIT else markdown.one_line(line, TITLE_LIMIT // 2)


def summary(sections: Sections, chosen: str | None = None) -> str:
    """The title without its prefix."""
    evidence = sections.evidence
    run, found = evidence.run, evidence.diagnosis
    text = chosen or (evidence.recipe.header.title if evidence.as_described else "")
    if not text and run.failure:
        text = _inert(_of_failure(run.failure, evidence, sections), sections, 140)
    if not chosen and found:
        guilty = found.operator.type if found.operator else found.culprit
        notes = [guilty] if guilty and guilty not in text else []
        if found.operator and found.operator.name and found.operator.name not in text:
            notes.append(f"node {found.operator.name}")
        text += f" ({_inert(', '.join(notes), sections, 80)})" if notes else ""
    text = _ANY_PREFIX.sub(" ", re.sub(r"<!--+|--+!?>", " ", sections.redact(text)))
    return markdown.one_line(text, TITLE_LIMIT)


def _inert(text: str, sections: Sections, limit: int) -> str:
    """A log's words must not mention or link from the title either."""
    text = re.sub(r"@|#(?=\d)|(?<=GH)-(?=\d)|https?://", " ", sections.redact(text))
    return markdown.one_line(text, limit)


def _of_failure(failure: Failure, evidence: Evidence, sections: Sections) -> str:
    place, found = place_of(failure), evidence.diagnosis
    statement = f"`{failure.statement}`" if failure.statement else evidence.run.recipe
    operators = operators_of(evidence, sections.printed.script.text)
    subject = ", ".join(operators) if len(operators) <= FEW else ""
    if found and found.operator:
        subject = found.operator.type
    over_rpc = " over RPC" if evidence.without_rpc == "passes" else ""
    if failure.kind == "signal":
        words = f": {normalise(failure.detail)}" if failure.detail else ""
        return f"{failure.signal} in {place or subject or statement}{over_rpc}{words}"
    if failure.kind in ("timeout", "memory"):
        what = "Hang" if failure.kind == "timeout" else "Memory runs out"
        return f"{what} in {statement}{over_rpc}"
    said = own_words(failure)
    if failure.kind == "wrong-result":
        source = subject if found and found.operator else (found and found.culprit) or subject
        if not source:
            return f"Wrong result in {evidence.run.recipe}{over_rpc}: {said or statement}"
        said = said if len(said) <= _SHORT else ""
        return f"Wrong result from {source}{over_rpc}{said and ': '}{said}"
    said = re.split(r"(?<=[a-z]{2})\.(?: (?=[A-Z])|$)", said)[0]
    function = next((name for name in failure.functions[:1] if name[:1].isalpha()), "")
    where = subject if found and found.operator else place or function
    return f"{where}{over_rpc}: {said}" if where else f"{said}{over_rpc}"

"""One line that says what goes wrong, and where in TVM."""

from __future__ import annotations

import re

from tvmrepro.blocks import one_line
from tvmrepro.markdown.escaping import size
from tvmrepro.markdown.redact import Redactor
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.topics import FEW, operators_of, own_words, place_of
from tvmrepro.verdict.messages import normalise
from tvmrepro.verdict.model import Failure

TITLE_LIMIT = 256

_SHORT = 70
_ANY_PREFIX = re.compile(
    r"(?i)^(?:\s*bug\s*:)+|\[\s*(?:bug(?: report)?|feature(?: request)?)\s*\]:?"
)


def title(evidence: Evidence, script: str, redactor: Redactor, chosen: str | None = None) -> str:
    prefix = "[Feature Request] " if evidence.feature else "[Bug] "
    line = one_line(prefix + summary(evidence, script, redactor, chosen), TITLE_LIMIT)
    return line if size(line) <= TITLE_LIMIT else one_line(line, TITLE_LIMIT // 2)


def summary(evidence: Evidence, script: str, redactor: Redactor, chosen: str | None = None) -> str:
    """The title without its prefix."""
    run, found = evidence.run, evidence.diagnosis
    text = chosen or (evidence.recipe.header.title if evidence.as_described else "")
    if not text and run.failure:
        text = _inert(_of_failure(run.failure, evidence, script), redactor, 140)
    if not chosen and found and not (evidence.feature and evidence.feature.operators):
        guilty = found.operator.type if found.operator else found.guilty
        notes = [guilty] if guilty and guilty not in text else []
        if found.operator and found.operator.name and found.operator.name not in text:
            notes.append(f"node {found.operator.name}")
        text += f" ({_inert(', '.join(notes), redactor, 80)})" if notes else ""
    text = _ANY_PREFIX.sub(" ", re.sub(r"<!--+|--+!?>", " ", redactor.text(text)))
    return one_line(text, TITLE_LIMIT)


def _inert(text: str, redactor: Redactor, limit: int) -> str:
    """A log's words must not mention or link from the title either."""
    text = re.sub(r"@|#(?=\d)|(?<=GH)-(?=\d)|https?://", " ", redactor.text(text))
    return one_line(text, limit)


def _of_failure(failure: Failure, evidence: Evidence, script: str) -> str:
    if evidence.feature and evidence.feature.operators:
        return f"Support {', '.join(evidence.feature.operators)}"
    place, found = place_of(failure), evidence.diagnosis
    operator, culprit = (found.operator, found.guilty) if found else (None, None)
    statement = f"`{failure.statement}`" if failure.statement else evidence.run.recipe
    operators = [operator.type] if operator else operators_of(evidence, script)
    subject = ", ".join(operators) if len(operators) <= FEW else ""
    over_rpc = " over RPC" if evidence.without_rpc == "passes" else ""
    if failure.kind == "signal":
        words = f": {normalise(failure.detail)}" if failure.detail else ""
        return f"{failure.signal} in {place or subject or statement}{over_rpc}{words}"
    if failure.is_limit:
        what = "Hang" if failure.kind == "timeout" else "Memory runs out"
        return f"{what} in {statement}{over_rpc}"
    if failure.kind != "wrong-result":
        # Every rule's function is called `apply`.
        if found and found.rule and found.rule.at_fault and not place:
            place = culprit or ""
        return _of_error(failure, operator.type if operator else place, over_rpc)
    said = own_words(failure)
    if source := subject if operator else culprit or subject:
        return f"Wrong result from {source}{over_rpc}" + f": {said}" * (0 < len(said) <= _SHORT)
    return f"Wrong result in {evidence.run.recipe}{over_rpc}: {said or statement}"


def _of_error(failure: Failure, where: str, over_rpc: str) -> str:
    sentence = re.split(r"(?<=[a-z]{2})\.(?: (?=[A-Z])|$)", own_words(failure))[0]
    where = where or next((name for name in failure.functions[:1] if name[:1].isalpha()), "")
    where = "::".join(x for x in where.split("::") if x != "detail")
    return f"{where}{over_rpc}: {sentence}" if where else f"{sentence}{over_rpc}"

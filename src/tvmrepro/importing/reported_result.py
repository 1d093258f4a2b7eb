"""What a report shows of a wrong result: output, values, and the kind of difference."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tvmrepro.importing.evidence import Passage, Role
from tvmrepro.verdict.model import Slight
from tvmrepro.verdict.printed_values import differs_slightly
from tvmrepro.verdict.readings import readings_in
from tvmrepro.verdict.signature import ReportedResult
from tvmrepro.verdict.stated_values import Section, stated_values, values_in_comments

MOST_OUTPUT = 6000
_SECTIONS: dict[Role, Section] = {Role.SEEN: "seen", Role.HOPED: "hoped", Role.OTHER: "other"}
_LABELLED = re.compile(r"[\w ()-]{1,40}[:=] *\S*[\[\d]")
_CODE = re.compile(r"(?m)^\s*(?:def |class |import |return |@\w|File \"|//)|;$")
_SLIGHT: dict[Slight, str] = {
    "dtypes": r"\bd?types?\b|\bint(?:32|64)\b.*\bint(?:32|64)\b",
    "ranks": r"\bshapes?\b|\brank|\bdim|scalar|squeez",
    "zeros": r"(?<![\w.])-0(?:\.0?)?(?![\w.])|(?:signed|negative) zero|sign (?:bit|of)",
    "rounding": r"precis|accura|\bulps?\b|round|toleran|underflow|subnormal|denormal|cancellation"
    r"|\b(?:small|tiny|numerical)\b",
}
_NAME = r"""(?:`"?[A-Za-z]\w*"?`|\b(?:u?int|b?float)\d+\b)"""
_CHANGES = (
    re.compile(rf"(?P<wrong>{_NAME}),?\s+(?:instead of|rather than)\s+(?P<right>{_NAME})"),
    re.compile(rf"\bfrom\s+(?P<right>{_NAME})\s+to\s+(?P<wrong>{_NAME})"),
    re.compile(rf"(?P<right>{_NAME}) (?:->|\u2192) (?P<wrong>{_NAME})"),
)
_CHANGED = re.compile(r"(?i)\b(?:chang|becom|turn|goes|regress|drop)")
_CAST = re.compile(r"(?i)\bcast|astype|quantiz")


def reported_result(title: str, told: Sequence[Passage], script: str) -> ReportedResult:
    output, stated = list[str](), list(values_in_comments(script))
    relevant = (each for each in told if each.role in _SECTIONS)
    for each in sorted(relevant, key=lambda each: each.role is Role.OTHER)[:60]:
        output += filter(None, [_output_in(each)])
        if not (each.fenced and _CODE.search(each.text)):
            stated += stated_values(each.text, _SECTIONS[each.role], fenced=each.fenced)
    about = " ".join([title, *(each.text[:2000] for each in told if each.role is Role.SEEN)])
    stated += _changed_names(title, about)
    wrong, right = (
        tuple(dict.fromkeys(value for is_wrong, value in stated if is_wrong is wanted))[:12]
        for wanted in (True, False)
    )
    return ReportedResult(tuple(output[:8]), wrong, right, _slight_kinds(about, output))


def _output_in(passage: Passage) -> str:
    lines = passage.lines if passage.fenced else filter(_LABELLED.match, passage.lines)
    text = "\n".join(lines).strip("\n")
    if passage.role is Role.HOPED or _CODE.search(text) or len(text) > MOST_OUTPUT:
        return ""
    return text if passage.role is Role.SEEN or (passage.fenced and readings_in(text)) else ""


def _changed_names(title: str, about: str) -> Iterator[tuple[bool, str]]:
    # A cast changes a type on purpose.
    for pattern in _CHANGES if _CHANGED.search(about) and not _CAST.search(title) else _CHANGES[:1]:
        for change in pattern.finditer(about):
            yield True, change["wrong"].strip('`"')
            yield False, change["right"].strip('`"')


def _slight_kinds(about: str, output: Sequence[str]) -> tuple[Slight, ...]:
    about = re.sub(r"dtype=\w+", "", about)
    kinds = tuple(kind for kind, pattern in _SLIGHT.items() if re.search(pattern, about, re.I))
    in_last_digits = "rounding" not in kinds and any(map(differs_slightly, output))
    return (*kinds, "rounding") if in_last_digits else kinds

"""What a report shows of a wrong result: output, values, and the kind of difference."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tvmrepro.importing.evidence import Passage, Role, is_wished, sentences
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.model import Slight
from tvmrepro.verdict.printed_ir import OF_THE_INPUT, is_ir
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
_DTYPE = r"\b(?:(?:u?int|b?float)\d+|bool)\b"
_NAME = r"""(?:`"?[A-Za-z]\w*"?`|\b(?:u?int|b?float)\d+\b)"""
_CHANGES = (
    re.compile(rf"(?P<wrong>{_NAME}),?\s+(?:instead of|rather than)\s+(?P<right>{_NAME})"),
    re.compile(rf"\bfrom\s+(?P<right>{_NAME})\s+to\s+(?P<wrong>{_NAME})"),
    re.compile(rf"(?P<right>{_NAME}) (?:->|\u2192) (?P<wrong>{_NAME})"),
)
_CHANGED = re.compile(r"(?i)\b(?:chang|becom|turn|goes|regress|drop)")
_CAST = re.compile(r"(?i)\bcast|astype|quantiz")
_COMES_OUT = re.compile(
    r"(?i)\b(?:after|actual|outputs?|result\w*|prints?|printed|gives?|gets?|got|produce[sd]"
    r"|generate[sd]|emit\w*|becomes?|turn(?:s|ed)|yields?|rewrit\w+|wrong|incorrect)\b"
)
_OF_ANY_IR = vocabulary(
    "a i r t in is for with if else and or not as def return tensor buffer main output dataflow "
    "function module grid range block"
)


def reported_result(
    title: str, told: Sequence[Passage], script: str, whole: Sequence[Passage]
) -> ReportedResult:
    """`whole` is the post with its IR, which `told` lacks."""
    output, stated = list[str](), list(values_in_comments(script))
    relevant = (each for each in told if each.role in _SECTIONS)
    for each in sorted(relevant, key=lambda each: each.role is Role.OTHER)[:60]:
        output += filter(None, [_output_in(each)])
        if not (each.fenced and (_CODE.search(each.text) or is_ir(each.text))):
            stated += stated_values(each.text, _SECTIONS[each.role], fenced=each.fenced)
    about = " ".join([title, *(each.text[:2000] for each in told if each.role is Role.SEEN)])
    stated += _changed_names(title, about)
    stated += _changed_type(title, told, output)
    wrong, right = (
        tuple(dict.fromkeys(value for is_wrong, value in stated if is_wrong is wanted))[:12]
        for wanted in (True, False)
    )
    exact = _slight_kinds(about, output)
    quoted = list(_quoted_ir(whole, script))
    wrong_ir, right_ir = ([x for x, is_wrong in quoted if is_wrong is w][:4] for w in (True, False))
    prose = " ".join([title, *(each.text for each in told if not each.fenced)])
    mentions = _mentions(prose, "\n".join([script, *wrong_ir])) if wrong_ir else ()
    return ReportedResult((*output[:8], *wrong_ir), wrong, right, exact, tuple(right_ir), mentions)


def _quoted_ir(whole: Sequence[Passage], script: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is what TVM printed, and not what it should."""
    for each in (each for each in whole if each.role in _SECTIONS):
        for lead, text in _labelled_parts(each) if each.fenced else _inline_code(each):
            lead = sentences(lead)[-1]
            is_code = re.search(r'(?m)^\s*(?:import |from |File ")|Error\b', text)
            if is_code or not is_ir(text) or len(text) > MOST_OUTPUT or OF_THE_INPUT.match(lead):
                continue
            if not each.fenced and (text in script or not re.search(r"\(.+\)| = ", text)):
                continue
            if re.search(r"(?m)^\+ ", text):  # A diff.
                text = re.sub(r"(?m)^(?:-|@@|\+\+\+).*\n?|^\+", "", text)
            contrasted = re.search(r"(?i)\b(?:instead of|rather than|not) *$", lead)
            if (
                each.role is Role.HOPED
                or lead == "expected"
                or (not each.fenced and is_wished(lead))
            ):
                yield text.strip("\n"), bool(contrasted)
            elif _COMES_OUT.search(lead) or (each.role is Role.SEEN and each.fenced):
                yield text.strip("\n"), not contrasted


def _labelled_parts(block: Passage) -> list[tuple[str, str]]:
    """One block may hold both what was expected and what came out."""
    label = r"(?im)^[#= -]*(expected|actual|got)\b(?: \w+)?(?::|[ =-]*$)"
    top, *rest = re.split(label, block.text)
    return [(block.lead, top), *zip(map(str.lower, rest[::2]), rest[1::2], strict=True)]


def _inline_code(passage: Passage) -> list[tuple[str, str]]:
    spans = (span for line in passage.lines for span in re.finditer(r"`([^`]+)`", line))
    return [(span.string[: span.start()], span[1]) for span in spans]


def _mentions(prose: str, code: str) -> tuple[str, ...]:
    said = re.findall(r"\w+", re.sub(r"`[^`]*[(=][^`]*`|\b\d+\.\d[\w.]*", "", prose).lower())
    in_code = set(re.findall(r"\w+", re.sub("#.*", "", code).lower())) - _OF_ANY_IR
    return tuple(dict.fromkeys(x for x in said if x in in_code or re.match(_DTYPE, x)))[:24]


def _changed_type(title: str, told: Sequence[Passage], output: list[str]) -> list[tuple[bool, str]]:
    """The one type in the quoted output, against the one other that is expected."""
    hoped = " ".join(each.text for each in told if each.role is Role.HOPED)
    lines = [x for text in output for x in text.split("\n") if not re.match(r"(?i)input|x\b", x)]
    wrong = set(re.findall(rf"(?im)type\b.{{0,20}}[:=] *({_DTYPE})$", "\n".join(lines)))
    right = set(re.findall(_DTYPE, f"{title} {hoped}")) - wrong
    about_types = re.search(_SLIGHT["dtypes"], f"{title} {hoped}", re.I)
    if not (about_types and len(wrong) == len(right) == 1):
        return []
    return [(True, wrong.pop()), (False, right.pop())]


def _output_in(passage: Passage) -> str:
    lines = passage.lines if passage.fenced else filter(_LABELLED.match, passage.lines)
    text = "\n".join(lines).strip("\n")
    if passage.role is Role.HOPED or _CODE.search(text) or len(text) > MOST_OUTPUT:
        return ""
    if passage.fenced and is_ir(text):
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

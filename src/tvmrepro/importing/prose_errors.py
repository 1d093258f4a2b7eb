"""The errors that a report gives outside a log: in its title, its prose or its script."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tvmrepro.importing.errors import (
    ERROR,
    MISMATCH,
    NAMED,
    OF_REFERENCE,
    PROGRESS,
    QUOTATION,
    TELLS_A_STORY,
    Quoted,
    is_not_tvms,
    is_the_title,
    quoted_errors,
)
from tvmrepro.importing.evidence import Passage, Role, is_wished, sentences
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.messages import converted_operators, missing_operators, words_of

_FAILING = r"error|exception|message|\b(?:rais|thr[oe]w|complain|crash|abort|die[sd]|fail)"
_ANNOUNCES = re.compile(
    rf"(?i)(?:(?:{_FAILING}|\b(?:stop|reject|refus)).*\b(?:with|is|was|say\w*|reads|that|follows)"
    r"(?: the| this| an?)?|(?:error|exception|message|raise[sd]|thr[oe]ws?)\b(?: \w+)?"
    r"|\b(?:it|tvm) says|\bI (?:get|got|see))\W*$"
)
# "The failing model is:" leads up to no message.
_OF_THE_PROGRAM = re.compile(
    r"(?i)^(?!.*\b(?:error|exception|message)).*\b(?:pattern|model|graph|case|program|script|input"
    r"|example|sequence|pipeline|chain|configuration)s?(?: (?:that|which) \w+)?"
    r" (?:is|was)(?: as follows| this)?\W*$"
)
_IN_TVMS_VOICE = re.compile(
    r"\b(?:must|expects|only supports?|out of (?:range|bounds?))\b|^In Op\(|^Only |\bis false\b"
    r"|^Cannot (?:find|decide|convert|infer|prove|match|determine)\b|^'\w+' object (?:has|is) no"
)
_IN_EITHER_VOICE = re.compile(
    r"(?i)\b(?:requires|cannot|can't|unsupported|unknown|undefined|invalid|mismatch\w*|by zero"
    r"|inconsistent|not (?:\w+ )?(?:supported|implemented|defined|populated|found))\b"
)
_CITES = re.compile(r"(?i)\b(?:spec\w*|doc(?:s|string|umentation)|standard|comment)\b")
_REMARK = re.compile(
    r" (?:when|while|during|after|if|-+|\u2014) "
    r"| (?:(?:in|with|from|using) |\()(?:the )?(?:\w+ )?(?:frontend|importer|TVM|from_\w+)\b"
)
_IN_ANY_FAILURE = vocabulary(
    "with from that this does have been even into cannot requires unsupported unknown invalid "
    "supported implemented relax build type input inputs tensor error same"
)


def announced_errors(
    told: Sequence[Passage], title: str, script: str, *, fails: bool
) -> list[Quoted]:
    """Messages that have no class before them, and that the prose says are errors.

    Where the report is known to be of a failure, it is enough that they sound like TVM.
    """
    found = [
        Quoted(own[1], own[2])
        if (own := ERROR.fullmatch(text))
        else Quoted(next(reversed(NAMED.findall(lead)), None), text)
        for passage in told
        for lead, text in _quotations(passage, title)
        if _announces(lead[-200:]) or (fails and _is_tvms(text))
        if not (is_not_tvms(lead) or OF_REFERENCE.match(lead) or _CITES.search(lead))
        if _reads_as_a_message(text) and text not in script and not MISMATCH.search(text)
    ]
    return list(dict.fromkeys(found))[:3]


def _announces(lead: str) -> bool:
    return bool(_ANNOUNCES.search(lead)) and not _OF_THE_PROGRAM.search(lead)


def errors_in_comments(script: str) -> list[Quoted]:
    """`# raises ValueError: ...`, as the script's author noted it."""
    comments = re.findall(r"(?m)(?:^|\s)#+ *(.{1,600})$", script[:200_000])
    seen = (x for x in comments if not re.match(r"(?i)expect|.*\b(?:fixed|used to|if)\b.*Error", x))
    noted = quoted_errors([Passage((each,), False, Role.OTHER) for each in seen], "")
    return [each for each in noted if each.message]


def error_in_title(title: str, told: Sequence[Passage]) -> Quoted | None:
    """With no message where the title only paraphrases it."""
    prose = " ".join([title, *(each.text for each in told if not each.fenced)])
    mentions = (x for x in NAMED.finditer(prose) if not _is_anothers(x))
    classes = {each[1] for each in mentions}
    named = classes.pop() if len(classes) == 1 else None
    quotes = (x for x in QUOTATION.finditer(title) if not _is_anothers(x))
    texts = (each[0][1:-1] for each in quotes)
    text = next((each for each in texts if len(words_of(each)) >= 3 and " " in each), "")
    operator = next(iter(converted_operators(title)), None)
    if check := re.search(r"(?i)\bcheck failed:? (?=\(|\S+ [<>=!])|Check failed: ", title):
        return Quoted(
            None, _check((text if check[0] in text else title), check[0]), (), None, operator
        )
    if found := ERROR.search(text) or (not text and ERROR.search(title)):
        if is_not_tvms(title[: title.find(found[0])]):
            return Quoted(named, "") if named else None
        said = found[2] if text else _REMARK.split(found[2])[0]
        own_words = not text and TELLS_A_STORY.search(said)
        return Quoted(found[1], "" if own_words else said, operator=operator)
    if text and (re.search(_FAILING, title, re.I) or _may_be_tvms(text)):
        return Quoted(named, text, operator=operator)
    return Quoted(named, "", operator=operator) if named and named != "AssertionError" else None


def message_in_title(title: str, *, can_only_fail: bool) -> Quoted | None:
    """A title that is a message, or ends in one, with neither a class nor quotation marks."""
    operator = next(iter(converted_operators(title)), None)
    whole = re.sub(r"^(?:\s*\[[^\]]*\])+[:\s]*", "", title)
    told, _, rest = whole.partition(": ")
    announced = bool(rest and re.search(_FAILING, told, re.I) and not is_wished(told))
    text = _REMARK.split(rest if announced or TELLS_A_STORY.search(told) else whole)[0]
    if missing_operators(title):
        return Quoted(None, text if missing_operators(text) else title)
    if not _reads_as_a_message(text) or TELLS_A_STORY.search(text):
        return None
    if operator or _IN_TVMS_VOICE.search(text):
        return Quoted(None, text, operator=operator)
    lacked = re.search(r"(?i)unsupported|not (?:yet )?(?:supported|implemented)", text)
    if not (announced or lacked or (can_only_fail and _may_be_tvms(text))):
        return None
    words = (x for x in words_of(whole) if len(x) > 3 and x not in _IN_ANY_FAILURE)
    return Quoted(None, text, about=tuple(dict.fromkeys(words))[:12])


def _is_anothers(error: re.Match[str]) -> bool:
    return is_not_tvms(error.string[: error.start()], error.string[error.end() :])


def _check(title: str, start: str) -> str:
    """People shorten a check for a title: its values go, and the colon after them."""
    said = title.partition(start)[2]
    if " is false" in said or " vs. " in said:
        return f"Check failed: {_REMARK.split(said)[0]}"
    parts = re.match(r"(\(.*\)|\S+(?: [<>=!]=? \S+)?)(.*)", said)
    condition, rest = parts.groups() if parts else (said, "")
    return f"Check failed: {condition} is false: {_REMARK.split(rest)[0].strip(' :')}"


def _may_be_tvms(text: str) -> bool:
    return bool(_IN_TVMS_VOICE.search(text) or _IN_EITHER_VOICE.search(text))


def _is_tvms(text: str) -> bool:
    tvms = _IN_TVMS_VOICE.search(text) or missing_operators(text)
    return bool(tvms) and not TELLS_A_STORY.search(text)


def _reads_as_a_message(text: str) -> bool:
    first = text.partition("\n")[0]
    is_code = re.match(r"(?:python|pip|import|from|def|for|git|cmake) |[\w.]+(?:\(| = )", first)
    is_diagram = re.fullmatch(r"(?:[^>\u2192]{1,40}(?:[-=]>|\u2192)){2,}[^>\u2192]{1,40}", first)
    return not (is_code or is_diagram) and len(re.findall(r"(?<!\S)[A-Za-z]{2,}\b", first)) >= 3


def _quotations(passage: Passage, title: str) -> Iterator[tuple[str, str]]:
    """Each after the words that lead up to it."""
    lines = [x.strip() for x in passage.lines if x.strip() and not is_the_title(x, title)]
    opening = "Error:" if passage.role is Role.SEEN and len(lines) == 1 else ""
    if passage.fenced:
        if raised := lines and re.fullmatch(r"""raise (\w+)\(["'](.+)["']\)""", lines[-1]):
            yield raised[1], raised[2]
        elif 0 < len(lines) <= 3 and not PROGRESS.match(lines[-1]):
            alone = opening and _may_be_tvms(lines[-1])
            yield opening if alone else sentences(passage.lead)[-1], lines[-1]
        return
    for above, line in zip([opening, *lines], lines[:200], strict=False):
        whole = line.strip('>`"* ')
        set_off = line[0] == ">" or QUOTATION.fullmatch(line.rstrip("."))
        if above.rstrip("*_").endswith(":") and (set_off or _is_tvms(whole)):
            yield sentences(above)[-1], whole
            continue
        wrapped = "" if above.endswith((".", "!", "?")) or above == opening else above
        for found in QUOTATION.finditer(line):
            yield sentences(f"{wrapped} {line[: found.start()]}".strip())[-1], found[0][1:-1]
        for found in re.finditer(r"(?:: +|\*|(?<=Error )\()([A-Z][^`\"*()]+)", line):
            if _is_tvms(text := sentences(found[1])[0]):
                yield sentences(line[: found.start()])[-1], text

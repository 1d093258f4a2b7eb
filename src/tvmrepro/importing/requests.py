"""What a report asks for, and of which operators."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from tvmrepro.importing import names
from tvmrepro.importing.evidence import Passage, Role, is_wished, sentences
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.messages import aspects_of
from tvmrepro.verdict.signature import Signature

_AN_ERROR = (
    r"(?:(?!without|instead|no\b)[\w`\"-]+ ){0,3}"
    r"`?\w*(?:error|message|exception|diagnostic)(?!-)"
)
_CLEAR = (
    r"\b(?:clear|clean|helpful|useful|proper|meaningful|informative|friendly|descriptive|explicit"
    rf"|readable|actionable|graceful|better|python.level)(?:er)?,? {_AN_ERROR}"
)
_MODAL = r"\b(?:should|must|ought to|needs?|wants?|expect\w*(?: \w+){0,3} to|please|could|would)"
_REFUSES = (
    r"(?:rais|throw|reject|refus|say\b|tell|mention|explain|name\b"
    r"|validat|diagnos|error out|be caught"
    rf"|fail (?:early|gracefully|cleanly|with)|(?:give|report|produce|emit|get) {_AN_ERROR})"
)
_ASKS = re.compile(
    rf"(?i){_MODAL} (?:\w+ ){{0,2}}{_REFUSES}"
    rf"|\b(?:ask|want|need|expect|like|prefer|add|provide|raise\b|instead of|rather than).*{_CLEAR}"
    rf"|^\W*an? (?:more )?{_CLEAR}.* (?:would|instead|rather than)"
    r"|\b(?:want|expect|ask\w*)(?: \w+){0,2} an? (?:error|exception|message) (?:that|which|saying)"
    r"|\bmessage (?:should|needs to|could) be"
)
_ASKS_AS_EXPECTED = re.compile(
    rf"(?i){_CLEAR}|^\W*(?:an? {_AN_ERROR}|\w+Error\b)"
    r"|\b(?:raises?|throws?|rejects?|is (?:rejected|refused))\b"
)
_ASKS_IN_A_TITLE = re.compile(
    rf"(?i){_CLEAR}|\bimprove {_AN_ERROR}"
    # "It fails with a cryptic error" complains of the failure as well.
    r"|^(?!.*\b(?:fail|cannot|can't|unable)).*"
    rf"\b(?:unclear|confusing|misleading|unhelpful|cryptic|obscure) {_AN_ERROR}"
    r"|\b(?:no|missing) (?:error|exception|validation)|\bnot (?:rejected|validated)"
)
_WORKS = (
    r"(?<!the )\b(?:work(?:s|ing)?|implement(?:ed)?"
    r"|(?:import|compile|run|build|support|convert|lower|return|accept|load)"
    r"(?:s|e?d)?(?![ -]time)|built|succe\w+|match\w*|handled?(?! \w+ly))\b"
)
_WANTS_IT_TO_WORK = re.compile(
    rf"(?i){_MODAL} (?:(?!raise|reject|fail|say|error|at\b)\w+ ){{0,3}}{_WORKS}"
    r"|\beither\b|\bat (?:the very )?(?:least|minimum)|\b(?:add|implement)\w* (?:\w+ )?support"
    r"|\b(?:valid|legal) (?:\w+ )?(?:model|program|module|onnx)|\bis (?:perfectly )?(?:valid|legal)"
    r"|\bnot (?:be )?enough|feature request|\bideally|\bor else"
    rf"|(?<!error )(?<!message )(?<!exception )\bor (?:with )?an? {_AN_ERROR}"
)
_DENIES = re.compile(r"(?i)\b(?:no|not|nothing|never|cannot)\b(?! enough| be enough)|n't\b")
_CLAUSE = re.compile(r"[;:] |,? but |, (?:so|and|since|because|as|which) |, (?=or )")
_OF_TODAY = re.compile(r"(?i)\b(?:today|currently|now|at (?:present|the moment)|instead(?! of))\b")
_OF_ANY_PROGRAM = vocabulary(
    "the and for with not from import tvm relax relay onnx torch tir topi frontend model module "
    "graph node input output tensor type value main function build compile transform error "
    "print try except exception raise def return script numpy run llvm target data none true false"
)
_ONNX_NODE = re.compile(r"""make_node\(\s*(?:op_type=)?["'](\w+)|= ([A-Z]\w+) *[(<]""")
_CALL = re.compile(r"\b(?:R|op|topi|torch|F)\.(?:[a-z]+\.)*([a-z]\w*)\(")


def clear_errors(
    title: str, told: Sequence[Passage], script: str, tree: ast.Module
) -> tuple[Signature, ...]:
    """The errors that would mend a report that asks for nothing else."""
    clauses = [(title, False), *_clauses(told)]
    asks = [title] * bool(_ASKS_IN_A_TITLE.search(title))
    asks += [text for text, hoped in clauses if _asks(text, hoped)]
    if not asks or any(_wants_more(text, hoped) for text, hoped in clauses):
        return ()
    text = " ".join([title, *asks])
    in_script = {word.removesuffix("s") for word in re.findall(r"\w+", script.lower())}
    operators = operators_named(text, script, tree)
    words = (
        word
        for word in re.findall(r"[a-z]\w\w+", text.lower())
        if (word.removesuffix("s") in in_script - _OF_ANY_PROGRAM or aspects_of(word))
        and word not in _OF_ANY_PROGRAM
    )
    about = tuple(dict.fromkeys([*map(str.lower, operators), *words]))[:12]
    classes = (
        found[0]
        for ask in asks
        for found in re.finditer(r"\b[A-Z]\w+Error\b", ask)
        if is_wished(ask[: found.start()]) or re.match(r"(?i)\W*an?\W+$", ask[: found.start()])
    )
    subjects: Sequence[str | None] = operators[:3] or (None,)
    return tuple(
        Signature(exception=exception, operator=operator, about=about)
        for exception in dict.fromkeys([None, *classes])
        for operator in subjects
        if about
    )


def _clauses(told: Sequence[Passage]) -> Iterator[tuple[str, bool]]:
    """Each with whether it stands under "Expected behavior"."""
    for each in (each for each in told if not each.fenced and each.role is not Role.SETTING):
        for paragraph in re.split(r"\n\s*(?:\n|[-+*] )", each.text[:6000]):
            # A message that it proposes may say anything.
            text = re.sub(r"(?<=Error): [^`]*(?=`)", "", " ".join(paragraph.split()))
            for sentence in sentences(text):
                yield from ((x[:400], each.role is Role.HOPED) for x in _CLAUSE.split(sentence))


def _asks(clause: str, hoped: bool) -> bool:
    hoped = hoped and not (_OF_TODAY.search(clause) and re.search("rais|throw|reject", clause))
    found = _ASKS.search(clause) or (_ASKS_AS_EXPECTED.search(clause) if hoped else None)
    return _is_affirmed(found, clause)


def _wants_more(clause: str, hoped: bool) -> bool:
    """To close a live bug is the greater harm, so whatever else is expected counts."""
    found = _WANTS_IT_TO_WORK.search(clause)
    if hoped and not found:
        # What follows an error's name is what that error should say.
        head = re.split(rf"(?i)error|message|{_REFUSES}", clause)[0]
        found = re.search(_WORKS if _asks(clause, hoped) else f"{_WORKS}|should", head, re.I)
    return _is_affirmed(found, clause)


def _is_affirmed(found: re.Match[str] | None, clause: str) -> bool:
    denial = _DENIES.search(clause)
    return found is not None and not (denial and denial.start() <= found.end() + 2)


def operators_named(
    text: str, script: str, tree: ast.Module, *, in_frontend: bool = False
) -> list[str]:
    """Those of the script's that the text names."""
    imported = names.imported(tree)
    nodes = list(map("".join, _ONNX_NODE.findall(script))) if "onnx" in imported else []
    calls = _CALL.findall(script) if "torch" in imported or not in_frontend else []
    # `torch.max` is an operator in a sentence, and "max" may only be a word.
    spelt = r"(?:(?<=[.:`]){0}\b|\b{0}\.\w)" if in_frontend else r"\b{0}\b"
    found = [each for each in nodes if re.search(rf"\b{each}\b", text)]
    found += [
        x for x in calls if x not in ("export", "output") and re.search(spelt.format(x), text)
    ]
    return list(dict.fromkeys(found))

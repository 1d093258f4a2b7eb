"""What a report asks for, and of which operators."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from tvmrepro.importing import names
from tvmrepro.importing.evidence import Passage, Role, is_wished, sentences
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.messages import aspects_of
from tvmrepro.verdict.signature import Signature

_AN_ERROR = r"(?:[\w`-]+ ){0,3}`?\w*(?:error|message|exception|diagnostic)"
_CLEAR = (
    r"\b(?:clear|clean|helpful|useful|proper|meaningful|informative|friendly|descriptive|explicit"
    rf"|readable|actionable|graceful|better|python.level)(?:er)?,? {_AN_ERROR}"
)
_MODAL = r"\b(?:should|must|ought to|needs? to|expect\w*(?: \w+){0,3} to|please|could)"
_REFUSES = (
    r"(?:rais|throw|reject|refus|say\b|tell|validat|diagnos|error out"
    rf"|fail (?:early|gracefully|cleanly|with)|(?:give|report|produce|emit|get) {_AN_ERROR})"
)
_ASKS = re.compile(
    rf"(?i){_MODAL} (?!not|never)(?:\w+ ){{0,2}}{_REFUSES}"
    rf"|\b(?:ask|want|need|expect|like|prefer|add|provide|without|instead of|rather than).*{_CLEAR}"
    rf"|{_CLEAR}.* (?:would|instead|rather than)"
)
_ASKS_AS_EXPECTED = re.compile(
    rf"(?i){_CLEAR}|^\W*an? {_AN_ERROR}|\b(?:raises|throws|rejects|is (?:rejected|refused))\b"
)
_ASKS_IN_A_TITLE = re.compile(
    rf"(?i){_CLEAR}|\b(?:unclear|confusing|misleading|unhelpful|cryptic|obscure) {_AN_ERROR}"
    r"|\b(?:no|missing) (?:error|exception|validation)|\bnot (?:rejected|validated)"
)
_WORKS = r"(?:work|import|compil|run|buil|support|succe|convert|lower|return|match|accept|load)"
_WANTS_IT_TO_WORK = re.compile(
    rf"(?i){_MODAL} (?:(?!not|never|raise|reject|fail|say|error|at\b)\w+ ){{0,3}}{_WORKS}(?!er|ime)"
    r"|\beither\b|\bat (?:the very )?(?:least|minimum)|\b(?:add|implement)\w* (?:\w+ )?support"
    r"|(?<!not )(?<!not a )\b(?:valid|legal) (?:\w+ )?(?:model|program|module|onnx)"
    r"|\bis (?:perfectly )?(?:valid|legal)|\bnot (?:be )?enough|feature request"
)
_WORKS_AS_EXPECTED = re.compile(
    r"(?i)\b(?:works|imports|compiles|runs|builds|succeeds|matches|correctly|successfully)\b"
    r"(?! (?:rais|reject|refus|throw))|^\W*(?:no|support)\b"
)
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
    said = [
        (sentence, each.role is Role.HOPED)
        for each in told
        if not each.fenced and each.role is not Role.SETTING
        for paragraph in each.text[:6000].split("\n\n")
        for sentence in sentences(" ".join(paragraph.split()))
    ]
    asks = [title] * bool(_ASKS_IN_A_TITLE.search(title)) + [
        text
        for text, hoped in [(title, False), *said]
        if _ASKS.search(text) or (hoped and _ASKS_AS_EXPECTED.search(text))
    ]
    if not asks or any(
        _WANTS_IT_TO_WORK.search(text) or (hoped and _WORKS_AS_EXPECTED.search(text))
        for text, hoped in [(title, False), *said]
    ):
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
    return tuple(
        Signature(exception=exception, operator=operator, about=about)
        for exception in dict.fromkeys([None, *classes])
        for operator in operators[:3] or [None]
        if about
    )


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

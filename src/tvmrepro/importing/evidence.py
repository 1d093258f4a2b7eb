"""What a report tells besides its script, sorted by the part that it plays."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar

from tvmrepro.importing.markdown import Block

T = TypeVar("T")

_MOST_BLOCKS = 60
_MOST_LINES = 1000
_IR = re.compile(r"\A(?:#.*\n|\n)*@[IRT]\.(?:ir_module|function|prim_func)")
_HOPED = re.compile(r"\W*(?:\d\W*)?(?:what you )?expect")
_SEEN = re.compile(r"actual|observed|current|output|result|error|traceback|log\b|symptom|happen")
_SETTING = re.compile(r"environment|versions?\b|system info|platform|setup")
_BESIDE = re.compile(
    r"workaround|related|triage|(?:suggested|proposed|possible|potential) (?:fix|solution)"
    r"|^\W*fix\b|after (?:the )?(?:fix|patch)|control"
)
_ASIDE = re.compile(
    r"(?i)\bunrelated\b|\bseparately\b|\b(?:another|other|separate|different) "
    r"(?:issue|bug|report|problem|ticket|model of)|\bused to\b|\bno longer\b|\bby the way\b"
    r"|\bbtw\b|\bworkaround\b|\bnot (?:related|the same as|this bug|a duplicate)"
    r"|\bunlike\b(?! (?:in )?(?:onnx|ort\b|(?:py)?torch|numpy))"
    r"|\b(?:correctly|properly|rightly) (?:rais|reject|refus|throw|report)"
)
_WISH = re.compile(
    r"(?i)\b(?:(?:should|ought to|could|would|please)(?! not| never)(?: \w+){0,2} "
    r"(?:raise|throw|give|report|say|be|produce|print|emit|get|reject|prefer|like|expect)"
    r"|I(?: expect(?:ed)?| want| am asking|'d like))\b"
    r"(?!.*\b(?:instead|rather|but|however|yet|not|currently|now|actual\w*|got|I get|I see)\b)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?)]) +(?=[A-Z(])")
_COMMIT = re.compile(
    r"(?i)(?:\btvm\b|\bcommit\b|\bgit\b|\bmain\b|^on\b).{0,60}?"
    r"(?<![\w.-])((?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{7,40})(?![\w-])"
)
_VERSION = re.compile(
    r"(?i)(?:\btvm\b(?![-_ ]ffi)[^\w\[]{0,6}"
    r"(?:(?:_*version_*|release|source|package|tag|is)[^\w\[]{0,6}){0,3}"
    r"|(?P<bare>^on ))v?(0\.\d{1,2}(?:\.\d{1,2})?)(?:[.-]?((?:dev|rc|post)\d*))?(?![\de])"
)
_OTHER_PROJECT = re.compile(r"(?i)\b(?:llvm|mxnet|torch|pytorch|onnx|mlc)\b")


class Role(Enum):
    SEEN = auto()
    """Under a heading such as "Actual behavior"."""
    HOPED = auto()
    SETTING = auto()
    BESIDE = auto()
    """An aside, a workaround or a proposed fix."""
    OTHER = auto()


@dataclass(frozen=True)
class Passage:
    lines: tuple[str, ...]
    fenced: bool
    role: Role
    lead: str = ""
    """The line that introduces a fenced block."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def passages(blocks: Sequence[Block], script: str) -> list[Passage]:
    """A post, less its script and its IR. Of a long one, only the start and the end are read."""
    code = {line.strip() for line in script.split("\n")}
    found = []
    for each in whole_passages(blocks):
        if each.fenced and _IR.search(each.text[:2000]) and "rror" not in each.text:
            continue
        kept = [x for x in each.lines if not x.strip() or x.strip() not in code]
        if not each.fenced and each.role is not Role.SETTING:
            kept = list(_without_asides(kept))
        if any(kept):
            found.append(replace(each, lines=tuple(kept)))
    return found


def whole_passages(blocks: Sequence[Block]) -> Iterator[Passage]:
    lead = heading = ""
    for block in _ends(blocks, _MOST_BLOCKS):
        lines = tuple(line[:2000].rstrip() for line in _ends(block.lines, _MOST_LINES))
        role = _role(block.heading)
        lead, heading = lead if block.heading == heading else "", block.heading
        if not block.fenced:
            yield Passage(lines, False, role)
            lead = next((line for line in reversed(lines) if line), "")
            continue
        if lead.rstrip("*_ ").endswith(":"):
            sentence = sentences(lead)[-1]
            hoped = _HOPED.match(lead.lower()) or is_wished(sentence)
            role = Role.BESIDE if _ASIDE.search(sentence) else Role.HOPED if hoped else role
        yield Passage(lines, True, role, lead or block.heading)
        lead = ""


def sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(line)


def is_wished(before: str) -> bool:
    """Whether what follows these words is what its author wants, and not what happened."""
    return _WISH.search(sentences(before[-300:])[-1]) is not None


def _ends(items: Sequence[T], most: int) -> Sequence[T]:
    return items if len(items) <= 2 * most else [*items[:most], *items[-most:]]


def _role(heading: str) -> Role:
    if _HOPED.match(heading) and "actual" not in heading:
        return Role.HOPED
    for pattern, role in ((_BESIDE, Role.BESIDE), (_SETTING, Role.SETTING), (_SEEN, Role.SEEN)):
        if pattern.search(heading):
            return role
    return Role.OTHER


def _without_asides(lines: Sequence[str]) -> Iterator[str]:
    skipping = False
    for line in lines:
        if skipping and line:
            skipping = False  # What an aside's colon announces is part of it.
        elif re.match(r"\W*[\w.]*Error: ", line) or not _ASIDE.search(line):
            yield line
        else:
            yield " ".join(each for each in _SENTENCE_END.split(line) if not _ASIDE.search(each))
            skipping = line.endswith(":")


def expectation(told: Sequence[Passage]) -> str:
    """The "Expected behavior" section, unless it is still the template's prompt."""
    parts = (
        " ".join((f"`{each.text.strip()}`" if each.fenced else each.text).split())
        for each in told
        if each.role is Role.HOPED
    )
    text = ""
    for part in parts:
        if len(text) + len(part) > 2000:
            break
        text = f"{text} {part}".strip()
    return "" if text.lower().rstrip(".") == "what you were expecting" else text


def reported_version(told: Sequence[Passage]) -> str:
    """A commit if the report names one, because a development version spans months."""
    ordered = sorted(told, key=lambda each: each.role is not Role.SETTING)
    lines = [(x.strip(), p) for p in ordered if p.role is not Role.BESIDE for x in p.lines]
    for line, _ in lines:
        commit = None if line.startswith('File "') else _COMMIT.search(line)
        if commit and not _OTHER_PROJECT.search(line, commit.start() - 10, commit.end()):
            return commit[1].lower()
    for line, passage in lines:
        for found in _VERSION.finditer(line):
            # `TVM: 0.5` among results is a value, unless something says that it is a version.
            plain = found[2].count(".") == 2 or found[3] or re.search(r"(?i)vers|v0", found[0])
            in_prose = not passage.fenced and not re.match(r"(?i)tvm\W*[:=]", found[0])
            could_be = int(found[2].split(".")[1]) >= 6 and passage.role is not Role.SEEN
            if (
                plain
                or passage.role is Role.SETTING
                or (not found["bare"] and (in_prose or could_be))
            ):
                return ".".join(filter(None, found.groups()[1:])).lower()
    return ""

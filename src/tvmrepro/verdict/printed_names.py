"""Results that are names and not numbers: `before: float32`, `after: float16`, `clip -> fast`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

from tvmrepro.verdict.labels import vocabulary, words_in
from tvmrepro.verdict.model import Sign
from tvmrepro.verdict.readings import Side, is_incidental, output_lines, side_of
from tvmrepro.verdict.signature import ReportedResult

_NAME = r"""['"]?(?:torch\.)?[A-Za-z]\w*['"]?"""
_NAMES = rf"{_NAME}|[\[(]{_NAME}(?:, {_NAME})*,?[\])]"
_LINE = re.compile(rf"(.*?)(?:\b({_NAME}) *(?:->|\u2192)|[:=]) *({_NAMES})")
_EARLIER = vocabulary("before original without")
_LATER = vocabulary("after rewritten transformed optimized with")


@dataclass(frozen=True)
class _Named:
    side: Side | None
    names: tuple[str, ...]
    text: str


def named_result(log: str, code: str, reported: ReportedResult) -> Sign | None:
    """Two names may differ for a good reason, so only a change that the report tells of counts."""
    wrong, right = (
        [(text.lower(),) for text in texts if re.fullmatch(_NAME, text)]
        for texts in (reported.wrong, reported.right)
    )
    changes = _changes(right, wrong, reported.output)
    if not changes:
        return None
    told = {names for change in changes for names in change}
    own = [each for each in _named_in(log) if each.text not in code]
    pairs = [(old, new) for old, new in _pairs(own) if old.names in told]
    for old, new in pairs:
        if (old.names, new.names) in changes:
            return Sign(True, _quote(old, new))
    if pairs:
        return (
            Sign(False, _quote(*pairs[-1])) if all(a.names == b.names for a, b in pairs) else None
        )
    alone = [each for each in own if each.names in told and each.side is not Side.REFERENCE]
    if len(alone) == 1 and (alone[0].names in wrong) != (alone[0].names in right):
        return Sign(alone[0].names in wrong, _quote(alone[0]))
    return None


def _changes(
    right: list[tuple[str]], wrong: list[tuple[str]], output: tuple[str, ...]
) -> set[tuple[tuple[str, ...], tuple[str, ...]]]:
    quoted = ((a.names, b.names) for block in output for a, b in _pairs(list(_named_in(block))))
    return {(old, new) for old, new in (*product(right, wrong), *quoted) if old != new}


def _named_in(text: str) -> Iterator[_Named]:
    for line in output_lines(text):
        line = " ".join(line.split())
        found = _LINE.fullmatch(line) if len(line) <= 200 else None
        label = words_in(found[1]) if found else []
        if found and found[2]:
            yield _Named(Side.REFERENCE, _names(found[2]), line)
            yield _Named(Side.TVM, _names(found[3]), line)
        elif found and not is_incidental(label):
            earlier, later = _EARLIER & set(label), _LATER & set(label)
            side = Side.REFERENCE if earlier else Side.TVM if later else side_of(label)
            yield _Named(side, _names(found[3]), line)


def _names(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower().replace("torch.", "")))


def _pairs(lines: list[_Named]) -> Iterator[tuple[_Named, _Named]]:
    taken = None
    for first, second in pairwise(lines):
        if first is not taken and {first.side, second.side} == {Side.TVM, Side.REFERENCE}:
            taken = second
            yield (first, second) if second.side is Side.TVM else (second, first)


def _quote(*lines: _Named) -> str:
    return "It printed " + " and ".join(dict.fromkeys(f"`{each.text}`" for each in lines))

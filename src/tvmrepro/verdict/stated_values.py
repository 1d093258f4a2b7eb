"""The values that prose calls wrong or right: "it returns [5, 6] instead of [nan, 6]"."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from tvmrepro.verdict.labels import STATES_A_VALUE, vocabulary
from tvmrepro.verdict.readings import Reading, Side, readings_in
from tvmrepro.verdict.signature import ReportedResult

Section = Literal["seen", "hoped", "other"]
"""Whether the text stands under "Actual behavior", under "Expected behavior", or elsewhere."""

_SAYS_WRONG = vocabulary(
    "returns returned gives gave produces produced prints printed outputs yields back"
)
_OF_AN_INPUT = vocabulary("input inputs shape for with on at axis axes if")
_INSTEAD = ("instead",)
# Its arguments are inputs. Those of `array` and the like are the value itself.
_CALL = re.compile(
    r"\b(?!(?:[Tt]ensor|array|Size|Shape|ShapeTuple|(?:u?int|float)\d*)\()([A-Za-z_]\w*)"
    r"\((?=[^()]{0,200}[\[(])(?:[^()]|\((?:[^()]|\([^()]*\))*\)){1,400}\)"
)


def stated_values(text: str, section: Section, *, fenced: bool) -> Iterator[tuple[bool, str]]:
    """Each with whether it is called wrong."""
    text = text[:6000].replace("`", " ").replace("**", "")
    readings = readings_in(re.sub(r"[.;] +(?=[A-Za-z])", "\n", _CALL.sub(r"\1", text)))
    for reading, following in zip(readings, [*readings[1:], None], strict=False):
        near = set(reading.label[-4:])
        if reading.side is None and reading.label[-1:] == ("x",):
            continue
        if near & _OF_AN_INPUT or not 0 < len(reading.values) <= 64 or reading.abridged:
            continue
        cued = reading.side is not None or bool(near & _SAYS_WRONG)
        if not (_is_announced(reading, section) or (reading.bracketed and (cued or fenced))):
            continue
        if section == "hoped" and {"not", "instead"} & near:
            continue
        is_right = section == "hoped" or (
            reading.side is Side.REFERENCE and not _is_a_complaint(reading, following)
        )
        # Under a label of the script's own, a quoted value may be an input.
        alone = len(readings) == 1 and not (fenced and reading.topic)
        if is_right or cued or (section == "seen" and alone):
            yield not is_right, f"[{', '.join(reading.values)}]"


def _is_a_complaint(reading: Reading, following: Reading | None) -> bool:
    """What "`torch.round` returns instead of" another value is TVM's result, despite the name."""
    contrasted = following and following.line == reading.line and following.label[:1] == _INSTEAD
    return bool(contrasted) and "".join(reading.label[-1:]) in _SAYS_WRONG


def _is_announced(reading: Reading, section: Section) -> bool:
    verb = "".join(reading.label[-1:])
    if verb in ("is", "was") and section != "other":
        return reading.side is not None or bool({"result", "output"} & set(reading.label))
    return verb in {*_SAYS_WRONG, "be", "of", "expected", "got", "get"}


def values_in_comments(script: str) -> Iterator[tuple[bool, str]]:
    comments = re.findall(r"(?m)(?:^|\s)# (.{1,300})$", script[:200_000])
    return stated_values("\n".join(comments), "other", fenced=False)


def told_in_comments(script: str) -> ReportedResult:
    """A script is its own report where its comments give both the wrong value and the right."""
    stated = list(values_in_comments(script)) if STATES_A_VALUE.search(script) else []
    wrong, right = (tuple(v for is_wrong, v in stated if is_wrong is w) for w in (True, False))
    return ReportedResult(wrong=wrong, right=right) if wrong and right else ReportedResult()

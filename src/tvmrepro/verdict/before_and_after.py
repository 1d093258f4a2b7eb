"""One program's results without and with a transformation, which must not change them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.readings import Reading

_BEFORE = vocabulary("before original orig without unoptimized unfused unscheduled")
_AFTER = vocabulary("after transformed with optimized fused scheduled rewritten")
_TRANSFORMS = re.compile(r"\btransform\.[A-Z]|\bSchedule\(")
_BUILD = re.compile(r"(?m)^( *).*\b(?:build|compile)\(")


def before_and_after(readings: Sequence[Reading], code: str) -> list[tuple[Reading, Reading]]:
    """Pairs of arrays. With one build, or work in place, "before" may be an input instead."""
    indents = _BUILD.findall(code)
    builds_twice = len(indents) > 1 or any(indents)
    in_place = "inplace" in code.lower().replace("_", "")
    if in_place or not (builds_twice and _TRANSFORMS.search(code)):
        return []
    arrays = [each for each in readings if each.bracketed and not each.abridged]
    olds, news = ([each for each in arrays if each.topic & cues] for cues in (_BEFORE, _AFTER))
    pairs = list(zip(olds, news, strict=False))
    alike = all(
        old is not new and old.topic - _BEFORE <= new.topic and len(old.values) == len(new.values)
        for old, new in pairs
    )
    return pairs if alike and len(olds) == len(news) else []

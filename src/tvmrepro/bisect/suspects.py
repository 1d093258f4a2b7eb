"""A prior over commits, from how their messages and paths match the script and its failure.

Diffs are left out on purpose: a large refactoring's matches everything.
"""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from tvmrepro.git.model import CommitDiff
from tvmrepro.install.sources import is_unused
from tvmrepro.recipe.model import Recipe, header_lines
from tvmrepro.verdict.model import Failure

_FLAT_SHARE = 0.2
"""Spread evenly, for the culprit that shares no word with its bug."""
_UNUSED_WEIGHT = 0.01
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FIX = re.compile(r"(?i)\b(bug)?fix|\bhandle\b|\bavoid\b|\bcorrect\b|\bprevent\b")
# Words that nearly every script or sentence has.
_COMMON = """
    an are at be by do has it its must no of on only should than that the then this to when
    tvm tvmrepro guest np numpy script ir module mod main function tensor float int testing assert
    allclose print compile build llvm cpu target device runtime virtual machine output dtype
    error check failed internal
"""
_NOISE = {*_COMMON.split(), *(word.lower() for word in keyword.kwlist)}


@lru_cache(maxsize=2**16)
def _terms_of(name: str) -> tuple[str, ...]:
    """`StaticPlanBlockMemory` and `static_plan_block_memory.cc` give the same terms."""
    parts = [part.lower() for part in _PART.findall(name)]
    stems = [re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", p) for p in parts if p not in _NOISE and p[1:]]
    return (*stems, "".join(parts)) if len(parts) > 1 else tuple(stems)


def _terms(text: str) -> list[str]:
    return [term for name in _NAME.findall(text) for term in _terms_of(name)]


def clues(recipe: Recipe, failure: Failure | None) -> set[str]:
    """The distinctive words of a script and its failure."""
    header = header_lines(recipe.source)
    code = [line for i, line in enumerate(recipe.source.split("\n")) if i not in header]
    texts = [recipe.header.title, *code]
    if failure is not None and failure.kind != "wrong-result":
        texts += [failure.message, *failure.frames[:4]]
    issue = re.search(r"/issues/(\d+)", recipe.header.link)
    return {*_terms("\n".join(texts)), *([f"#{issue[1]}"] if issue else [])}


def scores(changes: Sequence[CommitDiff], words: Iterable[str]) -> list[float]:
    """BM25, with a commit's subject counted three times."""
    wanted = set(words)
    counts, lengths = [], []
    for change in changes:
        subject, _, body = change.message.partition("\n")
        paths = " ".join(dict.fromkeys(file.path for file in change.files))
        terms = _terms(subject) * 3 + _terms(body[:5000]) + _terms(paths[:5000])
        terms += [f"#{n}" for n in re.findall(r"(?:#|/issues/)(\d+)", change.message)] * 3
        counts.append(Counter(term for term in terms if term in wanted))
        lengths.append(len(terms))
    spread = Counter(term for count in counts for term in count)
    rarity = {t: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for t, n in spread.items()}
    usual = max(1.0, sum(lengths) / max(1, len(lengths)))
    return [
        sum(
            rarity[t] * n * 2.2 / (n + 1.2 * (0.25 + 0.75 * length / usual))
            for t, n in count.items()
        )
        for count, length in zip(counts, lengths, strict=True)
    ]


def prior(changes: Sequence[CommitDiff], words: Iterable[str], *, fix: bool) -> list[float]:
    """A probability for each change. Only ranks count: scores are not comparable across bugs."""
    matters = [any(not is_unused(file.path) for file in change.files) for change in changes]
    scored = [
        score * matter * (1.25 if fix and _FIX.search(change.message.partition("\n")[0]) else 1)
        for score, matter, change in zip(scores(changes, words), matters, changes, strict=True)
    ]
    ranked = [0.0] * len(changes)
    rank = 0
    order = sorted(range(len(changes)), key=lambda i: -scored[i])
    for _, group in groupby(order, key=scored.__getitem__):
        tied = list(group)
        shared = sum((rank + k + 1) ** -1.5 for k in range(len(tied))) / len(tied)
        for i in tied:
            ranked[i] = shared
        rank += len(tied)
    total = sum(ranked)
    weights = [
        ((1 - _FLAT_SHARE) * weight / total + _FLAT_SHARE / len(changes))
        * (1 if matter else _UNUSED_WEIGHT)
        for weight, matter in zip(ranked, matters, strict=True)
    ]
    total = sum(weights)
    return [weight / total for weight in weights]

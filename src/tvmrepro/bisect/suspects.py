"""A prior over commits, from their messages and paths, and from the code that the script reaches.

A diff's words are left out on purpose: a large refactoring's matches everything.
"""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from tvmrepro.git.model import CommitDiff
from tvmrepro.install.build_inputs import is_unused
from tvmrepro.recipe.model import Recipe, header_lines
from tvmrepro.recipe.tests import chosen_test, only_tests
from tvmrepro.verdict.model import Failure

_FLAT_SHARE = 0.2
"""Spread evenly, for the culprit that shares no word with its bug."""
_UNUSED_WEIGHT = 0.01
_UNREACHED_WEIGHT = 0.1
_TELLING_WEIGHT = 3.0
"""For the words of a diagnosis, and of a test's name."""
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


@dataclass(frozen=True)
class Leads:
    """What is known beyond the script's text."""

    diagnosed: tuple[str, ...] = ()
    """The passes and functions that `diagnose` named."""
    reached: Mapping[str, float] = field(default_factory=dict)
    """For a commit that changes only Python, the share of that in functions which ran."""


@dataclass(frozen=True)
class Keywords:
    words: Mapping[str, float]
    """Each with its weight."""
    reached: Mapping[str, float] = field(default_factory=dict)


NO_LEADS = Leads()


def clues(recipe: Recipe, failure: Failure | None, leads: Leads = NO_LEADS) -> Keywords:
    """The distinctive words of a script and its failure."""
    header, source = header_lines(recipe.source), recipe.source
    if test := chosen_test(recipe):
        source = only_tests(source, [test])
    code = [line for i, line in enumerate(source.split("\n")) if i not in header]
    texts = [recipe.header.title, *code]
    if failure is not None and (failure.kind != "wrong-result" or failure.line is None):
        # An assertion's words are NumPy's. A model's wrong result has no line, and names its node.
        texts += [failure.message, *failure.frames[:4]]
    issue = re.search(r"/issues/(\d+)", recipe.header.link)
    words = dict.fromkeys([*_terms("\n".join(texts)), *([f"#{issue[1]}"] if issue else [])], 1.0)
    telling = _terms(" ".join([*leads.diagnosed, test]))
    return Keywords(words | dict.fromkeys(telling, _TELLING_WEIGHT), leads.reached)


def scores(changes: Sequence[CommitDiff], wanted: Mapping[str, float]) -> list[float]:
    """BM25, with a commit's subject counted three times."""
    counts, lengths = [], []
    for change in changes:
        subject, _, body = change.message.partition("\n")
        paths = " ".join(dict.fromkeys(f.path for f in change.files if not is_unused(f.path)))
        terms = _terms(subject) * 3 + _terms(body[:5000]) + _terms(paths[:5000])
        terms += [f"#{n}" for n in re.findall(r"(?:#|/issues/)(\d+)", change.message)] * 3
        counts.append(Counter(term for term in terms if term in wanted))
        lengths.append(len(terms))
    spread = Counter(term for count in counts for term in count)
    rarity = {t: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for t, n in spread.items()}
    usual = max(1.0, sum(lengths) / max(1, len(lengths)))
    return [
        sum(
            wanted[t] * rarity[t] * n * 2.2 / (n + 1.2 * (0.25 + 0.75 * length / usual))
            for t, n in count.items()
        )
        for count, length in zip(counts, lengths, strict=True)
    ]


def prior(changes: Sequence[CommitDiff], found: Keywords, *, fix: bool) -> list[float]:
    """A probability for each change. Only ranks count: scores are not comparable across bugs."""
    matters = [any(not is_unused(file.path) for file in change.files) for change in changes]
    scored = [
        score * matter * (1.25 if fix and _FIX.search(change.message.partition("\n")[0]) else 1)
        for score, matter, change in zip(
            scores(changes, found.words), matters, changes, strict=True
        )
    ]
    best = max(scored, default=0.0) or 1.0
    for i, change in enumerate(changes):
        if (share := found.reached.get(change.commit)) is not None:
            scored[i] = (
                scored[i] + best * math.sqrt(share) if share else scored[i] * _UNREACHED_WEIGHT
            )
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

"""The search among release wheels, which costs no build."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import (
    Changed,
    SearchResult,
    Undecided,
    check_others,
    line_of_releases,
    search_line,
)
from tvmrepro.install.releases import Release
from tvmrepro.install.revision import Revision
from tvmrepro.verdict.fingerprint import failed_alike


def search_releases(
    evidence: Evidence, listed: Sequence[Release], old: Revision | None, new: Revision | None
) -> SearchResult:
    """An end that is not given is the furthest release that can be judged."""
    final = {Revision("release", release.version): release.final for release in listed}
    versions = [version for version in final if final[version] or version in (old, new)]
    if old and new:
        return _search_between(evidence, versions, old, new)
    versions = versions[
        versions.index(old) if old else 0 : versions.index(new) + 1 if new else None
    ]
    return _search_all(evidence, versions)


def _search_between(
    evidence: Evidence, versions: Sequence[Revision], *ends: Revision
) -> SearchResult:
    first, last = sorted(map(versions.index, ends))
    return search_line(evidence, line_of_releases(versions[first : last + 1]))


def _search_all(evidence: Evidence, versions: Sequence[Revision]) -> SearchResult:
    for version in reversed(versions):
        evidence.consult(version)
    _learn_the_bug(evidence, [v for v in reversed(versions) if evidence.fails(v)])
    # One run each only says where to look. Each search revises that, at its two ends.
    searched: dict[tuple[Revision, Revision], SearchResult] = {}
    while True:
        judged = [version for version in versions if not evidence.tally(version).skipped]
        turns = [(a, b) for a, b in pairwise(judged) if evidence.fails(a) != evidence.fails(b)]
        whole = [(judged[0], judged[-1])] if judged[1:] else []
        ends = next((pair for pair in (*turns[::-1], *whole) if pair not in searched), None)
        if ends is None:
            break
        found = searched[ends] = _search_between(evidence, versions, *ends)
        if isinstance(found, Changed):
            check_others(evidence, versions, found)
            return found
    unjudged = [v for v in (versions[0], versions[-1]) if v not in judged]
    if whole and not unjudged:
        return searched[whole[0]]
    if not unjudged:
        return Undecided(f"Only {versions[0].label} is in range; give --old or --new a commit.")
    step = evidence.step(unjudged[-1])
    return Undecided(
        f"The releases show no change, and {step.revision} is {step.verdict}: {step.reason}"
    )


def _learn_the_bug(evidence: Evidence, failing: Sequence[Revision]) -> None:
    """Of releases that fail in different ways, the newest that does so each time has the bug."""
    failures = list(filter(None, map(evidence.failure_at, failing)))
    if evidence.knows_the_bug or all(failed_alike(failures[0], each) for each in failures):
        return
    for version in failing:
        for _ in range(evidence.policy.steady_runs - evidence.tally(version).runs):
            evidence.run(version)
    evidence.adopt_failure_at(*(v for v in failing if not evidence.tally(v).passes))

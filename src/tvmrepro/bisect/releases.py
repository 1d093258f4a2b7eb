"""The search among release wheels, which costs no build."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tvmrepro.bisect.evidence import QUIET_RUNS, Evidence
from tvmrepro.bisect.line import SearchResult, Unchanged, Undecided, line_of_releases, search_line
from tvmrepro.install.releases import Release
from tvmrepro.install.revision import Revision


def search_releases(
    evidence: Evidence, listed: Sequence[Release], old: Revision | None, new: Revision | None
) -> SearchResult:
    """An end that is not given is the furthest release that can be judged."""
    final = {Revision("release", release.version): release.final for release in listed}
    versions = [version for version in final if final[version] or version in (old, new)]
    if old and new:
        first, last = sorted(map(versions.index, (old, new)))
        return search_line(evidence, line_of_releases(versions[first : last + 1]))
    versions = versions[
        versions.index(old) if old else 0 : versions.index(new) + 1 if new else None
    ]
    for version in reversed(versions):
        evidence.consult(version)
    for _ in range(QUIET_RUNS):
        passing = [version for version in versions if evidence.tally(version).passed]
        if passing and not any(evidence.tally(version).failures for version in versions):
            for end in dict.fromkeys((passing[0], passing[-1])):
                if evidence.tally(end).passes < QUIET_RUNS:
                    evidence.run(end)
    evidence.adopt_failure_at(*reversed(versions))
    while True:
        judged = [version for version in versions if not evidence.tally(version).skipped]
        turns = [pair for pair in pairwise(judged) if _differ(evidence, *pair)]
        if not turns:
            break
        first, last = map(versions.index, turns[-1])
        found = search_line(evidence, line_of_releases(versions[first : last + 1]))
        if _differ(evidence, *turns[-1]) and not isinstance(found, Undecided):
            return found
    unjudged = [v for v in (versions[0], versions[-1]) if v not in judged]
    if len(judged) >= 2 and not unjudged:
        return Unchanged(judged[0], judged[-1], evidence.tally(judged[0]).failures > 0)
    if not unjudged:
        return Undecided(f"Only {versions[0].label} is in range; give --old or --new a commit.")
    step = evidence.step(unjudged[-1])
    return Undecided(
        f"The releases show no change, and {step.revision} is {step.verdict}: {step.reason}"
    )


def _differ(evidence: Evidence, first: Revision, second: Revision) -> bool:
    return bool(evidence.tally(first).failures) != bool(evidence.tally(second).failures)

"""A finding, put in the form and the words that the user gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import SearchResult, Unchanged, Undecided
from tvmrepro.git.repository import Repository
from tvmrepro.install.revision import Revision
from tvmrepro.records.findings import Bisection


def conclude(
    evidence: Evidence, open_repository: Callable[[], Repository], device: str, found: SearchResult
) -> Bisection:
    result = Bisection(
        evidence.recipe.name,
        device,
        "inconclusive",
        "",
        builds=len(evidence.tester.built),
        steps=evidence.steps(),
    )
    if isinstance(found, Undecided):
        return replace(result, reason=found.reason)
    result = replace(result, old=found.old.name, new=found.new.name)
    pair = f"{found.old.label} and {found.new.label}"
    if isinstance(found, Unchanged):
        passes = min(evidence.tally(end).passes for end in (found.old, found.new))
        how = "fails on" if found.fails else f"passed {passes} runs on each of"
        reason = f"It {how} {pair}. To look further, give other ends with --old and --new."
        return replace(result, outcome="no-change", reason=reason)

    verb = "Fixed" if found.direction == "fix" else "Broken"
    result = replace(result, direction=found.direction, confidence=found.confidence)
    if found.old.is_release:
        reason = f"{verb} between {pair}. {found.remark}".strip()
        return replace(result, outcome="range", reason=reason)
    repository, old, new = open_repository(), found.old.name, found.new.name
    if found.adjacent:
        culprit = repository.describe(new)
        reason = f"{verb} by {found.new.label}."
        return replace(result, outcome="found", reason=reason, culprit=culprit, candidates=(new,))
    candidates = tuple(repository.between(old, new))
    if found.out_of_builds:
        why = "--max-builds was reached; run it again to go on"
    elif old in repository.parents(new) and not any(
        evidence.tally(Revision("commit", commit)).skipped for commit in candidates
    ):
        why = "it came with a merge, and the merged branch alone does not show where"
    else:
        why = "revisions that could not be judged hide the culprit"
    reason = f"{verb} between {pair}, by one of {len(candidates)} commits: {why}."
    return replace(result, outcome="range", reason=reason, candidates=candidates)

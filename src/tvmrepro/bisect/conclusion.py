"""A finding, put in the form and the words that the user gets."""

from __future__ import annotations

from dataclasses import replace

from tvmrepro.bisect.evidence import Evidence, is_release, short
from tvmrepro.bisect.line import SearchResult, Unchanged, Undecided
from tvmrepro.records.findings import Bisection


def conclude(evidence: Evidence, found: SearchResult, remark: str = "") -> Bisection:
    """`remark` says why a range between releases is no tighter."""
    result = Bisection(
        evidence.recipe.name,
        evidence.device.name,
        "inconclusive",
        "",
        builds=evidence.commits.builds,
        steps=evidence.steps(),
    )
    if isinstance(found, Undecided):
        return replace(result, reason=found.reason)
    result = replace(result, old=found.old, new=found.new)
    pair = f"{short(found.old)} and {short(found.new)}"
    if isinstance(found, Unchanged):
        passes = min(evidence.tally(end).passes for end in (found.old, found.new))
        how = "fails on" if found.fails else f"passed {passes} runs on each of"
        reason = f"It {how} {pair}. To look further, give other ends with --old and --new."
        return replace(result, outcome="no-change", reason=reason)

    verb = "Fixed" if found.direction == "fix" else "Broken"
    result = replace(result, direction=found.direction, confidence=found.confidence)
    if is_release(found.old):
        return replace(result, outcome="range", reason=f"{verb} between {pair}. {remark}".strip())
    repository = evidence.commits.repository
    if found.adjacent:
        culprit = repository.describe(found.new)
        reason = f"{verb} by {short(found.new)}."
        return replace(
            result, outcome="found", reason=reason, culprit=culprit, candidates=(found.new,)
        )
    candidates = tuple(repository.between(found.old, found.new))
    if found.out_of_builds:
        why = "--max-builds was reached; run it again to go on"
    elif found.old in repository.parents(found.new) and not any(
        evidence.tally(commit).skipped for commit in candidates
    ):
        why = "it came with a merge, and the merged branch alone does not show where"
    else:
        why = "revisions that could not be judged hide the culprit"
    reason = f"{verb} between {pair}, by one of {len(candidates)} commits: {why}."
    return replace(result, outcome="range", reason=reason, candidates=candidates)

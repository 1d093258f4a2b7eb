"""A finding, put in the form and the words that the user gets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, SearchResult, Unchanged, Undecided
from tvmrepro.git.repository import Repository
from tvmrepro.install.revision import Revision
from tvmrepro.records.findings import Bisection
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.verdict.model import KERNELS_NOT_RUN

TO_BUILD = (
    "To be sure of one commit, add --build-cmd CMD: it runs in a checkout of TVM, and leaves the "
    "libraries in build/."
)


def conclude(
    evidence: Evidence,
    open_repository: Callable[[], Repository],
    device: str,
    found: SearchResult | Unreleased,
) -> Bisection:
    if isinstance(found, Unreleased):
        said = [found.summary, *[f"{KERNELS_NOT_RUN}."] * evidence.kernels_not_run]
        said += [] if evidence.tester.can_build() else [TO_BUILD]
        builds, steps = len(evidence.tester.built), evidence.steps()
        return replace(found, device=device, reason=" ".join(said), builds=builds, steps=steps)
    result = _outcome(evidence, open_repository, device, found)
    if isinstance(found, Undecided):
        return result
    return replace(result, reason=" ".join([result.reason, *_caveats(evidence, found)]))


def _caveats(evidence: Evidence, found: Changed | Unchanged) -> Iterator[str]:
    pair = (found.old, found.new)
    if contrary := [each for each in evidence.contrary if each not in pair]:
        seen = (f"{'fails' if evidence.fails(r) else 'passes'} on {r.label}" for r in contrary)
        yield (
            f"The bug came and went: it {' and '.join(seen)}. "
            "Give that as --old or --new to find another change."
        )
    if evidence.kernels_not_run:
        yield f"{KERNELS_NOT_RUN}."
    if stored := [each.label for each in pair if each in evidence.unconfirmed]:
        yield (
            f"Stored runs stand for {' and '.join(stored)}, with no build left to confirm them; "
            "--reset builds and runs again."
        )


def _outcome(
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
        what = f"It {how} {pair}"
        if not found.fails and any(evidence.tally(end).failures for end in (found.old, found.new)):
            what = (
                f"It failed {evidence.counts(found.old, found.new)}, too seldom to tell from strays"
            )
        reason = f"{what}. To look further, give other ends with --old and --new."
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

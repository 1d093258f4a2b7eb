"""What a recipe's header says should happen on one TVM, listed there or not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from tvmrepro.install.model import Identity
from tvmrepro.recipe.model import Header
from tvmrepro.verdict.model import Verdict

_FAILS = frozenset({Verdict.REPRODUCED})
_PASSES = frozenset({Verdict.PASSED})


@dataclass(frozen=True)
class Expectation:
    verdicts: frozenset[Verdict]
    """Those that are no news."""
    basis: str
    has_run: bool = True
    """Whether the recipe is known to have run on this TVM or an older one."""


SHOULD_PASS = Expectation(_PASSES, "it should pass", has_run=False)
"""For a model, and for a test that is no bug's recipe."""


def describes_a_bug(header: Header) -> bool:
    records = header.affected or header.fixed or header.never_seen_failing
    return bool(records or header.signature or header.result or header.reported or header.credit)


def expectation(header: Header, tvm: Identity) -> Expectation:
    if not header.needs_tvm:
        return _last_word(header)
    affected, fixed = (_listed(each, tvm) for each in (header.affected, header.fixed))
    if affected and fixed:
        return Expectation(frozenset(), f"recorded as both failing and passing on {affected}")
    if affected or fixed:
        return _as_on(affected or fixed, fails=bool(affected))
    version = _version(tvm.version or "")
    if version is None or header.never_seen_failing:
        return _last_word(header)
    releases = _releases(header)
    older = [each for each in releases if each[0] < version]
    newer = [each for each in releases if each[0] > version]
    if not newer:
        return _last_word(header)
    if not older:
        return Expectation(frozenset(Verdict), f"no record before {newer[0][0]}", has_run=False)
    (before, failed), (after, fails) = older[-1], newer[0]
    if failed != fails:
        return Expectation(_FAILS | _PASSES, f"changed between {before} and {after}")
    return _as_on(f"{before} and {after}", fails=fails)


def _last_word(header: Header) -> Expectation:
    """For a TVM that is newer than every record, or that cannot be placed among them."""
    releases = _releases(header)
    if releases and not releases[-1][1]:
        return _as_on(str(releases[-1][0]), fails=False)
    commits = [revision for revision in header.fixed if _version(revision) is None]
    # After a release that passed, a failing one is a regression that is already known.
    if commits and all(fails for _, fails in releases):
        return _as_on(commits[-1], fails=False)
    if header.affected:
        return _as_on(str(releases[-1][0]) if releases else header.affected[-1], fails=True)
    if header.never_seen_failing:
        return Expectation(_PASSES, "never seen failing", has_run=False)
    return Expectation(_FAILS, "no fix is recorded", has_run=False)


def _as_on(revision: str, *, fails: bool) -> Expectation:
    word = "failing" if fails else "passing"
    return Expectation(_FAILS if fails else _PASSES, f"recorded as {word} on {revision}")


def _releases(header: Header) -> list[tuple[Version, bool]]:
    """Oldest first, each with whether it fails."""
    records = [(r, True) for r in header.affected] + [(r, False) for r in header.fixed]
    return sorted((v, fails) for revision, fails in records if (v := _version(revision)))


def _listed(revisions: Sequence[str], tvm: Identity) -> str:
    """A TVM that only starts from a listed one is held to its record, and is not called by it."""
    listed = next((each for each in revisions if _names(each, tvm)), "")
    if listed and (tvm.release or tvm.revision):
        return tvm.label
    return listed and f"{listed}, the nearest to {tvm.label}"


def _names(revision: str, tvm: Identity) -> bool:
    if version := _version(revision):
        return version == _version(tvm.version or "")
    commit, listed = (tvm.commit or "").lower(), revision.strip().lower()
    shared = min(len(commit), len(listed))
    return shared >= 7 and commit[:shared] == listed[:shared]


def _version(text: str) -> Version | None:
    try:
        # A commit id that is all digits would pass for a version.
        return Version(text) if "." in text else None
    except InvalidVersion:
        return None

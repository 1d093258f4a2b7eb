"""The recipes that look like the same bug as some clues."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from tvmrepro.recipe.catalogue import bundled_folder
from tvmrepro.recipe.model import Recipe
from tvmrepro.store import files
from tvmrepro.verdict import messages
from tvmrepro.verdict.duplicates import Clues, at_odds, is_a_place, resemblance, shared_evidence
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.signature import Signature

EVIDENCE = "evidence.json"
"""Beside the bundled recipes. In their headers it would change the hashes that key the ledger."""


@dataclass(frozen=True)
class RecordedBug:
    """What `diagnose` found for a bundled recipe."""

    hash: str
    tvm: str
    clues: Clues


@dataclass(frozen=True)
class KnownBug:
    name: str
    title: str
    link: str
    evidence: tuple[str, ...]
    """What the two have in common, in phrases."""
    fixed: tuple[str, ...] = ()
    """Where the recipe passes, by its header."""
    only_possible: bool = False
    """Whether all that they share is a signal, and a top frame or a guilty pass."""


@cache
def bundled_evidence() -> dict[str, RecordedBug]:
    return files.read_cached(bundled_folder() / EVIDENCE, dict[str, RecordedBug]) or {}


def lookalikes(
    clues: Clues,
    recipes: Iterable[Recipe],
    itself: Recipe | None = None,
    stored: Callable[[Recipe], Clues | None] = lambda _: None,
) -> list[KnownBug]:
    """`stored` gives what this machine has found of a recipe that ships with no evidence."""
    found = []
    for recipe in recipes:
        header = recipe.header
        if itself and (recipe.hash == itself.hash or (itself.path and _same_file(recipe, itself))):
            continue
        shipped = bundled_evidence().get(recipe.name)
        known = shipped.clues if shipped and shipped.hash == recipe.hash else stored(recipe)
        known = with_header(known or Clues(), recipe)
        sure = _evidence(clues, recipe, known)
        if evidence := sure or resemblance(clues, known):
            about = recipe.name, header.title, header.link
            found.append(KnownBug(*about, evidence, header.fixed, only_possible=not sure))
    return sorted(found, key=lambda each: (each.only_possible, -len(each.evidence)))


def with_header(clues: Clues, recipe: Recipe) -> Clues:
    """Add the revisions that the header lists, where no run says otherwise."""
    header, seen = recipe.header, {*clues.fails_on, *clues.passes_on}
    return replace(
        clues,
        fails_on=(*clues.fails_on, *(each for each in header.affected if each not in seen)),
        passes_on=(*clues.passes_on, *(each for each in header.fixed if each not in seen)),
    )


def _same_file(first: Recipe, second: Recipe) -> bool:
    return bool(first.path and second.path and first.path.resolve() == second.path.resolve())


def _evidence(clues: Clues, recipe: Recipe, known: Clues) -> tuple[str, ...]:
    if evidence := shared_evidence(known, clues):
        return evidence
    failure = clues.failure
    # A wrong result is described in a script's own words, or in NumPy's.
    if failure is None or failure.kind == "wrong-result" or at_odds(known, clues):
        return ()
    signatures = [each for each in recipe.header.signature if _holds(each, failure)]
    if known.failure is None:
        telling = any(_is_telling(each, failure) for each in signatures)
        return ("the signature",) if telling else ()
    if not any(each.spells_message for each in signatures):
        return ()
    # The evidence is from one release, and the signature knows how the others word it.
    reworded = replace(known.failure, message=failure.message, detail=failure.detail)
    return shared_evidence(replace(known, failure=reworded), clues)


def _holds(signature: Signature, failure: Failure) -> bool:
    """Another script has other statements."""
    return signature.matches(replace(failure, statement=signature.statement or ""))


def _is_telling(signature: Signature, failure: Failure) -> bool:
    """A signature need only tell its bug from its own script's other failures, so many are not."""
    if failure.kind == "signal" and failure.frames:
        top = failure.frames[0]
        named = [*signature.frames[:1], *signature.stack[:1]]
        if is_a_place(top) and any(top.endswith(f"::{name}") or top == name for name in named):
            return True
    telling = messages.is_distinctive(signature.wording or signature.message or "")
    placed = bool(signature.frames or (signature.stack and (failure.frames or failure.functions)))
    return telling or (placed and signature.spells_message)

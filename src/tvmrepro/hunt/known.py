"""The bundled recipes that have a cause which a hunt found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from tvmrepro.hunt.causes import Cause, same_cause
from tvmrepro.recipe.catalogue import bundled_folder
from tvmrepro.store import files

CAUSES = "causes.json"
"""Beside the bundled recipes, for those that import an ONNX model."""


@dataclass(frozen=True)
class RecordedCause:
    hash: str
    fixed: tuple[str, ...]
    """The releases on which the recipe passes."""
    cause: Cause


@cache
def bundled_causes() -> dict[str, RecordedCause]:
    return files.read_cached(bundled_folder() / CAUSES, dict[str, RecordedCause]) or {}


def recipes_with(cause: Cause, tvm: str) -> list[str]:
    """To call a new bug known would bury it, so it must also come about in the same way."""
    return [
        name
        for name, recorded in bundled_causes().items()
        if tvm not in recorded.fixed
        and same_cause(recorded.cause, cause)
        and (recorded.cause.paths, recorded.cause.lost_at) == (cause.paths, cause.lost_at)
    ]

"""The bundled recipes that a hunt would count as one cause with what it found."""

from __future__ import annotations

from collections.abc import Sequence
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


def recipes_with(causes: Sequence[Cause], tvm: str) -> list[str]:
    return [
        name
        for name, recorded in bundled_causes().items()
        if tvm not in recorded.fixed and any(same_cause(recorded.cause, each) for each in causes)
    ]

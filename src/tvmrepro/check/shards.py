"""Splitting recipes over machines that do not talk to each other."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import Recipe


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    def take(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        """Dealt out by name, so that neither order nor folder matters."""
        ordered = sorted(recipes, key=lambda recipe: (recipe.name, recipe.source))
        return ordered[self.number - 1 :: self.count]


def parse_shard(text: str) -> Shard:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(
            f"--shard {text!r} does not name a shard.", "write I/N with I from 1 to N, as in 2/4"
        )
    return Shard(int(found[1]), int(found[2]))

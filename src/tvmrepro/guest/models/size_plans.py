"""Values to try for a model's dynamic sizes, which agree with each other and with the flags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, permutations
from typing import NamedTuple

from tvmrepro.guest.models.sizes import names_in, value_of

_USUAL = (16, 64, 224)
"""For a size other than the first of several, which is 1. Each is tried in turn."""
_MOST_GUESSES = 24
UNBOUNDED = 2**62


class Plan(NamedTuple):
    values: dict[str, int]
    """By name."""
    sums: Mapping[str, tuple[str, str]] = {}
    """Sizes that are taken for the sum of two others, though the model does not say so."""


class Planner:
    def __init__(
        self, shapes: Mapping[str, Sequence[int | str]], limits: Mapping[str, tuple[int, int]]
    ) -> None:
        """`shapes` are the inputs'. `limits` has the least and the most that a name may be."""
        self._limits = limits
        texts = [size for shape in shapes.values() for size in shape if isinstance(size, str)]
        self._parts = {text: _parts(text, [*texts, *limits]) for text in texts}
        self.names = list(dict.fromkeys(name for text in texts for name in self._parts[text]))
        self._batches: set[str] = set()
        seen: set[int | str] = set()
        for shape in shapes.values():
            if shape[1:] and shape[0] in self.names and shape[0] not in seen:
                self._batches.add(str(shape[0]))
            seen.update(shape)
        self._others = [name for name in self.names if name not in self._batches]
        self._of_masks = {s[-1] for name, s in shapes.items() if s and "mask" in name.lower()}

    def solved(self, known: Mapping[str, int], usual: Mapping[str, int]) -> dict[str, int]:
        """The names that `known` decides, which may give a formula's value too."""
        values = {name: size for name, size in known.items() if name in self.names}
        for text, size in known.items():
            *rest, last = [n for n in self._parts.get(text, ()) if n not in values] or [""]
            for others in (usual, {}) if last else ():
                tried = {**values, **{name: others.get(name, 1) for name in rest}}
                found = _root(text, last, size, tried)
                if found is not None:
                    values = {**tried, last: found}
                    break
        return values

    def first(self, known: Mapping[str, int], examples: Mapping[str, int]) -> Iterator[Plan]:
        """The likeliest first. `examples` are the sizes of inputs that came with the model."""
        given = self.solved(examples, {})
        for usual in _USUAL:
            values = {name: 1 if name in self._batches else usual for name in self.names}
            values = {name: self._within(name, size) for name, size in values.items()}
            values.update(given)
            pinned = self.solved(known, values)
            plain = Plan({**values, **pinned})
            total = self._total_length()
            if total and not given:
                yield self._summed(plain.values, total, pinned)
            yield plain

    def guesses(self, plan: Plan, known: Mapping[str, int]) -> Iterator[Plan]:
        """For a model that refuses all of those: one size as the sum of two others, or as 1."""
        pinned = self.solved(known, plan.values)
        free = [name for name in self._others if name not in pinned]
        if len(self._others) > 1:
            yield from (Plan({**plan.values, name: 1}) for name in free[:_MOST_GUESSES])
        terms = permutations([*self._others, "1"], 2)
        sums = ({name: (a, b)} for a, b in terms for name in free if a < b and name not in (a, b))
        yield from (self._summed(plan.values, s, pinned) for s in islice(sums, _MOST_GUESSES))

    def second(self, plan: Plan) -> Iterator[Plan]:
        """Other sizes. They are smaller where they can be, since TVM's default kernels are slow."""
        old = plan.values
        batches = {name: 3 if old[name] == 2 else 2 for name in self._batches}
        # Odd and unlike each other, so that no size can stand in for another.
        odd = {name: (old[name] * 2 // 3 | 1) - 2 * n for n, name in enumerate(self._others)}
        odd = {name: size if size > 2 else old[name] + 3 for name, size in odd.items()}
        halves = {name: old[name] // 2 for name in self._others}
        doubles = {name: old[name] * 2 for name in self._others}
        but_ones = {name: size for name, size in odd.items() if old[name] > 1}
        changes = [
            {**batch, **others}
            for others in (odd, but_ones, halves, doubles)
            for batch in (batches, {})
        ]
        changes += [batches, *({name: odd[name]} for name in self._others[:_MOST_GUESSES])]
        for change in changes:
            values = {name: self._within(name, size, old[name]) for name, size in change.items()}
            other = self._summed({**old, **values}, plan.sums, {})
            if other.values != old:
                yield other

    def outside(self, values: Mapping[str, int]) -> str | None:
        """A name whose value is past its limits."""
        past = (n for n in self._limits if n in values and self._within(n, values[n]) != values[n])
        return next(past, None)

    def _within(self, name: str, size: int, unlike: int | None = None) -> int:
        least, most = self._limits.get(name, (1, UNBOUNDED))
        if unlike is None:
            return min(max(size, least), most)
        near = (min(max(each, least, 1), most) for each in (size, unlike + 1, unlike - 1))
        return next((each for each in near if each != unlike), unlike)

    def _total_length(self) -> dict[str, tuple[str, str]]:
        """A decoder's mask covers its cache and its new tokens, whatever its length is called."""
        past = [name for name in self._others if re.search("(?i)past|cache", name)]
        total = [n for n in self._others if n in self._of_masks or "total" in n.lower()]
        new = [name for name in self._others if name not in (*past, *total)]
        return {total[0]: (past[0], new[0])} if past and total and new else {}

    def _summed(
        self, values: dict[str, int], sums: Mapping[str, tuple[str, str]], pinned: Mapping[str, int]
    ) -> Plan:
        values = dict(values)
        for name, terms in sums.items():
            if name in pinned:
                known = {**pinned, " + ".join(terms): pinned[name]}
                values.update(Planner({"": [*terms, *known]}, {}).solved(known, values))
            else:
                values[name] = sum(values.get(term, 1) for term in terms)
        return Plan(values, sums)


def _parts(text: str, known: Sequence[str]) -> list[str]:
    """`batch-size` is one name, and `2*n` or `past + new` is a formula."""
    names = names_in(text)
    return names if set(names) & set(known) or re.search(r"\b\d", text) else [text]


def _root(formula: str, name: str, wanted: int, values: Mapping[str, int]) -> int | None:
    """The size for this name that gives the formula that value."""
    at_0, at_1 = (value_of(formula, {**values, name: size}) or 0 for size in (0, 1))
    straight = (wanted - at_0) // (at_1 - at_0 or 1)
    sizes = (size for size in (straight, *range(1, 4097)) if size > 0)
    return next(
        (size for size in sizes if value_of(formula, {**values, name: size}) == wanted), None
    )

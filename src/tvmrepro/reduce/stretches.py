"""Which of a move's changes to try together next.

`count` is always the number of changes that the move now has. Those that held are no longer among
them, so the next stretch starts where the last one did.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

# A move with more changes than this is tried in bulk, whatever its odds.
_MANY = 100


@dataclass(frozen=True)
class Sweep:
    """One pass over the changes for each length: all at once, then halves, and so on."""

    start: int
    length: int

    def held(self, count: int) -> Stretch | None:
        if self.start < count:
            return self
        return Sweep(0, min((self.length + 1) // 2, count)) if self.length > 1 and count else None

    def refused(self, count: int) -> Stretch | None:
        return replace(self, start=self.start + self.length).held(count)


@dataclass(frozen=True)
class Gallop:
    """Find the first change that does not hold, step over it, and try all the rest again.

    Later changes often depend on earlier ones, so a sweep past a failure would find nothing. A
    candidate costs as much as the text that it keeps, so the search for that change goes outwards
    from the start: its cost depends on the distance, and not on the length of the script.
    """

    start: int
    length: int
    reach: int = 1
    """The longest stretch to try while looking for the change that does not hold."""
    suspects: int = 0
    """That change is among this many from `start`; 0 when none is known."""

    def held(self, count: int) -> Stretch | None:
        if count <= _MANY:
            return Sweep(self.start, max(1, count - self.start)).held(count)
        reach = min(2 * self.reach**2, count)
        return self._among(self.suspects - self.length, reach, count)

    def refused(self, count: int) -> Stretch | None:
        if self.length > 1:
            return self._among(self.length, self.reach, count)
        return Gallop(self.start + 1, 1) if self.start + 1 < count else None

    def _among(self, suspects: int, reach: int, count: int) -> Gallop | None:
        left = count - self.start
        if left <= 0:
            return None
        if suspects <= 0:
            return Gallop(self.start, left, reach)
        suspects = min(suspects, left)
        return Gallop(self.start, min(reach, (suspects + 1) // 2), reach, suspects)


@dataclass(frozen=True)
class Single:
    """For changes that cannot be combined. They come best first, so each success starts over."""

    start: int = 0
    length: int = 1

    def held(self, count: int) -> Stretch | None:
        return Single() if count else None

    def refused(self, count: int) -> Stretch | None:
        return Single(self.start + 1) if self.start + 1 < count else None


Stretch = Sweep | Gallop | Single


def first_stretch(count: int, *, in_bulk: bool, singly: bool) -> Stretch | None:
    if singly:
        return Single().held(count)
    if count > _MANY:
        return Gallop(0, count)
    return Sweep(0, count if in_bulk else 1) if count else None

"""What porting gives back."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Rewrite:
    """One change. `old` is empty where code was added, `new` where it was taken out."""

    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Ported:
    """A script for one install. Each line has the number that it had before."""

    text: str
    rewrites: tuple[Rewrite, ...] = ()

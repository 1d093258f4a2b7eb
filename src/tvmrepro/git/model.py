"""Commits and their files, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

SUBMODULE_MODE = "160000"


class File(NamedTuple):
    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class CommitInfo:
    id: str
    subject: str
    author: str
    date: str
    pull_request: int | None = None


@dataclass(frozen=True)
class CommitDiff:
    """A commit, as it differs from the one before it on a path."""

    commit: str
    message: str
    files: tuple[File, ...]
    """Both the old and the new side of each changed file."""

"""The repository that `--repo` names, and what can be learnt of it without making a clone."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.git.client import Git
from tvmrepro.store import cache, files
from tvmrepro.text import without_credentials

DEFAULT_REPOSITORY = "https://github.com/apache/tvm"
COMMIT_ID = re.compile(r"[0-9a-f]{7,40}")


def git_in(folder: Path) -> Git:
    """The private clone in this cache entry."""
    return Git(folder / "tree" / ".git", folder / "tree")


@dataclass(frozen=True)
class Origin:
    address: str
    local: Path | None
    """Its path, when it is on this machine."""

    @classmethod
    def named(cls, source: str | None) -> Origin:
        path = Path(source or "").expanduser()
        local = path.resolve() if source and path.exists() else None
        if source and local is None and ":" not in source:
            raise UsageError(f"The repository {source} does not exist.", "give a path or a URL")
        return cls(str(local or source or DEFAULT_REPOSITORY), local)

    @property
    def name(self) -> str:
        return without_credentials(self.address)

    @property
    def folder(self) -> Path:
        """The cache entry of its private clone."""
        return cache.folder("repos", files.digest(self.address))

    @property
    def clone(self) -> Git | None:
        """The private clone, if there is one already."""
        places = cache.finished(self.folder, bool)
        return next((Git(git_in(place).folder, fetches=False) for place, _ in places), None)

    @property
    def at_hand(self) -> Git | None:
        """A copy on this machine, to be read only."""
        return Git.at(self.local) if self.local else self.clone

    def look(self, revision: str) -> str | None:
        """The full id, where it takes no fetch to be sure of it."""
        if not (self.local or COMMIT_ID.fullmatch(revision)):
            return None
        git = self.at_hand
        return git.commit_of(revision) if git else None

"""What one call of triage asks of every case."""

from __future__ import annotations

from dataclasses import dataclass

from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.settings import Settings


@dataclass(frozen=True)
class Options:
    settings: Settings
    releases: tuple[str, ...]
    """Oldest first."""
    landmarks: tuple[str, ...]
    """Those that every case is run on."""
    published: tuple[str, ...]
    """All that there are."""
    device: str | None = None
    timeout: float | None = None
    memory: str | None = None
    large_downloads: bool = False
    since: str = ""
    """Work from before this run id is done again."""
    repo_mark: str = ""
    """On a worker, names the user's repository, which it may know by another address."""
    for_models: Extras = NO_EXTRAS
    main: str = ""
    """The commit that the repository's main branch is at, once a case is found to be open."""

    @property
    def newest(self) -> str:
        return self.published[-1]

"""The cache of builds: where each is kept, and which commits it serves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.install.eras import Era
from tvmrepro.install.trees import TreeSummary
from tvmrepro.store import cache

# It starts the fingerprint in a folder's name. Format 1 has the bare fingerprint there.
_FORMAT = "2"
_DIGITS = 24


@dataclass(frozen=True)
class Build:
    nonce: str
    """Tells a rebuilt library from the one that it replaced."""
    seconds: float
    error: str | None = None
    log: str = ""
    ffi: str | None = None
    patch: str = ""
    """What the command changed in Python files."""
    made: str = ""
    """A run id, so that it sorts among the runs."""


@dataclass(frozen=True)
class BuildPlan:
    commit: str
    tree: TreeSummary
    python: str
    folder: Path

    @property
    def label(self) -> str:
        return self.commit[:10]

    @property
    def era(self) -> Era:
        return self.tree.era


@dataclass(frozen=True)
class BuildCache:
    """The builds of one configuration. A folder is named CONFIGURATION-FINGERPRINT-ABI."""

    configuration: str
    tree_of: Callable[[str], TreeSummary | None]
    """By the start of a commit's id. None if the repository has no such commit."""

    def folder_for(self, tree: TreeSummary, abi: str) -> Path:
        """A build of format 1 stays where it is, since its environment may be in use."""
        current, former = (
            cache.folder("builds", f"{self.configuration}-{sources}-{abi}")
            for sources in (_FORMAT + tree.fingerprint, tree.former_fingerprint)
        )
        adopt = not cache.peek(current, Build) and self.serves(former) == tree.fingerprint
        return former if adopt else current

    def serves(self, folder: Path) -> str | None:
        """The fingerprint of the commits that may use the build in this folder."""
        sources = folder.name.split("-")[1]
        if len(sources) > _DIGITS:
            return sources[-_DIGITS:]
        # Its name leaves out some inputs, and its label is the commit that it was made from.
        build, label = cache.peek(folder, Build), cache.label_of(folder)
        tree = self.tree_of(label) if label else None
        if build is None or tree is None:
            return None
        # It may have failed only because the build found a Python that has no Cython.
        return None if build.error and tree.era.name == "relax" else tree.fingerprint

    def folders(self) -> Iterator[tuple[Path, str]]:
        """Each folder and its ABI, those of format 1 first."""
        places = cache.folder("builds", "").glob(f"{self.configuration}-*")
        for folder in sorted(set(map(cache.first_place, places)), key=lambda p: len(p.name)):
            yield folder, folder.name.split("-")[2]

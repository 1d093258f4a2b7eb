"""What a commit's files say about building it. It never changes, so git is asked only once."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path

from tvmrepro.errors import StoreError
from tvmrepro.git.repository import Repository
from tvmrepro.install import build_inputs, eras
from tvmrepro.store import cache, files


@dataclass(frozen=True)
class TreeSummary:
    era: eras.Era
    fingerprint: str
    former_fingerprint: str
    """As format 1 of the build cache had it, to which every Python file was inert."""


def remembered_tree(commit: str) -> TreeSummary | None:
    return files.read_cached(_memo(commit), TreeSummary)


def read_tree(repository: Repository, commit: str) -> TreeSummary:
    listed = repository.files(commit)
    tree = TreeSummary(
        eras.era_of({file.path for file in listed}, lambda path: repository.read(commit, path)),
        f"{build_inputs.fingerprint(listed):024x}",
        f"{build_inputs.fingerprint(f for f in listed if not f.path.endswith('.py')):024x}",
    )
    with suppress(StoreError):
        files.write_json(_memo(commit), tree)
    return tree


def _memo(commit: str) -> Path:
    return cache.folder("answers", "trees") / f"{commit}-{_rules()}.json"


@once
def _rules() -> str:
    paths = (eras.__file__, build_inputs.__file__, __file__)
    return files.digest([files.fingerprint_file(path) for path in paths])

"""The commits since a release that change Python, and which of them a run reaches."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tvmrepro.bisect.tester import Reached
from tvmrepro.git.diffs import FileDiff
from tvmrepro.git.model import CommitDiff
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import PACKAGE, is_beside_tvm, is_in_package
from tvmrepro.install.patch_sources import Change, change_at

# Lines that say nothing about where they are, or that do nothing.
_BLAND = re.compile(r"\W*(?:\w{,6}\W*)?|#.*")


@dataclass(frozen=True)
class PythonCommit:
    id: str
    place: int
    """Greater for a later one."""
    change: Change
    imported: bool
    """Whether the run loads a file that it changes."""
    share: float
    """How much of what it changes lies in functions that ran, from 0 to 1."""
    whole: bool = True
    """False if it changes compiled code too, which `change` leaves out."""

    @property
    def paths(self) -> set[str]:
        return {path for file in self.change.files for path in file.paths}


def since_release(repository: Repository, old_tag: str, new: str) -> list[CommitDiff]:
    """What the newer one has and the older lacks, its own branch included."""
    fork = repository.fork_point(old_tag, new)
    picked = {_subject(each) for each in repository.changes(repository.path(fork, old_tag))}
    changes = repository.changes(repository.path(fork, new))
    return [each for each in changes if _subject(each) not in picked]


def used_paths(change: CommitDiff) -> set[str]:
    return {file.path for file in change.files if not is_beside_tvm(file.path)}


def python_commits(
    repository: Repository,
    changes: Sequence[CommitDiff],
    runs: Sequence[Reached],
    *,
    in_part: bool = False,
) -> list[PythonCommit]:
    """`in_part` adds the Python of those that change compiled code too."""
    found = []
    for place, each in enumerate(changes):
        used = used_paths(each)
        paths = set(filter(is_in_package, used))
        if paths and (in_part or paths == used):
            # Tests are not read: a fix's own test would give it away.
            change = change_at(repository, each.commit, PACKAGE)
            if all(file.is_text and all(map(is_in_package, file.paths)) for file in change.files):
                imported = not all(runs) or any(path in run for run in runs for path in paths)
                share, whole = _share(change.files, runs), paths == used
                found.append(PythonCommit(each.commit, place, change, imported, share, whole))
    return found


def _share(files: Sequence[FileDiff], runs: Sequence[Reached]) -> float:
    shares = []
    for file in files:
        for side in (file.added, file.removed):
            lines = Counter(line.strip() for _, line in side if not _BLAND.fullmatch(line.strip()))
            for line, copies in lines.items():
                ran = (run.get(path, {}).get(line, 0.0) for run in runs for path in file.paths)
                # The more of a line's copies it changes, the surer that one of those ran.
                shares.append(min(1.0, max(ran, default=0.0) * copies))
    # A line that the file also has elsewhere may be another function's.
    return sum(s**4 for s in shares) / len(shares) if max(shares, default=0) > 0.99 else 0.0


def _subject(change: CommitDiff) -> str:
    return change.message.strip().partition("\n")[0]

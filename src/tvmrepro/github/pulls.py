"""A pull request's diff and files, however large it is."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import msgspec

from tvmrepro.github.address import IssueRef
from tvmrepro.github.client import GitHub, GitHubError

_TOO_LARGE = (406, 422)


class _Commit(msgspec.Struct):
    sha: str


class _Pull(msgspec.Struct):
    head: _Commit
    base: _Commit
    changed_files: int = 0


class _Comparison(msgspec.Struct):
    merge_base_commit: _Commit
    ahead_by: int | None = None


class _ListedFile(msgspec.Struct):
    filename: str
    status: str
    changes: int = 1
    previous_filename: str | None = None
    patch: str | None = None


@dataclass(frozen=True)
class ChangedFile:
    old: str | None
    new: str | None
    hunks: str


@dataclass
class PullRequest:
    github: GitHub
    ref: IssueRef

    @property
    def _path(self) -> str:
        return f"repos/{self.ref.repo}/pulls/{self.ref.number}"

    @cached_property
    def _about(self) -> _Pull:
        return self.github.get(self._path, _Pull)

    @cached_property
    def base(self) -> str:
        """The commit that its diff starts from, which its target branch may have left behind."""
        return self._compare(self._about.base.sha, self._about.head.sha).merge_base_commit.sha

    def base_is_in(self, commit: str) -> bool:
        """Whether its base is this commit, or an ancestor of it. False if GitHub cannot say."""
        try:
            return self.base.startswith(commit) or self._compare(commit, self.base).ahead_by == 0
        except GitHubError:
            return False

    def _compare(self, old: str, new: str) -> _Comparison:
        ends = f"{quote(old)}...{quote(new)}"
        return self.github.get(f"repos/{self.ref.repo}/compare/{ends}", _Comparison)

    def diff(self) -> bytes | None:
        """None beyond 300 files or 20,000 lines, where GitHub gives only `files`."""
        try:
            return self.github.get_bytes(self._path, "diff")
        except GitHubError as error:
            if error.status not in _TOO_LARGE:
                raise
            return None

    def files(self, wanted: Callable[[str], bool]) -> list[ChangedFile]:
        listed = list(self.github.get_all(f"{self._path}/files", list[_ListedFile]))
        if len(listed) < self._about.changed_files:
            raise GitHubError(
                f"{self.ref} changes {self._about.changed_files} files, and GitHub lists only "
                f"{len(listed)}.",
                f"fetch pull/{self.ref.number}/head with git, and give its `git diff` as a file",
            )
        named = (
            f for f in listed if any(map(wanted, (f.filename, f.previous_filename or f.filename)))
        )
        return list(map(self._changed, named))

    def read(self, path: str, commit: str | None = None) -> str:
        """The file as the pull request leaves it, or as of `commit`."""
        where = f"repos/{self.ref.repo}/contents/{quote(path)}"
        data = self.github.get_bytes(where, "raw", ref=commit or self._about.head.sha)
        return data.decode(errors="replace")

    def _changed(self, file: _ListedFile) -> ChangedFile:
        old = None if file.status == "added" else file.previous_filename or file.filename
        new = None if file.status == "removed" else file.filename
        if file.patch is not None or (file.status == "renamed" and not file.changes):
            return ChangedFile(old, new, f"{file.patch}\n" if file.patch else "")
        # GitHub leaves out the hunks of a large or a binary file, and may count no changes in it.
        sides = (self.read(old, self.base) if old else "", self.read(new) if new else "")
        if any("\0" in side for side in sides):
            return ChangedFile(old, new, f"Binary files a/{old or new} and b/{new or old} differ\n")
        before, after = (side.removesuffix("\n").split("\n") if side else [] for side in sides)
        lines = list(difflib.unified_diff(before, after, lineterm=""))[2:]
        return ChangedFile(old, new, "".join(f"{line}\n" for line in lines))

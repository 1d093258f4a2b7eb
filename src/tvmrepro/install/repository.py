"""A private clone: its revisions and their contents.

The user's repository is only ever read: by `clone`, `fetch`, `rev-parse` and the like.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.install.git import GitFailed, ask_git, list_files, run_git
from tvmrepro.install.sources import File
from tvmrepro.progress import Notify, silent
from tvmrepro.store import cache, files
from tvmrepro.store.findings import CommitInfo
from tvmrepro.store.locks import Lock
from tvmrepro.text import without_credentials

DEFAULT_REPOSITORY = "https://github.com/apache/tvm"

# Under `git bisect run` or a hook these point at the user's repository, and would win over ours.
_REDIRECTING = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)
_MAIN_BRANCHES = ("remotes/upstream/main", "remotes/origin/main", "heads/main", "heads/master")


@dataclass(frozen=True)
class Change:
    """A commit, as it differs from the one before it on a path."""

    commit: str
    message: str
    files: tuple[File, ...]
    """Both the old and the new side of each changed file."""


def _locate(source: str | None) -> tuple[str, Path | None]:
    """What to clone, and its path when it is on this machine."""
    path = Path(source or "").expanduser()
    local = path.resolve() if source and path.exists() else None
    return str(local or source or DEFAULT_REPOSITORY), local


def _folder(source: str) -> Path:
    return cache.folder("repos", files.digest(source))


class Repository:
    def __init__(self, source: str | None, notify: Notify = silent) -> None:
        for name in _REDIRECTING:
            os.environ.pop(name, None)
        self._source, self.local = _locate(source)
        if self.local is None and ":" not in self._source:
            raise UsageError(f"The repository {source} does not exist.", "give a path or a URL")
        self.name = without_credentials(self._source)
        self._notify = notify
        self._fetched = False
        self._held = cache.obtain(_folder(self._source), self.name, bool, self._clone)
        self.folder = self._held.folder
        self.tree = self.folder / "tree"

    @staticmethod
    def is_cloned(source: str | None) -> bool:
        return cache.peek(_folder(_locate(source)[0]), bool) is not None

    def _clone(self, folder: Path) -> bool:
        self._notify(f"Cloning {self.name}")
        target = folder / "tree" / ".git"
        kind = "--mirror" if self.local else "--bare"
        try:
            run_git(
                folder,
                "-c",
                "clone.defaultRemoteName=origin",
                "clone",
                "--quiet",
                kind,
                "--",
                self._source,
                str(target),
            )
        except GitFailed as error:
            if self.local and ask_git(self.local, "rev-parse", "--show-prefix") != "":
                raise UsageError(
                    f"{self.local} is not the top of a git repository.",
                    "give --repo a clone of TVM",
                ) from error
            raise
        run_git(target, "config", "core.bare", "false")
        if self.local and (origin := ask_git(self.local, "config", "remote.origin.url")):
            # Relative submodule URLs are relative to where the user's clone came from.
            run_git(target, "config", "remote.origin.url", origin)
        self._fetched = True
        return True

    def _fetch(self, *wanted: str) -> None:
        """Best effort: what is already here keeps working offline."""
        if self._fetched and not wanted:
            return
        self._fetched = self._fetched or not wanted
        everything = (
            ["+refs/*:refs/*"]
            if self.local
            else [f"+refs/{k}/*:refs/{k}/*" for k in ("heads", "tags")]
        )
        flags = ["--quiet", "--update-head-ok", "--update-shallow", "--no-recurse-submodules"]
        flags += ["--unshallow"] if self._is_shallow() else []
        flags += [] if wanted else ["--prune"]
        with Lock(self.folder / "fetch").acquire():
            ask_git(self.tree, "fetch", *flags, "--", self._source, *(wanted or everything))

    def _is_shallow(self) -> bool:
        return (self.tree / ".git" / "shallow").exists()

    # ---- Revisions

    def find(self, revision: str) -> str | None:
        """The full id. A name means what it means in the user's repository today."""

        def look(folder: Path, name: str) -> str | None:
            return ask_git(
                folder, "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}"
            )

        if self.local:
            commit = look(self.local, revision)
            if commit and (self._is_shallow() or not look(self.tree, commit)):
                self._fetch()
            if commit and not look(self.tree, commit):
                self._fetch(commit)
            return commit and look(self.tree, commit)
        if re.fullmatch(r"[0-9a-f]{7,40}", revision) and (commit := look(self.tree, revision)):
            return commit
        self._fetch()
        # The clone's own HEAD is wherever the last build left it.
        name = re.match(r"[^~^]*", revision)[0]  # type: ignore[index]
        if name != "HEAD" and (commit := look(self.tree, revision)):
            return commit
        ref = f"refs/asked/{files.digest(name)}"
        self._fetch(f"+{name}:{ref}")
        return look(self.tree, ref + revision[len(name) :])

    def resolve(self, revision: str) -> str:
        if commit := self.find(revision):
            return commit
        raise UsageError(
            f"{self.name} has no commit {revision}.",
            self._shallow_hint("check it, or fetch it first"),
        )

    def _shallow_hint(self, otherwise: str) -> str:
        shallow = "it is a shallow clone: run `git fetch --unshallow` there"
        return shallow if self._is_shallow() else otherwise

    def main_branch(self) -> str:
        """The tip of the main branch: of several copies, the one that is furthest ahead."""
        names = [f"refs/{name}" for name in _MAIN_BRANCHES] if self.local else []
        tips = [tip for name in names if (tip := self.find(name))] or [self.resolve("HEAD")]
        best = tips[0]
        for tip in tips[1:]:
            best = tip if self.is_ancestor(best, tip) else best
        return best

    def is_ancestor(self, older: str, newer: str) -> bool:
        return ask_git(self.tree, "merge-base", "--is-ancestor", older, newer) is not None

    def depth(self, commit: str) -> int:
        """Greater than that of any of its ancestors."""
        return int(run_git(self.tree, "rev-list", "--count", commit))

    def fork_point(self, first: str, second: str) -> str:
        if base := ask_git(self.tree, "merge-base", first, second):
            return base
        raise UsageError(
            f"{first[:10]} and {second[:10]} are unrelated: they share no history in {self.name}.",
            self._shallow_hint("give two commits of one project"),
        )

    def parents(self, commit: str) -> list[str]:
        return run_git(self.tree, "rev-parse", f"{commit}^@").split()

    def between(self, old: str, new: str) -> list[str]:
        """Every commit that `new` has and `old` lacks, oldest first."""
        return run_git(self.tree, "rev-list", "--topo-order", "--reverse", f"{old}..{new}").split()

    def path(self, old: str, new: str) -> list[str]:
        """From `old` to its descendant `new`, by first parents wherever they lead to `old`."""
        lines = run_git(self.tree, "rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
        parents = {words[0]: words[1:] for words in map(str.split, lines.splitlines())}
        path = [new]
        while path[-1] != old:
            path.append(next(p for p in parents[path[-1]] if p == old or p in parents))
        return path[::-1]

    def describe(self, commit: str) -> CommitInfo:
        text = run_git(
            self.tree, "show", "-s", "--no-show-signature", "--format=%an%x00%cs%x00%s", commit
        )
        author, date, subject = text.encode(errors="replace").decode().split("\0")
        number = re.search(r"\(#(\d+)\)\s*$|^Merge pull request #(\d+)", subject)
        return CommitInfo(
            commit, subject, author, date, int(number[1] or number[2]) if number else None
        )

    # ---- Contents

    def files(self, commit: str) -> list[File]:
        return list_files(self.tree, commit)

    def read(self, commit: str, path: str) -> str:
        return ask_git(self.tree, "cat-file", "blob", f"{commit}:{path}") or ""

    def changes(self, path: Sequence[str]) -> list[Change]:
        """What each commit after the first changes."""
        if len(path) < 2:
            return []
        pairs = "".join(f"{commit} {parent}\n" for parent, commit in pairwise(path))
        flags = ["-r", "-z", "--always", "--no-renames", "--no-abbrev", "--ignore-submodules=none"]
        output = run_git(self.tree, "diff-tree", "--stdin", *flags, "--format=%H%B", input=pairs)
        fields = iter(output.split("\0"))
        found: list[tuple[str, list[File]]] = []
        for field in filter(None, (field.lstrip("\n") for field in fields)):
            if field.startswith(":"):
                old_mode, new_mode, old_blob, new_blob, _ = field[1:].split()
                name = next(fields)
                sides = (File(name, old_mode, old_blob), File(name, new_mode, new_blob))
                found[-1][1].extend(side for side in sides if side.mode != "000000")
            else:
                found.append((field, []))
        return [
            Change(commit, text[len(commit) :], tuple(changed))
            for commit, (text, changed) in zip(path[1:], found, strict=True)
        ]

    def export(self, commit: str, folder: Path, patch: str = "") -> None:
        """Write the commit's files into `folder`, with `patch` where it still applies."""
        index = str(folder / ".index")
        run_git(self.tree, "read-tree", commit, GIT_INDEX_FILE=index)
        if patch:
            with suppress(GitFailed):
                run_git(self.tree, "apply", "--cached", input=patch + "\n", GIT_INDEX_FILE=index)
        run_git(
            self.tree, "checkout-index", "-a", "-f", f"--prefix={folder}/", GIT_INDEX_FILE=index
        )
        os.unlink(index)

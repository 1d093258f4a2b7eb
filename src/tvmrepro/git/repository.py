"""A private clone: its revisions and their contents.

The user's repository is only ever read: by `clone`, `fetch`, `rev-parse` and the like.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tvmrepro.errors import InstallError, UsageError
from tvmrepro.git import partial
from tvmrepro.git.client import Git, GitFailed
from tvmrepro.git.model import CommitDiff, CommitInfo, File
from tvmrepro.git.origin import COMMIT_ID, Origin, git_in
from tvmrepro.git.staging import DIFF_FLAGS
from tvmrepro.progress import Notify, silent
from tvmrepro.store import cache, files
from tvmrepro.store.locks import Lock

_MAIN_BRANCHES = ("remotes/upstream/main", "remotes/origin/main", "heads/main", "heads/master")


def _is_sound(folder: Path, _: bool) -> bool:
    """Whether the clone is whole, ours, and leads to no other repository."""
    git = git_in(folder)
    return (
        git.folder.is_dir()
        and git.folder.resolve() == folder.resolve() / "tree" / ".git"
        and not (git.folder / "commondir").exists()
        # Some network file systems give every file one owner.
        and git.folder.stat().st_uid in (os.geteuid(), folder.parent.stat().st_uid)
        and git.opens()
    )


class Repository:
    def __init__(self, source: str | None, notify: Notify = silent) -> None:
        origin = Origin.named(source)
        self.local, self.name = origin.local, origin.name
        self._source = origin.local or origin.address
        self._notify = notify
        self._fetched = False
        self._held = cache.obtain(origin.folder, self.name, bool, self._clone, _is_sound)
        self.folder = self._held.folder
        self.tree = self.folder / "tree"
        self.git = git_in(self.folder)
        self._listed: tuple[str, list[File]] = ("", [])
        self._complete: set[str] = set()

    def _clone(self, folder: Path) -> bool:
        self._notify(f"Cloning {self.name}")
        users = Git.at(self.local) if self.local else None
        if users and users.ask("rev-parse", "--git-dir") is None:
            raise UsageError(
                f"{self.local} is not the top of a git repository.", "give --repo a clone of TVM"
            )
        own = Git(git_in(folder).folder)
        promisors = partial.promisors_of(users) if users else {}
        if users and promisors:
            own.folder.mkdir(parents=True)
            own.run("init", "--quiet", "--bare")
            partial.follow(users, own)
            own.fetch(self._source, ["+refs/*:refs/*"])
        else:
            kind = "--mirror" if self.local else "--bare"
            tokens = own.tokens_for(self._source)
            own.run("clone", "--quiet", kind, "--", str(self._source), str(own.folder), **tokens)
        own.run("config", "core.bare", "false")
        origin = users.ask("config", "remote.origin.url") if users else None
        if origin and "origin" not in promisors:
            # Relative submodule URLs are relative to where the user's clone came from.
            own.run("config", "remote.origin.url", origin)
        self._fetched = True
        return True

    @contextmanager
    def watching_for_damage(self) -> Iterator[None]:
        """The look that `_is_sound` takes is quick, and misses a lost object or a broken index."""
        try:
            yield
        except GitFailed:
            self._require_whole()
            raise

    def _require_whole(self) -> None:
        if self.git.ask("fsck", "--connectivity-only", "--no-dangling") is None:
            cache.invalidate(self.folder)
            raise InstallError(
                f"tvmrepro's own clone of {self.name} is damaged.",
                "run the command again: it makes a new clone, and keeps its builds",
            )

    def _run(self, *arguments: str, input: str = "", **variables: str) -> str:
        with self.watching_for_damage():
            return self.git.run(*arguments, input=input, **variables)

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
        flags = [] if wanted else ["--prune"]
        with Lock(self.folder / "fetch").acquire(), suppress(GitFailed):
            if not self._follow_partial() and self._is_shallow():
                flags.append("--unshallow")
            self.git.fetch(self._source, wanted or everything, *flags)

    def _follow_partial(self) -> bool:
        return self.local is not None and partial.follow(Git.at(self.local), self.git)

    def complete(self, *commits: str, blobs: bool = True) -> None:
        """In a partial clone, fetch these commits' trees, and their files unless not `blobs`."""
        if self._complete.issuperset(commits) or not partial.is_partial(self.git):
            return
        with Lock(self.folder / "fetch").acquire(), self.watching_for_damage():
            if partial.missing(self.git, commits, blobs=blobs):
                self._follow_partial()
                for with_blobs in sorted({False, blobs}):
                    if objects := partial.missing(self.git, commits, blobs=with_blobs):
                        self._notify(f"Fetching what the partial clone {self.name} lacks")
                        partial.fetch(self.git, objects)
        self._complete.update(commits if blobs else ())

    def _is_shallow(self) -> bool:
        return (self.tree / ".git" / "shallow").exists()

    # ---- Revisions

    def find(self, revision: str) -> str | None:
        """The full id. A name means what it means in the user's repository today."""
        look = replace(self.git, fetches=False).commit_of
        if self.local:
            commit = Git.at(self.local).commit_of(revision)
            if commit is None or (not self._is_shallow() and look(commit)):
                return commit
            self._fetch()
            if not look(commit):
                self._fetch(commit)
            if not look(commit):
                self._require_whole()
                self.git.fetch(self._source, [commit])  # For git's own reason.
            return commit
        if COMMIT_ID.fullmatch(revision) and (commit := look(revision)):
            return commit
        self._fetch()
        # The clone's own HEAD is wherever the last build left it.
        name = re.match(r"[^~^]*", revision)[0]  # type: ignore[index]
        if name != "HEAD" and (commit := look(revision)):
            return commit
        ref = f"refs/asked/{files.digest(name)}"
        self._fetch(f"+{name}:{ref}")
        return look(ref + revision[len(name) :])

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

    def release_tag(self, version: str) -> str | None:
        """The commit of a release's tag, which some branches share a name with."""
        version = version.lower().removeprefix("v")
        names = (version, version.replace("rc", ".rc"), f"{version}.0")
        return next(filter(None, (self.find(f"refs/tags/v{name}") for name in names)), None)

    def main_branch(self) -> str:
        """The tip of the main branch: of several copies, the one that is furthest ahead."""
        names = [f"refs/{name}" for name in _MAIN_BRANCHES] if self.local else []
        tips = [tip for name in names if (tip := self.find(name))] or [self.resolve("HEAD")]
        best = tips[0]
        for tip in tips[1:]:
            best = tip if self.is_ancestor(best, tip) else best
        return best

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.ask("merge-base", "--is-ancestor", older, newer) is not None

    def is_on_a_branch(self, commit: str) -> bool:
        """Or behind a tag. The refs of pull requests do not count."""
        self._fetch()
        others = ("--not", "--branches", "--tags", "--exclude=*/pr/*", "--exclude=*/pull/*")
        return not self._run("rev-list", "-1", commit, *others, "--remotes")

    def depth(self, commit: str) -> int:
        """Greater than that of any of its ancestors."""
        return int(self._run("rev-list", "--count", commit))

    def fork_point(self, first: str, second: str) -> str:
        if base := self.git.ask("merge-base", first, second):
            return base
        raise UsageError(
            f"{first[:10]} and {second[:10]} are unrelated: they share no history in {self.name}.",
            self._shallow_hint("give two commits of one project"),
        )

    def parents(self, commit: str) -> list[str]:
        return self._run("rev-parse", f"{commit}^@").split()

    def between(self, old: str, new: str) -> list[str]:
        """Every commit that `new` has and `old` lacks, oldest first."""
        return self._run("rev-list", "--topo-order", "--reverse", f"{old}..{new}").split()

    def path(self, old: str, new: str) -> list[str]:
        """From `old` to its descendant `new`, by first parents wherever they lead to `old`."""
        lines = self._run("rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
        parents = {words[0]: words[1:] for words in map(str.split, lines.splitlines())}
        path = [new]
        while path[-1] != old:
            path.append(next(p for p in parents[path[-1]] if p == old or p in parents))
        return path[::-1]

    def describe(self, commit: str) -> CommitInfo:
        text = self._run("show", "-s", "--no-show-signature", "--format=%an%x00%cs%x00%s", commit)
        author, date, subject = text.encode(errors="replace").decode().split("\0")
        number = re.search(r"\(#(\d+)\)\s*$|^Merge pull request #(\d+)", subject)
        return CommitInfo(
            commit, subject, author, date, int(number[1] or number[2]) if number else None
        )

    # ---- Contents

    def files(self, commit: str) -> list[File]:
        if self._listed[0] != commit:
            self.complete(commit, blobs=False)
            with self.watching_for_damage():
                self._listed = commit, self.git.files(commit)
        return self._listed[1]

    def read(self, commit: str, path: str) -> str:
        """Empty if the commit has no such file."""
        blob = next((file.blob for file in self.files(commit) if file.path == path), None)
        if blob and partial.is_partial(self.git):
            if (text := replace(self.git, fetches=False).ask("cat-file", "blob", blob)) is not None:
                return text
            with Lock(self.folder / "fetch").acquire():
                self._follow_partial()
                partial.fetch(self.git, [blob])
        return self._run("cat-file", "blob", blob) if blob else ""

    def changes(self, path: Sequence[str]) -> list[CommitDiff]:
        """What each commit after the first changes."""
        if len(path) < 2:
            return []
        self.complete(*path, blobs=False)
        pairs = "".join(f"{commit} {parent}\n" for parent, commit in pairwise(path))
        flags = ["-r", "-z", "--always", "--no-renames", "--no-abbrev", "--ignore-submodules=none"]
        output = self._run("diff-tree", "--stdin", *flags, "--format=%H%B", input=pairs)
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
            CommitDiff(commit, text[len(commit) :], tuple(changed))
            for commit, (text, changed) in zip(path[1:], found, strict=True)
        ]

    def diff(self, commit: str, *paths: str) -> str:
        """What it changes from its first parent, in these paths or in all."""
        parents = self.parents(commit)[:1]
        self.complete(commit, *parents)
        ends = [*parents, commit] if parents else ["--root", "--no-commit-id", commit]
        return self._run("diff-tree", "-r", "-M", *DIFF_FLAGS, *ends, "--", *paths) + "\n"

    def commit_tree(self, tree: str, parent: str) -> str:
        """The same tree and parent always give the same commit, so its build is found again."""
        who = {"NAME": "tvmrepro", "EMAIL": "", "DATE": "946684800 +0000"}
        variables = {f"GIT_{r}_{k}": v for r in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        flags = ["--no-gpg-sign", "-p", parent, "-m", "Patched"]
        return self._run("commit-tree", *flags, tree, input="", **variables)

    def export(self, commit: str, folder: Path, patch: str = "") -> None:
        """Write the commit's files into `folder`, with `patch` where it still applies."""
        self.complete(commit)
        index = str(folder / ".index")
        self._run("read-tree", commit, GIT_INDEX_FILE=index)
        if patch:
            with suppress(GitFailed):
                self._run("apply", "--cached", input=patch + "\n", GIT_INDEX_FILE=index)
        self._run("checkout-index", "-a", "-f", f"--prefix={folder}/", GIT_INDEX_FILE=index)
        os.unlink(index)

"""Diffs applied to files that stay as they are: all of it happens in a scratch index."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from tvmrepro.git import pasted
from tvmrepro.git.client import Git, GitFailed
from tvmrepro.git.model import File
from tvmrepro.process.scratch import scratch_folder

DIFF_FLAGS = (
    *("-p", "--full-index", "--no-ext-diff", "--no-textconv", "--no-color"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--ignore-submodules=none"),
)
_NO_FILE = "0" * 40


class Conflict(Exception):
    """The diff does not apply. Its one argument names where."""


class CutShort(Conflict):
    """It would apply, but for the blank lines that it ends in or was taken to."""


class Stage:
    """A tree is named by its id, and holds only the files that were put into it."""

    def __init__(self, git: Git, index: Path) -> None:
        self._git = git
        self._variables = {"GIT_INDEX_FILE": str(index)}

    def _run(self, *arguments: str, input: str = "") -> str:
        return self._git.run(*arguments, input=input, **self._variables)

    def borrow_objects(self, repository: Git) -> None:
        """With a diff's own versions of its files, it can be merged where it does not apply."""
        alternates = self._git.folder / "objects" / "info" / "alternates"
        alternates.write_text(f"{repository.folder / 'objects'}\n")

    def store(self, sources: Mapping[str, Path]) -> list[File]:
        """These files of this machine, under the given paths."""
        listing = "".join(f"{source}\n" for source in sources.values())
        blobs = self._run("hash-object", "-w", "--no-filters", "--stdin-paths", input=listing)
        return [File(path, "100644", b) for path, b in zip(sources, blobs.split(), strict=True)]

    def tree(self, base: str | None, put: Iterable[File] = (), drop: Iterable[str] = ()) -> str:
        entries = [*(File(path, "0", _NO_FILE) for path in drop), *put]
        self._run("read-tree", base or "--empty")
        listing = "".join(f"{each.mode} {each.blob}\t{each.path}\0" for each in entries)
        self._run("update-index", "-z", "--index-info", input=listing)
        return self._run("write-tree", "--missing-ok")

    def apply(self, tree: str, diff: str, *, reverse: bool = False) -> str:
        """Whole or not at all. A tree that has the change already comes back as it is."""

        @cache
        def read(path: str) -> str:
            return (self._git.ask("cat-file", "blob", f"{tree}:{path}") or "") + "\n"

        try:
            return self._apply(tree, diff, reverse)
        except Conflict as conflict:
            for side in (reverse, not reverse):
                if (mended := pasted.with_line_ends_of(diff, read, reverse=side)) != diff:
                    with suppress(Conflict):
                        return self._apply(tree, mended, reverse)
            if pasted.lacks_its_end(diff, read, reverse=reverse):
                raise CutShort(*conflict.args) from None
            raise

    def _apply(self, tree: str, diff: str, reverse: bool) -> str:
        flags = ["--cached", "--whitespace=nowarn"]
        self._run("read-tree", tree)
        try:
            self._run("apply", *flags, "--3way", *["-R"] * reverse, input=diff)
            return self._run("write-tree", "--missing-ok")
        except GitFailed as error:
            self._run("read-tree", tree)
            try:
                self._run("apply", *flags, "--check", *["-R"] * (not reverse), input=diff)
            except GitFailed:
                raise Conflict(_place_of(error.errors)) from None
            return tree

    def diff(self, old: str, new: str) -> str:
        """Without the files' ids, so that it needs no repository."""
        text = self._run("diff-tree", "-r", *DIFF_FLAGS, "--no-renames", old, new)
        return re.sub(r"(?m)^index \w+\.\.\w+( 100\d+)?\n", "", text + "\n") if text else ""

    def read(self, tree: str, path: str) -> str:
        return self._run("cat-file", "blob", f"{tree}:{path}") + "\n"

    def export(self, tree: str, folder: Path) -> None:
        self._run("read-tree", tree)
        git = replace(self._git, tree=folder)
        git.run("checkout-index", "-a", "-f", **self._variables)


@contextmanager
def stage(within: Git | None = None) -> Iterator[Stage]:
    """Its objects go into the repository `within`, or else into one that ends with the block."""
    with scratch_folder() as scratch:
        if within is None:
            within = Git(scratch / "work", fetches=False)
            within.run("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        yield Stage(within, scratch / "index")


def _place_of(errors: str) -> str:
    found = re.search(
        r"(?m)^U (.+)|^error: patch failed: (.+):\d+$|^error: (\S+): (?:do|alr)", errors
    )
    return found[found.lastindex or 0] if found else " ".join(errors.split())[-200:]

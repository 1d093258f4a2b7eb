"""What `--patch` and `--revert` name: a diff file, a commit or a pull request."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro.errors import UsageError
from tvmrepro.git import diffs
from tvmrepro.git.diffs import FileDiff, parse_diff
from tvmrepro.git.origin import COMMIT_ID
from tvmrepro.git.repository import Repository
from tvmrepro.github import address
from tvmrepro.install.build_inputs import is_beside_tvm, is_in_package
from tvmrepro.install.commits import Commits
from tvmrepro.install.revision import How, Patch
from tvmrepro.settings import Context
from tvmrepro.text import decode, read_text

if TYPE_CHECKING:
    from tvmrepro.github.pulls import PullRequest

_FORMS = "give a diff file, a commit of --repo, or a pull request as its URL or OWNER/NAME#N"
# Not a pull request's bare number, a range, a folder or a diff file's name.
_GIT_NAME = r"(?!\d+$|.*\.\.|.*\.(?:diff|patch)$)[\w@].*"
_TOP_SCRIPTS = ("conftest.py", "version.py", "setup.py")


@dataclass(frozen=True)
class Change:
    name: str
    files: tuple[FileDiff, ...]
    """All of them, tests and docs too."""
    commit: str | None = None
    pull: PullRequest | None = None

    @property
    def alters_tvm(self) -> bool:
        return bool(self._used)

    @property
    def _used(self) -> list[FileDiff]:
        return [file for file in self.files if not all(map(is_beside_tvm, file.paths))]

    def patch(self, how: How) -> Patch:
        if odd := next((file for file in self._used if not file.is_text), None):
            raise UsageError(
                f"{self.name} changes {odd.paths[0]}, a binary file or a symbolic link.",
                "commit it, and name that commit with --tvm",
            )
        paths = dict.fromkeys(path for file in self._used for path in file.paths)
        compiled = tuple(p for p in paths if not (is_in_package(p) or is_beside_tvm(p)))
        return Patch(how, self.name, diffs.join(self._used), self.commit, compiled)


def read_patches(
    patch: Sequence[str], revert: Sequence[str], context: Context
) -> tuple[Patch, ...]:
    """Reverts come first, so that a patch can replace what one takes back."""
    commits, patches = Commits(context), []
    ways: tuple[tuple[How, Sequence[str]], ...] = (("reverted", revert), ("applied", patch))
    for how, names in ways:
        for name in [names] if isinstance(names, str) else names:
            change = read_change(name, lambda: commits.repository, context)
            if not change.alters_tvm:
                raise UsageError(
                    f"{change.name} changes only tests, docs or other files that TVM does not use.",
                    "leave it out; `tvmrepro verify --patch` runs a change's tests",
                )
            patches.append(change.patch(how))
    return tuple(patches)


def read_change(text: str, repository: Callable[[], Repository], context: Context) -> Change:
    text = str(text).strip()
    path = Path(os.path.expanduser(text))
    if os.path.exists(path) and not path.is_dir():
        return _checked(Change(path.name, parse_diff(read_text(path), text)))
    if "://" in text or "#" in text:
        return _pull_request(text, context)
    if text.startswith("git:") or COMMIT_ID.fullmatch(text.lower()):
        name = text.removeprefix("git:") if text.startswith("git:") else text.lower()
    elif context.settings.repo and re.fullmatch(_GIT_NAME, text):
        name = text
    else:
        raise UsageError(f"There is no file {text!r}, and it is no commit id.", _FORMS)
    clone = repository()
    return change_at(clone, clone.resolve(name))


def change_at(repository: Repository, commit: str, *paths: str) -> Change:
    return Change(commit[:10], parse_diff(repository.diff(commit, *paths), commit[:10]), commit)


def _pull_request(text: str, context: Context) -> Change:
    from tvmrepro.github.client import connect_github
    from tvmrepro.github.pulls import PullRequest

    ref = address.parse_pull_request(text, address.site_of(address.api_url(context.settings)))
    if ref is None:
        raise UsageError(f"{text!r} does not name a pull request on GitHub.", _FORMS)
    context.notify(f"Fetching {ref}")
    pull = PullRequest(connect_github(context.settings, context.notify), ref)
    if (data := pull.diff()) is not None:
        diff = decode(data, str(ref))
    else:
        files = pull.files(lambda path: path.endswith(".py") or not is_beside_tvm(path))
        files = [f for f in files if f.hunks or f.old != f.new]
        diff = "".join(diffs.header(f.old, f.new, hunks=bool(f.hunks)) + f.hunks for f in files)
    return _checked(Change(str(ref), parse_diff(diff, str(ref)), pull=pull))


def _checked(change: Change) -> Change:
    """A file that is passed over only because its path starts elsewhere would go unapplied."""
    if not change.files:
        raise UsageError(f"{change.name} holds no diff.", "make one with `git diff --no-color`")
    for path in (path for file in change.files for path in file.paths):
        known = path.partition("/")[0] in (*diffs.TOP_FOLDERS, *_TOP_SCRIPTS, ".github")
        if path.endswith(".py") and not known and not change.pull:
            raise UsageError(
                f"{change.name} changes {path}, which is not a path from the top of TVM's tree.",
                "make it with `git diff` in a checkout, so that paths start as python/tvm/",
            )
    return change

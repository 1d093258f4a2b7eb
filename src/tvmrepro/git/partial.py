"""Blobless and treeless clones.

git cannot clone from one, and would have it fetch what it lacks. So the private clone takes the
object files that the user has, and asks the user's promisor remotes for the rest itself.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tvmrepro.errors import InstallError
from tvmrepro.git.client import Git, GitFailed
from tvmrepro.text import without_credentials

_OBJECT_FILES = (
    "info/alternates",
    "[0-9a-f][0-9a-f]/[0-9a-f]*",
    # A pack exists for git once its index does.
    *(f"pack/pack-*.{kind}" for kind in ("pack", "promisor", "idx")),
)


def promisors_of(git: Git) -> dict[str, str]:
    """The name and address of each remote that supplies missing objects. None in a full clone."""
    pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    listing = git.ask("config", "--local", "-z", "--get-regexp", pattern) or ""
    found = {}
    for key, _, value in (entry.partition("\n") for entry in listing.split("\0") if entry):
        if value != "false":
            name = key.partition(".")[2].rpartition(".")[0] or value
            url = git.run("ls-remote", "--get-url", "--", name)
            found[name] = url if ":" in url else os.path.abspath((git.tree or git.folder) / url)
    return found


def is_partial(own: Git) -> bool:
    return any(own.folder.glob("objects/pack/*.promisor"))


def follow(users: Git, own: Git) -> bool:
    """Bring `own` up to the user's objects and promisors. False if theirs is a full clone."""
    promisors = promisors_of(users)
    if not promisors:
        return False
    if promisors != promisors_of(own):
        for name, url in promisors.items():
            own.run("config", f"remote.{name}.url", url)
            own.run("config", f"remote.{name}.promisor", "true")
    theirs = (users.tree or users.folder) / users.run("rev-parse", "--git-common-dir")
    for pattern in _OBJECT_FILES:
        for path in (theirs / "objects").glob(pattern):
            _take(path, own.folder / path.relative_to(theirs))
    if (theirs / "shallow").exists():
        shutil.copy(theirs / "shallow", own.folder / "shallow")
    else:
        (own.folder / "shallow").unlink(missing_ok=True)
    return True


def _take(path: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    # It is here already, or the user's git has just packed it.
    with suppress(FileExistsError, FileNotFoundError):
        try:
            os.link(path, target)
        except OSError:
            if not target.exists():
                unfinished = target.with_name(f"tmp_{target.name}")
                shutil.copyfile(path, unfinished)
                unfinished.replace(target)


def missing(own: Git, commits: Sequence[str], *, blobs: bool) -> list[str]:
    """The outermost objects of these commits that are not here."""
    flags = ["--objects", "--missing=print", "--no-walk", "--quiet", "--stdin"]
    flags += [] if blobs else ["--filter=blob:none"]
    listing = own.run("rev-list", *flags, input="\n".join(commits) + "\n")
    return [line[1:] for line in listing.splitlines() if line.startswith("?")]


def fetch(own: Git, objects: Sequence[str]) -> None:
    """All in one request, where git's own lazy fetching would make one for each."""
    flags = ["--quiet", "--no-tags", "--no-recurse-submodules", "--filter=blob:none", "--stdin"]
    # Having a commit does not mean having its files, so the server must not be told of any.
    quiet = Git(own.folder, own.tree, config=("fetch.negotiationAlgorithm=noop",))
    wanted = "\n".join(objects) + "\n"
    problem = "it names no remote that has them."
    for name, url in promisors_of(own).items():
        try:
            quiet.run("fetch", *flags, "--", name, input=wanted, **own.tokens_for(url))
            return
        except GitFailed as error:
            problem = f"{without_credentials(url)} did not supply them: {error.message}"
    raise InstallError(
        f"--repo is a partial clone that lacks files of this commit, and {problem}",
        "check that you can reach that remote, or give --repo a full clone",
    )

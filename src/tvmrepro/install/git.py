"""Running git. The only module that uses GitPython."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from tvmrepro.errors import InstallError
from tvmrepro.install.sources import File
from tvmrepro.text import without_credentials

_CONFIG = (
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "core.autocrlf=false",
    "submodule.recurse=false",
)


class GitFailed(InstallError):
    pass


def run_git(folder: Path, *arguments: str, input: str | None = None, **variables: str) -> str:
    if shutil.which("git") is None:
        raise InstallError("git is not installed.", "install it; releases work without it")
    import git

    options = [word for setting in _CONFIG for word in ("-c", setting)]
    with tempfile.TemporaryFile() as stream:
        stream.write((input or "").encode(errors="surrogateescape"))
        stream.seek(0)
        status, output, errors = git.Git(folder).execute(
            ["git", *options, *arguments],
            istream=stream,
            env=variables,
            with_extended_output=True,
            with_exceptions=False,
        )
    if status != 0:
        cause = without_credentials(" ".join(errors.split()))[-500:]
        full = "No space left" in errors
        raise GitFailed(
            f"git failed: {cause or ' '.join(arguments[:2])}",
            "free some disk space" if full else "check --repo, and that you can reach it",
        )
    return str(output)


def ask_git(folder: Path, *arguments: str) -> str | None:
    """For questions that git answers "no" to by failing."""
    try:
        return run_git(folder, *arguments)
    except GitFailed:
        return None


def list_files(folder: Path, commit: str) -> list[File]:
    listing = run_git(folder, "ls-tree", "-r", "-z", commit)
    entries = (entry.partition("\t") for entry in listing.split("\0") if entry)
    return [File(path, about[:6], about.split()[2]) for about, _, path in entries]

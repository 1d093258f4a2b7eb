"""Running git, on the one repository that each call names. The only user of GitPython."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tvmrepro.errors import InstallError
from tvmrepro.git.model import File
from tvmrepro.github.token import tokens_for_git
from tvmrepro.process.launcher import Command, inherited_variables
from tvmrepro.process.supervisor import supervise
from tvmrepro.text import without_credentials

_CONFIG = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.autocrlf=false",
    "submodule.recurse=false",
    "clone.defaultRemoteName=origin",
)
# Reading a partial clone makes git fetch into it. Before 2.39.4, only the second of these stops it.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_HINTS = {
    "No space left": "free some disk space",
    "dubious ownership": "the repository is another user's: if you trust it, allow it as git says",
    "terminal prompts disabled": "set up a credential helper, or give --repo a clone of your own",
    "Permission denied (publickey": "add the key to ssh-agent, or give --repo a clone of your own",
}


class GitFailed(InstallError):
    def __init__(self, errors: str) -> None:
        hints = (hint for words, hint in _HINTS.items() if words in errors)
        super().__init__(
            f"git failed: {without_credentials(' '.join(errors.split()))[-500:]}",
            next(hints, "check --repo, and that you can reach it"),
        )
        self.errors = errors


@dataclass(frozen=True)
class Git:
    """git is told where this repository is, so it never looks for one and cannot find another."""

    folder: Path
    """The `.git`, or a bare repository."""
    tree: Path | None = None
    fetches: bool = True
    config: tuple[str, ...] = ()

    @classmethod
    def at(cls, path: Path) -> Git:
        """The checkout or bare repository whose top is `path`: the user's, to be read only."""
        if (path / ".git").exists():
            return cls(path / ".git", path, fetches=False)
        return cls(path, fetches=False)

    def run(self, name: str, *arguments: str, input: str = "", **variables: str) -> str:
        git = _client()(self.tree or "/")
        tree = {"work_tree": str(self.tree)} if self.tree else {}
        git.set_persistent_git_options(git_dir=str(self.folder), c=_CONFIG + self.config, **tree)
        variables |= {} if self.fetches else _NO_FETCHING
        return str(getattr(git, name.replace("-", "_"))(*arguments, istream=input, env=variables))

    def ask(self, name: str, *arguments: str) -> str | None:
        """For questions that git answers "no" to by failing."""
        try:
            return self.run(name, *arguments)
        except GitFailed:
            return None

    def fetch(self, source: Path | str, refs: Sequence[str], *flags: str) -> None:
        """A `Path` is a repository of the user's, which must fetch nothing in order to answer."""
        flags += ("--quiet", "--update-head-ok", "--update-shallow", "--no-recurse-submodules")
        if isinstance(source, Path):
            guard = " ".join(map("=".join, _NO_FETCHING.items()))
            flags += (f"--upload-pack={guard} git upload-pack",)
        self.run("fetch", *flags, "--", str(source), *refs, **self.tokens_for(source))

    def tokens_for(self, source: Path | str) -> dict[str, str]:
        """git gets GitHub's tokens only to reach their own host: a helper may give them to any."""
        if isinstance(source, Path):
            return {}
        # The user's `insteadOf` may send it elsewhere.
        return tokens_for_git(self.ask("ls-remote", "--get-url", "--", source) or "")

    def opens(self) -> bool:
        """A quick look: whether it is a repository, and has the object of its first ref."""
        return self.ask("for-each-ref", "--count=1", "--format=%(objecttype)") is not None

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def files(self, commit: str) -> list[File]:
        listing = self.run("ls-tree", "-r", "-z", "--full-tree", commit)
        entries = (entry.partition("\t") for entry in listing.split("\0") if entry)
        return [File(path, about[:6], about.split()[2]) for about, _, path in entries]


@cache
def _client() -> Any:
    """GitPython's command wrapper, with the supervisor in place of its own way of starting git."""
    if shutil.which("git") is None:
        raise InstallError("git is not installed.", "install it; releases work without it")
    import git

    class Supervised(git.Git):
        def execute(  # type: ignore[override]
            self, command: Sequence[str], *, istream: str, env: Mapping[str, str]
        ) -> str:
            quiet = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
            variables = {**inherited_variables(), **quiet, **env}
            given = istream.encode(errors="surrogateescape")
            done = supervise(
                Command(command, str(self.working_dir), variables, input=given, answers=True)
            )
            if done.returncode != 0:
                raise GitFailed(done.output or f"exit status {done.returncode}")
            return done.answer.decode(errors="surrogateescape").removesuffix("\n")

    return Supervised

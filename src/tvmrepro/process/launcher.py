"""A command, its result, and the seam between them."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from tvmrepro.process.limits import Limit, Limits

# Under `git bisect run` or a hook these name the user's repository, to any git that inherits them.
_GIT_REDIRECTIONS = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def inherited_variables() -> dict[str, str]:
    """What any child may have of tvmrepro's environment, which is not GitHub's tokens."""
    dropped = _GIT_REDIRECTIONS + _TOKENS
    return {name: value for name, value in os.environ.items() if name not in dropped}


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    cwd: Path | str = "/"
    variables: Mapping[str, str] = field(default_factory=inherited_variables)
    limits: Limits = field(default_factory=Limits)
    scratch: Path | None = None
    """A folder that is deleted if tvmrepro is killed."""
    input: bytes = b""
    answers: bool = False
    """Whether standard output is data, to be kept whole and apart from the errors."""
    on_output: Callable[[bytes], None] | None = None
    last_words: signal.Signals | None = None
    """Sent before a limit stops it."""
    writes: tuple[Path, ...] = ()
    """The folders of ours in which a sandbox lets it write. They count against its disk limit."""
    writes_through: tuple[Path, ...] = ()
    """The user's files and folders that it may write too."""
    root: Path | None = None
    """The folder that a sandbox shows as `/`. By default, an empty one."""
    descriptors: tuple[int, ...] = ()
    """Open files that it inherits."""
    wrappers: int = 0
    """How many processes of a launcher's own stand above the one that was asked for."""
    on_start: Callable[[Callable[[], int | None]], None] | None = None
    """Is given a function that finds the process's id, for as long as it runs."""


@dataclass(frozen=True)
class Finished:
    returncode: int
    """Negative for a signal."""
    output: str
    """Its start and its end."""
    seconds: float
    limit: Limit | None = None
    answer: bytes = b""
    excess: str = ""
    """What it did, if it met the limit on disk or on processes."""


class Launcher(Protocol):
    def __call__(self, command: Command, /) -> Finished:
        """Run it. However this ends, every process that it started has ended too."""


def under(program: Sequence[str], launcher: Launcher) -> Launcher:
    """A launcher that hands each command to `program`, such as a debugger."""
    # The signal for last words would reach the program, and not the command.
    return lambda command: launcher(
        replace(command, words=[*program, *command.words], last_words=None)
    )

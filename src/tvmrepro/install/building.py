"""Running the user's build command, and keeping what it made."""

from __future__ import annotations

import os
import re
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.errors import BuildFailed, InstallError
from tvmrepro.git.model import SUBMODULE_MODE, File
from tvmrepro.git.worktree import WorkTree
from tvmrepro.install.existing import library_folder
from tvmrepro.process.launcher import Command
from tvmrepro.process.supervisor import supervise
from tvmrepro.progress import Notify, Progress

_SHARED_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib)")
_BUILD_SYSTEM_FILE = re.compile(r".*\.(a|o|ninja|cmake)|\.ninja_.*|compile_commands\.json")
_PROGRESS = re.compile(rb"\[ *(\d+%|\d+/\d+)\]")
_ERROR = re.compile(r"(?i)\berror\b *:|CMake Error|undefined (reference|symbol)|not found$")
_NOT_THE_COMMITS_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|Killed signal terminated|: Killed$|^Killed$"
    r"|[Cc]annot allocate memory|virtual memory exhausted|interrupted by user|\*\*\* .* Terminated",
    re.MULTILINE,
)
_STOPPED = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ)
_CANNOT_RUN = (126, 127)


@dataclass(frozen=True)
class Attempt:
    seconds: float
    error: str | None = None
    """The first error of a build that failed."""


def run_build(
    command: str, tree: Path, variables: dict[str, str], log: Path, label: str, notify: Notify
) -> Attempt:
    """Raises when the failure says nothing about the commit, so that it is not remembered."""
    # A command that succeeds without linking must not pass another commit's library off as new.
    for folder in (tree / "build", tree / "build" / "lib"):
        for path in folder.glob("libtvm*"):
            if _SHARED_LIBRARY.fullmatch(path.name) and not path.is_dir():
                path.unlink()
    notify(f"Building {label}")
    # Should the command damage the clone, its own git calls must not find a repository above.
    variables = variables | {"GIT_CEILING_DIRECTORIES": str(tree.parent)}
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb", buffering=0) as file:

        def watch(chunk: bytes) -> None:
            file.write(chunk)
            if steps := _PROGRESS.findall(chunk):
                notify(Progress(f"Building {label}", f"{steps[-1].decode()}"))

        finished = supervise(Command(["sh", "-c", command], tree, variables, on_output=watch))
    status = finished.returncode
    if status == 0:
        return Attempt(finished.seconds)
    outside = _NOT_THE_COMMITS_FAULT.search(finished.output)
    stopped = -status in _STOPPED or status - 128 in _STOPPED
    if outside or stopped or shutil.disk_usage(tree).free < 2**24:
        raise InstallError(
            f"The build of {label} was stopped from outside: "
            f"{outside[0] if outside else f'killed or out of disk, status {status}'}.",
            f"check free disk and memory, then try again; the log is {log}",
        )
    error = _first_error(log) or f"exit status {status}"
    if status in _CANNOT_RUN:
        raise build_failed(label, error, log)
    return Attempt(finished.seconds, error)


def build_failed(label: str, error: str, log: Path) -> BuildFailed:
    return BuildFailed(
        f"The build of {label} failed: {error}", f"the log is {log}; --rebuild tries again"
    )


def _first_error(log: Path) -> str:
    last = ""
    with log.open(errors="replace") as lines:
        for line in filter(None, map(str.strip, lines)):
            if _ERROR.search(line):
                # CMake puts the cause on the line after.
                return (f"{line} {next(lines, '').strip()}" if line.endswith(":") else line)[:500]
            last = line
    return last[:500]


def keep_products(work: WorkTree, sources: list[File], folder: Path) -> None:
    """Copy out of the work tree all that a commit needs, beyond its own files, in order to run."""
    libraries = library_folder(work.tree)
    kept = folder / libraries.relative_to(work.tree)
    kept.mkdir(parents=True)
    for path in libraries.glob("*"):
        if path.is_file() and not _BUILD_SYSTEM_FILE.fullmatch(path.name):
            beside = path.is_symlink() and "/" not in os.readlink(path)
            shutil.copy(path, kept / path.name, follow_symlinks=not beside)
    # Cython modules and version files are made inside the package.
    extras = [Path(name) for name in work.untracked("python") if "__pycache__" not in name]
    for file in sources:
        if file.mode == SUBMODULE_MODE:
            # Exporting a library compiles against the submodules' headers.
            found = (work.tree / file.path).rglob("*")
            extras += [p.relative_to(work.tree) for p in found if p.suffix in (".h", ".py")]
    for path in extras:
        if (work.tree / path).is_file():
            (folder / "extras" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(work.tree / path, folder / "extras" / path)

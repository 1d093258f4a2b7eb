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
from tvmrepro.install.build_log import BuildLog
from tvmrepro.install.existing import library_folder
from tvmrepro.process.launcher import Command
from tvmrepro.process.limits import Limits
from tvmrepro.process.supervisor import supervise
from tvmrepro.progress import Notify, Progress

_SHARED_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib)")
_BUILD_SYSTEM_FILE = re.compile(r".*\.(a|o|ninja|cmake)|\.ninja_.*|compile_commands\.json")
_PROGRESS = re.compile(rb"\[ *(\d+%|\d+/\d+)\]")
# What a linker says of a file that a stopped build left half written in build/.
_LEFT_OVER = re.compile(r"file truncated|file too short|file is too small|file format not recogni")
_OBJECTS = (".o", ".a", ".gch", ".pch")
_WRITING_SECONDS = 5
_HEADERS = (".h", ".hpp", ".cuh", ".inl", ".py")
_NOT_THE_COMMITS_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|Killed signal terminated|: Killed$|^Killed$"
    r"|[Cc]annot allocate memory|virtual memory exhausted|interrupted by user|\*\*\* .* Terminated",
    re.MULTILINE,
)
_STOPPED = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ)
_CANNOT_RUN = (126, 127)


class BuildObstructed(BuildFailed):
    """A limit, a missing program or the network may be at fault, and not the commit."""


class HalfWritten(BuildFailed):
    """It tripped over what a stopped build left in build/."""


@dataclass(frozen=True)
class Attempt:
    seconds: float
    error: str | None = None
    """The first error of a build that failed."""


def run_build(
    command: str,
    tree: Path,
    variables: dict[str, str],
    log: Path,
    label: str,
    notify: Notify,
    timeout: float | None = None,
) -> Attempt:
    """Raises when the failure says nothing about the commit, so that it is not remembered."""
    # A command that succeeds without linking must not pass another commit's library off as new.
    for folder in (tree / "build", tree / "build" / "lib"):
        for path in folder.glob("libtvm*"):
            if _SHARED_LIBRARY.fullmatch(path.name) and not path.is_dir():
                path.unlink()
    # It stays if the build is stopped, or this process is killed.
    running = log.with_name("unfinished")
    if running.exists():
        _drop_unfinished(tree / "build")
    running.parent.mkdir(parents=True, exist_ok=True)
    running.touch()
    notify(f"Building {label}")
    # Should the command damage the clone, its own git calls must not find a repository above.
    variables = variables | {"GIT_CEILING_DIRECTORIES": str(tree.parent)}
    with BuildLog(log) as stored:

        def watch(chunk: bytes) -> None:
            stored.add(chunk)
            if steps := _PROGRESS.findall(chunk):
                notify(Progress(f"Building {label}", f"{steps[-1].decode()}"))

        words = ["sh", "-c", command]
        finished = supervise(Command(words, tree, variables, Limits(timeout), on_output=watch))
    if finished.limit:
        raise BuildObstructed(
            f"The build of {label} was stopped after {timeout:g} s, the limit of --build-timeout.",
            f"run it again to go on from there, with a higher limit if it was only slow; "
            f"the log is {log}",
        )
    status = finished.returncode
    if status == 0:
        running.unlink()
        return Attempt(finished.seconds)
    outside = _NOT_THE_COMMITS_FAULT.search(finished.output)
    stopped = -status in _STOPPED or status - 128 in _STOPPED
    if outside or stopped or shutil.disk_usage(tree).free < 2**24:
        raise InstallError(
            f"The build of {label} was stopped from outside: "
            f"{outside[0] if outside else f'killed or out of disk, status {status}'}.",
            f"check free disk and memory, then try again; the log is {log}",
        )
    running.unlink()
    error = stored.first_error() or f"exit status {status}"
    if status in _CANNOT_RUN:
        raise build_failed(label, error, log, BuildObstructed)
    if _LEFT_OVER.search(finished.output):
        raise build_failed(label, error, log, HalfWritten)
    return Attempt(finished.seconds, error)


def _drop_unfinished(folder: Path) -> None:
    """make would take an object that a stopped compiler had begun for one that is up to date."""
    objects = {path: path.lstat() for path in folder.rglob("*") if path.suffix in _OBJECTS}
    stopped = max((about.st_mtime for about in objects.values()), default=0)
    for path, about in objects.items():
        if path.is_file() and (about.st_size == 0 or about.st_mtime > stopped - _WRITING_SECONDS):
            path.unlink()


def build_failed(
    label: str, error: str, log: Path, kind: type[BuildFailed] = BuildFailed
) -> BuildFailed:
    return kind(f"The build of {label} failed: {error}", f"the log is {log}; --rebuild tries again")


def keep_products(work: WorkTree, sources: list[File], folder: Path) -> None:
    """Copy out of the work tree all that a commit needs, beyond its own files, in order to run."""
    libraries = library_folder(work.tree)
    kept = folder / libraries.relative_to(work.tree)
    kept.mkdir(parents=True)
    for path in libraries.glob("*"):
        if path.is_file() and not _BUILD_SYSTEM_FILE.fullmatch(path.name):
            _keep(path, kept / path.name)
    # libtvm links to those that CUTLASS and the like build. tvm_ffi brings its own.
    for path in work.tree.glob("build/3rdparty/**/lib*"):
        if _SHARED_LIBRARY.fullmatch(path.name) and path.is_file() and "tvm_ffi" not in path.name:
            _keep(path, folder / path.relative_to(work.tree))
    # Cython modules and version files are made inside the package.
    extras = [Path(name) for name in work.untracked("python") if "__pycache__" not in name]
    for file in sources:
        if file.mode == SUBMODULE_MODE:
            # Exporting a library compiles against the submodules' headers.
            found = (work.tree / file.path).rglob("*")
            extras += [p.relative_to(work.tree) for p in found if p.suffix in _HEADERS]
    for path in extras:
        if (work.tree / path).is_file():
            (folder / "extras" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(work.tree / path, folder / "extras" / path)


def _keep(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    beside = path.is_symlink() and "/" not in os.readlink(path)
    shutil.copy(path, target, follow_symlinks=not beside)

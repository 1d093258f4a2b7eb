"""The launcher that confines a command, with bubblewrap."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.parallel import core_count
from tvmrepro.process import mounts
from tvmrepro.process.launcher import Command, Finished, Launcher
from tvmrepro.process.limits import Limits
from tvmrepro.process.quota import Quota
from tvmrepro.process.sandbox_init import THREADS_EACH
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.process.supervisor import supervise
from tvmrepro.process.syscalls import sandbox_filter
from tvmrepro.units import format_size

_INIT = Path(__file__).with_name("sandbox_init.py")
DISK = 512 * 2**20
_PROCESSES = 128
_APART = (
    "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try "
    "--new-session --die-with-parent --as-pid-1 --cap-drop ALL"
)
# sandbox_init.py uses them and gives them up, before the command starts.
_LENT = "--cap-add CAP_SYS_ADMIN --cap-add CAP_SETPCAP"
_NAME_SERVICE = ("/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf")
_OR_TRUST = "--no-sandbox runs the code with your own rights"

_new_proc_refused = threading.Event()
"""Linux mounts no new /proc where part of the old one is covered, as it is in containers."""


class NoSandbox(UsageError):
    """Confinement was asked for, and is not to be had."""

    commands: tuple[str, ...] = ()
    """Shell commands that make it possible."""


@dataclass(frozen=True)
class Sandbox:
    """A command sees the system's programs and `readable`, and writes only where it says."""

    readable: tuple[Path, ...] = ()
    network: bool = False
    """The host's, in place of a loopback of its own."""
    launcher: Launcher = supervise
    disk: int = DISK
    processes: int = field(default_factory=lambda: max(_PROCESSES, 4 * core_count()))

    def __call__(self, command: Command, /) -> Finished:
        if not _new_proc_refused.is_set():
            try:
                return self._run(command, old_proc=False)
            except NoSandbox as error:
                if "mount proc" not in error.message:
                    raise
                _new_proc_refused.set()
        return self._run(command, old_proc=True)

    def _run(self, command: Command, *, old_proc: bool) -> Finished:
        program, python = find_bubblewrap(), os.path.realpath(sys.executable)
        with ExitStack() as stack:

            def descriptor_of(data: bytes) -> int:
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                file.write(data)
                file.seek(0)
                return file.fileno()

            status, teller = os.pipe()
            for end in (status, teller):
                stack.callback(os.close, end)
                os.set_blocking(end, False)
            own = stack.enter_context(scratch_folder(command.scratch))
            root = command.root or own / "work"
            options = self._options(command, own, root, old_proc=old_proc)
            quota = Quota(self.disk, (own, root, *command.writes))
            passed = [teller]
            if rules := sandbox_filter():
                passed.append(descriptor_of(rules))
                options += ["--seccomp", str(passed[-1])]
            # In a file, because any user can read a command line.
            passed.append(descriptor_of(b"".join(os.fsencode(word) + b"\0" for word in options)))
            first = [python, "-I", "-S", str(_INIT), str(teller), str(self.processes)]
            first.append("old" if old_proc else "new")
            finished = self.launcher(
                replace(
                    command,
                    words=[program, "--args", str(passed[-1]), *first, *command.words],
                    # The command's own, such as LD_PRELOAD, must not act on what runs outside.
                    variables={},
                    cwd="/",
                    limits=replace(command.limits, disk=quota),
                    descriptors=(*command.descriptors, *passed),
                    wrappers=command.wrappers + 2,
                )
            )
            told = b""
            with suppress(BlockingIOError):
                told = os.read(status, 16)
            # It may have got past the limit and ended, between two looks.
            if finished.limit == "disk" or quota.is_exceeded():
                excess = f"wrote more than {format_size(self.disk)}"
                return replace(finished, returncode=-9, limit="disk", excess=excess)
        if told in (b"+processes", b"+threads"):
            most = self.processes * (THREADS_EACH if told == b"+threads" else 1)
            excess = f"ran more than {most} {told[1:].decode()} at once"
            return replace(finished, returncode=-9, limit="processes", excess=excess)
        if not told and finished.limit is None:
            raise _refusal(finished.output)
        ended = re.fullmatch(rb"\+(-[1-9]\d?|\d{1,3})", told)
        return replace(finished, returncode=int(ended[1]) if ended else -9)

    def _options(self, command: Command, own: Path, root: Path, *, old_proc: bool) -> list[str]:
        for folder in command.writes:
            if folder.resolve() != folder:
                raise NoSandbox(
                    f"{folder} has become a link, so it is not shared with a confined script.",
                    "run it again; if this recurs, the script is tampering with its folder",
                )
        home = Path(os.path.realpath(os.path.expanduser("~")))
        if home == home.parent or not home.is_dir():
            home = Path("/home/sandbox")
        readable = [*mounts.system_paths(), _INIT, *self.readable]
        for program in (os.path.realpath(sys.executable), command.words[0]):
            readable += mounts.installation_of(program)
        stand_ins = _stand_ins(own, root, home)
        if self.network:
            del stand_ins[Path("/etc/hosts")]
            readable += map(Path, _NAME_SERVICE)
        options = _APART.split() + (_LENT.split() if old_proc or os.getuid() == 0 else [])
        options += ["--bind", str(root), "/", "--dev", "/dev"]
        options += _old_proc() if old_proc else ["--proc", "/proc"]
        options += [] if self.network else ["--unshare-net"]
        # A folder inside another is the script's to replace, so only the outer one is mounted.
        writes = [each for each in command.writes if set(command.writes).isdisjoint(each.parents)]
        options += mounts.mount_options(readable, (*writes, *command.writes_through), stand_ins)
        for path in map(str, mounts.gpu_files()):
            options += ["--dev-bind", path, path]
        # It is kept in memory, where no limit would count what is written.
        options += ["--remount-ro", "/dev", "--chdir", str(command.cwd)]
        for name, value in {"HOME": str(home), **command.variables}.items():
            if "\0" in name + value:
                raise UsageError(f"The variable {name!r} holds a zero byte.", "remove it")
            options += ["--setenv", name, value]
        return options


def _old_proc() -> list[str]:
    """This machine's own. sandbox_init.py hides the processes in it."""
    options = ["--bind", "/proc", "/proc"]
    for entry in os.scandir("/proc"):
        if not (entry.name.isdigit() or entry.is_symlink()):
            options += ["--ro-bind-try", entry.path, entry.path]
    return options


def _stand_ins(own: Path, root: Path, home: Path) -> dict[Path, Path]:
    """Folders of its own where programs expect to write, and files that name nobody else."""
    user, group = os.getuid(), os.getgid()
    texts = {
        "/etc/passwd": f"sandbox:x:{user}:{group}::{home}:/bin/sh\n",
        "/etc/group": f"sandbox:x:{group}:\n",
        "/etc/hosts": f"127.0.0.1 localhost {os.uname().nodename}\n",
    }
    found = {Path(place): own / Path(place).name for place in texts}
    for place, text in texts.items():
        found[Path(place)].write_bytes(os.fsencode(text))
    for folder in (*map(Path, ("/tmp", "/var/tmp", "/dev/shm")), home):
        found[folder] = root / folder.relative_to("/")
        found[folder].mkdir(parents=True, exist_ok=True)
    return found


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise NoSandbox(
            "The sandbox needs Linux.", f"use a Linux machine or virtual machine; {_OR_TRUST}"
        )
    if path := shutil.which("bwrap"):
        return os.path.abspath(path)
    raise _explained("The sandbox needs bubblewrap, and there is no `bwrap` on the path.", "")


def require_sandbox() -> str:
    """Raises `NoSandbox` unless a command can be confined here. Returns bubblewrap's path."""
    return _tried(find_bubblewrap())


@cache
def _tried(program: str) -> str:
    finished = Sandbox()(Command(["/bin/sh", "-c", ":"], variables={}, limits=Limits(60)))
    if finished.returncode:
        raise _refusal(finished.output)
    return program


def _refusal(output: str) -> NoSandbox:
    cause = (output.strip().splitlines() or ["it gave no reason"])[-1][:300].rstrip(".")
    return _explained(f"bubblewrap cannot make a sandbox here: {cause}.", cause)


def _explained(message: str, cause: str) -> NoSandbox:
    from tvmrepro.process.sandbox_setup import remedy_for, this_system

    remedy = remedy_for(this_system(), cause)
    listed = " (`tvmrepro doctor` prints the commands)" * bool(remedy.commands)
    error = NoSandbox(message, f"{remedy.step}{listed}; {_OR_TRUST}")
    error.commands = remedy.commands
    return error

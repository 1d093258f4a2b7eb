"""The launcher that confines a command, with bubblewrap."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.process import mounts
from tvmrepro.process.launcher import Command, Finished, Launcher
from tvmrepro.process.limits import Limits
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.process.supervisor import supervise
from tvmrepro.process.syscalls import seccomp_filter

_INSIDE = Path(__file__).with_name("inside.py")
_APART = (
    "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try "
    "--new-session --die-with-parent --as-pid-1 --cap-drop ALL --proc /proc --dev /dev"
)
# inside.py uses them and gives them up, before the command starts.
_FOR_ROOT = "--cap-add CAP_SYS_ADMIN --cap-add CAP_SETPCAP"
_NAME_SERVICE = ("/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf")
_OR_TRUST = "--no-sandbox runs the code with your own rights"


class NoSandbox(UsageError):
    """Confinement was asked for, and is not to be had."""


@dataclass(frozen=True)
class Sandbox:
    """A command sees the system's programs and `readable`, and writes only where it says."""

    readable: tuple[Path, ...] = ()
    network: bool = False
    """The host's, in place of a loopback of its own."""
    launcher: Launcher = supervise

    def __call__(self, command: Command, /) -> Finished:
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
            options = self._options(command, stack.enter_context(scratch_folder(command.scratch)))
            passed = [teller]
            if rules := seccomp_filter():
                passed.append(descriptor_of(rules))
                options += ["--seccomp", str(passed[-1])]
            # In a file, because any user can read a command line.
            passed.append(descriptor_of(b"".join(os.fsencode(word) + b"\0" for word in options)))
            first = [python, "-I", "-S", str(_INSIDE), str(teller)]
            finished = self.launcher(
                replace(
                    command,
                    words=[program, "--args", str(passed[-1]), *first, *command.words],
                    # The command's own, such as LD_PRELOAD, must not act on what runs outside.
                    variables={},
                    cwd="/",
                    descriptors=(*command.descriptors, *passed),
                    wrappers=command.wrappers + 2,
                )
            )
            told = b""
            with suppress(BlockingIOError):
                told = os.read(status, 16)
        if not told and finished.limit is None:
            raise _refusal(finished.output)
        ended = re.fullmatch(rb"\+(-[1-9]\d?|\d{1,3})", told)
        return replace(finished, returncode=int(ended[1]) if ended else -9)

    def _options(self, command: Command, own: Path) -> list[str]:
        for folder in command.writes:
            if folder.resolve() != folder:
                raise NoSandbox(
                    f"{folder} has become a link, so it is not shared with a confined script.",
                    "run it again; if this recurs, the script is tampering with its folder",
                )
        home = Path(os.path.realpath(os.path.expanduser("~")))
        if home == home.parent or not home.is_dir():
            home = Path("/home/sandbox")
        readable = [*mounts.system_paths(), _INSIDE, *self.readable]
        for program in (os.path.realpath(sys.executable), command.words[0]):
            readable += mounts.installation_of(program)
        stand_ins = _stand_ins(own, home)
        if self.network:
            del stand_ins[Path("/etc/hosts")]
            readable += map(Path, _NAME_SERVICE)
        options = _APART.split() + ([] if os.getuid() else _FOR_ROOT.split())
        options += [] if self.network else ["--unshare-net"]
        options += mounts.mount_options(readable, command.writes, stand_ins)
        for path in map(str, mounts.gpu_files()):
            options += ["--dev-bind", path, path]
        # These two are kept in memory, where no limit would count what is written.
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(command.cwd)]
        for name, value in {"HOME": str(home), **command.variables}.items():
            if "\0" in name + value:
                raise UsageError(f"The variable {name!r} holds a zero byte.", "remove it")
            options += ["--setenv", name, value]
        return options


def _stand_ins(own: Path, home: Path) -> dict[Path, Path]:
    """Empty folders where programs expect to write, and files that name nobody else."""
    user, group = os.getuid(), os.getgid()
    texts = {
        "/etc/passwd": f"sandbox:x:{user}:{group}::{home}:/bin/sh\n",
        "/etc/group": f"sandbox:x:{group}:\n",
        "/etc/hosts": f"127.0.0.1 localhost {os.uname().nodename}\n",
    }
    found = {}
    for number, place in enumerate((*texts, "/tmp", "/var/tmp", "/dev/shm", str(home))):
        source = found[Path(place)] = own / str(number)
        if place in texts:
            source.write_bytes(os.fsencode(texts[place]))
        else:
            source.mkdir()
    return found


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise NoSandbox(
            "The sandbox needs Linux.", f"use a Linux machine or virtual machine; {_OR_TRUST}"
        )
    if path := shutil.which("bwrap"):
        return os.path.abspath(path)
    raise NoSandbox(
        "The sandbox needs bubblewrap, and there is no `bwrap` on the path.",
        f"install it, as with `apt install bubblewrap`; {_OR_TRUST}",
    )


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
    return NoSandbox(
        f"bubblewrap cannot make a sandbox here: {cause}.",
        "it needs user namespaces, which a container or AppArmor may forbid (docs/sandbox.md "
        f"says how to allow them); {_OR_TRUST}",
    )

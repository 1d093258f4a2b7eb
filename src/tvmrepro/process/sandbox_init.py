"""The first process in a sandbox: `sandbox_init.py STATUS PROCESSES new|old COMMAND...`.

bubblewrap turns death by a signal into an exit status, and 139 is not SIGSEGV. So this writes `+`
to the descriptor STATUS once the sandbox stands, and then how the command really ended. When it
ends, the kernel ends every other process in the sandbox, so it also enforces the limit on
PROCESSES: a resource limit would not bind root. The last word says which /proc is mounted.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` would double the cost of this start.

THREADS_EACH = 32
"""How many threads are allowed for each process that is."""
_LOOK_SECONDS = 0.01
_NEW_MOUNTS = 0x20000
_BIND, _RECURSIVE = 0x1000, 0x4000
_REMOUNT_READ_ONLY = _BIND | 0x20 | 0x1
_PR_CAPBSET_DROP = 24
_LENT = (21, 8)
"""CAP_SYS_ADMIN, and CAP_SETPCAP with which to give both up for good."""


def _use_capabilities(*, old_proc: bool) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        if getattr(libc, name)(*arguments):
            sys.exit(f"{name} {arguments[0]!r}: {os.strerror(ctypes.get_errno())}")

    if old_proc:  # A command line can hold a secret.
        call("unshare", _NEW_MOUNTS)
        for name in set(filter(str.isdigit, os.listdir("/proc"))) - {os.readlink("/proc/self")}:
            path = f"/proc/{name}".encode()
            if libc.mount(b"none", path, b"tmpfs", ctypes.c_ulong(1), None) and os.path.exists(
                path
            ):
                sys.exit(f"cannot hide {path!r}: {os.strerror(ctypes.get_errno())}")
    for path in _owned_by_root(old_proc=old_proc) if os.getuid() == 0 else ():
        call("mount", path, path, None, ctypes.c_ulong(_BIND | _RECURSIVE), None)
        locked = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        call("mount", path, path, None, ctypes.c_ulong(_REMOUNT_READ_ONLY | locked), None)
    for capability in _LENT:
        call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    call("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())


def _owned_by_root(*, old_proc: bool) -> list[bytes]:
    """Root needs no capability to change what root owns, such as the host's /dev/null."""
    entries = [] if old_proc else list(os.scandir(b"/proc"))
    found = [each.path for each in entries if not (each.name.isdigit() or each.is_symlink())]
    for folder, _, names in os.walk(b"/dev"):
        paths = (os.path.join(folder, name) for name in names if folder != b"/dev/pts")
        found += [path for path in paths if not os.path.islink(path)]
    return found


class _Census:
    """Counts by asking after each number that was given out, since /proc may be the host's."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._last = 1
        self._tasks: set[int] = set()

    def excess(self) -> bytes:
        try:
            with open("/proc/sys/kernel/ns_last_pid", "rb") as file:
                last = int(file.read())
        except OSError:
            with open("/proc/loadavg", "rb") as file:
                last = int(file.read().split()[-1])
        if last == self._last:
            return b""
        self._tasks.update(range(self._last + 1 if last > self._last else 2, last + 1))
        self._last = last
        if len(self._tasks) <= self._most:
            return b""
        leads = {task: _leads(task) for task in self._tasks}
        self._tasks = {task for task in leads if leads[task] is not None}
        if sum(map(bool, leads.values())) > self._most:
            return b"processes"
        return b"threads" * (len(self._tasks) > self._most * THREADS_EACH)


def _leads(task: int) -> bool | None:
    """Whether it is a process and not a thread. None if it has ended."""
    import time

    try:
        os.getpgid(task)
    except OSError:
        return None
    try:
        time.clock_gettime(~task << 3 | 2)  # Only a process has a clock of this kind.
    except OSError:
        return False
    return True


def _wait(pid: int, census: _Census) -> bytes:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    while not (excess := census.excess()):
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return str(os.waitstatus_to_exitcode(status)).encode()
        if not ended:
            signal.sigtimedwait([signal.SIGCHLD], _LOOK_SECONDS)
    os.kill(-1, signal.SIGKILL)
    return excess


def _main(status: int, processes: int, old_proc: bool, command: list[str]) -> None:
    if old_proc or os.getuid() == 0:
        _use_capabilities(old_proc=old_proc)
    # From inside, the first process gets only the signals that it handles.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.set_inheritable(status, False)
    os.write(status, b"+")
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            os.execvp(command[0], command)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)
    os.write(status, _wait(pid, _Census(processes)))
    os._exit(0)


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "old", sys.argv[4:])

"""Runs one command and leaves nothing of it behind: `warden.py SCRATCH IN OUT COMMAND...`.

It is a process of its own so that it outlives a tvmrepro that is killed outright. Any input, or
the end of input, stops the command. The command's output goes to standard output, and its exit
status to standard error. When tvmrepro is gone, the SCRATCH folder is deleted too.
IN and OUT, unless -1, are descriptors for the command's standard input and output.
"""

from __future__ import annotations

import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # Every git call pays for this start, and `signal` would double it.

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    me = os.getpid()
    found = []
    for entry in os.listdir("/proc") if sys.platform == "linux" else ():
        if entry.isdigit():
            try:
                with open(f"/proc/{entry}/stat", "rb") as stat:
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            if parent == me:
                found.append(int(entry))
    return found


def _kill(pid: int) -> None:
    try:  # noqa: SIM105 - contextlib would slow every start.
        os.kill(pid, signal.SIGKILL)
    except OSError:
        pass


def _start(command: list[str], given: int, answer: int) -> int:
    import resource

    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            os.dup2(given if given >= 0 else os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(1, 2)
            if answer >= 0:
                os.dup2(answer, 1)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvp(command[0], command)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)
    return pid


def _wait(pid: int, wake: int) -> int | None:
    """The command's wait status, or None when it should be stopped."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return status
        if ended == 0 and (
            0 in select.select([0, wake], [], [])[0] or signal.SIGTERM in os.read(wake, 512)
        ):
            return None


def _main(scratch: str, given: int, answer: int, command: list[str]) -> None:
    if sys.platform == "linux":
        import ctypes

        # Orphans, daemons included, become this process's children and not init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    pid = _start(command, given, answer)
    status = _wait(pid, wake)
    _kill(-pid)
    if status is None:
        _kill(pid)
        status = os.waitpid(pid, 0)[1]
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    _kill(-child)
                    _kill(child)
                os.waitpid(-1, 0)
    except ChildProcessError:
        pass
    try:
        os.write(2, str(os.waitstatus_to_exitcode(status)).encode())
    except BrokenPipeError:
        if scratch:
            import shutil

            shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])

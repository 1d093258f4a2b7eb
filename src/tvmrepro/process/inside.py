"""The first process in a sandbox: `inside.py STATUS COMMAND...`.

bubblewrap turns death by a signal into an exit status, and 139 is not SIGSEGV. So this writes `+`
to the descriptor STATUS once the sandbox stands, and then how the command really ended. When it
ends, the kernel ends every other process in the sandbox.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` would double the cost of this start.

_BIND, _RECURSIVE = 0x1000, 0x4000
_REMOUNT_READ_ONLY = _BIND | 0x20 | 0x1
_PR_CAPBSET_DROP = 24
_LENT = (21, 8)
"""CAP_SYS_ADMIN, and CAP_SETPCAP with which to give both up for good."""


def _disarm_root() -> None:
    """Root needs no capability to change what root owns, such as the host's /dev/null."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        if getattr(libc, name)(*arguments):
            sys.exit(f"{name} {arguments[0]!r}: {os.strerror(ctypes.get_errno())}")

    shared = [e.path for e in os.scandir(b"/proc") if not (e.name.isdigit() or e.is_symlink())]
    for folder, _, names in os.walk(b"/dev"):
        paths = (os.path.join(folder, name) for name in names if folder != b"/dev/pts")
        shared += [path for path in paths if not os.path.islink(path)]
    for path in shared:
        call("mount", path, path, None, ctypes.c_ulong(_BIND | _RECURSIVE), None)
        locked = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        call("mount", path, path, None, ctypes.c_ulong(_REMOUNT_READ_ONLY | locked), None)
    for capability in _LENT:
        call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    call("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())


def _main(status: int, command: list[str]) -> None:
    if os.getuid() == 0:
        _disarm_root()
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
    while (ended := os.wait())[0] != pid:
        pass
    os.write(status, str(os.waitstatus_to_exitcode(ended[1])).encode())
    os._exit(0)


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])

"""Real ways to be another user, or to be on a system that refuses a guard or part of one."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from conftest import TVMREPRO, Ran

import tvmrepro
from tvmrepro.guest import landlock
from tvmrepro.process.syscalls import MACHINES

UNUSED_UID = 54321
_LANDLOCK_CREATE = 444
# As a container's runtime does it: the kernel fails these calls for the command and its children.
_REFUSING = """\
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0)]
for number in sys.argv[1].split():
    steps += [(0x15, 0, 1, int(number)), (6, 0, 0, 0x50001)]
code = b"".join(struct.pack("=HBBI", *step) for step in [*steps, (6, 0, 0, 0x7FFF0000)])
code, libc = ctypes.create_string_buffer(code), ctypes.CDLL(None)
program = (ctypes.c_uint64 * 2)(len(code) // 8, ctypes.addressof(code))
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, program, 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


@cache
def _works(*words):
    return subprocess.run([*words, "true"], capture_output=True).returncode == 0


def on(system):
    """The words that put a command there. Skips the test where this machine cannot stand in."""
    if sys.platform != "linux" or os.uname().machine not in MACHINES:
        pytest.skip("only Linux has a guard")
    if system in ("root", "user"):
        if not _works("unshare", "--user", "--map-root-user", "--mount"):
            pytest.skip("this system refuses user namespaces")
        if system == "root" and os.getuid():
            pytest.skip("only root can be root")
        # Root's files become this user's own, so the cache of wheels can be shared.
        ordinary = ["unshare", f"--map-user={UNUSED_UID}", f"--map-group={UNUSED_UID}"]
        return ordinary if system == "user" and not os.getuid() else []
    if system == "no namespaces" and not landlock.version():
        pytest.skip("this kernel has no Landlock")
    refused = [MACHINES[os.uname().machine].unshare, *[_LANDLOCK_CREATE] * (system == "no guard")]
    return [sys.executable, "-I", "-S", "-c", _REFUSING, " ".join(map(str, refused))]


def cli_under(words, *arguments, **options):
    command = [*words, *TVMREPRO, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)


def becoming(user):
    """The words that run a command as this user, who can then reach this Python as root can."""
    if user == os.getuid():
        return []
    needed = {Path(each).resolve() for each in (sys.prefix, sys.base_prefix, *tvmrepro.__path__)}
    words = ["bwrap", "--dev-bind", "/", "/"]
    closed = {
        path: each for path in needed for each in path.parents if not each.stat().st_mode & 0o001
    }
    for folder in set(closed.values()):
        words += ["--tmpfs", folder]
    for path in closed:
        words += [word for each in path.parents[::-1] for word in ("--dir", each)]
        words += ["--ro-bind", path, path]
    return [*words, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def state(folder):
    """All that a script could change in it."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in (".", *folders, *files)):
            about = path.lstat()
            data = path.is_file() and path.read_bytes()
            found[str(path)] = (about.st_mode, about.st_ctime_ns, about.st_mtime_ns, data)
    return found


def last_json(log):
    return json.loads(log.strip().splitlines()[-1])

"""A child process with limits on time, memory and captured output."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tvmrepro.parallel import check_cancelled

_WARDEN = str(Path(__file__).with_name("warden.py"))
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_HEAD_BYTES = 128 * 1024
_TAIL_BYTES = 384 * 1024
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    memory: int | None = None
    """Resident bytes, over the process and all that it starts."""


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Finished:
    returncode: int
    """Negative for a signal."""
    output: str
    seconds: float
    limit: Literal["timeout", "memory"] | None = None


class _Capture:
    """The start and the end of a stream of any length."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > _HEAD_BYTES + 2 * _TAIL_BYTES:
            self._dropped += len(self._data) - _HEAD_BYTES - _TAIL_BYTES
            del self._data[_HEAD_BYTES:-_TAIL_BYTES]

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes of output left out]\n" if self._dropped else ""
        data = self._data[:_HEAD_BYTES] + gap.encode() + self._data[_HEAD_BYTES:]
        return data.decode(errors="replace")


def supervise(
    command: Sequence[str],
    *,
    cwd: Path | str,
    variables: Mapping[str, str],
    limits: Limits = NO_LIMITS,
    scratch: Path | None = None,
    on_output: Callable[[bytes], None] | None = None,
    last_words: signal.Signals | None = None,
) -> Finished:
    """Run `command`. However this ends, every process that it started has ended too.

    `scratch` is deleted if tvmrepro is killed. `last_words` is sent before a limit stops it.
    """
    started = time.monotonic()
    capture = _Capture()
    limit = None
    with subprocess.Popen(
        [sys.executable, "-I", "-S", _WARDEN, str(scratch or ""), *command],
        cwd=cwd,
        env={name: value for name, value in variables.items() if name not in _TOKENS},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as warden:
        assert warden.stdin and warden.stdout and warden.stderr
        try:
            next_check = started + _POLL_SECONDS
            while True:
                ready = select.select([warden.stdout, warden.stderr], [], [], _POLL_SECONDS)[0]
                if warden.stdout in ready and (chunk := warden.stdout.read(2**16)):
                    capture.add(chunk)
                    if on_output is not None:
                        on_output(chunk)
                elif ready:
                    break
                if limit is None and (now := time.monotonic()) >= next_check:
                    next_check = now + _POLL_SECONDS
                    check_cancelled()
                    if limit := _exceeded(warden.pid, limits, now - started):
                        _ask_last_words(warden.pid, last_words)
                        warden.stdin.close()
        finally:
            warden.stdin.close()
            status = warden.stderr.read()
            warden.wait()
    # No status means that the warden itself was killed.
    returncode = int(status) if status.lstrip(b"-").isdigit() else warden.returncode or 1
    return Finished(returncode, capture.text(), time.monotonic() - started, limit)


def machine_memory() -> int:
    """Physical memory, or the container's share of it."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    return total


def _exceeded(pid: int, limits: Limits, elapsed: float) -> Literal["timeout", "memory"] | None:
    if limits.seconds is not None and elapsed > limits.seconds:
        return "timeout"
    if limits.memory is None or _resident(pid, exact=False) <= limits.memory:
        return None
    return "memory" if _resident(pid, exact=True) > limits.memory else None


def _resident(pid: int, *, exact: bool) -> int:
    """Unless `exact`, which is slow, pages that forks share are counted once for each."""
    import psutil

    total = 0
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                usage = child.memory_full_info() if exact else child.memory_info()
                total += getattr(usage, "pss", usage.rss)
    return total


def _ask_last_words(pid: int, number: signal.Signals | None) -> None:
    if number is not None:
        import psutil

        with suppress(psutil.Error, ValueError):
            children = psutil.Process(pid).children()
            min(children, key=lambda child: child.create_time()).send_signal(number)
            time.sleep(0.03)

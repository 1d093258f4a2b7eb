"""The launcher beneath all others: a child process under a warden, with limits."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from tvmrepro.parallel import check_cancelled, import_wanted
from tvmrepro.process.launcher import Command, Finished
from tvmrepro.process.limits import POLL_SECONDS, Limits, Watch

_WARDEN = str(Path(__file__).with_name("warden.py"))
_HEAD_BYTES = 128 * 1024
_TAIL_BYTES = 384 * 1024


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


def supervise(command: Command) -> Finished:
    capture = _Capture()
    with ExitStack() as stack:
        given, answer = (
            stack.enter_context(tempfile.TemporaryFile()) if wanted else None
            for wanted in (command.input, command.answers)
        )
        if given:
            given.write(command.input)
            given.seek(0)
        numbers = [file.fileno() if file else -1 for file in (given, answer)]
        arguments = [str(command.scratch or ""), *map(str, numbers), *command.words]
        warden = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-I", "-S", _WARDEN, *arguments],
                cwd=command.cwd,
                env=command.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[number for number in (*numbers, *command.descriptors) if number >= 0],
                bufsize=0,
                start_new_session=True,
            )
        )
        assert warden.stdin and warden.stdout and warden.stderr
        watch = Watch(lambda: warden.pid, command.limits)
        find = partial(_eldest_descendant, warden.pid, command.wrappers + 1)
        try:
            if command.on_start is not None:
                command.on_start(find)
            while True:
                ready = select.select([warden.stdout, warden.stderr], [], [], POLL_SECONDS)[0]
                if warden.stdout in ready and (chunk := warden.stdout.read(2**16)):
                    capture.add(chunk)
                    if command.on_output is not None:
                        command.on_output(chunk)
                elif ready:
                    break
                else:
                    import_wanted()
                check_cancelled()
                if watch.newly_exceeded():
                    _ask_last_words(find(), command.last_words)
                    warden.stdin.close()
        finally:
            warden.stdin.close()
            status = warden.stderr.read()
            warden.wait()
        if answer:
            answer.seek(0)
        data = answer.read() if answer else b""
    # No status means that the warden itself was killed.
    returncode = int(status) if status.lstrip(b"-").isdigit() else warden.returncode or 1
    return Finished(returncode, capture.text(), watch.seconds, watch.limit, data)


def output_of(*words: str, seconds: float = 60) -> str | None:
    """What a quick command prints. None if it is missing, fails or hangs."""
    finished = supervise(Command(words, limits=Limits(seconds), answers=True))
    return finished.answer.decode(errors="replace").strip() if finished.returncode == 0 else None


def _eldest_descendant(pid: int, generations: int) -> int | None:
    import psutil

    with suppress(psutil.Error, ValueError):
        for _ in range(generations):
            children = psutil.Process(pid).children()
            pid = min((child.create_time(), child.pid) for child in children)[1]
        return pid
    return None


def _ask_last_words(pid: int | None, number: signal.Signals | None) -> None:
    if pid is not None and number is not None:
        with suppress(OSError):
            os.kill(pid, number)
            time.sleep(0.03)

"""Import TVM once, then run each script in a fork of this process.

Orders come as lines on a named pipe: `run FOLDER` or `kill FOLDER`, where the folder holds the
`request.json` of the `script` module. News goes to standard output, after `MARK`.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import select
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from tvmrepro.guest import script
from tvmrepro.guest.imports import hasten_tvm

MARK = "tvmrepro-fork"
_OF_EVERY_FORK = (
    *(f"tvmrepro.guest.{name}" for name in ("overlay", "landlock", "cuda_builds", "raised")),
    "encodings.utf_8_sig",
)


def main(request: dict[str, Any]) -> None:
    _warm_up(request["imports"])
    orders = os.open(request["orders"], os.O_RDWR)
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    _tell("ready", "0", 0)
    running: dict[int, str] = {}
    unread = b""
    while True:
        ready = select.select([orders, wake], [], [])[0]
        if wake in ready:
            os.read(wake, 512)
            _reap(running)
        if orders not in ready:
            continue
        *lines, unread = (unread + os.read(orders, 4096)).split(b"\n")
        for line in lines:
            order, name = line.decode().split()
            if order == "kill":
                for pid in (pid for pid in running if running[pid] == name):
                    _kill(pid)
                    _kill(-pid)
                continue
            pid = os.fork()
            if pid == 0:
                folder = os.path.join(os.path.dirname(request["orders"]), name)
                _run(folder, (orders, wake, waker))
            running[pid] = name
            _tell("started", name, pid)


def _warm_up(imports: list[str]) -> None:
    hasten_tvm()
    for name in (*_OF_EVERY_FORK, *imports):
        with suppress(Exception):
            importlib.import_module(name)
    if "tvm" in sys.modules:
        hasten_tvm()  # For the modules that came after it.
    # TVM reads its symbol tables for the first stack trace, which every crash would pay for.
    with suppress(Exception):
        sys.modules["tvm"].get_global_func("ir.GlobalVar")()
    gc.freeze()


def _tell(news: str, name: str, number: int) -> None:
    os.write(1, f"\n{MARK} {news} {name} {number}\n".encode())


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _reap(running: dict[int, str]) -> None:
    for pid in list(running):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            _kill(-pid)
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            _tell("ended", running.pop(pid), code)


def _run(folder: str, inherited: tuple[int, ...]) -> NoReturn:
    status = 1
    try:
        _become_own_process(folder, inherited)
        with open(os.path.join(folder, "request.json"), encoding="utf-8") as file:
            request = json.load(file)
        try:
            script.main(request)
            status = 0
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        atexit._run_exitfuncs()
    finally:
        # Taking the interpreter down in order costs more than most scripts do.
        os._exit(status & 0xFF)


def _become_own_process(folder: str, inherited: tuple[int, ...]) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    log = os.open(os.path.join(folder, "log.txt"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for number in (log, *inherited):
        os.close(number)
    os.chdir(os.path.join(folder, "work"))
    os.environ["TMPDIR"] = os.path.join(folder, "tmp")
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None
    # Forks would all draw the same numbers, and a flaky script would look steady.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()

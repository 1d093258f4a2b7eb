"""Questions for an install, answered by a guest module in a process of its own."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from tvmrepro.errors import InstallError, StoreError
from tvmrepro.install.guests import GUEST, guest_command
from tvmrepro.install.model import Facts, Identity, Install
from tvmrepro.process.launcher import Launcher
from tvmrepro.process.limits import Limits, machine_memory
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.process.supervisor import supervise
from tvmrepro.store import cache, files
from tvmrepro.verdict.failure import signal_name


class ProbeFailed(InstallError):
    """The install could not answer, most often because `import tvm` fails."""

    def __init__(self, message: str, hint: str, cause: str = "") -> None:
        super().__init__(message, hint)
        self.cause = cause


def probe(install: Install) -> Facts:
    request = {"tvm": install.identity.kind != "none"}
    return msgspec.convert(ask_afresh(install, "probe", request), Facts)


def ask(install: Install, module: str, request: object) -> Any:
    """`ask_afresh`, remembered for as long as the install and the guest module stay the same."""
    # What a stranger's packages have answered must not stand for the TVM beneath them.
    laid_over = sorted(install.variables.items()) if install.confined else []
    path = _answer_path(install.identity, module, request, *laid_over)
    answer = files.read_cached(path, object)
    if answer is None:
        answer = ask_afresh(install, module, request)
        with suppress(StoreError):
            files.write_json(path, answer)
    return answer


def remembered(tvm: Identity, module: str, request: object) -> Any:
    """What `ask` was told of this TVM, which may since have gone. None if it was never asked."""
    return files.read_cached(_answer_path(tvm, module, request), object)


def _answer_path(tvm: Identity, module: str, *question: object) -> Path:
    text = (GUEST / f"{module}.py").read_text()
    return cache.folder("answers", module) / f"{files.digest(tvm.key, text, *question)}.json"


def ask_afresh(install: Install, module: str, request: object) -> Any:
    """What the guest module's `main(request)` returns beside this TVM."""
    with scratch_folder() as scratch:
        command = guest_command(install, module, request, scratch)
        launcher: Launcher = supervise
        limits = Limits(seconds=300)
        if install.confined:
            from tvmrepro.install.sandbox import sandbox_for

            launcher, limits = sandbox_for(install), replace(limits, memory=machine_memory() // 2)
        finished = launcher(replace(command, limits=limits))
        with suppress(ValueError, RecursionError):
            return json.loads(read_left(scratch / "answer.json"))
    lines = finished.output.strip().splitlines()
    if finished.limit:
        cause = "it gave no answer in time"
    elif finished.returncode < 0:
        cause = signal_name(-finished.returncode)
    else:
        cause = lines[-1][:500] if lines else f"exit status {finished.returncode}"
    raise ProbeFailed(
        f"TVM does not import in {install.identity.spec}: {cause}",
        f"check `import tvm` with {install.python}, or name another TVM with --tvm",
        cause,
    )

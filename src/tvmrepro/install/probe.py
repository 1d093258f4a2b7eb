"""Questions for an install, answered by a guest module in a process of its own."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from tvmrepro.errors import InstallError, StoreError
from tvmrepro.install.guests import GUEST, guest_command
from tvmrepro.install.model import Facts, Install
from tvmrepro.process.limits import Limits
from tvmrepro.process.scratch import scratch_folder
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
    name = files.digest(install.identity.key, (GUEST / f"{module}.py").read_text(), request)
    path = cache.folder("answers", module) / f"{name}.json"
    answer = files.read_cached(path, object)
    if answer is None:
        answer = ask_afresh(install, module, request)
        with suppress(StoreError):
            files.write_json(path, answer)
    return answer


def ask_afresh(install: Install, module: str, request: object) -> Any:
    """What the guest module's `main(request)` returns beside this TVM."""
    with scratch_folder() as scratch:
        command = guest_command(install, module, request, scratch)
        finished = supervise(replace(command, limits=Limits(seconds=300)))
        with suppress(OSError, ValueError):
            return json.loads((scratch / "answer.json").read_text())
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

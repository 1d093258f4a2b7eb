"""One execution of one script, in a scratch folder of its own."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tvmrepro.execute.view import View
from tvmrepro.install.guests import GUEST, guest_command, guest_variables
from tvmrepro.install.model import Install
from tvmrepro.process.launcher import Command, Finished
from tvmrepro.process.limits import Limits
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.process.supervisor import supervise
from tvmrepro.recipe.neighbours import find_neighbours
from tvmrepro.store import files
from tvmrepro.text import encode_script
from tvmrepro.units import format_size
from tvmrepro.verdict.model import Outcome, Raised


@dataclass(frozen=True)
class Job:
    """A script with all that it needs to execute."""

    source: str
    install: Install
    limits: Limits
    path: Path | None = None
    """Where the script came from. Its neighbours can be imported and opened."""
    device: Mapping[str, Any] = field(default_factory=dict)
    alone: bool = False
    """Hide the user's files, as they would be hidden from someone who pasted the script."""


@dataclass(frozen=True)
class _Report:
    phase: Literal["setup", "script"] = "setup"
    unavailable: str = ""
    raised: Raised | None = None
    device: dict[str, str] = field(default_factory=dict)


def execute(
    job: Job, *, extra: Mapping[str, Any] | None = None, wrapper: Sequence[str] = ()
) -> Outcome:
    """`extra` joins the guest's request. `wrapper`, such as a debugger, prefixes the command."""
    with scratch_folder() as scratch:
        request = {**stage(job, scratch), **(extra or {})}
        finished = supervise(
            Command(
                [*wrapper, *guest_command(job.install, "script", request, scratch)],
                cwd=scratch / "work",
                variables=guest_variables(job.install, scratch),
                limits=job.limits,
                scratch=scratch,
                last_words=None if wrapper else signal.SIGUSR2,
            )
        )
        return collect(job, request, finished)


def _places(job: Job) -> tuple[Path, list[Path]]:
    script = job.path.parent.resolve() / job.path.name if job.path else Path("/script/script.py")
    homes = [] if job.alone else [Path.cwd(), *([script.parent] if job.path else [])]
    return script, [home for home in dict.fromkeys(homes) if home.is_dir()]


def stage(job: Job, scratch: Path) -> dict[str, Any]:
    """Lay the script out in `scratch`, and return the request for the guest's `script` module."""
    view, script, homes = View(scratch), *_places(job)
    named = find_neighbours([job.source], [], homes)
    return {
        "view": view.lay_out(script, encode_script(job.source), homes, named),
        "script": str(view.of(script)),
        "import_path": [str(view.of(script.parent))],
        "uses_tvm": job.install.identity.kind != "none" and "tvm" in job.source,
        "device": dict(job.device),
        "report": str(scratch / "report.json"),
        "faults": str(scratch / "faults.txt"),
    }


def collect(job: Job, request: Mapping[str, Any], finished: Finished) -> Outcome:
    """What happened to a staged script."""
    report = files.read_cached(Path(request["report"]), _Report) or _Report()
    faults = ""
    with suppress(OSError), open(request["faults"], errors="replace") as file:
        faults = file.read(100_000)
    # faulthandler escapes letters outside ASCII.
    script = request["script"].encode("ascii", "backslashreplace").decode()
    lines = re.findall(rf'File "{re.escape(script)}", line (\d+)', faults)
    log = finished.output + (f"\nPython stack at the end:\n{_own_frames(faults)}" if faults else "")
    log = View(Path(request["report"]).parent).real_paths_in(log)
    raised = report.raised
    if report.phase == "setup" and finished.returncode == -signal.SIGALRM:
        raised = Raised("TimeoutError", (), "the RPC server or tracker gave no session")
        finished = Finished(1, log, finished.seconds)
    return Outcome(
        returncode=finished.returncode,
        log=log,
        source=job.source,
        limit=finished.limit,
        limit_text=_limit_text(finished, job.limits),
        seconds=finished.seconds,
        phase=report.phase,
        unavailable=report.unavailable,
        raised=raised,
        fault_lines=tuple(map(int, reversed(lines))),
        device=report.device,
    )


def _own_frames(faults: str) -> str:
    kept = (x for x in faults.splitlines(True) if x.startswith("  File") and str(GUEST) not in x)
    return "".join(kept)


def _limit_text(finished: Finished, limits: Limits) -> str:
    if finished.limit == "timeout":
        return f"still running after {limits.seconds:g} s"
    return f"used more than {format_size(limits.memory or 0)} of memory" if finished.limit else ""

"""One execution of one script, in a scratch folder of its own."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.guard import Guard, Kind, lay_out_sandbox, with_best_guard
from tvmrepro.execute.nvrtc import DEFAULT_ARCH, may_choose_cuda
from tvmrepro.execute.tests import Execution, TestEvent, execute_all, read_events
from tvmrepro.install.guests import GUEST, guest_command
from tvmrepro.process.launcher import Command, Finished, Launcher
from tvmrepro.process.limits import Limits
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.recipe.tests import chosen_test
from tvmrepro.store import home
from tvmrepro.units import format_size
from tvmrepro.verdict.model import Kernels, Outcome, Raised, StackFrame

_MOST_LISTED = 5000
_FAULT_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d+) in (.*)$')


def execute(
    case: Case,
    extra: Mapping[str, Any] | None = None,
    *,
    keep: Path | None = None,
    within: Path | None = None,
) -> Execution:
    """In a fresh process. `extra` joins the guest's request; what it writes is moved to `keep`.

    `within` is a scratch folder of the caller's, which also goes if tvmrepro is killed.
    """

    def attempt(kind: Kind, more: dict[str, Any]) -> tuple[Outcome, list[TestEvent]]:
        with scratch_folder(within) as scratch, Guard(case, kind, scratch) as guard:
            request = {**stage(case, guard), **(extra or {}), **more}
            command = replace(
                script_command(case, "script", request, scratch, scratch / "root"),
                limits=case.limits,
                last_words=signal.SIGUSR2,
                scratch=within or scratch,
            )
            return collect(case, guard, launcher_of(case)(command), keep)

    def once(more: dict[str, Any]) -> tuple[Outcome, list[TestEvent]]:
        outcome, events = with_best_guard(case, partial(attempt, more=more))
        if not (outcome.wants_nvrtc and case.nvrtc):
            return outcome, events
        case.nvrtc.fetch()
        if keep:
            shutil.rmtree(keep, ignore_errors=True)
        asking_no_more = {**more, "cuda": _cuda_request(case, None)}
        outcome, events = with_best_guard(case, partial(attempt, more=asking_no_more))
        if case.nvrtc.refusal:
            kernels = outcome.kernels or Kernels()  # A forked child can only ask.
            outcome = replace(outcome, kernels=replace(kernels, lack=case.nvrtc.refusal))
        return outcome, events

    return execute_all(case, once)


def launcher_of(case: Case) -> Launcher:
    """A sandbox also shows NVRTC, if that has come since it was made."""
    compiler = case.nvrtc.at_hand() if case.confined and case.nvrtc else None
    if compiler is None:
        return case.launcher
    from tvmrepro.process.sandbox import Sandbox

    assert isinstance(case.launcher, Sandbox)
    return replace(case.launcher, readable=(*case.launcher.readable, *compiler.folders))


def _cuda_request(case: Case, wish: Path | None) -> dict[str, Any] | None:
    if case.nvrtc is None or (case.subject.checks_models and case.device == CPU):
        return None
    compiler, extras = case.nvrtc.at_hand(), case.subject.extras
    return {
        "arch": extras.arch or DEFAULT_ARCH,
        "nvrtc": compiler and {"site": str(compiler.site), "root": str(compiler.root)},
        "may_choose": may_choose_cuda(case.source),
        "has_own_toolkit": "CUDA_PATH" in extras.variables,
        "wish": wish and str(wish),
    }


def script_command(case: Case, module: str, request: object, scratch: Path, root: Path) -> Command:
    """The command for a guest module that executes the case's script. `root` is a sandbox's."""
    assert case.confined or not case.install.confined, "a confined install needs a confined case"
    command = guest_command(case.install, module, request, scratch)
    variables = {**command.variables, **case.subject.extras.variables}
    for name in case.install.variables.keys() & case.subject.extras.variables.keys():
        if name.endswith("PATH"):  # The install's own entries must stay, and come first.
            variables[name] = case.install.variables[name] + os.pathsep + variables[name]
    command = replace(command, variables=variables)
    if not case.confined:
        return command
    lay_out_sandbox(case, root)
    through = tuple(filter(os.path.exists, case.writes_through))
    return replace(command, writes=(scratch, *case.shared), writes_through=through, root=root)


def stage(case: Case, guard: Guard, aside: Path | None = None) -> dict[str, Any]:
    """Lay the script out in the guard's scratch, and return the request for the guest's `script`.

    A confined one can be laid out in a folder `aside`, which the caller then moves there.
    """
    scratch = guard.scratch
    return {
        "guard": guard.lay_out(aside),
        "script": guard.as_seen(case.subject.place),
        "arguments": case.subject.arguments,
        "compares": case.recipe.header.result is not None,
        "needs_trap": case.recipe.header.needs_trap,
        "checks_models": case.subject.checks_models,
        "under_pytest": case.subject.under_pytest,
        "test": chosen_test(case.recipe),
        "tests": str(scratch / "tests"),
        "device": {**case.placement, "seconds": case.limits.seconds},
        "report": str(scratch / "report.json"),
        "faults": str(scratch / "faults.txt"),
        "reads": str(scratch / "reads"),
        "compiled": str(scratch / "compiled"),
        "cuda": _cuda_request(case, scratch / "wish"),
    }


def collect(
    case: Case, guard: Guard, finished: Finished, keep: Path | None = None
) -> tuple[Outcome, list[TestEvent]]:
    """What happened to a staged script."""
    scratch = guard.scratch

    def read(name: str, *most: int) -> str:
        return guard.real_paths_in(read_left(scratch / name, *most).decode(errors="replace"))

    ending = {"returncode": finished.returncode}
    try:
        # JSON can spell half of a letter, which no record could hold.
        whole = json.dumps(json.loads(read("report.json")), ensure_ascii=False)
        report = msgspec.convert(json.loads(whole.encode(errors="replace")) | ending, Outcome)
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError):
        report = msgspec.convert({"phase": "setup"} | ending, Outcome)
    stack = _fault_stack(read("faults.txt", 100_000), case.subject.place)
    log = guard.real_paths_in(finished.output)
    if stack:
        frames = (f'  File "{f.file}", line {f.line} in {f.function}\n' for f in reversed(stack))
        log += f"\nPython stack at the end:\n{''.join(frames)}"
    opened = list(dict.fromkeys(read("reads").split("\0")[:-1]))
    ours = (str(case.subject.place), f"{scratch}/", f"{home.cache()}/")
    files_read = tuple(path for path in opened if not path.startswith(ours))
    if case.visible_files:
        # These are read here, with the user's rights, and the script may have made the list up.
        files_read = tuple(filter(case.visible_files.could_read, files_read[:_MOST_LISTED]))
    if compiled := read("compiled"):
        from tvmrepro.install.bytecode import store_bytecode

        store_bytecode(case.install, compiled.split("\0")[:_MOST_LISTED])
    raised = report.raised
    if report.phase == "setup" and finished.returncode == -signal.SIGALRM:
        raised = Raised("TimeoutError", (), "the RPC server or tracker gave no session")
        finished = Finished(1, log, finished.seconds)
    outcome = replace(
        report,
        returncode=finished.returncode,
        log=log,
        source=case.source,
        limit=finished.limit if finished.limit in ("timeout", "memory") else None,
        limit_text=_limit_text(finished, case.limits),
        stopped=(finished.excess, f"sandbox-{finished.limit}") if finished.excess else None,
        seconds=finished.seconds,
        raised=raised,
        fault_stack=stack,
        files_read=files_read,
        wants_nvrtc=bool(read("wish", 10)),
    )
    return guard.conclude(outcome, keep), read_events(read("tests"))


def _fault_stack(faults: str, script: Path) -> tuple[StackFrame, ...]:
    # faulthandler escapes letters outside ASCII.
    own = str(script).encode("ascii", "backslashreplace").decode()
    return tuple(
        StackFrame("script" if file == own else "other", function, int(line), file)
        for file, line, function in reversed(_FAULT_FRAME.findall(faults))
        if not file.startswith(str(GUEST))
    )


def _limit_text(finished: Finished, limits: Limits) -> str:
    if finished.limit == "timeout":
        return f"still running after {limits.seconds:g} s"
    over = finished.limit == "memory"
    return f"used more than {format_size(limits.memory or 0)} of memory" if over else ""

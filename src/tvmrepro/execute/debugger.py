"""Native frames from gdb or lldb, for a crash that TVM prints no stack for."""

from __future__ import annotations

import itertools
import re
import shutil
from dataclasses import dataclass, replace

from tvmrepro.execute import execution
from tvmrepro.execute.case import Case
from tvmrepro.process.launcher import under
from tvmrepro.verdict import frames

_SECONDS_TO_START = 60
_OWN_FRAMES = 4
_PASSED_ON = "SIGPIPE SIGALRM SIGUSR1 SIGUSR2 SIGTERM"

_GDB_FRAME = re.compile(r"(?m)^#\d+ +(?:0x[0-9a-f]+ in )?(.+?) \(.*$")
_LLDB_FRAME = re.compile(r"(?m)^[ *]*frame #\d+: 0x[0-9a-f]+ [^`\n]*`(.+?)(?: \+ \d+| at .+)?$")
_SIGNAL = re.compile(r"(?:received signal|stop reason = signal) (SIG\w+)|stop reason = (EXC_\w+)")
_MACH = {"EXC_BAD_ACCESS": "SIGSEGV", "EXC_ARITHMETIC": "SIGFPE", "EXC_BAD_INSTRUCTION": "SIGILL"}
# From here outwards, the stack is the interpreter's.
_INTERPRETER = re.compile(r"_?Py[A-Z_]|__pyx_|__Pyx_|TVMFFIPy|ffi_call|start_thread")
_NOISE = re.compile(r"\?\?|<|__GI_|_*pthread_kill|_*(raise|abort)$|___lldb|std::|__gnu|__cxa|tvm::")


@dataclass(frozen=True)
class Backtrace:
    frames: tuple[str, ...] = ()
    debugger: str = ""
    problem: str = ""
    """Why there are no frames."""


def backtrace(case: Case, signal: str, *, in_kernel: bool) -> Backtrace:
    """Run `case` under each installed debugger until one sees it die by `signal`.

    `in_kernel` says that the crash may be in generated code.
    """
    installed = [(name, path) for name in ("gdb", "lldb") if (path := shutil.which(name))]
    problem = (
        "TVM printed no native stack. With gdb or lldb installed, diagnose would name the "
        "function that crashed and its callers."
    )
    seconds = case.limits.seconds and case.limits.seconds + _SECONDS_TO_START
    case = replace(case, limits=replace(case.limits, seconds=seconds))
    case = case.with_variables({"DEBUGINFOD_URLS": ""})
    hooks = ("kernel_symbols", None) if in_kernel else (None,)
    for (name, path), hook in itertools.product(installed, hooks):
        command = _gdb(path) if name == "gdb" else _lldb(path)
        debugged = replace(case, launcher=under(command, case.launcher))
        log = execution.execute(debugged, {"hook": hook}).whole_log
        stop = _SIGNAL.search(log)
        if stop is None or (stop[1] or _MACH.get(stop[2])) != signal:
            refusal = re.search(r"(?im)^.*(ptrace|operation not permitted|error: ).*$", log)
            why = f" ({refusal[0].strip()[:200]})" if refusal else ""
            problem = f"Under {name} the script did not die by {signal}{why}."
        elif found := frames_that_matter(log[stop.end() :]):
            return Backtrace(found, name)
        else:
            problem = f"{name} saw the crash in code that has no symbols, such as a JIT's."
    return Backtrace(problem=problem)


def frames_that_matter(log: str) -> tuple[str, ...]:
    """The innermost few, such as a generated kernel, and then TVM's own."""
    symbols = _GDB_FRAME.findall(log) or _LLDB_FRAME.findall(log)
    innermost = []
    for symbol in symbols:
        name = frames.function_name(symbol)
        if _INTERPRETER.match(name) or frames.meaningful([symbol]):
            break
        if name and not _NOISE.match(name):
            innermost.append(name)
    kept = (*list(dict.fromkeys(innermost))[:_OWN_FRAMES], *frames.meaningful(symbols))
    return kept[: frames.MAX_FRAMES]


def _gdb(path: str) -> list[str]:
    early = ["set debuginfod enabled off", "set auto-load off"]
    commands = [
        "set disable-randomization off",
        "set width 0",
        "set print frame-arguments none",
        f"handle {_PASSED_ON} nostop noprint pass",
        "run",
        "backtrace 100",
    ]
    options = [word for text in early for word in ("-iex", text)]
    options += [word for text in commands for word in ("-ex", text)]
    # Debug information takes many seconds to read, and names need only the symbol tables.
    return [path, "-batch", "-nx", "-readnever", *options, "--args"]


def _lldb(path: str) -> list[str]:
    commands = [
        "settings set target.disable-aslr false",
        "settings set plugin.jit-loader.gdb.enable on",
        f"process handle {_PASSED_ON} -s false -n false -p true",
        "run",
    ]
    options = [word for text in commands for word in ("-o", text)]
    after_crash = ["-k", "thread backtrace -c 100", "-k", "kill", "-k", "quit"]
    return [path, "--batch", "--no-lldbinit", *options, *after_crash, "--"]

"""Describe how an execution failed."""

from __future__ import annotations

import re
import signal
from dataclasses import replace
from itertools import takewhile

from tvmrepro.verdict import frames
from tvmrepro.verdict.model import Failure, Kind, Outcome, Raised

CONNECTION_LOST = re.compile(
    r"kShutdown|Channel closes before|Socket \S+ Error|Broken pipe|Connection reset"
    r"|RPC server died|code == RPCCode::kReturn\S* is false: code=1\b"
)
_SERVER_DEATH = re.compile(
    r"exited unsuccessfully with error code -(\d+)|RPC server died by signal (\d+)"
)
_CHILD_DEATH = re.compile(r"died with <Signals\.(SIG(?:SEGV|ABRT|FPE|BUS|ILL)):")
# A child's death, handed on with `sys.exit`.
_SEGFAULT_STATUSES = (128 + signal.SIGSEGV, 256 - signal.SIGSEGV)
_LAST_WORDS = re.compile(
    r"(?m)^.*(?:Check failed|Assertion .* failed|LLVM ERROR|what\(\):|double free|corrupted "
    r"|invalid pointer|stack smashing|UNREACHABLE executed).*$"
)
BOILERPLATE = ("-" * 20, "An error occurred during the execution of TVM", "For more information")
RPC_WRAPPER = re.compile(r"(?:[\w.]*RPCError: *)*Error caught from (?:RPC call|session \w+):\s*")
_CUDA_REFUSALS = ("NVRTC compilation failed:", "Compilation error:")
_COMPILER_ERROR = re.compile(r"(?:(\S+\(\d+\)): (?:catastrophic )?|ptxas.*? )error *: *(.+)")
_REFERENCE_FILE = re.compile(r"-packages/(?:torch|onnx)")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def describe(outcome: Outcome) -> Failure | None:
    """The failure, or None when the script ran to its end."""
    stack = outcome.fault_stack
    if outcome.limit is not None:
        failure = Failure(outcome.limit, outcome.limit_text)
    elif outcome.returncode < 0:
        failure = of_signal(-outcome.returncode, outcome.log)
    elif outcome.returncode == 0:
        return None
    elif outcome.raised is not None:
        failure = (
            _server_crash(outcome.raised, outcome.log)
            or _child_crash(outcome.raised, outcome.log)
            or of_exception(outcome.raised)
        )
        stack = outcome.raised.stack
    elif outcome.returncode in _SEGFAULT_STATUSES and frames.SEGFAULT_BANNER.search(outcome.log):
        failure = of_signal(signal.SIGSEGV, outcome.log)
    else:
        words = last_words(outcome.log)
        failure = Failure("exception", words or f"exited with status {outcome.returncode}")
    lines = [frame.line for frame in stack if frame.origin == "script"]
    return at_line(failure, outcome.source, lines[-1]) if lines else failure


def at_line(failure: Failure, source: str, line: int) -> Failure:
    """Unchanged if the script has no such line."""
    lines = source.split("\n")
    if not 0 < line <= len(lines):
        return failure
    return replace(failure, line=line, statement=lines[line - 1].strip()[:300])


def last_words(log: str) -> str:
    tail = "\n".join(line[:500] for line in log[-20_000:].splitlines())
    return str(found[-1].strip()) if (found := _LAST_WORDS.findall(tail)) else ""


def of_signal(number: int, log: str) -> Failure:
    name = signal_name(number)
    words = last_words(log) if number == signal.SIGABRT else ""
    if "std::bad_alloc" in words:
        return Failure("memory", words, signal=name)
    stack = frames.frames_after_banner(log) if number == signal.SIGSEGV else ()
    message = f"{name} in {stack[0]}" if stack else f"{name}: {words}" if words else name
    return Failure("signal", message, signal=name, frames=stack, detail=words)


def _server_crash(raised: Raised, log: str) -> Failure | None:
    """A client only sees its connection close. The server's output says why."""
    if not CONNECTION_LOST.search(raised.message):
        return None
    evidence = raised.message if _SERVER_DEATH.search(raised.message) else log
    numbers = [int(first or second) for first, second in _SERVER_DEATH.findall(evidence)]
    # Stopping a healthy server ends its child by SIGKILL or SIGTERM, which it reports too.
    numbers = [number for number in numbers if number not in (signal.SIGKILL, signal.SIGTERM)]
    if not numbers and not frames.SEGFAULT_BANNER.search(evidence):
        return None
    failure = of_signal(numbers[0] if numbers else signal.SIGSEGV, evidence)
    return replace(failure, message=f"{failure.message} (in the RPC server)", in_server=True)


def _child_crash(raised: Raised, log: str) -> Failure | None:
    """A script may run its crash in a process of its own, and fail on how that ended."""
    if "CalledProcessError" in raised.bases and (found := _CHILD_DEATH.search(raised.message)):
        return of_signal(signal.Signals[found[1]], log)
    if "BrokenProcessPool" in raised.bases and frames.SEGFAULT_BANNER.search(log):
        return of_signal(signal.SIGSEGV, log)
    return None


def of_exception(raised: Raised) -> Failure:
    lines = [
        line.strip()
        for line in RPC_WRAPPER.sub("", raised.message).splitlines()
        if line.strip()
        and not frames.is_trace_line(line)
        and not line.strip().startswith(BOILERPLATE)
    ]
    headline = next((line for line in lines if "Check failed" in line), lines[0] if lines else "")
    headline = re.sub(r"^(\w+Error: )+", "", headline)
    if explained := next((x for x in lines if x.startswith("Error message: ")), ""):
        # A schedule's error puts the whole function between its two sentences.
        lines = [lines[0], explained, *lines[1:]]
        headline = f"{headline} {explained.removeprefix('Error message: ')}"
    kernel_line = ""
    if compiled := _compilers_error(lines):
        lines, kernel_line = compiled
        headline = " ".join(lines[:2])
    kind = _kind(raised)
    if kind == "wrong-result":
        headline = "; ".join([headline, *(x for x in lines[1:] if x.startswith("Mismatched el"))])
    native = (frame.function for frame in reversed(raised.stack) if frame.origin == "native")
    failure = Failure(
        kind,
        f"{raised.type}: {headline[:500]}",
        frames=frames.meaningful(native) or frames.frames_in_message(raised.message),
        exception=raised.type.rpartition(".")[2],
        detail="\n".join(lines)[:4000],
        functions=_functions(raised),
        kernel_line=kernel_line[:300],
    )
    if not raised.wraps or raised.cause is None or kind != "exception":
        return failure
    # The script's own words are the same whatever went wrong beneath them.
    inner = of_exception(raised.cause)
    return replace(
        failure,
        kind=inner.kind,
        message=f"{failure.message} (from {inner.message})",
        frames=inner.frames,
        functions=inner.functions,
        kernel_line=inner.kernel_line,
        detail=f"{failure.detail}\n{inner.detail}",
    )


def is_refused_kernel(failure: Failure) -> bool:
    return any(line in _CUDA_REFUSALS for line in failure.detail.split("\n"))


def _compilers_error(lines: list[str]) -> tuple[list[str], str] | None:
    """If CUDA's compiler refused a kernel: its words from the first error on, and that line."""
    lines = [line for each in lines if (line := each.strip("\0^"))]
    begun = next((i for i, line in enumerate(lines) if line in _CUDA_REFUSALS), len(lines))
    for index, line in enumerate(lines[begun:], begun):
        if found := _COMPILER_ERROR.match(line):
            rest = list(takewhile(lambda each: "): warning" not in each, lines[index + 1 :]))
            return [lines[begun], found[2], *rest], "".join(rest[:1]) if found[1] else ""
    return None


def _functions(raised: Raised) -> tuple[str, ...]:
    own = (frame.function for frame in reversed(raised.stack) if frame.origin == "tvm")
    return tuple(dict.fromkeys(name for name in own if not name.startswith("<")))[:4]


def _kind(raised: Raised) -> Kind:
    if "MemoryError" in raised.bases or "std::bad_alloc" in raised.message:
        return "memory"
    # An assertion inside TVM is TVM failing, not the script finding a wrong value.
    origins = [frame.origin for frame in raised.stack if frame.origin != "other"]
    checked_by_script = not origins or origins[-1] in ("script", "tvm-testing")
    asserted = "AssertionError" in raised.bases or "Failed" in raised.bases
    # Of torch's and onnx's assertions, only those of `testing` are about a result.
    last = raised.stack[-1] if raised.stack else None
    if last and last.origin == "other" and _REFERENCE_FILE.search(last.file):
        asserted = asserted and "/testing/" in last.file
    return "wrong-result" if asserted and checked_by_script else "exception"

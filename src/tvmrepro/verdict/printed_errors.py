"""Failures of which there is only the text, such as those of a child process."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator
from itertools import islice, takewhile

from tvmrepro.verdict.failure import of_exception, of_signal
from tvmrepro.verdict.frames import SEGFAULT_BANNER
from tvmrepro.verdict.model import Failure, Outcome, Raised

_ERROR = re.compile(r"(?<![\w.])((?:[a-z_]\w*\.)*[A-Z]\w*Error): *(.*)")
_DEATH = re.compile(
    r"(?i)\b(?:return|exit)[ _]?(?:code|status)?\W{1,3}(?:-(\d+)|(13[2-9]))\b|\brc\W{1,3}-(\d+)\b"
)
_FATAL = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL)
_NEEDED = r"(?:cuda|gpu|rocm|vulkan|opencl|metal|nvcc|llvm|onnx\w*|torch)"
_EXCUSE = re.compile(
    rf"(?i)\b{_NEEDED}\b.{{0,30}}\b(?:not (?:available|found|enabled|installed)|unavailable)"
    rf"|\bno {_NEEDED}\b|\bskip\w*.{{0,40}}\b{_NEEDED}\b|\b{_NEEDED}\b.{{0,40}}\bskip"
)


def printed_failures(outcome: Outcome) -> Iterator[Failure]:
    """Errors out of TVM, less those that the script merely recites."""
    for context, failure in _errors(outcome):
        if re.search(r"(?i)tvm|InternalError|Check failed", context):
            yield failure


def children_speak_for(outcome: Outcome) -> bool:
    """Not if the script checks how they end, or has an RPC server, which is noisy when healthy."""
    code = _code(outcome)
    checked = re.search(r"\bassert\b.*(?:returncode|exitcode|stderr)", code)
    return "tvm" in code and not (checked or "rpc" in code or outcome.device.get("rpc"))


def printed_tracebacks(outcome: Outcome) -> Iterator[Raised]:
    """Those of its children, and of code that Python ran for it at exit."""
    has_child = any(
        word in outcome.source for word in ("subprocess", "multiprocessing", "os.system")
    )
    if not (has_child or "Exception ignored" in outcome.log) or outcome.raised:
        return
    import msgspec

    from tvmrepro.guest.raised import from_text

    for text in outcome.log[-200_000:].split("Traceback (most recent call last):\n")[1:20]:
        if text.startswith("  File"):
            lines = text.split("\n")
            frames = len(list(takewhile(lambda line: line.startswith(" "), lines)))
            yield msgspec.convert(from_text("\n".join(lines[: frames + 1]), ""), Raised)


def last_printed_error(outcome: Outcome) -> Failure | None:
    return next((failure for _, failure in reversed(list(_errors(outcome)))), None)


def printed_crash(outcome: Outcome) -> Failure | None:
    """A script may run its crash in a process of its own, and only print how that ended."""
    if outcome.returncode < 0 or not re.search(r"subprocess|multiprocessing|os\.", outcome.source):
        return None
    if SEGFAULT_BANNER.search(outcome.log):
        return of_signal(signal.SIGSEGV, outcome.log)
    if number := next((each for each in outcome.child_signals if each in _FATAL), 0):
        return of_signal(number, outcome.log)
    code = _code(outcome)
    for found in _DEATH.finditer(outcome.log):
        number = int((found[1] or found[2] or found[3])[:4]) % 128
        if number in _FATAL and found[0] not in code:
            return of_signal(number, outcome.log)
    return None


def skipped_step(outcome: Outcome) -> str:
    """The script's own word that it lacks a device or a package."""
    code = _code(outcome)
    for line in _lines(outcome):
        found = _EXCUSE.search(line)
        if found and (found[0] in code or ("skip" in line.lower() and "skip" in code.lower())):
            return line.strip()[:200]
    return ""


def _errors(outcome: Outcome) -> Iterator[tuple[str, Failure]]:
    lines, code = _lines(outcome), _code(outcome)
    found = ((index, error) for index, line in enumerate(lines) if (error := _ERROR.search(line)))
    ending = outcome.raised.message[:40].partition("\n")[0] if outcome.raised else None
    for index, error in islice(found, 50):
        message = "\n".join([error[2], *lines[index + 1 : index + 4]]).strip()
        recited = message.partition("\n")[0][:40] in code
        if not recited and (ending is None or ending not in message):
            context = "\n".join(lines[max(0, index - 6) : index + 1])
            yield context, of_exception(Raised(error[1], (), message))


def _lines(outcome: Outcome) -> list[str]:
    return [line[:2000] for line in outcome.log[-200_000:].splitlines()]


def _code(outcome: Outcome) -> str:
    return "\n".join(x for x in outcome.source.split("\n") if not x.lstrip().startswith("#"))

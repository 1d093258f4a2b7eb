"""Native frames, out of the stack traces that each era of TVM prints."""

from __future__ import annotations

import re
from collections.abc import Iterable

MAX_FRAMES = 12
SEGFAULT_BANNER = re.compile(r"!{3,} .*Segfault.* !{3,}")

_PYTHON_STYLE = re.compile(r'\s*File "[^"]*"(?:, line \d+)?, in (.+)')  # 2025 onwards
_NUMBERED = re.compile(r"\s+(\d+): (.+)")  # 2021 to 2025
_BACKTRACE = re.compile(r"\s*\[bt\] \((\d+)\) [^(]*(?:\((.*)\+0x[0-9a-f]+\))?.*")  # until 2021
_LOCATION = re.compile(r'\s+at \S+:\d+|\s*File "[^"]*", line \d+')
_DEBUGGER = re.compile(r"\s*(?:\* )?(?:frame )?#(\d+):? +(?:0x\w+ (?:in |\S+`))?(.+)")
_HANDLER = re.compile(r"sigaction|__restore_rt|pthread_kill|backtrace_handler|SegFaultHandler")
_CALLER = re.compile(r", in (?:_?Py|TVMFFIFunctionCall|__pyx_|_start|__libc_start|main$)")
_PLUMBING = re.compile(
    r"tvm::ffi::(details|Function|Error|reflection)|PackedFunc|LogFatal|LogMessage|Backtrace"
    r"|NodeFunctor|InitVTable|backtrace_handler|runtime::detail::"
)


def function_name(symbol: str) -> str:
    """`int ns::F<T>::run(A) const` becomes `ns::F::run`."""
    symbol = symbol[:4000].replace("(anonymous namespace)::", "").replace("{anonymous}::", "")
    symbol = re.sub(r"operator\s*(\(\)|[<>=!*+-]+)", "operator", symbol)
    kept, depth = [], 0
    for char in symbol:
        if char == "(" and depth == 0:
            break
        if char in "<[":
            depth += 1
        elif char in ">]":
            depth = max(0, depth - 1)
        elif depth == 0:
            kept.append(char)
    words = "".join(kept).split()
    return words[-1].lstrip("*&") if words else ""


def meaningful(symbols: Iterable[str]) -> tuple[str, ...]:
    """TVM's own functions among `symbols`, without call machinery or repeats."""
    names = (function_name(symbol) for symbol in symbols)
    own = (n for n in names if n.startswith(("tvm::", "topi::")) and not _PLUMBING.search(n))
    return tuple(dict.fromkeys(own))[:MAX_FRAMES]


def is_trace_line(line: str) -> bool:
    return any(
        style.fullmatch(line) for style in (_PYTHON_STYLE, _NUMBERED, _BACKTRACE, _LOCATION)
    ) or line.strip().endswith(("Traceback (most recent call last):", "Stack trace:"))


def frames_in_message(message: str) -> tuple[str, ...]:
    """Frames that an older TVM put in an exception's text, where 0 is innermost."""
    numbered = []
    for line in message.splitlines():
        if found := _NUMBERED.fullmatch(line) or _BACKTRACE.fullmatch(line):
            numbered.append((int(found[1]), found[2] or ""))
    return meaningful(symbol for _, symbol in sorted(numbered, key=lambda pair: pair[0]))


def frames_of_debugger(text: str) -> tuple[str, ...]:
    """Frames as gdb and lldb print them."""
    found = (_DEBUGGER.fullmatch(line) for line in text.splitlines())
    return meaningful(re.sub(r" (?:at|from) \S+$", "", each[2]) for each in found if each)


def frames_after_banner(log: str) -> tuple[str, ...]:
    """Frames that TVM's signal handler printed last, innermost first."""
    banners = list(SEGFAULT_BANNER.finditer(log))
    if not banners:
        return ()
    trace = log[banners[-1].end() :].partition("Traceback (most recent call last)")[0]
    lines = [found for line in trace.splitlines() if (found := _PYTHON_STYLE.fullmatch(line))]
    if _outermost_first(banners[-1][0], [found[0] for found in lines]):
        lines.reverse()
    return meaningful(found[1] for found in lines) or frames_in_message(trace)


def _outermost_first(banner: str, lines: list[str]) -> bool:
    """From May to September 2025. The banner of its own went a month before the order changed."""
    if "TVM FFI encountered" in banner:
        return True
    own = [index for index, line in enumerate(lines) if "tvm::" in line]
    handler = [index for index, line in enumerate(lines) if _HANDLER.search(line)]
    if own and handler:
        return handler[0] > own[0]
    callers = [index for index, line in enumerate(lines) if _CALLER.search(line)]
    return bool(own and callers) and callers[-1] < own[-1] and callers[0] < own[0]

"""Whether a failure came while parsing, compiling or running, read from its Python stack."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from tvmrepro.install.guests import GUEST
from tvmrepro.verdict.model import Failure, Outcome, StackFrame

Stage = Literal["parse", "compile", "run"]

_IN_TVM = re.compile(r".*/tvm/(.*)")
# Tried in order on `file:function`. A build calls into the runtime and makes IR, so it comes first.
_PLACES: tuple[tuple[Stage, re.Pattern[str]], ...] = (
    ("parse", re.compile(r"script/(.*/)?parser|parser/|relay/parser|.*:(load_json|from_source)$")),
    (
        "compile",
        re.compile(
            r"driver/build_module|ir/transform|.*(vm_build|/build)\.py"
            r"|.*:(jit|export_library|build|compile|lower|optimize|codegen)$"
        ),
    ),
    ("run", re.compile(r"rpc/|contrib/graph_|runtime/(?!object|script_printer|_ffi_node)")),
    ("compile", re.compile(r"(.*/)?(transform|schedule|dlight|meta_schedule|analysis|backend)\b")),
    ("parse", re.compile(r"script/|te/|topi/|(relax|relay|tirx?|s_tir)/|ir/(module|expr|type)")),
)


def python_stack(outcome: Outcome, failure: Failure) -> list[StackFrame]:
    """The frames of the script and its libraries when it failed, outermost first."""
    raised = outcome.error_behind(failure)
    if raised is None:
        return list(outcome.fault_stack)
    stack = _python(raised.stack)
    cause = raised.cause
    in_script = [frame.origin == "script" for frame in stack]
    if cause is None or not all(in_script):
        return stack
    # The script turned TVM's error into its own. The cause's stack starts where it was caught.
    inner = _python(cause.stack)
    names = [frame.function for frame in stack]
    if not inner or inner[0].function not in names:
        return stack
    return stack[: names.index(inner[0].function)] + inner


def _python(stack: Sequence[StackFrame]) -> list[StackFrame]:
    return [frame for frame in stack if is_python(frame.file)]


def is_python(file: str) -> bool:
    """Whether both a traceback and a live stack would show a frame of this file."""
    foreign = re.search(r"^<|^$|\.(cc|cpp|cu|c|h|hpp|pxi|pyx)$", file)
    return not foreign and not file.startswith(str(GUEST))


def place_of(outcome: Outcome, failure: Failure) -> Stage | None:
    """The stage that the stack shows. None when the script itself was innermost."""
    if failure.in_server:
        return "run"
    frames = python_stack(outcome, failure)
    places = [
        f"{found[1]}:{frame.function}"
        for frame in frames
        # The script is outermost, and may well live under a folder named tvm.
        if frame.file != frames[0].file and (found := _IN_TVM.fullmatch(frame.file))
    ]
    for stage, pattern in _PLACES:
        if any(pattern.match(place) for place in places):
            return stage
    if any(re.match(r"tvm::(codegen|transform)::", frame) for frame in failure.frames):
        return "compile"
    return None

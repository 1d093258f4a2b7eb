"""What a run did, and what is made of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

Kind = Literal["signal", "exception", "wrong-result", "timeout", "memory"]


class Verdict(str, Enum):
    REPRODUCED = "reproduced"
    PASSED = "passed"
    OTHER_FAILURE = "other-failure"
    NOT_APPLICABLE = "not-applicable"
    ERROR = "error"

    @property
    def conclusive(self) -> bool:
        """Whether it says anything about the bug."""
        return self in (Verdict.REPRODUCED, Verdict.PASSED)


@dataclass(frozen=True)
class StackFrame:
    origin: Literal["script", "tvm", "tvm-testing", "native", "other"]
    function: str
    line: int = 0
    file: str = ""


@dataclass(frozen=True)
class Raised:
    """An uncaught exception, as the guest saw it."""

    type: str
    bases: tuple[str, ...]
    message: str
    stack: tuple[StackFrame, ...] = ()
    """Outermost first."""
    subject: str = ""
    """The module that lacked a name, or whose class did."""
    cause: Raised | None = None
    wraps: bool = False
    """Whether the script raised it in place of `cause`."""


@dataclass(frozen=True)
class Outcome:
    """One execution, before any judgement."""

    returncode: int
    log: str = ""
    source: str = ""
    limit: Literal["timeout", "memory"] | None = None
    limit_text: str = ""
    seconds: float = 0.0
    phase: Literal["setup", "script"] = "script"
    unavailable: str = ""
    """Why the device is not there."""
    raised: Raised | None = None
    fault_lines: tuple[int, ...] = ()
    """The script's lines that were running at a signal or a limit, outermost first."""
    device: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    kind: Kind
    message: str
    """One line: the check that failed, the signal or the limit."""
    signal: str | None = None
    frames: tuple[str, ...] = ()
    """TVM's native functions, innermost first, without arguments."""
    exception: str | None = None
    detail: str = ""
    """The whole message, without stack traces."""
    line: int | None = None
    statement: str = ""
    """The script's line that was running."""
    in_server: bool = False


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    failure: Failure | None = None

"""What a run did, and what is made of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from tvmrepro.errors import HasReason, with_hint

Slight = Literal["dtypes", "ranks", "zeros", "rounding"]
"""Differences between results whose values agree. `ranks` is any change of shape."""
Kind = Literal["signal", "exception", "wrong-result", "timeout", "memory"]
LIMITS = frozenset({"timeout", "memory"})
NEEDS_CARD = "needs-the-card"
"""The rule by which a run is `not-applicable` after all that it built for CUDA has compiled."""
OF_MODEL = "model"
"""The rule that judges a model by how far its check got."""
KERNELS_NOT_RUN = "With no GPU, CUDA kernels were compiled and not run"


class Verdict(str, Enum):
    REPRODUCED = "reproduced"
    PASSED = "passed"
    OTHER_FAILURE = "other-failure"
    NOT_APPLICABLE = "not-applicable"
    ERROR = "error"
    UNCHECKED = "unchecked"
    """It is about a wrong result, it ran to its end, and nothing could tell right from wrong."""

    @property
    def conclusive(self) -> bool:
        """Whether it says anything about the bug."""
        return self in (Verdict.REPRODUCED, Verdict.PASSED)


class Category(Enum):
    """Why a verdict was given, where the next step depends on it."""

    DISK_FULL = auto()
    SET_UP = auto()
    """The install or the device failed before the script could start."""
    KILLED = auto()
    """Something outside ended the script."""
    ANOTHER_BUG = auto()
    """TVM failed, but not as the signature or the reference says."""
    BAD_INPUT = auto()
    """The model's files or flags are at fault, so there is nothing to judge."""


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
    deliberate: bool = False
    """Whether it comes from a `raise` or an `assert` of the script's."""
    tripped: bool = False
    """Whether an operation failed in Python code that has no `raise` or `assert` for it."""

    @property
    def line(self) -> int | None:
        """The script's line that was running."""
        return next((each.line for each in reversed(self.stack) if each.origin == "script"), None)

    @property
    def opening(self) -> str:
        """Enough of its message to find it in a log."""
        return self.message.strip().partition("\n")[0][:30]

    def chain(self) -> list[Raised]:
        return [self, *(self.cause.chain() if self.cause else ())]


@dataclass(frozen=True)
class Caught:
    """An exception that did not end the script."""

    raised: Raised
    fate: Literal["thread", "child", "handled", "ignored", "retried", "expected"]
    """It killed a thread or a child process; or the script's handler acts on it, does nothing,
    tries another way, or awaits it."""
    foreseen: bool = False
    """Whether the handler names its class, and not one that any of TVM's errors has."""


@dataclass(frozen=True)
class Comparison:
    """One result of TVM's VM, beside a reference's for the same inputs."""

    difference: Literal["unknown", "none", "values", "shapes"] | Slight
    reference: str = ""
    got: str = ""
    wanted: str = ""


@dataclass(frozen=True)
class Refusal:
    """A write that the guard could neither make private nor allow."""

    path: str
    writable: str
    """What to give `--writable`. Empty on a cluster's worker."""
    read_later: bool = False


@dataclass(frozen=True)
class Writes:
    """What the guard saw of them."""

    refused: tuple[Refusal, ...] = ()
    replaced: tuple[str, ...] = ()
    """Real files of which it wrote a version of its own."""
    large: str = ""
    """Where it wrote a lot, which no later run will see."""
    guarded: bool = True


@dataclass(frozen=True)
class Launch:
    """A call of a CUDA kernel, as a build's host code has it."""

    kernel: str
    sizes: dict[str, int | None]
    """Of each axis, such as `blockIdx.y`, and of `shared` memory. None where it is not known."""
    arch: str = ""
    line: int = 0
    """The script's, which built it."""


@dataclass(frozen=True)
class Kernels:
    """What became of a run's builds for CUDA, where there was no card."""

    arch: str = ""
    compiled_for: str = ""
    compiler: str = ""
    """Empty unless it was given a kernel."""
    compiled: int = 0
    lack: str = ""
    """Why some could not be given to a compiler."""
    launches: tuple[Launch, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What every answer says of them, once the compiler has been given one."""
        nearest = f", the oldest that it knows, in place of {self.arch}"
        arch = self.compiled_for + nearest * (self.compiled_for != self.arch)
        return (f"{KERNELS_NOT_RUN} ({self.compiler}, for {arch}).",) * bool(self.compiler)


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
    advice: str = ""
    """What to do about what is `unavailable`."""
    raised: Raised | None = None
    device: dict[str, str] = field(default_factory=dict)
    files_read: tuple[str, ...] = ()
    fault_stack: tuple[StackFrame, ...] = ()
    """The Python frames that were running at a signal or a limit, outermost first."""
    caught: tuple[Caught, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    unread_results: bool = False
    """Whether the VM returned something that is not among `comparisons`."""
    child_signals: tuple[int, ...] = ()
    """Those that ended processes which the script waited for."""
    gave_up_at: int = 0
    """The line of a guard at which it left quietly, for want of a device, a package or a file."""
    model_replies: tuple[dict[str, Any], ...] = ()
    """`of_model.py` reads them, so that a plain run imports nothing of models."""
    progress: tuple[float, float] | None = None
    """Seconds into the run when TVM was given a model, and was last seen to get further with it."""
    stopped: tuple[str, str] | None = None
    """The sandbox's limit that it met, in words, and the setting that raises it."""
    writes: Writes = Writes()
    kernels: Kernels | None = None
    wants_nvrtc: bool = False
    """Whether it stopped at a build for CUDA, to be run again with a compiler."""

    def error_behind(self, failure: Failure) -> Raised | None:
        """The exception that the failure describes, whether it ended the script or was caught."""
        caught = (each.raised for each in self.caught)
        ending = None if self.limit or self.returncode < 0 else self.raised
        for each in (ending, *caught):
            if each and each.line == failure.line and failure.message.startswith(each.type):
                return each
        return ending

    def errors(self) -> list[Raised]:
        """Caught or not, with their causes."""
        seen = (self.raised, *(each.raised for each in self.caught))
        return [error for each in seen if each for error in each.chain()]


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
    functions: tuple[str, ...] = ()
    """TVM's Python functions, innermost first."""
    kernel_line: str = ""
    """The line of a CUDA kernel that its compiler refused."""
    without_card: bool = False
    """Whether it is of a build for CUDA, on a machine with no GPU."""
    foreseen: bool = False
    """Whether it was read off what was built, and is what a GPU would raise."""

    @property
    def is_before_card(self) -> bool:
        """Whether a run of the same script that gets as far as `NEEDS_CARD` is free of it.

        With no card, a script can fail only before it first needs one.
        """
        return self.without_card and not self.foreseen

    @property
    def is_limit(self) -> bool:
        return self.kind in LIMITS


def got_past(rule: str, *bugs: Failure | None) -> bool:
    """Whether a run that `rule` judged counts as a pass, given how its script fails elsewhere."""
    return rule == NEEDS_CARD and any(bug and bug.is_before_card for bug in bugs)


@dataclass(frozen=True)
class Blame:
    """Whose fault a failure is, as the verdict that it gets where no bug is described."""

    verdict: Verdict
    reason: str = ""
    may_be_the_bug: bool = False
    """Whether a signature that spells the message out overrules it."""
    rule: str = ""

    @property
    def is_tvms(self) -> bool:
        return self.verdict is Verdict.REPRODUCED


@dataclass(frozen=True)
class Judgement(HasReason):
    verdict: Verdict
    reason: str
    failure: Failure | None = None
    category: Category | None = None
    hint: str = ""
    """The next step after an `error` or `unchecked`."""
    warnings: tuple[str, ...] = ()
    rule: str = ""
    """The name of the rule that gave it, after those of the rules that led there."""

    advice: str = ""
    """The end of `reason`, where that is about tvmrepro's flags and so is not for a draft."""

    @classmethod
    def not_applicable(cls, cause: str, advice: str = "", rule: str = "") -> Judgement:
        reason = f"{cause}; {advice}" if advice else cause
        return cls(Verdict.NOT_APPLICABLE, reason, rule=rule, advice=advice)

    @property
    def text(self) -> str:
        return with_hint(self.reason, self.hint)


@dataclass(frozen=True)
class Sign:
    """One piece of evidence about a result."""

    wrong: bool
    text: str

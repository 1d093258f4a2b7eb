"""Whether two failures are one bug. A false match is a wrong blame, so doubt means no."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from tvmrepro.verdict import messages
from tvmrepro.verdict.messages import nameless, same_headline, same_words
from tvmrepro.verdict.model import LIMITS, Failure, Kind, Raised

COMPARED_FRAMES = 6
TOP_FRAMES = 2
_INLINED_FRAMES = 4
_ENTRY = r"__call__|\w*pipeline|_?build\w*|compile|_vm\w+|invoke_\w+|set_input"


class Strictness(Enum):
    """What lies between two failures, and so how far they may differ and still be one bug."""

    IDENTICAL = auto()
    """Nothing that could matter: every digit of the message stays."""
    ONE_BUILD = auto()
    """An edit to the script. One build has no excuse for other frames or words."""
    SUBGRAPH = auto()
    """The second is of some of the first's model, on one build."""
    ONE_PLACE = auto()
    """Each quotes the names of its own model, so only where it failed counts."""
    ONE_SCRIPT = auto()
    """The TVM alone. Both must stop on one line, and there the message may be reworded."""
    REWRITTEN = auto()
    """The TVM, and a rewriting of the script that keeps its statements and moves its lines."""
    AS_TEST = auto()
    """The same, where the second is a test, which asserts where the first printed or exited."""
    VARIANT = auto()
    """The TVM, and any edit to the script."""
    ONE_SUSPECT = auto()
    """They are of two scripts, for which one pass, operator or commit is blamed."""
    UNRELATED = auto()
    """They are of two scripts, of which no more is known."""


class Fingerprint(NamedTuple):
    """All that is compared of a failure."""

    kind: Kind
    signal: str | None
    exception: str | None
    message: str
    detail: str
    frames: tuple[str, ...]
    functions: tuple[str, ...]
    line: int | None
    statement: str
    site: tuple[object, ...] = ()
    """The exception and the last lines of TVM that ran. No record keeps these."""
    difference: str = ""
    """What a model's check found wrong, such as `shape` or `values`. Nor is this kept."""

    @classmethod
    def of(
        cls, failure: Failure, raised: Raised | None = None, difference: str = ""
    ) -> Fingerprint:
        stack = raised.stack if raised else ()
        lines = [(each.file, each.line) for each in stack if each.origin in ("tvm", "native")]
        site = (raised.type, *lines[-COMPARED_FRAMES:]) if raised and lines else ()
        return cls._make((*(getattr(failure, name) for name in cls._fields[:-2]), site, difference))

    def matches(self, other: Fingerprint, strictness: Strictness) -> bool:
        return _RULES[strictness](self, other)

    @property
    def compares_ir(self) -> bool:
        """Whether it is the script's own comparison of two modules."""
        return self.functions == ("assert_structural_equal",)

    @property
    def callers(self) -> list[str]:
        """TVM's Python functions, without those that any script goes through."""
        return [name for name in self.functions if not re.fullmatch(_ENTRY, name)]

    @property
    def operator(self) -> list[str]:
        """The first that its message names, if any."""
        printed = re.findall(r"""(?:\bOp\((?!\w+=)|\bname=")([\w.]+)""", self.detail)
        return printed[:1] or messages.operators_in(self.detail)[:1]

    @property
    def mismatch(self) -> list[str]:
        """How a result is wrong. Wrong values that become a wrong shape may be another bug."""
        if self.difference or self.kind != "wrong-result":
            return [self.difference]
        # NumPy's headline is the same for a mismatch of shapes as for one of values.
        return re.findall(r"\b(shapes|dtypes)\b", self.detail)[:1]

    @property
    def filing_key(self) -> tuple[object, ...]:
        """What makes two drafts one report. It names ledger files, so it can never change."""
        return self.kind, self.signal, self.exception, self.frames[:1]


def same_failure(first: Failure, second: Failure, strictness: Strictness) -> bool:
    return Fingerprint.of(first).matches(Fingerprint.of(second), strictness)


def failed_alike(first: Failure | None, second: Failure | None) -> bool:
    """Of two runs of one script. None is a run that did not fail."""
    if first is None or second is None:
        return False
    return first == second or same_failure(first, second, Strictness.ONE_SCRIPT)


def thrower_of(first: Fingerprint, second: Fingerprint) -> str:
    """The innermost function of two stacks that agree. Empty unless both show one."""
    shown = (
        *min(first.frames, second.frames, key=len),
        *min(first.callers, second.callers, key=len),
    )
    return shown[0] if shown else ""


def _identical(first: Fingerprint, second: Fingerprint) -> bool:
    return (first.kind, first.detail) == (second.kind, second.detail)


def _without_variables(failure: Fingerprint) -> Fingerprint:
    """TVM names things after a module's variables: `gv30_red` is `x_red` in a smaller one."""
    unnumbered = re.sub(r"\b([gl]v|alloc|storage)\d+", r"\1", failure.message)
    return failure._replace(message=re.sub(r"\b(?:[gl]v|[a-z]\d*)_", "v_", unnumbered))


def _one_build(first: Fingerprint, second: Fingerprint) -> bool:
    first, second = _without_variables(first), _without_variables(second)
    if not _variant(first, second):
        return False
    if first.kind == "wrong-result":
        return first.mismatch == second.mismatch
    worded = first.exception == second.exception and same_words(first.message, second.message)
    placed = first.frames[:TOP_FRAMES] == second.frames[:TOP_FRAMES]
    return placed and (worded or first.kind != "exception")


def _subgraph(whole: Fingerprint, part: Fingerprint) -> bool:
    # The message may quote variables, whose names a subgraph does not keep.
    if whole.site and whole.site == part.site:
        return True
    # A wrong shape in the part can be wrong values in the whole.
    if "wrong-result" in (whole.kind, part.kind) or whole.kind in LIMITS:
        return _variant(whole, part)
    # A script may quote TVM's error in one of its own.
    quoted = part.kind == "exception" and part.detail and part.detail in whole.detail
    return bool(quoted) or _one_build(whole, part)


def _one_place(first: Fingerprint, second: Fingerprint) -> bool:
    return first.filing_key == second.filing_key and first.functions[:1] == second.functions[:1]


def _one_script(first: Fingerprint, second: Fingerprint) -> bool:
    if not (first.line and second.line):
        return _variant(first, second)
    # `sandbox = true` in its header moves a script down by a line, and leaves it the same.
    near = abs(first.line - second.line) <= _same_statement(first, second)
    return near and _variant(first, second, on_one_line=True)


def _rewritten(first: Fingerprint, second: Fingerprint) -> bool:
    return _variant(first, second, on_one_line=bool(first.line) and _same_statement(first, second))


def _as_test(script: Fingerprint, test: Fingerprint) -> bool:
    printed = script.exception in (None, "SystemExit")
    asserted = test.exception == "AssertionError" and script.kind in ("wrong-result", "exception")
    return (printed and asserted) or _rewritten(script, test)


def _variant(first: Fingerprint, second: Fingerprint, *, on_one_line: bool = False) -> bool:
    if {first.kind, second.kind} <= LIMITS:
        return True
    if (first.kind, first.signal) != (second.kind, second.signal):
        return False
    # Where two modules first differ depends on the version.
    if first.kind == "wrong-result" or (first.compares_ir and second.compares_ir and first.line):
        return True
    if first.kind != "signal":
        if messages.other_operator(first.detail, second.detail):
            return False
        return _same_error(first, second) or (on_one_line and _reworded(first, second))
    if first.frames and second.frames:
        return _near_tops(first, second)
    return same_words(first.detail, second.detail) and (
        on_one_line or first.frames == second.frames
    )


def _two_scripts(first: Fingerprint, second: Fingerprint, *, blamed: bool) -> bool:
    """Less will do where the blame tells the same story."""
    if (first.kind, first.signal) != (second.kind, second.signal):
        return False
    if not _agree(first.frames, second.frames, TOP_FRAMES if blamed else COMPARED_FRAMES):
        return False
    if first.kind == "signal" and first.frames and second.frames:
        return same_headline(nameless(first.detail), nameless(second.detail))
    return first.kind == "exception" and _two_scripts_error(first, second, blamed=blamed)


def _two_scripts_error(first: Fingerprint, second: Fingerprint, *, blamed: bool) -> bool:
    # Every script that compares IR fails in the same helper, whatever made the difference.
    if (first.compares_ir or second.compares_ir) and not blamed:
        return False
    called_alike = _agree(first.callers, second.callers, TOP_FRAMES if blamed else None)
    if not called_alike or first.operator != second.operator:
        return False
    one, other = (each._replace(message=nameless(each.message)) for each in (first, second))
    if same_headline(one.message, other.message) and _variant(one, other):
        return True
    said = (each.detail or each.message for each in (first, second))
    return blamed and bool(thrower_of(first, second)) and messages.alike(*said)


_RULES: dict[Strictness, Callable[[Fingerprint, Fingerprint], bool]] = {
    Strictness.IDENTICAL: _identical,
    Strictness.ONE_BUILD: _one_build,
    Strictness.SUBGRAPH: _subgraph,
    Strictness.ONE_PLACE: _one_place,
    Strictness.ONE_SCRIPT: _one_script,
    Strictness.REWRITTEN: _rewritten,
    Strictness.AS_TEST: _as_test,
    Strictness.VARIANT: _variant,
    Strictness.ONE_SUSPECT: partial(_two_scripts, blamed=True),
    Strictness.UNRELATED: partial(_two_scripts, blamed=False),
}


def _same_error(first: Fingerprint, second: Fingerprint) -> bool:
    words, others = (set(messages.every_word(each.message)) for each in (first, second))
    same_class = first.exception == second.exception
    if same_words(first.message, second.message):
        return same_class or "Check" in words  # TVM has raised one check as several classes.
    shared = len(words & others) / len(words | others)
    return same_class and _near_tops(first, second) and shared >= messages.ALIKE


def _reworded(first: Fingerprint, second: Fingerprint) -> bool:
    """One function throws both, and they have more in common than small words.

    Both stopped on one line of one script. A report's quotation has no such proof, and so
    `Signature.matches_reworded` asks for more.
    """
    if not (first.frames and second.frames and first.exception == second.exception):
        return False
    words, others = (
        {word for word in messages.words_of(each.message.partition(": ")[2]) if len(word) > 3}
        for each in (first, second)
    )
    shared = len(words & others)
    enough = shared >= 2 and shared >= 0.3 * min(len(words), len(others))
    return enough and _agree(first.frames, second.frames, 1)


def _same_statement(first: Fingerprint, second: Fingerprint) -> bool:
    return bool(first.statement) and first.statement == second.statement


def _near_tops(first: Fingerprint, second: Fingerprint) -> bool:
    """Builds differ in what they inline, so the top frame may sit a little lower in the other."""
    pairs = ((first.frames, second.frames), (second.frames, first.frames))
    return any(one and one[0] in other[:_INLINED_FRAMES] for one, other in pairs)


def _agree(first: Sequence[str], second: Sequence[str], depth: int | None) -> bool:
    """As far as both go: builds and debuggers show more or less of a stack."""
    return all(map(messages.same_function, first[:depth], second[:depth]))

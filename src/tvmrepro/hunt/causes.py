"""What a failure comes of, and when two come of one thing. It does no I/O.

A second entry for one cause costs a maintainer's time. Two causes in one entry cost only a delay,
since the first hunt after a fix finds the other. So here, unlike for reports, doubt means yes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tvmrepro.guest.models.reply import Trait
from tvmrepro.triage.result import KINDS
from tvmrepro.verdict.model import Kind

_OPTIONS = ("attribute", "input", "broadcast")
"""The traits that ask more of an operator's usual code. The others send it down another path."""
_BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "PRelu", "Min", "Max", "Sum", "Mean", "Where"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
}
_SHARED_BY_KIN = 3
"""Attributes. Pools and convolutions have more in common, and strangers a `mode` or an `axis`."""


@dataclass(frozen=True)
class Cause:
    operator: str
    """Where it shows. Empty for a chain, until the node is known."""
    kind: Kind
    at_run_time: bool = False
    site: str = ""
    """The line of TVM that raised, or the function that crashed."""
    words: str = ""
    """Its message, without the model's names and numbers; or what is wrong with its result."""
    callee: str = ""
    """The Relax operator that the message complains of."""
    needs: tuple[Trait, ...] = ()
    """Without any one of these it does not fail so. At first sight, all that the model has."""
    signature: tuple[str, ...] = ()
    """The operator's count of inputs, and then its attributes."""
    chain: tuple[str, ...] = ()
    """The operators that must come before it."""
    lost_at: tuple[str, ...] = ()
    """Those of them at which TVM lost a size or a shape."""
    of_shape_value: bool = False
    """Whether it is given what TVM holds as a shape or a number, and not as a tensor."""
    regressed: bool = False
    """Whether it passes on an older TVM."""

    @property
    def is_wrong(self) -> bool:
        return self.kind == "wrong-result"

    @property
    def urgency(self) -> tuple[bool, int]:
        """Lower is more urgent."""
        return not self.regressed, KINDS.index(self.kind)

    @property
    def conditions(self) -> set[Trait]:
        return {each for each in self.needs if each.kind not in _OPTIONS}

    @property
    def paths(self) -> set[str]:
        kinds = {each.kind for each in self.conditions}
        # TVM's frontend takes an input's length of 0 for a symbolic one.
        as_symbolic = "empty" in kinds and "constant" not in kinds and not self.at_run_time
        return kinds | {"symbolic"} if self.lost_at or as_symbolic else kinds

    @property
    def losses(self) -> set[str]:
        """`lost_at`, with one name for the operators that share their inference of a shape."""
        alone = not (self.chain or self.at_run_time) and "symbolic" in self.paths
        return _as_losses({self.operator} & _BROADCASTING if alone else self.lost_at)

    @property
    def attributes(self) -> set[str]:
        return {each.name for each in self.needs if each.kind == "attribute"}


def _as_losses(operators: Iterable[str]) -> set[str]:
    return {"broadcasting" if each in _BROADCASTING else each for each in operators}


def explains(known: Cause, sight: Cause) -> bool:
    """Whether a failure need not be looked into, as it has all that a known one needs."""
    if (known.kind, known.regressed) != (sight.kind, sight.regressed):
        return False
    if known.chain and not sight.chain:
        return False
    if known.is_wrong:
        alike = known.operator == sight.operator
    else:
        alike = (known.site, known.words) == (sight.site, sight.words)
    offered = {_general(each) for each in sight.needs}
    return alike and bool(sight.chain or offered.issuperset(map(_general, known.needs)))


def _general(trait: Trait) -> Trait:
    return Trait("type") if trait.kind == "type" else trait


def same_cause(first: Cause, second: Cause) -> bool:
    """Of two that have been isolated."""
    return any(rule(first, second) or rule(second, first) for rule in _RULES)


def _one_place(first: Cause, second: Cause) -> bool:
    """One check can catch many faults, so it must be of one call, or be reached by one path."""
    if first.is_wrong or (first.kind, first.regressed) != (second.kind, second.regressed):
        return False
    one_line = first.site and first.site == second.site and not (first.lost_at or second.lost_at)
    alike = bool(one_line) or first.words == second.words
    one_call = (first.callee or first.operator) == (second.callee or second.operator)
    return (one_call and first.words == second.words) or (alike and _one_path(first, second))


def _one_path(first: Cause, second: Cause) -> bool:
    shared = first.paths == second.paths or bool(first.paths & second.paths)
    return shared and first.of_shape_value == second.of_shape_value


def _one_loss(first: Cause, second: Cause) -> bool:
    """A lost size makes every later operator fail, each in its own words."""
    untraced = not (second.lost_at or second.of_shape_value or second.is_wrong)
    # One change can make a size unknown, and so a later operator lose a whole shape.
    passed = _as_losses(second.chain if untraced or second.regressed else ())
    if first.regressed != second.regressed:  # Then only a loss that was seen will do.
        return not set(first.lost_at).isdisjoint(second.lost_at)
    return bool(first.losses & (second.losses | passed))


def _one_kind_of_value(first: Cause, second: Cause) -> bool:
    """Many converters take only tensors. That one used to take more is news of its own."""
    both = first.of_shape_value and second.of_shape_value
    errors = first.kind == second.kind == "exception"
    return both and errors and not (first.regressed or second.regressed)


def _one_operator(first: Cause, second: Cause) -> bool:
    if first.operator != second.operator or first.lost_at or second.lost_at:
        return False
    if first.attributes & second.attributes:
        return True
    # A wrong shape may be caught at run time.
    if first.is_wrong != second.is_wrong and not (first.at_run_time and second.at_run_time):
        return False
    if first.chain or second.chain:  # What it needs is in the other nodes.
        return first.is_wrong
    return not first.needs or _one_path(first, second)


def _kindred_operators(first: Cause, second: Cause) -> bool:
    """Their converters share code, or are copies of each other."""
    shared = set(first.signature[1:]) & set(second.signature[1:])
    kin = first.signature == second.signature or len(shared) >= _SHARED_BY_KIN
    if not (kin and first.kind == second.kind):
        return False
    if first.attributes & second.attributes:
        return True
    if first.is_wrong:
        return first.words == second.words and bool(first.paths & second.paths)
    # An error says where it is from, so it takes more: operators with no attributes are too many.
    return bool(shared) and first.conditions == second.conditions and not first.chain


def _any_operator(first: Cause, second: Cause) -> bool:
    """No one converter decides about an empty loop, a size with no name, fusion or a type."""
    shared = first.paths & second.paths
    fused = "pipeline" in shared and bool(first.chain and second.chain)
    empty = "empty" in shared and first.kind != "exception"
    widened = first.words == second.words == "type" and first.conditions & second.conditions
    return "unnamed" in shared or (first.kind == second.kind and bool(fused or empty or widened))


_RULES = (
    _one_place,
    _one_loss,
    _one_kind_of_value,
    _one_operator,
    _kindred_operators,
    _any_operator,
)

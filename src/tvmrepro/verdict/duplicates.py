"""Whether two scripts show one bug, by how they fail and by what is blamed for each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tvmrepro.verdict import messages
from tvmrepro.verdict.fingerprint import (
    COMPARED_FRAMES,
    TOP_FRAMES,
    Fingerprint,
    Strictness,
    same_failure,
    thrower_of,
)
from tvmrepro.verdict.launches import limits_broken_by
from tvmrepro.verdict.model import Failure

_TELLING_FRAMES = 3
# With these two, an item costs a bounded number of comparisons however many share its keys.
_CANDIDATES = 24
_WITNESSES = 4
_SHORT_COMMIT = 7
_MACHINERY = re.compile(
    r"::(?:vm|relax_vm|ffi)::|VirtualMachine|GraphExecutor|ThreadPool|::RPC\w*(?:Endpoint|Session)"
    r"|::(?:\w*Pass|Sequential)(?:Node)?::|::(?:Object\w*|Downcast|Array|Map)\b"
    r"|::(?:Expr|Stmt|Mixed)\w*(?:Functor|Visitor|Mutator)\w*::"
)
_CONVERTER = re.compile(r"_impl_v\d+")
_ANY_KERNEL = re.compile(r"(?:__tvm_ffi_)?_*(?:\w*main|\w*func|kernel|f|before)?_*(?:compute_)?")
_LAUNCHED = re.compile(r"func_name=(\w+)_kernel")
_ANY_LAUNCH = "a launch past a limit"
_LIBC = re.compile(r"_|mem|str|malloc|c?free|abort|raise|pthread|Py")
_PYTHONS_OWN = re.compile(r"(?:Assertion|Attribute|Index|Key|Name|Type|UnboundLocal|ZeroDiv)\w*")


@dataclass(frozen=True)
class Clues:
    """What is known of one bug. Leave out what is not."""

    failure: Failure | None = None
    """With a debugger's frames, where it printed none."""
    diagnosed: bool = False
    """Whether its passes were watched, so that naming none says something."""
    culprit: str | None = None
    suspects: tuple[str, ...] = ()
    complaint: str = ""
    """What TVM's checker says of the IR that the culprit made."""
    operator: str | None = None
    """The type of the model's node at which TVM first goes wrong."""
    fix: str | None = None
    """The id of the commit that fixed it."""
    fails_on: tuple[str, ...] = ()
    passes_on: tuple[str, ...] = ()
    script: str = ""
    """A key that only the very same case has."""
    use: tuple[str, ...] = ()
    """What is wrong with its result, and its attributes' names: an operator has many bugs."""
    rule: str | None = None
    """The dlight rule that it fails in, or goes away without."""

    @property
    def passes(self) -> tuple[str, ...]:
        return (self.culprit, *self.suspects) if self.culprit else self.suspects


def shared_evidence(first: Clues, second: Clues) -> tuple[str, ...]:
    """The evidence that they are one bug, each a phrase such as `the pass FuseOps`; or none."""
    if at_odds(first, second):
        return ()
    blamed = _blamed(first, second)
    one_script = first.script and first.script == second.script
    if first.failure is None or second.failure is None:
        return ("the script", *blamed) if one_script else ()
    if one_script and same_failure(first.failure, second.failure, Strictness.VARIANT):
        return ("the script", *blamed)
    watched = first.diagnosed and second.diagnosed
    if symptom := _symptom(first.failure, second.failure, blamed=bool(blamed), watched=watched):
        return (*symptom, *blamed)
    if _same_fault_in_ir(first, second):
        return (*blamed, "the fault in its IR")
    # A commit can fix several bugs, and so can a pass hold them, but seldom both.
    fixed_together = first.fix and second.fix and len(blamed) > 1
    return blamed if fixed_together or _pinned_alike(first, second) else ()


def resemblance(first: Clues, second: Clues) -> tuple[str, ...]:
    """Too little to call them one bug, and enough to say that they may be; or nothing."""
    shared = [key for key in crash_keys(first) if key in crash_keys(second)]
    if not shared or _shown_apart(first, second):
        return ()
    assert first.failure is not None
    within = _shared_rule(first, second) or f"the pass {first.culprit}"
    places = {"frame": "".join(first.failure.frames[:1]), "pass": within}
    (signal, kind, _), *others = shared
    return (f"the {signal} in {places[kind]}", *(places[each] for _, each, _ in others))


def crash_keys(clues: Clues) -> list[tuple[str, str, str]]:
    """Its signal with its top frame, and with its guilty pass. Those that resemble it share one."""
    failure = clues.failure
    if failure is None or failure.kind != "signal" or not failure.signal:
        return []
    top = messages.modern("".join(failure.frames[:1]))
    telling = (
        is_a_place(top) if "::" in top else not (_ANY_KERNEL.fullmatch(top) or _LIBC.match(top))
    )
    names = {"frame": "::".join(top.split("::")[-2:]) * telling, "pass": clues.culprit}
    return [(failure.signal, kind, name) for kind, name in names.items() if name]


def at_odds(first: Clues, second: Clues) -> bool:
    """Whether something speaks for two bugs, however alike they fail."""
    if _shown_apart(first, second):
        return True
    for some, others in ((first.passes, second.passes), (first.suspects, second.suspects)):
        if some and others and set(some).isdisjoint(others):
            return True
    return any(
        one.culprit and other.diagnosed and one.culprit not in other.passes
        for one, other in ((first, second), (second, first))
    )


def _shown_apart(first: Clues, second: Clues) -> bool:
    if first.fix and second.fix and not _same_commit(first.fix, second.fix):
        return True
    if first.operator and second.operator and first.operator != second.operator:
        return True
    if first.culprit and second.culprit and first.culprit != second.culprit:
        return True
    if first.rule and second.rule and first.rule != second.rule:
        return True
    return any(
        not set(one.fails_on).isdisjoint(other.passes_on)
        for one, other in ((first, second), (second, first))
    )


def _same_commit(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


def _blamed(first: Clues, second: Clues) -> tuple[str, ...]:
    """What both point at, given that they are not at odds."""
    passes = [f"the pass {name}" for name in first.passes if name in second.passes]
    found = [each for each in (_shared_rule(first, second), *passes) if each][:1]
    if first.operator and second.operator:
        found.append(f"the operator {first.operator}")
    if first.fix and second.fix:
        found.append(f"the fix {first.fix[:10]}")
    return tuple(found)


def _shared_rule(first: Clues, second: Clues) -> str:
    """A rule says more than a pass, and stands in its place."""
    return f"the dlight rule {first.rule}" if first.rule and second.rule else ""


def _symptom(first: Failure, second: Failure, *, blamed: bool, watched: bool) -> tuple[str, ...]:
    """What both failures show, if it also singles them out from other bugs."""
    launches = _refused_launch(first), _refused_launch(second)
    if any(launches):
        return (launches[0],) if launches[0] == launches[1] and launches[0] != _ANY_LAUNCH else ()
    one, other = Fingerprint.of(first), Fingerprint.of(second)
    if not one.matches(other, Strictness.ONE_SUSPECT if blamed else Strictness.UNRELATED):
        return ()
    if first.kind == "exception":
        thrower = thrower_of(one, other)
        telling = blamed or _is_telling_error(one, other, watched=watched)
        return (f"the error in {thrower}" if thrower else "the error",) if telling else ()
    top = first.frames[0]
    # A kernel divides by zero on its own account, but is handed its bad pointers.
    own_fault = first.signal == "SIGFPE" and not _ANY_KERNEL.fullmatch(top)
    shared = first.frames[: min(len(second.frames), TOP_FRAMES if blamed else COMPARED_FRAMES)]
    telling = any(map(is_a_place, shared)) if "::" in top else own_fault
    return (f"the {first.signal} in {top}",) if telling else ()


def _refused_launch(failure: Failure) -> str:
    """Every such error has the same words and stack, so only its kernel and its limit tell."""
    limits = sorted(limits_broken_by(failure.detail))
    if not limits:
        return ""
    kernel = _LAUNCHED.search(failure.detail)
    if kernel is None or _ANY_KERNEL.fullmatch(kernel[1]):
        return _ANY_LAUNCH
    return f"a launch of {kernel[1]} past the limit on {' and '.join(limits)}"


def is_a_place(frame: str) -> bool:
    """Not a kernel, nor machinery that unrelated bugs all pass through, such as the VM's."""
    return "::" in frame and not _MACHINERY.search(frame)


def _is_telling_error(first: Fingerprint, second: Fingerprint, *, watched: bool) -> bool:
    # Every converter of a frontend has one name, so the stack does not say whose error it is.
    converter = any(map(_CONVERTER.fullmatch, first.callers + second.callers))
    if frames := min(first.frames, second.frames, key=len):
        long = messages.is_distinctive(messages.nameless(first.detail or first.message))
        placed = any(map(is_a_place, frames[:COMPARED_FRAMES])) and not converter
        return placed and (long or watched or len(frames) >= _TELLING_FRAMES)
    anonymous = converter and _PYTHONS_OWN.fullmatch(first.exception or "")
    return bool(thrower_of(first, second)) and not anonymous


def _same_fault_in_ir(first: Clues, second: Clues) -> bool:
    """One script may check the IR where another goes on to crash on it."""
    if not (first.culprit and second.culprit and first.complaint and second.complaint):
        return False
    # Many a bug of one pass leaves some variable undefined.
    telling = messages.is_distinctive(first.complaint)
    return telling and messages.alike(first.complaint, second.complaint)


def _pinned_alike(first: Clues, second: Clues) -> bool:
    """For failures that have no words or place of their own, the blame must say it all."""
    assert first.failure and second.failure
    kind = first.failure.kind
    strictness = Strictness.ONE_BUILD if kind == "wrong-result" else Strictness.VARIANT
    if kind == "exception" or not same_failure(first.failure, second.failure, strictness):
        return False
    if (first.fix and second.fix) or (
        first.operator and second.operator and first.use == second.use
    ):
        return True
    # Many bugs go away without memory planning or fusion, so a shared suspect is not enough.
    died_in_it = bool(first.culprit and second.culprit) and kind != "wrong-result"
    return died_in_it and first.suspects == second.suspects


@dataclass
class _Group:
    members: list[int] = field(default_factory=list)
    witnesses: list[Clues] = field(default_factory=list)
    facts: set[Clues] = field(default_factory=set)
    """What `at_odds` reads of its members, which few of them differ in."""

    def admits(self, clues: Clues) -> bool:
        return not self.contradicts(clues) and any(
            shared_evidence(x, clues) for x in self.witnesses
        )

    def contradicts(self, clues: Clues) -> bool:
        return any(at_odds(each, clues) for each in self.facts)

    def add(self, index: int, clues: Clues) -> None:
        self.members.append(index)
        self.facts.add(replace(clues, failure=None, complaint="", script=""))
        if len(self.witnesses) < _WITNESSES:
            self.witnesses.append(clues)


def group(many: Sequence[Clues]) -> list[list[int]]:
    """The indexes of each bug's reports, in order. One that could be either of two stays alone."""
    groups: list[_Group] = []
    by_key: dict[Hashable, dict[int, None]] = defaultdict(dict)
    # Those that say most go first, or a vague report would join two bugs together.
    for index in sorted(range(len(many)), key=lambda each: -_weight(many[each])):
        clues = many[index]
        keys = list(_keys(clues))
        near = dict.fromkeys(number for key in keys for number in by_key[key])
        fitting = [number for number in near if groups[number].admits(clues)]
        rivals = (facts for number in fitting[1:] for facts in groups[number].facts)
        if not fitting or any(map(groups[fitting[0]].contradicts, rivals)):
            fitting = [len(groups)]
            groups.append(_Group())
        groups[fitting[0]].add(index, clues)
        for key in keys:
            if len(by_key[key]) < _CANDIDATES:
                by_key[key][fitting[0]] = None
    return sorted(sorted(each.members) for each in groups)


def resembling(many: Sequence[Clues]) -> list[dict[int, tuple[str, ...]]]:
    """For each, the indexes of the first few others that it resembles, and in what."""
    by_key: dict[Hashable, list[int]] = defaultdict(list)
    for index, clues in enumerate(many):
        for key in crash_keys(clues):
            by_key[key].append(index)

    def like(index: int, clues: Clues) -> dict[int, tuple[str, ...]]:
        near = (n for key in crash_keys(clues) for n in by_key[key][:_CANDIDATES] if n != index)
        return {n: shared for n in near if (shared := resemblance(clues, many[n]))}

    return [like(index, clues) for index, clues in enumerate(many)]


def _weight(clues: Clues) -> int:
    told = (clues.fix, clues.culprit, clues.rule, clues.operator, clues.diagnosed, clues.passes_on)
    return sum(map(bool, told))


def _keys(clues: Clues) -> Iterator[Hashable]:
    """Duplicates share at least one. The narrowest come first."""
    failure = clues.failure
    if clues.script:
        yield "script", clues.script
    if clues.fix:
        yield "fix", clues.fix[:_SHORT_COMMIT]
    if failure is None:
        return
    words = tuple(messages.words_of(messages.nameless(failure.message).partition(": ")[2]))
    place = messages.modern(next(iter(failure.frames), "")).rpartition("::")[2]
    if failure.kind == "exception":
        yield "whole", words, place, clues.culprit, clues.rule, clues.operator
        yield "words", words
    if launch := _refused_launch(failure):
        yield "launch", launch
    if place:
        yield "place", place
    if clues.operator:
        yield "operator", clues.operator
    for name in clues.passes:
        yield "pass", name

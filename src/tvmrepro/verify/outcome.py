"""What runs before and after a change say about it. It does no I/O.

A wheel is older or newer than the tree that the change was made for, so a failure there may be
the wheel's. It counts against the change only on a TVM that has all that the change rests on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tvmrepro.errors import HasReason
from tvmrepro.repeats import NONE, Policy, Tally
from tvmrepro.verdict.messages import same_headline
from tvmrepro.verdict.model import Verdict
from tvmrepro.verdict.patch_fit import missing_name

Answer = Literal["fixes", "does-not-fix", "breaks", "not-failing", "undecided"]
Effect = Literal["fixed", "broken", "still fails", "passes anyway", "unknown"]
Way = Literal["applied", "reverted", "transplanted", "built"]
"""`transplanted` is applied, after the wheel was given the folders of the commit's parent."""

_NOT_RUN = (Verdict.ERROR, Verdict.UNCHECKED)


@dataclass(frozen=True)
class Observation(HasReason):
    """One test on one TVM. Of several runs, it is a failing one."""

    verdict: Verdict
    reason: str = ""
    tally: Tally = NONE
    may_be_chance: bool = False
    """It fails so seldom that as many passes on the other side would prove nothing."""
    own_fault: bool = False
    """The script failed outside TVM, as it would on any."""
    rule: str = ""

    def among(self, tally: Tally, policy: Policy) -> Observation:
        by_chance = tally.flaky and policy.passes_for_change(tally) > tally.runs
        return replace(self, tally=tally, may_be_chance=by_chance)

    @property
    def steady(self) -> bool:
        return not self.tally.flaky

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED

    def fails_like(self, other: Observation | None) -> bool:
        return other is not None and not other.passed and same_headline(self.reason, other.reason)


Results = Mapping[str, Observation]


@dataclass(frozen=True)
class Attempt:
    tvm: str
    way: Way
    before: Results
    after: Results
    lacks_base: bool = False
    """Whether the change may rest on commits that this TVM does not have."""


@dataclass(frozen=True)
class BeforeAfter:
    id: str
    before: Observation
    after: Observation
    effect: Effect

    def document(self) -> dict[str, object]:
        verdicts = {"before": self.before.verdict.value, "after": self.after.verdict.value}
        reasons = {"before_reason": self.before.reason, "after_reason": self.after.reason}
        return {"id": self.id, **verdicts, "effect": self.effect, **reasons}


@dataclass(frozen=True)
class Decision:
    answer: Answer
    reason: str
    attempt: Attempt | None = None
    rows: tuple[BeforeAfter, ...] = ()

    @property
    def wants_build(self) -> bool:
        """A build is no help to a script that checks nothing, or fails too rarely or by itself."""
        sides = [seen for row in self.rows for seen in (row.before, row.after)]
        futile = any(seen.verdict is Verdict.UNCHECKED or seen.may_be_chance for seen in sides)
        mistaken = bool(sides) and all(seen.own_fault for seen in sides)
        return self.answer == "undecided" and not (futile or mistaken)


@dataclass
class Observations:
    """All that has been seen so far."""

    own_tests: bool
    released: bool = False
    """Whether history shows that a release has the change, be it one that is not run."""
    attempts: list[Attempt] = field(default_factory=list)
    without: dict[str, Results] = field(default_factory=dict)
    """On each stock TVM that lacks the change, the nearest first."""
    having: dict[str, Results] = field(default_factory=dict)
    """On each that has it."""
    obstacles: list[str] = field(default_factory=list)

    def rows(self, attempt: Attempt) -> tuple[BeforeAfter, ...]:
        absent = Observation(Verdict.NOT_APPLICABLE, "The test did not start.")

        def side(results: Results, test: str) -> Observation:
            """A file that fails as it is collected has one result for all its tests."""
            return results.get(test) or results.get(test.partition("::")[0]) or absent

        ids = dict.fromkeys((*attempt.after, *attempt.before))
        whole_files = {test.partition("::")[0] for test in ids if "::" in test}
        found = []
        for test in (each for each in ids if each not in whole_files):
            before, after = side(attempt.before, test), side(attempt.after, test)
            stock = next((side(results, test) for results in self.without.values()), None)
            found.append(
                BeforeAfter(test, before, after, self._effect(attempt.way, before, after, stock))
            )
        return tuple(found)

    def _effect(
        self, way: Way, before: Observation, after: Observation, stock: Observation | None
    ) -> Effect:
        if before.passed and after.passed:
            return "passes anyway"
        if before.verdict in _NOT_RUN or after.verdict in _NOT_RUN:
            return "unknown"
        if after.passed:
            return "fixed" if self._was_the_bug(way, before, stock) else "unknown"
        if after.verdict is Verdict.NOT_APPLICABLE or (before.steady and not after.steady):
            return "unknown"
        if before.passed:
            return "unknown" if way != "built" and missing_name(after.reason) else "broken"
        same = way == "built" or after.fails_like(before)
        return "still fails" if same and before.verdict is Verdict.REPRODUCED else "unknown"

    def _was_the_bug(self, way: Way, before: Observation, stock: Observation | None) -> bool:
        """Whether the failure without the change is neither chance nor a revert's side effect."""
        if before.may_be_chance:
            return False
        if way in ("applied", "built") or before.fails_like(stock):
            return True
        another_bug = not self.own_tests and stock and stock.verdict is Verdict.REPRODUCED
        doubt = another_bug or missing_name(before.reason)
        return before.verdict is Verdict.REPRODUCED and not doubt

    def decide(self) -> Decision:
        decisions = [self._of(attempt) for attempt in self.attempts]
        for answer in ("breaks", "fixes", "does-not-fix", "not-failing", "undecided"):
            if found := next((each for each in decisions if each.answer == answer), None):
                if answer == "undecided" and self.obstacles:
                    reason = f"{found.reason} {self.obstacles[0]}"
                    return Decision("undecided", reason, found.attempt, found.rows)
                return found
        return Decision("undecided", " ".join(self.obstacles[:3]) or "No TVM could take it.")

    def _of(self, attempt: Attempt) -> Decision:
        rows = self.rows(attempt)
        answer, reason = self._weigh(attempt, rows)
        if attempt.lacks_base and answer in ("breaks", "does-not-fix"):
            answer, reason = (
                "undecided",
                f"{reason} The change may rest on commits which that TVM lacks.",
            )
        return Decision(answer, reason, attempt, rows)

    def _weigh(self, attempt: Attempt, rows: Sequence[BeforeAfter]) -> tuple[Answer, str]:
        def those(effect: Effect) -> list[BeforeAfter]:
            return [row for row in rows if row.effect == effect]

        def count(some: Sequence[BeforeAfter], verb: str) -> str:
            if len(rows) == 1:
                return f"it {verb}{'es' if verb.endswith('s') else 's'}"
            return f"{len(some)} of {len(rows)} tests {verb}"

        on = f"On TVM {attempt.tvm},"
        fixed, failing, unknown = those("fixed"), those("still fails"), those("unknown")
        if broken := those("broken"):
            if release := self._passing_with_it(broken):
                return (
                    "undecided",
                    f"{on} it fails with the change, but {release} has it and passes.",
                )
            return "breaks", f"{on} {count(broken, 'pass')} only without the change."
        # What was merged had passed its own tests, so their failure on a wheel says little.
        excused = self.own_tests and attempt.way != "built" and bool(self.released or self.having)
        if failing and not excused:
            if attempt.way == "transplanted":
                return "undecided", f"{on} {count(failing, 'fail')} either way."
            return "does-not-fix", f"{on} {count(failing, 'fail')} with and without the change."
        if fixed:
            rest = len(failing) + len(unknown)
            note = f" {rest} cannot tell on this TVM." if rest else ""
            return "fixes", f"{on} {count(fixed, 'pass')} only with the change.{note}"
        if doubtful := [*unknown, *failing]:
            row = doubtful[0]
            side, seen = ("without", row.before) if row.after.passed else ("with", row.after)
            said = seen.headline.rstrip(".")
            often = "" if seen.steady else f" in {seen.tally.failures} of {seen.tally.runs} runs"
            said += ". That may be chance; give a greater --repeat" * seen.may_be_chance
            return (
                "undecided",
                f"{on} {side} the change, {row.id} is {seen.verdict.value}{often}: {said}.",
            )
        reason = f"{on} {count(rows, 'pass')} without the change too."
        if runs := min((row.before.tally.passes for row in rows), default=0):
            reason += f" That is {runs} run{'s' * (runs > 1)}; a rare failure needs --repeat."
        return "not-failing" if self._was_due_to_fail(attempt) else "undecided", reason

    def _passing_with_it(self, rows: Sequence[BeforeAfter]) -> str | None:
        for tvm, results in self.having.items():
            if all(row.id in results and results[row.id].passed for row in rows):
                return tvm
        return None

    def _was_due_to_fail(self, attempt: Attempt) -> bool:
        """The bug may be newer than an older wheel, or have been fixed twice in a newer one."""
        if attempt.way == "built" or not self.having:
            return True
        older = (seen.passed for results in self.without.values() for seen in results.values())
        return attempt.way != "applied" and all(older)

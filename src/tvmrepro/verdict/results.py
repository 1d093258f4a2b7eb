"""Whether a result was wrong, when the script did not fail on it. Signs are weighed here."""

from __future__ import annotations

from collections.abc import Iterable

from tvmrepro.verdict.before_and_after import before_and_after
from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.checks import Checks
from tvmrepro.verdict.model import Category, Failure, Judgement, Outcome, Sign, Verdict
from tvmrepro.verdict.printed_ir import printed_ir, without_ir
from tvmrepro.verdict.printed_names import named_result
from tvmrepro.verdict.printed_values import Printed
from tvmrepro.verdict.rules import decide
from tvmrepro.verdict.stated_values import told_in_comments

_PLAIN = ("values", "shapes")
_VISIBLE = ("dtypes", "ranks")
_SLIGHT = {
    "dtypes": "in their types",
    "ranks": "in their shapes",
    "zeros": "in the sign of a zero",
    "rounding": "in their last digits",
}


class _Signs:
    """All that a run shows of its result."""

    def __init__(self, outcome: Outcome, bug: Bug) -> None:
        self.outcome = outcome
        self.checks = checks = Checks(outcome.source)
        told = bug.result or told_in_comments(checks.code)
        self.ir = printed_ir(outcome.log, checks.code, told)
        self.reported = reported = without_ir(told)
        self.claimed = bug.result is not None or (bug.is_wrong_result and not checks.can_fail)
        """Whether somebody says that it shows a wrong result, and does not fail of it."""
        own_words = None if self.claimed else checks.own_words
        self.compared = _compared(outcome)
        self.agreed = _right([self.compared])
        self.named = named_result(outcome.log, checks.code, reported)
        caught = any("AssertionError" in each.raised.bases for each in outcome.caught)
        self.failed = bool(outcome.returncode or caught)
        close = bool(self.agreed) or (not self.failed and checks.found_them_close(outcome.log))
        self.printed = printed = Printed(outcome.log, checks.code, reported, own_words, close)
        self.replay = printed.replay()
        beside = printed.loose_end and checks.prints_past_them
        self.held = None if self.failed or beside else checks.held(reported.exact)
        self.values_held = bool(self.held) and checks.compares_values
        self.announced = checks.announced(outcome.log, printed.ending)
        shown = [printed.side_by_side(), printed.measures(), self.announced]
        # A name that is right says nothing of the values that are printed after it.
        shown += [_wrong([self.named]) if printed.loose_end else self.named]
        self.wrong = _wrong([*shown, self.replay])
        self.right = _right([*shown, printed.convergence()])
        # The report's output is the fuller account of the values in its prose.
        self.stated = None if self.right and printed.quoted else printed.stated()
        self.slight = min(
            (each for each in outcome.comparisons if each.difference in _SLIGHT),
            key=lambda c: (c.difference not in reported.exact, c.difference not in _VISIBLE),
            default=None,
        )
        self.identical = self.agreed is not None and self.slight is None

    def verdict(self, sign: Sign | None) -> Judgement | None:
        if sign is None:
            return None
        if not sign.wrong:
            return Judgement(Verdict.PASSED, f"{sign.text}.")
        failure = Failure("wrong-result", sign.text)
        elsewhere = self.printed.wrong_elsewhere()
        plain = sum(each.difference in _PLAIN for each in self.outcome.comparisons)
        if not elsewhere or len(elsewhere) < plain:
            return Judgement(Verdict.REPRODUCED, sign.text, failure)
        reason = f"A different wrong result: the report's wrong values are now right. {sign.text}"
        another = Category.ANOTHER_BUG
        return Judgement(Verdict.OTHER_FAILURE, reason, failure, another, rule="wrong-elsewhere")

    def unchecked(self, doubt: str) -> Judgement:
        hint = self.checks.line_to_add(self.reported.right, self.printed.readings)
        return Judgement(Verdict.UNCHECKED, f"The script ran to its end, and {doubt}.", hint=hint)

    def disagree(self, how: str) -> Judgement:
        return self.unchecked(f"the signs disagree. {how}")


def judge_result(outcome: Outcome, bug: Bug) -> Judgement:
    """`reproduced`, `passed` or `unchecked`; `other-failure` if it is wrong in another way."""
    return decide(_RULES, _Signs(outcome, bug))


def _nothing_amiss(signs: _Signs) -> Judgement | None:
    """Where no wrong result is claimed, to end well is enough, and the script's tolerance holds."""
    printed, checks = signs.printed, signs.checks
    concluded = [printed.measures(only_truths=True), signs.announced]
    if signs.claimed or _wrong(concluded) or printed.contradiction():
        return None
    closes_well = _right([checks.announced("", printed.last_words)])
    tolerated = signs.agreed or closes_well or (checks.sets_a_tolerance and not signs.failed)
    apart = _wrong([signs.wrong, signs.stated, None if concluded[0] else signs.compared])
    if apart and not tolerated:
        return None
    return Judgement(Verdict.PASSED, "The script ran to its end.")


def _reference_differs(signs: _Signs) -> Judgement | None:
    apart = _wrong([signs.compared])
    if apart and signs.values_held and not signs.wrong:
        return signs.disagree(f"Its checks held, but {apart.text}")
    return signs.verdict(apart)


def _name_is_right(signs: _Signs) -> Judgement | None:
    named = _right([signs.named])
    if not (signs.wrong and named) or signs.replay:
        return None
    return signs.disagree(f"{signs.wrong.text}. {named.text}")


def _reference_agrees(signs: _Signs) -> Judgement | None:
    if not (signs.wrong and signs.agreed):
        return None
    if not signs.identical and (signs.replay or signs.named):
        return None  # The slight difference may be what was reported.
    return signs.disagree(f"{signs.wrong.text}, but {signs.agreed.text}")


def _quoted_output_looks_right(signs: _Signs) -> Judgement | None:
    if not (signs.wrong and signs.wrong is signs.replay and signs.right and signs.held):
        return None
    return signs.disagree(f"{signs.wrong.text}. {signs.right.text}")


def _quoted_ir(signs: _Signs) -> Judgement | None:
    """Values outrank it, because IR may be quoted only to explain them."""
    ir, wrong, right = signs.ir, signs.wrong, signs.right
    if ir is None or signs.agreed or (right and signs.printed.quoted):
        return None
    if ir.wrong:
        other = None if wrong else right or _right([signs.stated])
        return signs.disagree(f"{ir.text}. {other.text}") if other else signs.verdict(wrong or ir)
    if wrong and wrong is signs.replay:
        return signs.disagree(f"{wrong.text}. {ir.text}")
    return None if wrong or signs.reported.wrong or signs.printed.quoted else signs.verdict(ir)


def _printed_wrong(signs: _Signs) -> Judgement | None:
    return signs.verdict(signs.wrong)


def _mixed_truths(signs: _Signs) -> Judgement | None:
    both = signs.printed.contradiction()
    return signs.disagree(both) if both else None


def _stated_wrong(signs: _Signs) -> Judgement | None:
    stated = _wrong([signs.stated])
    if stated is None or signs.identical or signs.values_held:
        return None
    other = signs.right or signs.held
    return signs.disagree(f"{stated.text}. {other.text}") if other else signs.verdict(stated)


def _slight_difference(signs: _Signs) -> Judgement | None:
    """It is the bug only if the report is about that very kind."""
    slight, exact = signs.slight, signs.reported.exact
    if slight is None or slight.difference not in (*exact, *_VISIBLE) or signs.held:
        return None
    text = f"TVM and {slight.reference} differ {_SLIGHT[slight.difference]}"
    text += f": {slight.got} and {slight.wanted}"
    if slight.difference in exact and slight.difference != "rounding":
        return signs.verdict(Sign(True, text))
    return signs.unchecked(text)


def _right_result(signs: _Signs) -> Judgement | None:
    return signs.verdict(_right([signs.agreed, signs.right, signs.stated, signs.held]))


def _changed_by_a_pass(signs: _Signs) -> Judgement | None:
    pairs = before_and_after(signs.printed.readings, signs.checks.code) if signs.claimed else []
    changed = [(old, new) for old, new in pairs if not new.resembles(old)]
    # Equal values do not clear a bug that the report sees in a shape, a name or the IR.
    values = [new for _, new in pairs if "shape" not in new.topic]
    unseen = signs.ir or signs.reported.exact or signs.printed.quoted or not values
    if not changed and (unseen or any(x in signs.outcome.log for x in signs.reported.wrong)):
        return None
    old, new = (changed or pairs)[-1]
    said = f"It printed `{old.text[:140]}` and `{new.text[:140]}`"
    return signs.verdict(Sign(bool(changed), said))


def _no_sign(signs: _Signs) -> Judgement:
    return signs.unchecked("nothing tells a right result from a wrong one")


_RULES = (
    _nothing_amiss,
    _reference_differs,
    _name_is_right,
    _reference_agrees,
    _quoted_output_looks_right,
    _quoted_ir,
    _printed_wrong,
    _mixed_truths,
    _stated_wrong,
    _slight_difference,
    _right_result,
    _changed_by_a_pass,
    _no_sign,
)


def _wrong(signs: Iterable[Sign | None]) -> Sign | None:
    return next((sign for sign in signs if sign and sign.wrong), None)


def _right(signs: Iterable[Sign | None]) -> Sign | None:
    return next((sign for sign in signs if sign and not sign.wrong), None)


def _compared(outcome: Outcome) -> Sign | None:
    """The VM's results against those of the reference that the script ran too."""
    for each in outcome.comparisons:
        if each.difference in _PLAIN:
            return Sign(True, f"TVM gave {each.got}; {each.reference} gave {each.wanted}")
    unknown = any(each.difference == "unknown" for each in outcome.comparisons)
    if unknown or outcome.unread_results or not outcome.comparisons:
        return None
    last, count = outcome.comparisons[-1], len(outcome.comparisons)
    which = f"all {count} results, such as" if count > 1 else "the result,"
    return Sign(False, f"TVM and {last.reference} agree on {which} {last.got}")

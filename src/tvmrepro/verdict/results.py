"""Whether a result was wrong, when the script did not fail on it. Signs are weighed here."""

from __future__ import annotations

from tvmrepro.verdict.checks import Checks
from tvmrepro.verdict.model import Comparison, Failure, Ground, Judgement, Outcome, Sign, Verdict
from tvmrepro.verdict.printed_names import named_result
from tvmrepro.verdict.printed_values import Printed
from tvmrepro.verdict.signature import ReportedResult

_PLAIN = ("values", "shapes")
_VISIBLE = ("dtypes", "ranks")
_SLIGHT = {
    "dtypes": "in their types",
    "ranks": "in their shapes",
    "zeros": "in the sign of a zero",
    "rounding": "in their last digits",
}


def judge_result(outcome: Outcome, reported: ReportedResult | None) -> Judgement:
    """`reproduced`, `passed` or `unchecked`; `other-failure` if it is wrong in another way."""
    checks = Checks(outcome.source)
    if reported is None and checks.can_fail:
        return Judgement(Verdict.PASSED, "The script ran to its end.")
    reported = reported or ReportedResult()
    printed = Printed(outcome.log, checks.code, reported)
    compared, replay = _compared(outcome), printed.replay()
    failed = outcome.returncode or any("AssertionError" in c.raised.bases for c in outcome.caught)
    beside = printed.loose_end and checks.prints_past_them
    held = None if failed or beside else checks.held(reported.exact)
    named = named_result(outcome.log, checks.code, reported)
    shown = [printed.side_by_side(), printed.measures()]
    shown += [checks.announced(outcome.log, printed.ending)]
    # A name that is right says nothing of the values that are printed after it.
    shown += [named if named and (named.wrong or not printed.loose_end) else None]
    wrong = next((sign for sign in (*shown, replay) if sign and sign.wrong), None)
    right = next(
        (sign for sign in (*shown, printed.convergence()) if sign and not sign.wrong), None
    )
    # The report's output is the fuller account of the values in its prose.
    stated = None if right and printed.quoted else printed.stated()
    doubt = "nothing tells a right result from a wrong one"
    slight = [each for each in outcome.comparisons if each.difference in _SLIGHT]
    slight.sort(
        key=lambda each: (each.difference not in reported.exact, each.difference not in _VISIBLE)
    )
    identical = compared is not None and not compared.wrong and not slight

    sign: Sign | None
    if compared and compared.wrong and (wrong or not (held and checks.compares_values)):
        sign = compared
    elif compared and compared.wrong:
        sign, doubt = None, f"the signs disagree. Its checks held, but {compared.text}"
    elif wrong and named and not named.wrong and not replay:
        sign, doubt = None, f"the signs disagree. {wrong.text}. {named.text}"
    elif wrong and compared and not compared.wrong and (identical or not (replay or named)):
        sign, doubt = None, f"the signs disagree. {wrong.text}, but {compared.text}"
    elif wrong is replay and wrong and right and held:
        sign, doubt = None, f"the signs disagree. {wrong.text}. {right.text}"
    elif wrong:
        sign = wrong
    elif stated and stated.wrong and not (identical or right or held):
        sign = stated
    elif stated and stated.wrong and not identical and not (held and checks.compares_values):
        sign, doubt = None, f"the signs disagree. {stated.text}. {(right or held or stated).text}"
    elif slight and slight[0].difference in (*reported.exact, *_VISIBLE) and not held:
        sign, doubt = _slight(slight[0], reported)
    else:
        agreed = compared if compared and not compared.wrong else None
        sign = agreed or right or (stated if stated and not stated.wrong else None) or held

    if sign is None:
        reason = f"The script ran to its end, and {doubt}."
        return Judgement(Verdict.UNCHECKED, reason, hint=checks.line_to_add(reported.right))
    if not sign.wrong:
        return Judgement(Verdict.PASSED, f"{sign.text}.")
    failure = Failure("wrong-result", sign.text)
    elsewhere = printed.wrong_elsewhere()
    if elsewhere and len(elsewhere) >= sum(c.difference in _PLAIN for c in outcome.comparisons):
        reason = f"A different wrong result: the report's wrong values are now right. {sign.text}"
        return Judgement(Verdict.OTHER_FAILURE, reason, failure, Ground.ANOTHER_BUG)
    return Judgement(Verdict.REPRODUCED, sign.text, failure)


def _slight(comparison: Comparison, reported: ReportedResult) -> tuple[Sign | None, str]:
    """Such a difference is the bug only if the report is about that very kind."""
    text = f"TVM and {comparison.reference} differ {_SLIGHT[comparison.difference]}"
    text += f": {comparison.got} and {comparison.wanted}"
    if comparison.difference in reported.exact and comparison.difference != "rounding":
        return Sign(True, text), ""
    return None, text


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

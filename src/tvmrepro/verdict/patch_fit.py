"""A patch from another point in history may apply cleanly, and use a name that this TVM lacks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tvmrepro.verdict.model import Judgement, Verdict

_MISSING = re.compile(
    r"(?<!'NoneType' object )has no (?:attribute|field) ['`]?(\w+)"
    r"|name '(\w+)' is not defined|cannot import name '(\w+)'|No module named '(?:\w+\.)*(\w+)'"
    r"|unexpected keyword argument '(\w+)'"
    r"|(\w+)(?:\.__init__)?\(\) (?:got multiple values|takes .*positional|missing \d+ required)"
    r"|Cannot find global function (?:\w+\.)*(\w+)|Operator (?:\w+\.)*(\w+) is not registered"
    r"|Mismatched (?:type on argument #\d+|number of arguments) when calling: `(?:\w+\.)*(\w+)"
)


def missing_name(message: str) -> str | None:
    """The name, where an error says that something is not there or is called in another way."""
    found = _MISSING.search(message)
    return found[found.lastindex or 0] if found else None


def with_unsuited_patch(judgement: Judgement, diffs: Iterable[str], looked_for: bool) -> Judgement:
    """`looked_for` says that only the known bug's own failure can have been `reproduced`."""
    failure = judgement.failure
    if failure is None or (looked_for and judgement.verdict is Verdict.REPRODUCED):
        return judgement
    name = missing_name(failure.message)
    if name is None or not any(re.search(rf"(?m)^[-+].*\b{name}\b", diff) for diff in diffs):
        return judgement
    reason = (
        f"The patch does not suit this TVM, which has no such `{name}` ({failure.message}); "
        "try a TVM that is nearer to it."
    )
    return Judgement(Verdict.NOT_APPLICABLE, reason, failure, rule="unsuited-patch")

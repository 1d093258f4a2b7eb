"""What plain Python shows of a failure that does not end the script. Reducing must keep that."""

from __future__ import annotations

from tvmrepro.guest.equality import close
from tvmrepro.verdict.model import Failure, Outcome
from tvmrepro.verdict.readings import readings_in


def visible_parts(outcome: Outcome, failure: Failure) -> set[str]:
    """Of `error`, `got` and `wanted`, those that it prints. To end in failure shows them all."""
    if outcome.returncode or outcome.limit:
        return {"error", "got", "wanted"}
    if raised := outcome.error_behind(failure):
        return {"error"} if (raised.opening or raised.type) in outcome.log else set()
    printed = [number for each in readings_in(outcome.log) for number in each.numbers]

    def is_printed(text: str) -> bool:
        numbers = [n for each in readings_in(text.partition(" (")[0]) for n in each.numbers]
        return all(any(close(shown, number, slack=1e-4) for shown in printed) for number in numbers)

    apart = [each for each in outcome.comparisons if each.difference in ("values", "shapes")]
    sides = {"got": apart[0].got, "wanted": apart[0].wanted} if apart else {}
    return {side for side, text in sides.items() if is_printed(text)}

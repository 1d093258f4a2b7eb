"""What plain Python shows of a failure that does not end the script. Reducing must keep that."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from tvmrepro.verdict.model import Failure, Outcome
from tvmrepro.verdict.plain import shown_plainly
from tvmrepro.verdict.readings import Side, output_lines, readings_in


@dataclass(frozen=True)
class Visible:
    outcome: Outcome
    failure: Failure

    def covers(self, original: Visible) -> bool:
        """Whether it shows the failure no less well."""
        if self._ends_with_it:
            return True
        if original._ends_with_it or (original.outcome.returncode and not self.outcome.returncode):
            return False
        if original._is_printed:
            return self._is_printed and self._sides >= original._sides
        # Any line may be the one by which its reader knows.
        return _forms(self.outcome) >= _forms(original.outcome)

    def differs_from(self, healthy: Outcome) -> bool:
        """A script that prints the same on a healthy TVM shows nothing."""
        if self.outcome.returncode or self.outcome.limit:
            return True
        prints_error = self._is_printed and self.failure.exception is not None
        return prints_error or _printed(self.outcome) != _printed(healthy)

    @property
    def is_silent(self) -> bool:
        return not (self.outcome.returncode or self._is_printed or _printed(self.outcome))

    @property
    def _ends_with_it(self) -> bool:
        """With a signal, a limit or an exception, and not by a bare exit code."""
        outcome = self.outcome
        if outcome.limit or outcome.returncode < 0:
            return True
        raised = outcome.raised
        return bool(outcome.returncode and raised and raised.type in outcome.log)

    @cached_property
    def _is_printed(self) -> bool:
        return bool(shown_plainly(replace(self.outcome, returncode=0, raised=None), self.failure))

    @property
    def _sides(self) -> set[Side]:
        """Whose values it prints. A bare "MISMATCH" is a poor stand-in for them."""
        wrong = self.failure.kind == "wrong-result"
        return {each.side for each in readings_in(self.outcome.log) if each.side and wrong}


def _printed(outcome: Outcome) -> list[str]:
    return [line for line in output_lines(outcome.log) if line.strip()]


def _forms(outcome: Outcome) -> Counter[str]:
    """Its lines without their values, which change with the shapes. Two stand for any more."""
    values = r"(?i)\b(?:true|false|nan|inf|\d[\d.e+-]*)|\W"
    lines = Counter(re.sub(values, "", line) for line in _printed(outcome))
    return Counter({form: min(count, 2) for form, count in lines.items()})

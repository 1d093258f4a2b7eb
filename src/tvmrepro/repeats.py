"""How many runs prove something about a bug that may show only sometimes. It does no I/O."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple


class Tally(NamedTuple):
    failures: int = 0
    passes: int = 0
    skipped: bool = False
    """It did not build, or keeps failing in another way. Its runs then prove nothing."""

    @property
    def runs(self) -> int:
        return self.failures + self.passes

    @property
    def passed(self) -> bool:
        """Whether every run did."""
        return self.passes > 0 and not self.failures and not self.skipped

    @property
    def flaky(self) -> bool:
        return self.failures > 0 and self.passes > 0

    def plus(self, other: Tally) -> Tally:
        return Tally(self.failures + other.failures, self.passes + other.passes)

    def minus(self, other: Tally) -> Tally:
        return Tally(self.failures - other.failures, self.passes - other.passes)


NONE = Tally()


@dataclass(frozen=True)
class Policy:
    """How sure to be, and what that may cost. A run is a fresh process, unless it says so."""

    doubt: float = 0.01
    """The chance that a bug which is still there gives the passes that are asked for."""
    rate: float = 0.25
    """The share of runs in which the rarest bug that must be caught shows."""
    steady_runs: int = 3
    """So many failures with no pass show a bug to be steady."""
    runs_before_forks: int = 8
    """Forks share their addresses and the garbage on their heap, so they can all agree about a
    flaky script. After so many fresh processes have failed alike, those are not what decides."""
    most_runs: int = 40
    """On one TVM. Whatever needs more stays unproven."""

    def is_steady(self, tally: Tally) -> bool:
        return tally.failures >= self.steady_runs and not tally.passes

    @property
    def passes_for_absence(self) -> int:
        """Passes in a row that rule a bug out by themselves."""
        return math.ceil(math.log(self.doubt) / math.log1p(-self.rate))

    def passes_for_change(self, failing: Tally) -> int:
        """Passes in a row that tell a TVM or script from the one that gave `failing`.

        It may be far over `most_runs`.
        """
        # The rule of succession, since a few runs say little about the rate.
        count, luck = 0, 1.0
        while luck > self.doubt:
            luck *= (failing.passes + 1 + count) / (failing.runs + 2 + count)
            count += 1
        return count

    def tries_to_fail_again(self, failing: Tally) -> int:
        """Runs of which one is all but sure to fail, if nothing has changed since `failing`."""
        return min(self.passes_for_change(failing), self.most_runs)

    def trusts_forks(self, tally: Tally) -> bool:
        return tally.failures >= self.runs_before_forks and not tally.passes

    def rules_out(self, passes: int) -> str:
        """What so many passes in a row prove, to follow "which"."""
        share = math.ceil(round(100 * (1 - self.doubt ** (1 / passes)), 6))
        return (
            f"rules out a bug that shows in {share}% of runs or more, "
            f"with {1 - self.doubt:.0%} confidence"
        )


STATUS_POLICY = Policy()
"""For calling a bug fixed, regressed or not seen on a release."""

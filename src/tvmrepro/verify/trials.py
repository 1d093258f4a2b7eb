"""Running the tests on either side of a change, as often as it takes to trust the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import Device
from tvmrepro.execute.runner import run_subject
from tvmrepro.install.model import Install
from tvmrepro.progress import Notify
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Verdict
from tvmrepro.verify.outcome import Results, Seen
from tvmrepro.verify.own_tests import Suite

_RUNS = 3
_RUNS_WHEN_FLAKY = 20


@dataclass
class Trials:
    suites: Sequence[Suite]
    device: Device
    settings: Settings
    options: RunOptions
    notify: Notify
    last: Run | None = None
    _rounds: dict[str, list[Results]] = field(default_factory=lambda: defaultdict(list))

    def results(self, install: Install, runs: int = 1) -> Results:
        rounds = self._rounds[install.identity.key]
        while len(rounds) < runs:
            rounds.append(self._round(install))
        merged = {}
        for test in dict.fromkeys(test for each in rounds for test in each):
            seen = [each[test] for each in rounds if test in each]
            worst = min(seen, key=lambda s: (s.verdict is not Verdict.REPRODUCED, s.passed))
            merged[test] = replace(worst, steady=len({each.passed for each in seen}) == 1)
        return merged

    def confirmed(self, *sides: Install) -> list[Results]:
        """One run of each proves nothing about a bug that shows only sometimes."""
        found = [self.results(side, self.options.repeat or _RUNS) for side in sides]
        if all(seen.steady for results in found for seen in results.values()):
            return found
        return [self.results(side, _RUNS_WHEN_FLAKY) for side in sides]

    def _round(self, install: Install) -> Results:
        found: dict[str, Seen] = {}
        # A recipe that is known to need many runs gets them each time.
        options = replace(self.options, repeat=None, until_reproduced=True)
        for suite in self.suites:
            subject = suite.subject
            self.notify(f"Running {subject.recipe.name} on TVM {install.identity.label}")
            run = run_subject(
                subject, install, self.device, self.settings, options, self.notify
            ).run
            self.last = run
            tests = {t.id: Seen(t.verdict, t.reason) for t in run.tests if suite.covers(t.id)}
            found |= tests or {subject.place.name: Seen(run.verdict, run.reason)}
        return found

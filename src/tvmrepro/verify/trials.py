"""Running the tests on either side of a change, as often as it takes to trust the result."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import Device
from tvmrepro.execute.executor import capacity
from tvmrepro.execute.runner import run_subject
from tvmrepro.install.model import Install
from tvmrepro.parallel import parallel_map
from tvmrepro.records.runs import Run
from tvmrepro.repeats import Policy, Tally
from tvmrepro.settings import Context
from tvmrepro.verdict.model import Failure, Verdict, got_past
from tvmrepro.verify.outcome import Observation, Results
from tvmrepro.verify.own_tests import Suite

POLICY = Policy(most_runs=30)


@dataclass
class Trials:
    suites: Sequence[Suite]
    device: Device
    context: Context
    options: RunOptions
    policy: Policy = POLICY
    last: Run | None = None
    kernels_not_run: bool = False
    _bugs: dict[str, list[Failure | None]] = field(default_factory=dict)
    """How each suite has been seen to fail."""
    _rounds: dict[tuple[str, str], list[Results]] = field(default_factory=dict)

    def results(self, install: Install) -> Results:
        """All that its runs have shown, after a first one of each suite."""
        self._run([(suite, install) for suite in self.suites], 1)
        return {t: s for suite in self.suites for t, s in self._merged(suite, install).items()}

    def confirm(self, tests: Collection[str], *sides: Install) -> None:
        """One run of each proves nothing about a bug that shows only sometimes."""
        every = product(self.suites, sides)
        cells = [cell for cell in every if not self._merged(*cell).keys().isdisjoint(tests)]

        def tallies(*some: tuple[Suite, Install]) -> list[Tally]:
            merged = (self._merged(*cell) for cell in some)
            return [each[test].tally for each in merged for test in tests if test in each]

        policy = self.policy
        self._run(cells, self.options.repeat or policy.steady_runs)
        if (steady := list(filter(policy.is_steady, tallies(*cells)))) and not self.options.repeat:
            passing = [cell for cell in cells if any(each.passed for each in tallies(cell))]
            self._run(passing, max(map(policy.passes_for_change, steady)))
        if any(each.flaky for each in tallies(*cells)):
            self._run(cells, policy.most_runs)

    def _of(self, suite: Suite, install: Install) -> list[Results]:
        return self._rounds.setdefault((suite.subject.key, install.identity.key), [])

    def _merged(self, suite: Suite, install: Install) -> Results:
        rounds, merged = self._of(suite, install), {}
        bugs = self._bugs.get(suite.subject.key, [])
        for test in dict.fromkeys(test for each in rounds for test in each):
            seen = [each[test] for each in rounds if test in each]
            seen = [
                replace(x, verdict=Verdict.PASSED) if got_past(x.rule, *bugs) else x for x in seen
            ]
            worst = min(seen, key=lambda s: (s.verdict is not Verdict.REPRODUCED, s.passed))
            passes = sum(each.passed for each in seen)
            merged[test] = worst.among(Tally(len(seen) - passes, passes), self.policy)
        return merged

    def _run(self, cells: Sequence[tuple[Suite, Install]], runs: int) -> None:
        def fill(cell: tuple[Suite, Install]) -> None:
            rounds = self._of(*cell)
            while len(rounds) < runs:
                rounds.append(self._once(*cell))

        # Two runs of one script could want one port.
        alone = len({suite.subject.key for suite, _ in cells}) < len(cells)
        parallel_map(fill, cells, 1 if alone else capacity(self.device, self.context.settings.jobs))

    def _once(self, suite: Suite, install: Install) -> Results:
        subject = suite.subject
        self.context.notify(f"Running {subject.recipe.name} on TVM {install.identity.label}")
        # A recipe that is known to need many runs gets them each time.
        options = replace(self.options, repeat=None, until_reproduced=True)
        result = run_subject(subject, install, self.device, self.context, options)
        self.last = run = result.run
        self.kernels_not_run |= bool(run.kernels)
        if run.verdict is Verdict.REPRODUCED:
            self._bugs.setdefault(subject.key, []).append(run.failure)
        if tests := {
            t.id: Observation(t.verdict, t.reason) for t in run.tests if suite.covers(t.id)
        }:
            return tests
        if suite.tests and run.verdict is Verdict.PASSED:
            return {
                (subject.model or subject.place).name: Observation(
                    Verdict.NOT_APPLICABLE, "None of its tests ran."
                )
            }
        own_fault = run.verdict is Verdict.OTHER_FAILURE and result.judgement.category is None
        return {
            (subject.model or subject.place).name: Observation(
                run.verdict, run.reason, own_fault=own_fault, rule=run.rule
            )
        }

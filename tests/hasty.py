"""A real `Tester` that makes few runs."""

from dataclasses import replace

from tvmrepro.bisect.local_tester import LocalTester


class Hasty(LocalTester):
    """For scripts that always end alike, so that one real run can stand for thirty."""

    def _observe(self, run):
        seen = super()._observe(run)
        return replace(seen, runs=30 * seen.runs, reproduced_runs=30 * seen.reproduced_runs)

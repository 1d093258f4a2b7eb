"""Many small models, each in a fork. Only a fresh process can say that one fails.

A script is never forked here: what it does before `import tvm`, or as it exits, may be its bug.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from dataclasses import replace

from tvmrepro.execute import execution
from tvmrepro.execute.case import Case, RunOptions
from tvmrepro.execute.forks import DIRTY_HEAP, Forks, fork_server
from tvmrepro.execute.runner import Result, run_case
from tvmrepro.progress import Notify
from tvmrepro.verdict.model import NEEDS_CARD, Verdict
from tvmrepro.verdict.of_model import last_reply

_FEWEST = 8
"""A fork's record is never reused, which a few seconds would not make up for."""
_ONLY_IN_FORK = (
    "It failed in a fork whose heap was filled with garbage, and then passed in a fresh process. "
    "TVM may read memory that it never wrote, or fail only sometimes: try --repeat 20."
)


class SmallModels(ExitStack):
    """A server for each group that has enough of them, from its first case until the block ends."""

    def __init__(self, groups: Iterable[Hashable]) -> None:
        """`groups` has an entry for each run. Runs of one group differ only in their model."""
        super().__init__()
        self._counts = Counter(groups)
        self._servers: dict[Hashable, Forks] = {}
        self._lock = threading.Lock()

    def run(self, group: Hashable, case: Case, options: RunOptions, notify: Notify) -> Result:
        # A sandbox shows one subject's files, and keeps one stranger's code from another's.
        if self._counts[group] < _FEWEST or case.confined or case.writes_through:
            return run_case(case, options, notify)
        outcome = self._server(group, case).execute(case)
        in_fork = case.judge(outcome)
        healthy = in_fork.verdict is Verdict.PASSED or in_fork.rule == NEEDS_CARD
        if not (healthy or last_reply(outcome).is_unsupported):
            outcome = execution.execute(case)
            if in_fork.failure and case.judge(outcome).verdict is Verdict.PASSED:
                warnings = (*case.subject.warnings, _ONLY_IN_FORK)
                case = replace(case, subject=replace(case.subject, warnings=warnings))
        return run_case(case, replace(options, forked=outcome.forked), notify, outcome)

    def _server(self, group: Hashable, case: Case) -> Forks:
        with self._lock:
            if group not in self._servers:
                self._servers[group] = self.enter_context(
                    fork_server(case.with_variables(DIRTY_HEAP))
                )
            return self._servers[group]

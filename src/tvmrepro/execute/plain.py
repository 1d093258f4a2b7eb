"""A script as its reader will run it: under plain Python, with none of our watchers."""

from __future__ import annotations

from tvmrepro.execute.case import Case
from tvmrepro.execute.execution import execute
from tvmrepro.verdict.model import Outcome
from tvmrepro.verdict.plain import with_printed_error


def execute_plainly(case: Case) -> Outcome:
    """Within its guard or sandbox, as any execution is. It must open its device by itself."""
    return with_printed_error(execute(case, {"plain": True}), str(case.subject.place))

"""The operator behind a failure that is news, as `diagnose` names it."""

from __future__ import annotations

from dataclasses import replace

from tvmrepro.diagnose.operators import find_operator
from tvmrepro.errors import DiskFull, TvmreproError
from tvmrepro.execute.baseline import establish
from tvmrepro.execute.case import resolve_case
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.runner import Result
from tvmrepro.progress import Notify, Progress, silent
from tvmrepro.recipe.subject import subject_of
from tvmrepro.recipe.tests import SEPARATOR
from tvmrepro.records.findings import Operator
from tvmrepro.settings import Context
from tvmrepro.verdict.model import Judgement
from tvmrepro.verdict.of_model import last_reply


def guilty_operator(
    executor: Executor, task: Task, failed: Result, test: str, notify: Notify
) -> Operator | None:
    """None on a cluster, since this machine would have to install or build that TVM."""
    subject, recipe = task.subject, task.subject.recipe
    if task.settings.scheduler() or not subject.preloads:
        return None
    reply = failed.outcome and last_reply(failed.outcome)
    if reply and len(reply.nodes) == 1 and not (reply.has_unnamed_sizes or reply.complaint):
        return Operator(*reply.nodes[0][:2])
    if test:
        name = SEPARATOR.join([recipe.name.partition(SEPARATOR)[0], test])
        subject = subject_of(replace(recipe, name=name), subject.extras)
    notify(Progress(f"Looking for the operator at fault in {subject.recipe.name}", ""))
    install, seen = executor.install_of(task), failed if failed.outcome and not test else None
    assert not isinstance(install, Judgement)
    context, options = Context(task.settings, silent), task.options
    try:
        case = resolve_case(subject, install, task.device, context, options)
        jobs = task.settings.jobs
        with establish(case, options, jobs, silent, seen, unsupported_fails=True) as baseline:
            return find_operator(baseline, silent).operator
    except DiskFull:
        raise
    except TvmreproError:  # It did not fail again, or not by TVM's fault.
        return None

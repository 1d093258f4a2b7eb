"""The work on one case: a function of plain data, which any thread or machine can be given."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal

from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.progress import Notify, silent
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState, Obstacle, open_state
from tvmrepro.triage.steps import StepRunner, case_error
from tvmrepro.triage.survey import Cores, limit_downloads, survey
from tvmrepro.triage.workspace import Reproducer, open_workspace
from tvmrepro.verdict.duplicates import Clues

Phase = Literal["verdict", "depth", "builds"]


@dataclass(frozen=True)
class Task:
    reproducer: Reproducer
    phase: Phase
    options: Options
    seconds: float
    state: CaseState = field(default_factory=CaseState)
    others: dict[str, Clues] = field(default_factory=dict)
    """By source: the cases that are bisected and reduced, which a duplicate need not be."""


def run_task(task: Task, notify: Notify = silent, cores: Cores = lambda: 1) -> CaseState:
    """Whatever goes wrong is the case's own obstacle, but for a full disk and Ctrl-C."""
    options, notify = task.options, limit_downloads(task.options, notify)
    state, file = replace(task.state, cut_short=False), None
    try:
        with ExitStack() as held:
            with deadline(task.seconds):
                workspace = held.enter_context(open_workspace(task.reproducer, options))
                file = held.enter_context(open_state(workspace, options, state))
                steps = StepRunner(workspace, file, options, cores, notify)
                survey(workspace, file, options, cores, notify)
                if task.phase == "depth":
                    steps.investigate(task.others)
                elif task.phase == "builds":
                    steps.build()
                if task.phase != "verdict":
                    # A bisection's runs may have shown a script to be flaky.
                    survey(workspace, file, options, cores, notify)
                if task.phase != "verdict" or not file.state.failed:
                    steps.reply()
            steps.reply_at_once()
            return file.state
    except TimeIsUp:
        return replace(file.state if file else state, cut_short=True)
    except Exception as error:
        return stopped_by(error, file.state if file else state, notify)


def stopped_by(error: Exception, state: CaseState, notify: Notify) -> CaseState:
    problem = case_error(error, notify)
    return replace(state, obstacle=Obstacle(problem.message, problem.hint))

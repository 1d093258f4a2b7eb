"""The work on one case: a function of plain data, which any thread or machine can be given."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal

from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.progress import Notify, silent
from tvmrepro.triage.casework import Obstacle, Worked, case_file, trouble_of
from tvmrepro.triage.job import Job, Terms, staged
from tvmrepro.triage.steps import Steps
from tvmrepro.triage.survey import Cores, within_means
from tvmrepro.verdict.duplicates import Clues

Phase = Literal["verdict", "depth", "builds"]


@dataclass(frozen=True)
class Errand:
    job: Job
    phase: Phase
    terms: Terms
    seconds: float
    worked: Worked = field(default_factory=Worked)
    others: dict[str, Clues] = field(default_factory=dict)
    """By source: the cases that are bisected and reduced, which a duplicate need not be."""


def work(errand: Errand, notify: Notify = silent, cores: Cores = lambda: 1) -> Worked:
    """Whatever goes wrong is the case's own obstacle, but for a full disk and Ctrl-C."""
    terms, notify = errand.terms, within_means(errand.terms, notify)
    worked = replace(errand.worked, cut_short=False)
    steps = None
    try:
        with ExitStack() as held:
            with deadline(errand.seconds):
                case = held.enter_context(staged(errand.job, terms))
                file = held.enter_context(case_file(case, terms))
                steps = Steps(case, file, terms, worked, cores, notify)
                steps.survey()
                if errand.phase == "depth":
                    steps.look_into(errand.others)
                elif errand.phase == "builds":
                    steps.build()
                if errand.phase != "verdict":
                    steps.survey()  # A bisection's runs may have shown a script to be flaky.
                if errand.phase != "verdict" or not steps.worked.failed:
                    steps.reply()
            steps.reply_at_once()
            return steps.worked
    except TimeIsUp:
        return replace(steps.worked if steps else worked, cut_short=True)
    except Exception as error:
        obstacle = Obstacle.of(trouble_of(error, notify))
        return replace(steps.worked if steps else worked, obstacle=obstacle)

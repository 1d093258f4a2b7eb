"""A script as its reader will run it: under plain Python, with none of our watchers."""

from __future__ import annotations

import threading
from dataclasses import replace

from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.execution import execute
from tvmrepro.recipe.marking import without_header
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.reuse import is_self_contained
from tvmrepro.source.telemetry import without_telemetry
from tvmrepro.store.files import digest
from tvmrepro.verdict.model import Outcome
from tvmrepro.verdict.plain import with_printed_error

_MOST_KEPT = 64
_kept: dict[str, Outcome] = {}
"""Triage reduces and then drafts, and both end by running one text in one way."""
_keeping = threading.Lock()


def execute_plainly(case: Case) -> Outcome:
    """Within its guard or sandbox, as any execution is. It must open its device by itself."""
    with _keeping:
        kept = _kept.pop(_key(case), None)
    return kept or _executed(case)


def execute_as_pasted(case: Case) -> Outcome | None:
    """As a draft would print it, and alone. The next `execute_plainly` of that has this outcome.

    None if the draft would have to change its code, or to give it files.
    """
    subject = case.subject
    stands_alone = is_self_contained(subject) and not (
        subject.named.absolute or subject.under_pytest
    )
    if not (stands_alone and case.device == CPU and case.recipe.picks_own_device):
        return None
    text = without_telemetry(without_header(case.source))
    pasted = replace(case, subject=Subject(case.recipe), source=text)
    outcome = _executed(pasted)
    with _keeping:
        if outcome.limit is None:  # The draft's limits may be others.
            _kept[_key(pasted)] = outcome
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
    return outcome


def _executed(case: Case) -> Outcome:
    return with_printed_error(execute(case, {"plain": True}), str(case.subject.place))


def _key(case: Case) -> str:
    subject, install = case.subject, case.install
    rig = (install.identity.key, install.python, sorted(install.variables.items()), case.confined)
    return digest(case.source, ascii((rig, subject.extras, subject.homes)))

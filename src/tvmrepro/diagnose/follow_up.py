"""What a model's blockers lead to: other releases, known bugs, and a way round them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from tvmrepro.diagnose.model_workaround import find_model_workaround
from tvmrepro.diagnose.operators import OperatorBlame
from tvmrepro.diagnose.parts import Parts
from tvmrepro.diagnose.releases import on_releases, usual_releases
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import RunOptions
from tvmrepro.guest.models.reply import Reply
from tvmrepro.guest.models.request import Explain
from tvmrepro.records.blockers import Blocker
from tvmrepro.records.clues import known_bugs
from tvmrepro.records.findings import Diagnosis
from tvmrepro.repeats import STATUS_POLICY, Policy
from tvmrepro.settings import Context
from tvmrepro.subgraphs.trials import SubgraphTrials
from tvmrepro.verdict.duplicates import Clues
from tvmrepro.verdict.model import Failure


@dataclass(frozen=True)
class FollowUp:
    options: RunOptions
    releases: Sequence[str] | None = ()
    """To try each blocker on, and so to install. None stands for the newest few."""
    workaround: bool = True
    policy: Policy = STATUS_POLICY


def followed_up(
    found: Diagnosis, model: OperatorBlame, baseline: Baseline, context: Context, how: FollowUp
) -> Diagnosis:
    """A model that a script makes is no subject, so its blockers only meet the known bugs."""
    assert model.whole is not None
    trials, is_file = SubgraphTrials(baseline, context.notify), baseline.case.subject.model
    told = [model.explained]
    for blocker, part, place in [*zip(found.blockers, model.parts, model.places, strict=True)][1:]:
        context.notify(f"Examining {blocker.type}")
        task = Explain(part.model, blocker.part.places.index(place))
        told.append(trials.perform(task, patient=True).reply)
    with ExitStack() as stack:
        parts = Parts(baseline, model.parts, context, how.options, stack)
        releases = usual_releases(parts) if is_file and how.releases is None else how.releases
        blockers = found.blockers
        if is_file and releases:
            blockers = on_releases(parts, model.whole, blockers, releases, how.policy)
        pairs = zip(blockers, told, strict=True)
        found = replace(found, blockers=tuple(_matched(*each, context) for each in pairs))
        if is_file and how.workaround and not found.workaround:
            # A model is checked only once, so its first blocker's runs say how steady it is.
            counted = replace(baseline, tally=model.tally)
            runs = counted.passes_for_cure if counted.flaky else 1
            bodies = [each.explanation.has_body for each in told]
            way = find_model_workaround(parts, model.whole, found.blockers, bodies, runs)
            parts.warnings += way.warnings
            found = replace(found, workaround=way.workaround, attempts=way.attempts)
    return replace(found, warnings=(*found.warnings, *parts.warnings))


def _matched(blocker: Blocker, told: Reply, context: Context) -> Blocker:
    on = blocker.releases
    clues = Clues(
        blocker.failure or Failure("exception", blocker.reason),
        operator=blocker.type,
        fails_on=on.failing if on else (),
        passes_on=on.passing if on else (),
        use=(told.difference.kind, *sorted(told.explanation.attributes)),
    )
    return replace(blocker, known_bugs=tuple(known_bugs(clues, context.settings)))

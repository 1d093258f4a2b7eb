"""From a model that fails to its cause: the fewest nodes, and then the fewest traits."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from tvmrepro.guest.models.reply import Trait
from tvmrepro.guest.models.request import Sweep, Trail, Without, sources_in
from tvmrepro.hunt.causes import Cause
from tvmrepro.hunt.servers import Server
from tvmrepro.progress import silent
from tvmrepro.reduce.control import Control
from tvmrepro.reduce.models import Candidates
from tvmrepro.subgraphs.bench import read_leg
from tvmrepro.subgraphs.trials import Trial
from tvmrepro.verdict import messages

_CALLEE = re.compile(r"\b(?:relax\.op|relax|R)\.([a-z][\w.]*)")


class Isolated(NamedTuple):
    cause: Cause
    trial: Trial
    """Of the least model that shows it."""
    healthy: Server | None
    """An older TVM on which that still passes."""


def at_first_sight(trial: Trial, *, regressed: bool) -> Cause:
    """Of a trial that failed."""
    reply, failure, raised = trial.reply, trial.failure, trial.outcome.raised
    assert failure is not None
    place = 0 if len(reply.nodes) == 1 else reply.suspect
    stack = [x for x in raised.stack if x.origin in ("tvm", "native")] if raised else []
    site = "".join(f"{each.file.rpartition('/')[2]}:{each.line}" for each in stack[-1:])
    whole = messages.with_plain_operators(failure.detail or failure.message)
    said = whole.partition("\n")[0]
    return Cause(
        operator="" if place is None else reply.nodes[place].type,
        kind=failure.kind,
        at_run_time=reply.stage in ("run", "done"),
        site=site or "".join(failure.frames[:1]),
        words=reply.difference.kind or " ".join(messages.words_of(messages.nameless(said))),
        callee="".join(_CALLEE.findall(whole)[:1]),
        needs=reply.traits,
        signature=reply.signature,
        chain=tuple(node.type for node in reply.nodes[:-1]),
        regressed=regressed,
    )


def candidates(trial: Trial, server: Server, healthy: Server | None) -> Candidates:
    control = Control(healthy.case, healthy.forks) if healthy else None
    return Candidates(server.baseline(trial), silent, control, fresh=False)


def isolate(trial: Trial, server: Server, healthy: Server | None) -> Isolated:
    trials = candidates(trial, server, healthy)
    for _, smaller in trials.narrowed(trial) if trial.reply.nodes[1:] else ():
        trial = smaller
    trial, needs = _fewest_traits(trial, trials, server)
    cause = at_first_sight(trial, regressed=healthy is not None)
    operator = cause.operator or trial.reply.nodes[-1].type
    trail = _trail(trial, trials)
    lost = {what for _, what in trail}
    of_shape_value = "tensor" in lost and "shape" not in lost
    sources = () if of_shape_value else sources_in(trail)
    lost_at = tuple(sorted({trial.reply.nodes[place].type for place in sources}))
    cause = replace(
        cause, operator=operator, needs=needs, lost_at=lost_at, of_shape_value=of_shape_value
    )
    return Isolated(cause, trial, healthy)


def _fewest_traits(
    trial: Trial, trials: Candidates, server: Server
) -> tuple[Trial, tuple[Trait, ...]]:
    """A trait without which the model is not valid says nothing, and is not among those needed."""
    dropped: set[Trait] = set()
    while True:
        traits = [each for each in trial.reply.traits if each not in dropped]
        tried = dict(
            zip(traits, server.check([Without(trial.model, x) for x in traits]), strict=True)
        )
        needless = next((each for each in traits if trials.fails_alike(tried[each])), None)
        if needless is None:
            return trial, tuple(each for each in traits if tried[each].reply.nodes)
        dropped.add(needless)
        trial = tried[needless]


def _trail(trial: Trial, trials: Candidates) -> Trail:
    count = len(trial.reply.nodes)
    if count == 1:
        return ()
    folder = trials.baseline.forks.new_path()
    trials.perform(Sweep(trial.model, str(folder)))
    return next((each.trail for each in read_leg(folder, count).suspects), ())

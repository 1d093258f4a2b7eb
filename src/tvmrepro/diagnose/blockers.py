"""A model's blockers, from the search to what is stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from tvmrepro.execute.stage import Stage
from tvmrepro.guest.models.request import File, Suspect
from tvmrepro.records import blockers
from tvmrepro.records.blockers import Blocker, Loss
from tvmrepro.subgraphs.bench import ModelBench, Part
from tvmrepro.subgraphs.blockers import Found, Proven, find_blockers
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial

_STAGES: dict[str, Stage] = {"import": "parse", "compile": "compile"}


def all_blockers(trials: SubgraphTrials, whole: Trial) -> Found[Part]:
    """All that fail only for their inputs' unnamed sizes are one, and hide no other."""
    bench = ModelBench(trials, whole)
    found = _search(bench, whole)
    misread = [each for each in found.proven if bench.needs_names(each.part)]
    if not misread:
        return found
    groups = (each.suspects or [Suspect(each.node, "", "", (each.node,))] for each in misread)
    inputs = replace(misread[0], suspects=tuple(chain(*groups)), at_inputs=True)
    others = _search(ModelBench(trials, whole, named=True), whole)
    others.proven.insert(0 if misread[0] is found.proven[0] else len(others.proven), inputs)
    others.working.difference_update(inputs.nodes)
    return others


def _search(bench: ModelBench, whole: Trial) -> Found[Part]:
    symbolic = whole.reply.sizes == "symbolic"
    found = find_blockers(whole.reply.nodes, bench, bench.start(), symbolic=symbolic)
    if found.swept:
        bench.finish()
    return found


def blocker_of(proven: Proven[Part], whole: Trial) -> Blocker:
    graph, part = whole.reply.nodes, proven.part
    failure, first = part.trial.failure, next(iter(proven.suspects), None)
    # Any node that a lost size meets may lose the shape, so the part may have another than this.
    steps = first.trail if first else ()
    trail = ((place, lost) for place, lost in steps if place in part.nodes or lost == "shape")
    data_set = whole.model.data_set if isinstance(whole.model, File) else ""
    return Blocker(
        type="inputs" if proven.at_inputs else graph[proven.node].type,
        kind=failure.kind if failure else "unsupported",
        nodes=tuple(graph[place].name for place in proven.nodes),
        reason=failure.message if failure else first.refusal if first else "",
        stage=_STAGES.get(part.trial.reply.stage, "run") if failure else "parse",
        part=blockers.Part(part.nodes, data_set, part.other_size, part.named),
        failure=failure,
        lost_at=tuple(Loss(*graph[place][:2], lost) for place, lost in trail),
        cut=tuple(graph[place].name for place in sorted(proven.cut)),
        at_inputs=proven.at_inputs,
    )


def doubts(found: Found[Part], whole: Trial) -> Iterator[str]:
    """Why the list may not be complete."""
    if not found.swept:
        yield "Not every node could be tried. Raise --timeout or --memory, and it goes on."
    if found.unproven:
        named = ", ".join("{} ({})".format(*whole.reply.nodes[e.node]) for e in found.unproven[:5])
        yield f"These failed once, but not when they were cut out, and are not listed: {named}."
    if whole.reply.refusal:
        yield "No reference runs the model, so what follows a blocker could not be tried."

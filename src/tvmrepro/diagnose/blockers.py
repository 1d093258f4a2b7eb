"""What the search for a model's blockers found, as it is stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tvmrepro.execute.stage import Stage
from tvmrepro.guest.models.request import File, Suspect
from tvmrepro.records import blockers
from tvmrepro.records.blockers import Blocker, Loss
from tvmrepro.subgraphs.bench import ModelBench, Part
from tvmrepro.subgraphs.blockers import Found, Proven
from tvmrepro.subgraphs.trials import Trial

_STAGES: dict[str, Stage] = {"import": "parse", "compile": "compile"}


def with_inputs_blamed(found: Found[Part], bench: ModelBench, whole: Trial) -> list[str]:
    """All that fail only for their inputs' unnamed sizes become one. Returns what that hides."""
    first, kept, hidden = None, list[Proven[Part]](), []
    for each in found.proven:
        named = bench.with_sizes_named(each.part)
        if named is None:
            kept.append(each)
            continue
        if named.failure:
            node = "{} ({})".format(*whole.reply.nodes[each.node])
            hidden.append(f"With its sizes named, {node} fails otherwise: {named.failure.message}")
        own = each.suspects or (Suspect(each.node, "", "", (each.node,)),)
        if first is None:
            first = len(kept)
            kept.append(replace(each, suspects=own, at_inputs=True))
        else:
            kept[first] = replace(kept[first], suspects=(*kept[first].suspects, *own))
    found.proven = kept
    return hidden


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
        part=blockers.Part(part.nodes, data_set, part.other_size),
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

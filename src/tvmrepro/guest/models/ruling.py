"""Whether TVM's results are wrong: not by rounding, by chance, or by one reference's word alone."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple, Optional, Tuple

import numpy as np

from tvmrepro.guest import compare
from tvmrepro.guest.compare import mismatch
from tvmrepro.guest.equality import Difference, Tolerance
from tvmrepro.guest.models import rounding
from tvmrepro.guest.models.network import Answer, Arrays, Network, Results
from tvmrepro.guest.models.notes import note, warn
from tvmrepro.guest.models.on_vm import like, run_on_tvm

Traces = Optional[Tuple[Arrays, Arrays]]
_FAR = 100
"""References agree if TVM is so many times further from them than they are from each other."""


class Ruling(NamedTuple):
    ending: str
    """`right`, `wrong` or `unchecked`."""
    reason: str
    found: Difference | None = None
    alone: str = ""
    """The reference that says so, if no other could be asked."""
    output: int | None = None
    got: Results | None = None


def rule(
    network: Network, got: Results, answer: Answer, tolerance: Tolerance, traces: Traces = None
) -> Ruling:
    """`traces` are those that `got` was taken from, if it was."""
    if len(got) != len(answer.results):
        found = Difference("count", "apart", f"{len(got)} outputs, not {len(answer.results)}")
        return Ruling("wrong", f"TVM gives {found.text}", found)
    got = list(map(like, got, answer.results))
    wrong = _mismatches(got, answer.results, tolerance)
    chance = [index for index in range(len(network.nodes)) if network.is_random(index)]
    random = network.following((), chance).intersection(network.outputs)
    if random:
        by_chance = [i for i, name in enumerate(network.outputs) if name in random]
        wrong = {i: m for i, m in wrong.items() if m.kind != "values" or i not in by_chance}
    if not wrong and random:
        reason = (
            f"{_named(network, chance[0])} is random, so only shapes and types could be checked"
        )
        return Ruling("unchecked", reason)
    if not wrong:
        return Ruling("right", f"Every output agrees with {answer.reference}")
    by_node = _node_by_node(network, got, answer, wrong, traces) if network.nodes[1:] else None
    if by_node and not (tolerance.given and by_node.ending == "right"):
        ruling = by_node
    else:
        ruling = _weigh(network, got, answer, tolerance, wrong)
    if ruling.ending != "wrong":
        return ruling
    if ruling.alone:
        warn(f"No second reference could confirm {ruling.alone}'s result.")
    index, found = next(iter(wrong.items()))
    reason = f"Against {answer.reference}, output {network.outputs[index]} {found.text}"
    if ruling is by_node:
        reason += f". {ruling.reason}"
    elif len(network.nodes) == 1:
        reason = f"{network.nodes[0].type}: {reason[0].lower()}{reason[1:]}"
    return Ruling("wrong", reason, found, output=index, got=got)


def _mismatches(got: Results, wanted: Results, tolerance: Tolerance) -> dict[int, Difference]:
    found = (mismatch(*pair, tolerance) for pair in zip(got, wanted))
    return {index: each for index, each in enumerate(found) if each}


def _named(network: Network, index: int) -> str:
    return f"{network.nodes[index].type} ({network.nodes[index].name})"


def _weigh(
    network: Network,
    got: Results,
    answer: Answer,
    tolerance: Tolerance,
    wrong: dict[int, Difference],
) -> Ruling:
    """The network as one step."""
    if all(each.kind == "values" for each in wrong.values()):
        if len(network.nodes) == 1 and network.given is None:
            open_ended = network.unspecified(0, {**network.constants(), **network.inputs})
            if open_ended:
                return Ruling("unchecked", f"{_named(network, 0)} {open_ended}")
        if not tolerance.given:
            slack = rounding.slack(network)
            if not any(
                mismatch(got[i], answer.results[i], tolerance, slack.get(i, 0)) for i in wrong
            ):
                return Ruling("right", f"It differs from {answer.reference} only by rounding")
    on = f"on {_named(network, 0)}" if len(network.nodes) == 1 else "on this model"
    backing: list[str] = []
    against: list[str] = []
    for other in network.answers(after=answer.reference):
        # onnx.reference is loose about types, which the model declares.
        theirs = list(map(_typed_as, other.results, answer.results))
        if len(theirs) != len(got):
            continue
        if not any(mismatch(got[i], theirs[i], tolerance) for i in wrong):
            sides = f"TVM agrees with {other.reference}, and not with {answer.reference}"
            return Ruling("unchecked", f"The references disagree {on}: {sides}")
        sides_of = [(got[i], theirs[i], answer.results[i]) for i in wrong]
        if not tolerance.given and all(_within_spread(*each) for each in sides_of):
            return Ruling(
                "right", f"It is about as near to {answer.reference} as {other.reference} is"
            )
        agrees = any(
            not mismatch(second, first, tolerance, compare.gap(ours, first) / _FAR)
            for ours, second, first in sides_of
        )
        (backing if agrees else against).append(other.reference)
    if against and not backing:
        sides = f"{answer.reference}, {against[0]} and TVM each give another result"
        return Ruling("unchecked", f"The references disagree {on}: {sides}")
    return Ruling("wrong", "", alone="" if backing else answer.reference)


def _within_spread(ours: Any, second: Any, first: Any) -> bool:
    """Whether the references differ by a trifle, and TVM by not much more."""
    spread = compare.gap(second, first)
    trifle = spread and spread < _FAR * compare.bounds(first, Tolerance())[1]
    return bool(trifle) and not mismatch(ours, first, Tolerance(), 4 * spread)


def _typed_as(array: Any, wanted: Any) -> Any:
    both = isinstance(array, np.ndarray) and isinstance(wanted, np.ndarray)
    return array.astype(wanted.dtype) if both else array


def _node_by_node(
    network: Network, got: Results, answer: Answer, wrong: dict[int, Difference], traces: Traces
) -> Ruling | None:
    """Judge each node on the inputs that TVM gave it. None where that cannot decide."""
    wanted = network.leading_to([network.outputs[index] for index in wrong])
    traces = traces or trace(network, wanted)
    if traces is None:
        return None
    ours, theirs = {name: got for name, got in traces[0].items() if name in wanted}, traces[1]
    exact = Tolerance()
    note(errors=[_error(node.outputs, ours, theirs) for node in network.nodes])
    suspect = [(network.outputs[index], index) for index in wrong]
    # Keeping every tensor alive hides a fault in the reuse of storage.
    if any(name not in ours or mismatch(ours[name], got[i], exact) for name, i in suspect):
        return None
    doubt = None
    for index, node in enumerate(network.nodes):
        if not any(mismatch(ours[n], theirs[n], exact) for n in node.outputs if n in ours):
            continue
        ruling = _one_node(network, index, ours, theirs)
        if ruling and ruling.ending == "wrong":
            note(suspect=index)
            return ruling._replace(reason=f"The first wrong node is {_named(network, index)}")
        if ruling is None and doubt is None:
            return None
        doubt = doubt or (ruling if ruling and ruling.ending == "unchecked" else None)
    if doubt:
        return doubt
    if any(mismatch(theirs[name], answer.results[i], exact) for name, i in suspect):
        return None  # The test data says otherwise than the reference that was traced.
    reason = f"It differs from {answer.reference} only by rounding: each node alone is right"
    return Ruling("right", reason)


def trace(network: Network, wanted: set[str]) -> Traces:
    """These tensors as TVM computes them, and all as the reference does."""
    with suppress(Exception):
        note(stage="reference")
        theirs = network.values()
        # TVM's frontends hand a literal on as it is.
        names = [n for node in network.nodes if node.inputs for n in node.outputs if n in theirs]
        names = [name for name in names if name in wanted]
        results = run_on_tvm(network.with_outputs(names))
        ours = {name: like(got, theirs[name]) for name, got in zip(names, results)}
        if len(results) == len(names):
            return {n: got for n, got in ours.items() if isinstance(got, np.ndarray)}, theirs
    return None


def _error(names: tuple[str, ...], ours: Arrays, theirs: Arrays) -> float:
    return max((compare.relative_error(ours[n], theirs[n]) for n in names if n in ours), default=0)


def _one_node(network: Network, index: int, ours: Arrays, theirs: Arrays) -> Ruling | None:
    if network.is_random(index):
        return Ruling("unchecked", f"{_named(network, index)} is random")
    alone = network.part([index], {**theirs, **ours})
    alone = alone.with_outputs([name for name in network.nodes[index].outputs if name in ours])
    answer = alone.answer()
    if answer is None:
        return None
    got, exact = [ours[name] for name in alone.outputs], Tolerance()
    wrong = _mismatches(got, answer.results, exact)
    return _weigh(alone, got, answer, exact, wrong) if wrong else Ruling("right", "")

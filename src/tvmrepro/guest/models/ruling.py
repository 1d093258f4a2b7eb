"""Whether TVM's results are wrong: not by rounding, by chance, or by one reference's word alone."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable, Dict, NamedTuple

import numpy as np

from tvmrepro.guest import compare
from tvmrepro.guest.compare import mismatch
from tvmrepro.guest.equality import Difference, Tolerance
from tvmrepro.guest.models import rounding
from tvmrepro.guest.models.network import Answer, Arrays, Network, Results, like
from tvmrepro.guest.models.reply import Finding, Kind, Reporter, Stop

Backend = Callable[[Network, Reporter], Results]
"""Runs a network on TVM."""
_Wrong = Dict[int, Difference]
"""By output."""
_OWN = Tolerance()
"""Each type's own. The user's is for the model's outputs, and not for what is inside it."""
_FAR = 100
"""References agree if TVM is so many times further from them than they are from each other."""


class _Trace(NamedTuple):
    """Tensors by name, as TVM computes them and as the reference does."""

    ours: Arrays
    theirs: Arrays


class _Ruling(NamedTuple):
    kind: Kind
    reason: str = ""
    alone: str = ""
    """The reference that says so, if no other could be asked."""
    node: int | None = None


class Judge:
    def __init__(self, tolerance: Tolerance, backend: Backend, reporter: Reporter) -> None:
        self._tolerance = tolerance
        self._backend = backend
        self._reporter = reporter

    def check(self, network: Network, traced: bool = False) -> tuple[Finding, Results]:
        """With TVM's results. If `traced`, they come from one run that keeps every tensor."""
        answer, trace = self._answer(network), None
        if traced:
            trace = self._trace(network, network.leading_to(network.outputs))
            if not (trace and set(network.outputs) <= set(trace.ours)):
                raise Stop("unchecked", "It could not be traced")
            got = [trace.ours[name] for name in network.outputs]
        else:
            got = self._backend(network, self._reporter)
        if answer is None:
            reason = f"TVM runs it, but no reference does ({network.refusal})"
            return Finding("unchecked", reason), got
        if len(got) != len(answer.results):
            found = Difference("count", "apart", f"{len(got)} outputs, not {len(answer.results)}")
            reason = f"TVM gives {found.text}"
            return Finding("wrong", reason, reference=answer.reference, difference=found), got
        got = list(map(like, got, answer.results))
        return self._rule(network, got, answer, trace), got

    def _answer(self, network: Network) -> Answer | None:
        """The first reference's. The reply gets what is needed to judge a crash."""
        self._reporter.enter("reference")
        reply, answer = self._reporter.reply, network.answer()
        reply.refusal = "" if answer else network.refusal
        if answer is None and network.needs_reference and not network.refuses_any_input:
            reason = f"The model does not run on these inputs ({network.refusal})"
            raise Stop("bad-input", reason, "give it valid ones with --input or --shape")
        if answer and network.refusal and network.given is None:
            # NumPy lets through what onnxruntime refuses, and TVM may crash on.
            reply.open_ended = next((f"{kind} {why}" for kind, why in network.open_ends()), "")
        return answer

    def _rule(
        self, network: Network, got: Results, answer: Answer, trace: _Trace | None
    ) -> Finding:
        wrong = _mismatches(got, answer.results, self._tolerance)
        random = network.random_outputs()
        wrong = {i: found for i, found in wrong.items() if found.form or i not in random}
        if wrong:
            self._reporter.enter("reference")
            ruling = self._examine(network, got, answer, wrong, trace)
        elif random:
            first = next(filter(network.is_random, range(len(network.nodes))))
            reason = (
                f"{_named(network, first)} is random, so only shapes and types could be checked"
            )
            ruling = _Ruling("unchecked", reason)
        else:
            ruling = _Ruling("right", f"Every output agrees with {answer.reference}")
        if ruling.kind != "wrong":
            node, excused = _excused(network, got, answer, ruling)
            return Finding(ruling.kind, ruling.reason, "", answer.reference, node, None, excused)
        if ruling.alone:
            self._reporter.warn(f"No second reference could confirm {ruling.alone}'s result.")
        index, found = next(iter(wrong.items()))
        start = f"{network.nodes[0].type}: against" if len(network.nodes) == 1 else "Against"
        reason = f"{start} {answer.reference}, output {network.outputs[index]} {found.text}"
        if ruling.node is not None:
            reason += f". The first wrong node is {_named(network, ruling.node)}"
        return Finding("wrong", reason, "", answer.reference, ruling.node, index, found)

    def _examine(
        self, network: Network, got: Results, answer: Answer, wrong: _Wrong, trace: _Trace | None
    ) -> _Ruling:
        """Node by node where that decides, and else as one step."""
        wanted = network.leading_to([network.outputs[index] for index in wrong])
        trace = (trace or self._trace(network, wanted)) if network.nodes[1:] else None
        if trace:
            trace = trace._replace(ours={n: a for n, a in trace.ours.items() if n in wanted})
            self._reporter.reply.errors = tuple(_error(n.outputs, trace) for n in network.nodes)
            ruling = _node_by_node(network, got, answer, wrong, trace)
            if ruling and not (self._tolerance.given and ruling.kind == "right"):
                return ruling
        return _weigh(network, got, answer, self._tolerance, wrong)

    def _trace(self, network: Network, wanted: set[str]) -> _Trace | None:
        """Of TVM's tensors, only those that are wanted."""
        trace = None
        with suppress(Exception):
            theirs = network.values()
            # TVM's frontends hand a literal on as it is.
            made = (name for node in network.nodes if node.inputs for name in node.outputs)
            names = [name for name in made if name in theirs and name in wanted]
            results = self._backend(network.with_outputs(names), self._reporter)
            ours = {name: like(got, theirs[name]) for name, got in zip(names, results)}
            if len(results) == len(names):
                trace = _Trace({n: a for n, a in ours.items() if isinstance(a, np.ndarray)}, theirs)
        self._reporter.enter("reference")
        return trace


def _mismatches(got: Results, wanted: Results, tolerance: Tolerance) -> _Wrong:
    found = (mismatch(ours, theirs, tolerance) for ours, theirs in zip(got, wanted))
    return {index: each for index, each in enumerate(found) if each}


def _excused(
    network: Network, got: Results, answer: Answer, ruling: _Ruling
) -> tuple[int | None, Difference]:
    """A difference that is not held against TVM, and the node that makes it, if that is known."""
    working = [index for index, node in enumerate(network.nodes) if node.inputs]
    node = working[0] if len(working) == 1 else ruling.node
    if node is None or network.random_outputs():
        return None, Difference()
    found = (compare.difference(*pair, _OWN) for pair in zip(got, answer.results))
    return node, max(found, key=lambda each: (each.wrong, each.values != "same"))


def _named(network: Network, index: int) -> str:
    return f"{network.nodes[index].type} ({network.nodes[index].name})"


def _weigh(
    network: Network, got: Results, answer: Answer, tolerance: Tolerance, wrong: _Wrong
) -> _Ruling:
    """The network as one step."""
    if not any(each.form for each in wrong.values()):
        if len(network.nodes) == 1 and network.given is None:
            open_ended = network.unspecified(0, {**network.constants(), **network.inputs})
            if open_ended:
                return _Ruling("unchecked", f"{_named(network, 0)} {open_ended}")
        if not tolerance.given:
            slack = rounding.slack(network)
            if not any(
                mismatch(got[i], answer.results[i], tolerance, slack.get(i, 0)) for i in wrong
            ):
                return _Ruling("right", f"It differs from {answer.reference} only by rounding")
    return _second_opinion(network, got, answer, tolerance, wrong)


def _second_opinion(
    network: Network, got: Results, answer: Answer, tolerance: Tolerance, wrong: _Wrong
) -> _Ruling:
    on = f"on {_named(network, 0)}" if len(network.nodes) == 1 else "on this model"
    backing: list[str] = []
    against: list[str] = []
    for other in network.answers(after=answer.reference):
        # onnx.reference is loose about types, which the model declares.
        theirs = list(map(_typed_as, other.results, answer.results))
        if len(theirs) != len(got):
            continue
        sides_of = [(got[i], theirs[i], answer.results[i]) for i in wrong]
        if not any(mismatch(ours, second, tolerance) for ours, second, _ in sides_of):
            sides = f"TVM agrees with {other.reference}, and not with {answer.reference}"
            return _Ruling("unchecked", f"The references disagree {on}: {sides}")
        if not tolerance.given and all(_within_spread(*each) for each in sides_of):
            return _Ruling(
                "right", f"It is about as near to {answer.reference} as {other.reference} is"
            )
        agrees = any(_sides_with_first(*each, tolerance) for each in sides_of)
        (backing if agrees else against).append(other.reference)
    if against and not backing:
        sides = f"{answer.reference}, {against[0]} and TVM each give another result"
        return _Ruling("unchecked", f"The references disagree {on}: {sides}")
    return _Ruling("wrong", alone="" if backing else answer.reference)


def _sides_with_first(ours: Any, second: Any, first: Any, tolerance: Tolerance) -> bool:
    """They need agree only on what TVM has wrong: two draws of random values share a shape."""
    between = compare.difference(second, first, tolerance, compare.gap(ours, first) / _FAR)
    misshapen = compare.difference(ours, first, tolerance).form == "shape"
    return not (between.form if misshapen else between.wrong)


def _within_spread(ours: Any, second: Any, first: Any) -> bool:
    """Whether the references differ by a trifle, and TVM by not much more."""
    spread = compare.gap(second, first)
    trifle = spread and spread < _FAR * compare.bounds(first, _OWN)[1]
    return bool(trifle) and not mismatch(ours, first, _OWN, 4 * spread)


def _typed_as(array: Any, wanted: Any) -> Any:
    both = isinstance(array, np.ndarray) and isinstance(wanted, np.ndarray)
    return array.astype(wanted.dtype) if both else array


def _node_by_node(
    network: Network, got: Results, answer: Answer, wrong: _Wrong, trace: _Trace
) -> _Ruling | None:
    """Judge each node on the inputs that TVM gave it. None where that cannot decide."""
    ours, theirs = trace
    suspect = [(network.outputs[index], index) for index in wrong]
    # Keeping every tensor alive hides a fault in the reuse of storage.
    if any(name not in ours or mismatch(ours[name], got[i], _OWN) for name, i in suspect):
        return None
    doubt = None
    for index, node in enumerate(network.nodes):
        if not any(mismatch(ours[n], theirs[n], _OWN) for n in node.outputs if n in ours):
            continue
        ruling = _one_node(network, index, trace)
        if ruling and ruling.kind == "wrong":
            return ruling._replace(node=index)
        if ruling is None and doubt is None:
            return None
        doubt = doubt or (
            ruling._replace(node=index) if ruling and ruling.kind == "unchecked" else None
        )
    if doubt:
        return doubt
    if any(mismatch(theirs[name], answer.results[i], _OWN) for name, i in suspect):
        return None  # The test data says otherwise than the reference that was traced.
    reason = f"It differs from {answer.reference} only by rounding: each node alone is right"
    return _Ruling("right", reason)


def _error(names: tuple[str, ...], trace: _Trace) -> float:
    ours, theirs = trace
    return max((compare.relative_error(ours[n], theirs[n]) for n in names if n in ours), default=0)


def _one_node(network: Network, index: int, trace: _Trace) -> _Ruling | None:
    ours, theirs = trace
    alone = network.part([index], {**theirs, **ours})
    alone = alone.with_outputs([name for name in network.nodes[index].outputs if name in ours])
    answer, got = alone.answer(), [ours[name] for name in alone.outputs]
    wrong = _mismatches(got, answer.results, _OWN) if answer else {}
    if network.is_random(index) and not any(each.form for each in wrong.values()):
        return _Ruling("unchecked", f"{_named(network, index)} is random")
    if answer is None:
        return None
    return _weigh(alone, got, answer, _OWN, wrong) if wrong else _Ruling("right")

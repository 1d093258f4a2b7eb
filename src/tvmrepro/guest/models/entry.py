"""What a model's script calls. Its arguments are the model's path and, in a trial, an order."""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import frontend_fault, reproducer, shrinking
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.notes import Stop, note
from tvmrepro.guest.models.on_vm import import_module, run_on_tvm
from tvmrepro.guest.models.ruling import Ruling, rule, trace


def check(
    *,
    data_sets: Sequence[str] = (),
    inputs: Mapping[str, str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **_: object,
) -> None:
    path, *rest = sys.argv[1:]
    tolerance = Tolerance(rtol, atol)

    def load(data_set: str) -> Network:
        note(stage="load", data_set=data_set, ending="", suspect=None, errors=())
        if path.lower().endswith(".pt2"):
            from tvmrepro.guest.models.torch_file import load as load_program

            return load_program(path, inputs or {}, shapes or {})
        from tvmrepro.guest.models import onnx_file

        return onnx_file.load(path, data_set, inputs or {}, shapes or {})

    try:
        traced = rest == ["--traced"]
        if rest and not traced:
            order = json.loads(rest[0])
            start = _saved(order["start"]) if order["start"] else load(order["data_set"])
            _trial(start, order, tolerance)
            return
        doubts = []
        for data_set in data_sets or [""]:
            ruling = _whole(load(data_set), tolerance, os.path.basename(path), traced)
            if ruling.ending == "wrong":
                return
            doubts += [ruling.reason] * (ruling.ending == "unchecked")
        if doubts:
            note(ending="unchecked", reason=doubts[0])
    except Stop as stop:
        note(ending=stop.ending, reason=str(stop), hint=stop.hint)


def _whole(network: Network, tolerance: Tolerance, file: str, traced: bool) -> Ruling:
    _vet(network)
    network.answer()
    note(script=reproducer.script(network, tolerance, file))
    ruling = _judge(network, tolerance, traced)
    if ruling.output is not None:
        note(script=reproducer.script(network, tolerance, file, ruling.output))
    return ruling


def _vet(network: Network) -> None:
    """onnxruntime runs some models that the checker refuses, and TVM's failure on one is no bug."""
    complaint = network.complaint()
    if complaint and network.answer() is None:
        raise Stop("invalid", complaint)
    note(complaint=complaint)


def _note_nodes(network: Network) -> None:
    made_by = network.producers()
    nodes = [
        (n.type, n.name, sorted({made_by[i] for i in n.inputs if i in made_by}))
        for n in network.nodes
    ]
    note(nodes=nodes)


def _judge(network: Network, tolerance: Tolerance, traced: bool = False) -> Ruling:
    """If `traced`, one run that keeps every tensor stands for the plain one too."""
    _note_nodes(network)
    answer = network.answer()
    if answer and network.given is not None and network.nodes[1:]:
        next(network.answers(after=answer.reference), None)  # For its time.
    note(ending="", reference_seconds=network.seconds, refusal="" if answer else network.refusal)
    if answer is None and not network.refuses_any_input:
        reason = f"The model does not run on these inputs ({network.refusal})"
        raise Stop("bad-input", reason, "give it valid ones with --input or --shape")
    if answer and network.refusal and network.given is None:
        # NumPy lets through what onnxruntime refuses, and TVM may crash on.
        note(open_ended=next((f"{kind} {why}" for kind, why in network.open_ends()), ""))
    traces = trace(network, network.leading_to(network.outputs)) if traced else None
    if traced and not (traces and set(network.outputs) <= set(traces[0])):
        raise Stop("unchecked", "It could not be traced")
    got = [traces[0][name] for name in network.outputs] if traces else run_on_tvm(network)
    if answer is None:
        ruling = Ruling("unchecked", f"TVM runs it, but no reference does ({network.refusal})")
    else:
        ruling = rule(network, got, answer, tolerance, traces)
        note(reference=answer.reference)
    found = ruling.found
    note(ending=ruling.ending, reason=ruling.reason, stage="done")
    note(difference=found.kind if found else "", worst=found.worst if found else ())
    return ruling


def _saved(path: str) -> Any:
    note(stage="load")
    if path.endswith(".onnx"):
        from tvmrepro.guest.models import capture

        return capture.load(path)
    with open(path, "rb") as file:
        return pickle.load(file)


def _trial(network: Network, order: dict[str, Any], tolerance: Tolerance) -> None:
    """Change it as `order` says, save that, and check it. See `subgraphs/trials.py`."""
    if order["keep"] is not None:
        note(stage="reference")
        whole = set(order["keep"]) == set(range(len(order["keep"])))
        network = network.part(order["keep"], {} if whole else network.values())
    if order["tried"] is not None:
        candidate = shrinking.next_valid(network, order["tried"], order["skip"])
        if candidate is None:
            return
        network = candidate
    if order["write"]:
        _write(network.nameless(), tolerance, order["save"])
        return
    if order["start"].endswith(".onnx") and order["keep"] is None:
        _vet(network)
    if order["explain"]:
        _note_nodes(network)
        frontend_fault.describe(network, order["explain"] - 1)
        network.module = import_module(network)
    if order["save"]:
        with open(order["save"], "wb") as file:
            pickle.dump(network, file)
    ruling = _judge(network, tolerance)
    answer = network.answer()
    if order["explain"] and answer and ruling.got:
        with suppress(Exception):
            frontend_fault.examine(network, ruling.got, answer, tolerance)


def _write(network: Network, tolerance: Tolerance, path: str) -> None:
    note(script=reproducer.script(network, tolerance), borrowed=reproducer.borrowed(network))
    if hasattr(network, "model"):
        from tvmrepro.guest.models import onnx_file

        onnx_file.write(network, path)
    note(ending="right", stage="done")

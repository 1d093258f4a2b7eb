"""Whether a generated model is one that TVM can be blamed for."""

from __future__ import annotations

from typing import Any

import numpy as np

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models.cases import edits
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.onnx_spec import opset_of

_COUNTS_FROM_THE_END = 11
"""The first opset with negative axes and indices. The references take them in any."""


def objection(network: OnnxNetwork) -> str:
    """Empty if it is valid, its result is specified, and both references give that result."""
    checks = (OnnxNetwork.complaint, _against_the_text, _unsettled, _left_open)
    return next(filter(None, (check(network) for check in checks)), "")


def _against_the_text(network: OnnxNetwork) -> str:
    """What the specification forbids in words alone, so that no checker knows of it."""
    for node in network.nodes:
        if "pads" in node.attributes and "NOTSET" not in node.attributes.get("auto_pad", "NOTSET"):
            return f"{node.type} has both pads and auto_pad"
    arrays, formals = edits.arrays_of(network), edits.formals_of(network)
    negative = {formals[x].name for x in formals if x in arrays and (arrays[x] < 0).any()}
    negative.update(name for name, text in network.nodes[-1].attributes.items() if "-" in text)
    if negative & {"axis", "axes", "indices"} and opset_of(network.model) < _COUNTS_FROM_THE_END:
        return "it counts from the end, in an opset that does not"
    return "it has a negative variance" if negative & {"var", "input_var"} else ""


def _unsettled(network: OnnxNetwork) -> str:
    first = network.answer()
    second = first and next(network.answers(after=first.reference), None)
    if not (first and second):
        return f"only one reference runs it, or none ({network.refusal})"
    if len(first.results) != len(second.results) or not all(
        map(_agree, first.results, second.results)
    ):
        return "the references disagree"
    given = [each for each in edits.arrays_of(network).values() if compare.is_float(each)]
    if all(map(_is_finite, given)) and not all(map(_is_finite, first.results)):
        return "its inputs are outside an operator's domain"
    return ""


def _agree(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    # onnx.reference is loose about types, which ONNX's inference decides for onnxruntime.
    return not compare.mismatch(second.astype(first.dtype), first, Tolerance())


def _is_finite(array: Any) -> bool:
    return not compare.is_float(array) or bool(np.isfinite(array).all())


def _left_open(network: OnnxNetwork) -> str:
    if network.random_outputs():
        return "it is random"
    return next((f"{kind} {why}" for kind, why in network.open_ends()), "")

"""Whether a wrong result is the frontend's doing: each proof needs no pass to have run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tvmrepro.guest import patching
from tvmrepro.guest.compare import is_float, mismatch
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import relax_in_numpy
from tvmrepro.guest.models.network import Answer, Network, Results, like
from tvmrepro.guest.models.reply import Explanation, Fault

_MOST_NEIGHBOURS = 40
_BINDING = re.compile(r"\s+\w+(: .*)? = (?!T\.)")
_TYPED = re.compile(r"^(\w+): .*? = (?=R\.|metadata|\w+(?:\[\d+\])?$|\(|\w+, )")


def describe(network: Network, index: int) -> Explanation:
    """This node's attributes and inputs."""
    node, constants = network.nodes[index], network.constants()
    known = {**(network.values() if network.nodes[1:] else {}), **network.inputs, **constants}
    inputs = []
    for name in (name for name in node.inputs if name in known):
        array = known[name]
        values = f" = {array.tolist()}" if name in constants and array.size <= 8 else ""
        inputs.append((name, f"{array.dtype}{list(array.shape)}{values}"))
    return Explanation(node.attributes, tuple(inputs), has_body=network.has_body(index))


def relax_lines(module: Any) -> tuple[str, ...]:
    """The first bindings of its function, without their types."""
    text = module["main"].script()
    lines = [each.strip() for each in text.splitlines() if _BINDING.match(each)]
    return tuple(_TYPED.sub(r"\1 = ", each)[:400] for each in lines[:12])


def examine(
    network: Network, got: Results, answer: Answer, tolerance: Tolerance
) -> tuple[Fault, str]:
    """Whose fault it is, and the proof. Both are empty where there is none."""
    module = network.module
    with suppress(Exception):
        ours = relax_in_numpy.evaluate(module["main"], network.arguments())
        meant = list(map(like, ours if network.returns_tuple else [ours], answer.results))
        if not mismatch(meant, answer.results, tolerance):
            return "later", "Its Relax gives the right result when NumPy evaluates it"
        if not mismatch(meant, got, tolerance):
            return "frontend", "Its Relax gives the same wrong result in NumPy"
    if _declares_another_type(module["main"], answer):
        return "frontend", "Its Relax already has the wrong shape or type"
    equal = patching.find("tvm.ir.structural_equal") or __import__("tvm_ffi").structural_equal
    for words, other in islice(_neighbours(network, answer), _MOST_NEIGHBOURS):
        with suppress(Exception):
            theirs = None if other.complaint() else other.answer()
            fits = theirs and not mismatch(got, theirs.results, tolerance)
            if fits and equal(other.imported(), module):
                return "frontend", f"Its Relax is that of the node {words}"
    return "", ""


def _declares_another_type(function: Any, answer: Answer) -> bool:
    declared = getattr(function, "ret_ty", None) or function.ret_struct_info
    for kind, wanted in zip(getattr(declared, "fields", [declared]), answer.results):
        with suppress(Exception):  # It may be no tensor, or have a size that is left open.
            if str(kind.dtype) not in ("", "None", "void", wanted.dtype.name):
                return True
            if tuple(int(size) for size in kind.shape.values) != wanted.shape:
                return True
    return False


def _neighbours(network: Network, answer: Answer) -> Iterator[tuple[str, Network]]:
    """Nodes that the frontend may have taken this one for."""
    first, result = next(iter(network.inputs.values()), None), answer.results[0]
    growth = []
    if first is not None and first.size and first.ndim == np.ndim(result):
        # A little more, so that rounding down gives these sizes again.
        growth = [
            new / old * (1 + 1.2e-7 * (new != old)) for new, old in zip(result.shape, first.shape)
        ]
    yield from network.neighbours(growth)
    for name, array in network.constants().items():
        if is_float(array) and array.shape == (len(growth),):
            shown = ", ".join(f"{each:.4g}" for each in growth)
            other = network.with_arrays({name: np.array(growth, array.dtype)})
            yield f"with {name} = [{shown}]", other

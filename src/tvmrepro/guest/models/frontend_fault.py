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
from tvmrepro.guest.models.network import Answer, Network, Results
from tvmrepro.guest.models.notes import note
from tvmrepro.guest.models.on_vm import like

_MOST_NEIGHBOURS = 40


def describe(network: Network, index: int) -> None:
    """Note this node's attributes and inputs."""
    node, constants = network.nodes[index], network.constants()
    note(attributes=node.attributes)
    known = {**(network.values() if network.nodes[1:] else {}), **network.inputs, **constants}
    inputs = []
    for name in (name for name in node.inputs if name in known):
        array = known[name]
        values = f" = {array.tolist()}" if name in constants and array.size <= 8 else ""
        inputs.append((name, f"{array.dtype}{list(array.shape)}{values}"))
    note(inputs=inputs)


def examine(network: Network, got: Results, answer: Answer, tolerance: Tolerance) -> None:
    module = network.module
    text = module["main"].script()
    lines = [
        line.strip() for line in text.splitlines() if re.match(r"\s+\w+(: .*)? = (?!T\.)", line)
    ]
    note(
        relax=[
            re.sub(r"^(\w+): .*? = (?=R\.|metadata|\w+(?:\[\d+\])?$|\(|\w+, )", r"\1 = ", x)[:400]
            for x in lines[:12]
        ]
    )
    with suppress(Exception):
        ours = relax_in_numpy.evaluate(module["main"], network.arguments())
        meant = list(map(like, ours if network.returns_tuple else [ours], answer.results))
        if not mismatch(meant, answer.results, tolerance):
            note(fault="later", proof="Its Relax gives the right result when NumPy evaluates it")
            return
        if not mismatch(meant, got, tolerance):
            note(fault="frontend", proof="Its Relax gives the same wrong result in NumPy")
            return
    if _declares_another_type(module["main"], answer):
        note(fault="frontend", proof="Its Relax already has the wrong shape or type")
        return
    equal = patching.find("tvm.ir.structural_equal") or __import__("tvm_ffi").structural_equal
    for words, other in islice(_neighbours(network, answer), _MOST_NEIGHBOURS):
        with suppress(Exception):
            theirs = None if other.complaint() else other.answer()
            fits = theirs and not mismatch(got, theirs.results, tolerance)
            if fits and equal(other.imported(), module):
                note(fault="frontend", proof=f"Its Relax is that of the node {words}")
                return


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

"""Whether a wrong result is the frontend's doing: each proof needs no pass to have run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tvmrepro.guest import patching
from tvmrepro.guest.models import relax_in_numpy
from tvmrepro.guest.models.compare import Tolerance, is_float, mismatch
from tvmrepro.guest.models.network import Answer, Network
from tvmrepro.guest.models.notes import note
from tvmrepro.guest.models.on_vm import like

_MOST_NEIGHBOURS = 40


def describe(network: Network) -> None:
    """Note its last node's attributes and inputs."""
    node, constants = network.nodes[-1], network.constants()
    note(attributes=node.attributes)
    known = {**(network.values() if network.nodes[1:] else {}), **network.inputs, **constants}
    inputs = []
    for name in (name for name in node.inputs if name in known):
        array = known[name]
        values = f" = {array.tolist()}" if name in constants and array.size <= 8 else ""
        inputs.append((name, f"{array.dtype}{list(array.shape)}{values}"))
    note(inputs=inputs)


def examine(network: Network, answer: Answer, tolerance: Tolerance) -> None:
    module = network.imported()
    text = module["main"].script()
    lines = [line.strip() for line in text.splitlines() if re.match(r"\s+\w+(: .*)? = ", line)]
    note(
        relax=[
            re.sub(r"^(\w+): .*? = (?=R\.|metadata|\w+$|\()", r"\1 = ", x)[:400] for x in lines[:12]
        ]
    )
    with suppress(Exception):
        ours = relax_in_numpy.evaluate(module["main"], network.arguments())
        several = network.returns_tuple or len(answer.results) > 1
        pairs = zip(ours if several else [ours], answer.results)
        if any(mismatch(like(got, wanted), wanted, tolerance) for got, wanted in pairs):
            note(fault="frontend", proof="What it makes of the node is wrong in NumPy too")
        else:
            note(fault="later", proof="What it makes of the node is right when NumPy evaluates it")
        return
    if _declares_another_type(module["main"], answer):
        note(fault="frontend", proof="What it makes of the node already has the wrong type")
        return
    equal = patching.find("tvm.ir.structural_equal") or __import__("tvm_ffi").structural_equal
    for _, (words, other) in zip(range(_MOST_NEIGHBOURS), _neighbours(network)):
        with suppress(Exception):
            theirs = None if other.complaint() else other.answer()
            if theirs is None or theirs.reference != answer.reference:
                continue
            differ = any(mismatch(*pair, tolerance) for pair in zip(theirs.results, answer.results))
            if differ and equal(other.imported(), module):
                proof = f"It gives the same Relax for the node {words}, whose right result differs"
                note(fault="frontend", proof=proof)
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


def _neighbours(network: Network) -> Iterator[tuple[str, Network]]:
    yield from network.neighbours()
    for name, array in network.constants().items():
        if array.size > 16 or array.dtype == bool:
            continue
        nudges = [array * 1.02, array * 0.98] if is_float(array) else [array + 1, array - 1]
        for place in reversed(range(array.size)):
            for nudged in nudges:
                other = np.array(array)
                other.flat[place] = np.asarray(nudged).flat[place]
                shown = ", ".join(f"{float(each):.4g}" for each in other.flat)
                yield f"with {name} = [{shown}]", network.with_arrays({name: other})

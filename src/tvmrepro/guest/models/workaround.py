"""A script that changes a model, builds it, and checks it against the model as it was exported."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Callable

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import on_vm, reproducer, samples
from tvmrepro.guest.models.code import BLANK, Code, joined
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.reply import Stop
from tvmrepro.guest.models.request import Edits, Rewrite

_CHECK = Code(["# The rest checks the result against the model as it was exported."])


def edited(
    network: Network, edits: Edits, file: str = "", sized: Sequence[Network] = ()
) -> Network:
    if not (edits.folded or edits.inlined or edits.named):
        return network
    from tvmrepro.guest.models import onnx_edits

    return onnx_edits.edited(network, edits, file, sized or [network])


def script(
    task: Rewrite,
    networks: Sequence[Network],
    tolerance: Tolerance,
    judge: Callable[[Network], reproducer.Judged],
) -> str:
    """`networks` are the model with each of its sets of inputs, and one build serves them all."""
    first, file = networks[0], os.path.basename(task.path)
    changed = edited(first, task.edits, file, networks)
    folder = [f"chdir({os.path.dirname(task.path)!r})  # The model's folder."]
    parts = [Code(folder, ["from os import chdir"])] * task.from_elsewhere
    parts += [changed.code(file), on_vm.code(changed), BLANK, _CHECK]
    if changed is not first:
        from tvmrepro.guest.models import onnx_edits

        parts.append(onnx_edits.loading(first, file))
    for network in networks:
        answer = network.answer()
        if answer is None:
            raise Stop("unchecked", f"No reference runs the model ({network.refusal})")
        judged = None
        if task.judged:
            same = edited(network, task.edits, sized=networks)
            judged = _excused(judge(same), same, network, tolerance)
        if network is not first:
            parts += [BLANK, Code(samples.inputs_lines(network.inputs)), on_vm.call(changed)]
        parts.append(reproducer.comparison(network, answer, tolerance, judged))
    return reproducer.text_of(joined(*parts))


def _excused(
    judged: reproducer.Judged, changed: Network, network: Network, tolerance: Tolerance
) -> reproducer.Judged:
    """The judge knows only the changed model, so that must itself compute what the first does."""
    ours, theirs = changed.answer(), network.answer()
    assert judged and theirs
    if judged[0].kind != "right" or ours is None:
        raise Stop("unchecked", judged[0].reason)
    if any(compare.mismatch(*pair, tolerance) for pair in zip(ours.results, theirs.results)):
        raise Stop("unchecked", "The change alters the reference's results")
    return judged

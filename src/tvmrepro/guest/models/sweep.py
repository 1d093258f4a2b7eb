"""One pass over a model that notes each suspect node, and goes on.

Its log has a line for each position that it begins, and a JSON object for each suspect, which
comes again once it is narrowed.
"""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Hashable
from contextlib import suppress

from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models.request import SWEEP_LOG, Suspect, Sweep
from tvmrepro.guest.models.ruling import Backend
from tvmrepro.guest.models.steps import Steps
from tvmrepro.guest.models.tensors import Tensors

_MOST_TRIES = 3
"""To find, among the suspects of one cause, one whose part fails too."""


def sweep(task: Sweep, tensors: Tensors, tolerance: Tolerance, backend: Backend) -> None:
    """As TVM does, it imports every node before it compiles any."""
    nodes, cut = tensors.network.nodes, set(task.cut)
    tries: dict[Hashable, int] = {}
    os.makedirs(task.folder, exist_ok=True)
    with open(os.path.join(task.folder, SWEEP_LOG), "w", 1, "utf-8") as log:
        for runs in (False, True):
            first = runs * len(nodes)
            if task.start >= first + len(nodes):
                continue
            steps = _steps(tensors, tolerance, backend, cut)
            for index in range(len(nodes) * (runs or steps.keeps_context)):
                if first + index < task.start:
                    steps.take(index, runs=False)
                    continue
                print(first + index, file=log)
                suspects = steps.take(index, runs)
                # Narrowing one may crash or use up the time, which is not its node's doing.
                log.writelines(json.dumps(vars(each)) + "\n" for each in suspects)
                for suspect in suspects:
                    cut.update(suspect.cut)
                    cause = suspect.cause_in(nodes)
                    if tries.get(cause, 0) < _MOST_TRIES:
                        suspect = _saved(suspect, steps, task.folder)
                        shown = suspect.narrowed or len(suspect.part) == 1
                        tries[cause] = _MOST_TRIES if shown else tries.get(cause, 0) + 1
                        print(json.dumps(vars(suspect)), file=log)


def _steps(tensors: Tensors, tolerance: Tolerance, backend: Backend, cut: set[int]) -> Steps:
    """In context, if the frontend's importer can be driven a node at a time."""
    network = tensors.network
    importer = None if network.takes_weights else network.importer()
    if importer is None:
        return Steps(tensors, tolerance, backend, cut)
    from tvmrepro.guest.models.onnx_steps import OnnxSteps

    return OnnxSteps(tensors, tolerance, importer, cut)


def _saved(suspect: Suspect, steps: Steps, folder: str) -> Suspect:
    """Its trials then need neither the whole model nor the reference's run of that."""
    with suppress(Exception):
        suspect, part = steps.narrowed(suspect)
        data = pickle.dumps(part)
        with open(os.path.join(folder, suspect.file), "wb") as file:
            file.write(data)
    return suspect

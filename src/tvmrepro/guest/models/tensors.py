"""Every tensor of a model as the reference computes it, at each size that it is checked at."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Tuple

import numpy as np

from tvmrepro.guest.models.network import Network

Size = Tuple[int, ...]
"""An axis's length in each run. Two axes that agree in all runs are taken for one size."""
SMALL = 64
"""A larger constant is a weight, whose values do not decide what code is made for a node."""


def varies(size: Size) -> bool:
    return len(set(size)) > 1


class Tensors:
    def __init__(self, networks: Sequence[Network]) -> None:
        """One model, with other inputs each time."""
        self.network = first = networks[0]
        runs = [{**each.values(), **each.inputs} for each in networks]
        usable = [place for place, run in enumerate(runs) if run.keys() >= runs[0].keys()]
        self.networks = [networks[place] for place in usable]
        self.runs = [runs[place] for place in usable]
        self.of_values = first.following(first.inputs)
        """The tensors that depend on the inputs' values, and not only on their sizes."""
        if self.runs[1:]:
            names: dict[Size, str] = {}
            axes = {
                (name, axis): names.setdefault(size, f"d{len(names)}")
                for name in self.runs[0]
                for axis, size in enumerate(self.sizes(name))
                if varies(size)
            }
            for each in self.networks:
                each.measured_axes = axes

    def sizes(self, name: str) -> list[Size]:
        shapes = [run[name].shape for run in self.runs]
        return list(zip(*(s if len(s) == len(shapes[0]) else shapes[0] for s in shapes)))

    def numbers(self, name: str) -> list[Size]:
        """Each of its values, for a tensor that holds sizes."""
        return list(zip(*(run[name].ravel().tolist() for run in self.runs)))

    def is_input(self, name: str) -> bool:
        """Whether a part is given it as an input, and not as a constant."""
        return name in self.of_values or (
            name in self.runs[0] and any(map(varies, self.sizes(name)))
        )

    def changes(self, name: str) -> bool:
        """Whether its values may be others at another size."""
        first, *others = (run[name] for run in self.runs)
        return not others or not all(np.array_equal(first, each) for each in others)

    def part(self, nodes: Collection[int], run: int = 0) -> Network:
        run = min(run, len(self.runs) - 1)
        return self.networks[run].part(nodes, self.runs[run])

    def signature(self, index: int, constants: dict[str, np.ndarray]) -> Hashable:
        """The same for two nodes that differ only in their weights and their inputs' values."""

        def described(name: str) -> Hashable:
            array = constants.get(name, self.runs[0].get(name))
            if array is None:
                return name
            if self.is_input(name):
                return array.dtype, tuple(self.sizes(name))
            return array.dtype, array.shape, array.tobytes() if array.size <= SMALL else None

        node = self.network.nodes[index]
        if node.holds_graphs or not node.inputs:
            return index
        given = map(described, node.inputs)
        return (node.type, len(node.outputs), *node.attributes.items(), *given)

"""A graph that grows a node at a time, with the value of every tensor at hand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tvmrepro.guest.models import samples
from tvmrepro.guest.models.cases.edits import IR_VERSION, MOST_VALUES
from tvmrepro.guest.models.network import Arrays
from tvmrepro.guest.models.onnx_network import OnnxNetwork


class Chain:
    """A tensor is its name. Whatever else is given to a node becomes a constant."""

    def __init__(self, random: Random, opset: int) -> None:
        self.random, self.opset = random, opset
        self.values: Arrays = {}
        self._nodes: list[Any] = []
        self._habits: dict[str, bool] = {}
        self._inputs: dict[str, Sequence[int | str]] = {}

    def has_habit(self, name: str, share: float) -> bool:
        """Of that share of exporters. One exporter spells one thing in one way."""
        return self._habits.setdefault(name, self.random.random() < share)

    def shape(self, tensor: str) -> tuple[int, ...]:
        return tuple(self.values[tensor].shape)

    def input(self, array: Any, declared: Sequence[int | str]) -> str:
        name = self.constant(array)
        self._inputs[name] = declared
        return name

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"t{len(self.values)}"
        plain = "float32" if array.dtype == float or isinstance(value, float) else array.dtype
        self.values[name] = array.astype(
            "int64" if isinstance(value, list) and not value else plain
        )
        return name

    def shape_of(self, tensor: str) -> str:
        """Its `Shape` node, of which one is enough."""
        made = (n.output[0] for n in self._nodes if n.op_type == "Shape" and not n.attribute)
        read = (n.input[0] for n in self._nodes if n.op_type == "Shape" and not n.attribute)
        return dict(zip(read, made)).get(tensor) or self.add("Shape", tensor)

    def weights(self, *shape: int) -> Any:
        return samples.uniform(self.random.randrange(8), -1, 1, shape, "float32")

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """For a node with so many outputs. Raises unless the reference computes them."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"t{len(self.values) + place}" for place in range(count)]
        node = helper.make_node(operator, names, outputs, **attributes)
        fed = {name: self.values[name] for name in names if name}
        results = ReferenceEvaluator(node, opsets={"": self.opset}).run(None, fed)
        self.values.update(zip(outputs, map(np.asarray, results)))
        if not all(0 < self.values[name].size <= MOST_VALUES for name in outputs):
            raise ValueError("it is empty, or too large")
        self._nodes.append(node)
        return outputs

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If the block raises, it is as if it had not been."""
        before = dict(self.values), list(self._nodes), dict(self._inputs)
        try:
            yield
        except Exception:
            self.values, self._nodes, self._inputs = before

    def network(self, output: str) -> OnnxNetwork:
        """With only what leads to that."""
        used = {output}
        nodes: list[Any] = []
        for node in reversed(self._nodes):
            if not used.isdisjoint(node.output):
                used.update(node.input)
                nodes.insert(0, node)
        given = used.difference([""], *(node.output for node in nodes))
        arrays = {name: array for name, array in self.values.items() if name in given}
        inputs = {name: array for name, array in arrays.items() if name in self._inputs}
        infos = [
            helper.make_tensor_value_info(
                n, helper.np_dtype_to_tensor_dtype(a.dtype), self._inputs[n]
            )
            for n, a in inputs.items()
        ]
        constants = [numpy_helper.from_array(a, n) for n, a in arrays.items() if n not in inputs]
        ends = [helper.make_empty_tensor_value_info(output)]
        graph = helper.make_graph(nodes, "main", infos, ends, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return OnnxNetwork(model, inputs, {})

"""The cases that come with the installed onnx package."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Iterator
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
import onnx

from tvmrepro.guest.compare import is_standard
from tvmrepro.guest.models.cases.edits import IR_VERSION, MOST_VALUES, settings_of, with_constants
from tvmrepro.guest.models.network import Arrays
from tvmrepro.guest.models.onnx_network import OnnxNetwork

_MOST_NODES = 40
_FULL_SHARE = 16
"""An operator with more cases than this is not drawn more often for them."""
_DEFINITIONS = ""
"""In place of an operator: the cases that spell one out as several others."""


def collect(path: str) -> None:
    """Making them takes seconds, so it is done once, and each is unpickled only when drawn."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = sorted(collect_testcases(None), key=lambda case: case.name)
    found: dict[str, list[bytes]] = {}
    for case in cases:
        graph = case.model.graph
        inputs = dict(zip((each.name for each in graph.input), map(_array, case.data_sets[0][0])))
        if _is_usable(case.model, inputs):
            operator = _DEFINITIONS if graph.node[1:] else graph.node[0].op_type
            case.model.ir_version = IR_VERSION
            found.setdefault(operator, []).append(pickle.dumps((case.model, inputs)))
    with open(path, "wb") as file:
        pickle.dump(found, file)


def _array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, (np.ndarray, np.generic, int, float)) else None


def _is_usable(model: Any, inputs: Arrays) -> bool:
    """Both references must be able to take it, and onnxruntime takes only NumPy's own types."""
    graph = model.graph
    kinds = [end.type.tensor_type.elem_type for end in (*graph.input, *graph.output)]
    if {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(kinds):
        return False
    return (
        all(is_standard(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(each))) for each in kinds)
        and all(each is not None and each.size <= MOST_VALUES for each in inputs.values())
        and len(graph.node) <= _MOST_NODES
        and not any(node.domain for node in graph.node)
    )


class NodeCases:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._cases: dict[str, list[bytes]] = pickle.load(file)
        self._operators: list[str] = sorted(set(self._cases) - {_DEFINITIONS})
        self._weights = [min(len(self._cases[x]), _FULL_SHARE) ** 0.5 for x in self._operators]

    def operator(self, random: Random) -> str:
        return random.choices(self._operators, self._weights)[0]

    def of(self, operator: str, random: Random) -> OnnxNetwork:
        """As exporters write it: with constants for its axes, sizes and other settings."""
        network = _network(random.choice(self._cases[operator]))
        return with_constants(network, settings_of(network))

    def definition(self, random: Random) -> OnnxNetwork:
        network = _network(random.choice(self._cases[_DEFINITIONS]))
        sizes = [name for name, array in network.inputs.items() if array.dtype == np.int64]
        return with_constants(network, sizes)

    def attributes(self, operator: str) -> Iterator[Any]:
        """All that its cases use."""
        for case in self._cases[operator]:
            yield from pickle.loads(case)[0].graph.node[0].attribute


@lru_cache(maxsize=1)
def node_cases(path: str) -> NodeCases:
    return NodeCases(path)


def _network(case: bytes) -> OnnxNetwork:
    model, inputs = pickle.loads(case)
    return OnnxNetwork(model, inputs, {})

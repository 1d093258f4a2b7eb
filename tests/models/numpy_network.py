"""A format of model that needs only NumPy, and a compiler for it with faults that a test plants."""

import numpy as np

from tvmrepro.guest.models.network import Network, Node

OPERATORS = {
    "Add": np.add,
    "Log": np.log,
    "MatMul": lambda a, b: np.matmul(a, b, dtype="float64").astype(a.dtype),
    "Max": np.maximum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Noise": lambda x: x + np.random.default_rng().random(x.shape, x.dtype),
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.round,
    "Sin": np.sin,
    "Take": np.take,
}


def compute(network, operators=None):
    table, values = OPERATORS | (operators or {}), network.constants() | network.inputs
    with np.errstate(all="ignore"):
        for node in network.nodes:
            values[node.name] = np.asarray(table[node.type](*map(values.get, node.inputs)))
    return [values[name] for name in network.outputs]


class NumpyNetwork(Network):
    """Each reference is its name, and the operators that it computes in its own way."""

    def __init__(self, nodes, inputs, constants, outputs, references):
        self.nodes, self.inputs, self.outputs = nodes, inputs, list(outputs)
        self._constants, self._references = constants, references

    def references(self):
        return [(n, lambda own=own: compute(self, own)) for n, own in self._references.items()]

    def values(self):
        names = [node.name for node in self.nodes]
        return dict(zip(names, self.with_outputs(names).answer().results, strict=True))

    def constants(self):
        return self._constants

    def rebuilt(self, kept, inputs, constants, outputs):
        nodes = [self.nodes[index] for index in kept]
        return NumpyNetwork(nodes, inputs, self._constants | constants, outputs, self._references)

    def is_random(self, index):
        return self.nodes[index].type == "Noise"

    def unspecified(self, index, values):
        node = self.nodes[index]
        given_nan = any(np.isnan(values[name]).any() for name in node.inputs)
        return "is given NaN" if node.type == "Max" and given_nan else ""

    def plainer(self):
        return iter(())

    def neighbours(self, growth):
        return iter(())


def network(text, constants=None, references=None, outputs=None, **inputs):
    """`text` is such as `a = Neg x; y = Add a x`. The last node's is the usual output."""
    lines = [line.split() for line in text.split(";")]
    nodes = [Node(kind, name, tuple(given), (name,), {}) for name, _, kind, *given in lines]
    references = references or {"first": {}, "second": {}}
    return NumpyNetwork(nodes, inputs, constants or {}, outputs or [nodes[-1].name], references)


def compiler(**operators):
    def run(network, reporter):
        reporter.enter("run")
        return compute(network, operators)

    return run

"""The search for all of a model's blockers, with the real sweep over a compiler made of NumPy."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy_network import compute, network

from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models.reply import NodeSummary, Stop
from tvmrepro.guest.models.request import Sweep
from tvmrepro.guest.models.ruling import Judge
from tvmrepro.guest.models.steps import silent
from tvmrepro.guest.models.sweep import sweep
from tvmrepro.guest.models.tensors import Tensors
from tvmrepro.subgraphs.bench import read_leg
from tvmrepro.subgraphs.blockers import Swept, find_blockers

KINDS = {
    "Unknown": "unsupported",
    "Raises": "exception",
    "Wrong": "wrong-result",
    "Crashes": "signal",
    "Hangs": "timeout",
}


class Death(BaseException):
    pass


@dataclass
class Failed:
    nodes: tuple
    kind: str
    blamed: None = None
    is_the_wholes: bool = False


class Bench:
    """A `Sin` of a `Neg` is compiled wrongly, if `fuses`. Each process has time for `stamina`."""

    def __init__(self, text, fuses=False, stamina=10**6):
        reference = dict.fromkeys(KINDS, np.cos)
        references = {"first": reference, "second": reference}
        self.model = network(text, references=references, x=np.float32([0.1, 0.5, -0.7]))
        self.model.outputs = [node.name for node in self.model.nodes]
        self.tensors = Tensors([self.model])
        self.fuses, self.stamina, self.left, self.compiled = fuses, stamina, stamina, []
        pairs = zip(self.model.nodes, self.model.feeders(), strict=True)
        self.graph = [NodeSummary(node.type, node.name, feeders) for node, feeders in pairs]

    def compiler(self, part, reporter):
        types = [node.type for node in part.nodes]
        self.compiled.append([node.name for node in part.nodes])
        self.left -= 1
        reporter.enter("import")
        if "Unknown" in types:
            raise Stop("unsupported", "no Unknown") from NotImplementedError()
        reporter.enter("run")
        if "Raises" in types:
            raise ValueError(types)
        if "Crashes" in types or "Hangs" in types or self.left < 0:
            raise Death("signal" if "Crashes" in types else "timeout")
        edges = {(types[i], types[n]) for n, each in enumerate(part.feeders()) for i in each}
        fused = {"Sin": np.tan} if self.fuses and ("Neg", "Sin") in edges else {}
        return compute(part, {"Wrong": lambda x: np.cos(x) + 1, **fused})

    def sweep(self, so_far):
        death, self.left = None, self.stamina
        with tempfile.TemporaryDirectory() as folder:
            task = Sweep(None, folder, so_far.position, so_far.cut)
            try:
                sweep(task, self.tensors, Tolerance(), self.compiler)
            except Death as error:
                death = (str(error), "")
            leg = read_leg(Path(folder).resolve(), len(self.graph))
        return leg._replace(finished=death is None, death=death)

    def kind_of(self, nodes):
        self.left = 10**6
        try:
            judge = Judge(Tolerance(), self.compiler, silent())
            return (
                "wrong-result" if judge.check(self.tensors.part(nodes))[0].kind == "wrong" else ""
            )
        except (Stop, ValueError, Death) as error:
            return {Stop: "unsupported", ValueError: "exception"}.get(type(error), str(error))

    def check(self, nodes, suspect):
        kind = self.kind_of(nodes)
        return Failed(nodes, kind) if kind and (not suspect or suspect.kind == kind) else None

    def check_within(self, failing, nodes):
        return Failed(nodes, failing.kind) if self.kind_of(nodes) == failing.kind else None

    def search(self, so_far=None):
        return find_blockers(self.graph, self, so_far or Swept(), symbolic=False)


def listed(found):
    return {(each.part.kind, *sorted(each.nodes)) for each in found.proven}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.data())
@pytest.mark.slow
def test_exactly_the_planted_nodes_are_found_each_under_its_cause(data):
    count = data.draw(st.integers(5, 30))
    places, faults = st.integers(0, count - 1), st.sampled_from(sorted(KINDS))
    planted = data.draw(st.dictionaries(places, faults, min_size=1, max_size=5))
    names, lines = ["x"], []
    for place in range(count):
        kind = planted.get(place) or data.draw(st.sampled_from(["Neg", "Sin", "Max"]))
        inputs = [data.draw(st.sampled_from(names[-4:])) for _ in range(1 + (kind == "Max"))]
        lines.append(f"t{place} = {kind} {' '.join(inputs)}")
        names.append(f"t{place}")
    found = Bench("; ".join(lines)).search()
    by_fault = {fault: sorted(p for p in planted if planted[p] == fault) for fault in KINDS}
    assert listed(found) == {(KINDS[fault], *nodes) for fault, nodes in by_fault.items() if nodes}
    assert all(each.part.nodes == (each.node,) for each in found.proven)
    assert found.working == set(range(count)) - set(planted) and not found.unproven


def test_a_fault_that_needs_two_nodes_is_found_behind_another():
    found = Bench("a = Raises x; b = Neg a; c = Sin b; d = Max c a", fuses=True).search()
    assert [(each.node, each.part.nodes) for each in found.proven] == [(0, (0,)), (2, (1, 2))]


def test_a_node_at_which_time_only_ran_out_is_no_hang():
    found = Bench("a = Neg x; b = Sin a; c = Max a b; d = Wrong c", stamina=1).search()
    assert listed(found) == {("wrong-result", 3)} and not found.unproven


def test_time_that_runs_out_while_a_failed_node_is_cut_out_does_not_make_it_a_hang():
    class Slow(Tensors):
        cuts = 0

        def part(self, nodes, run=0):
            self.cuts += 1
            if self.cuts == 2:
                raise Death("timeout")
            return super().part(nodes, run)

    bench = Bench("a = Raises x; b = Wrong a")
    bench.tensors = Slow([bench.model])
    found = bench.search()
    assert listed(found) == {("exception", 0), ("wrong-result", 1)} and not found.unproven


def test_a_search_goes_on_from_where_it_was_interrupted():
    bench = Bench("a = Wrong x; b = Neg a; c = Sin b; d = Raises c", stamina=2)
    so_far = bench.sweep(Swept()).after(Swept())
    again = Bench("a = Wrong x; b = Neg a; c = Sin b; d = Raises c")
    assert listed(again.search(so_far)) == {("wrong-result", 0), ("exception", 3)}
    assert again.compiled[:2] == [["c"], ["d"]]


@pytest.mark.parametrize("layers", [10, 100])
def test_a_repeated_layer_is_compiled_once(layers):
    lines = (f"a{n} = Neg {f'b{n - 1}' if n else 'x'}; b{n} = Raises a{n}" for n in range(layers))
    bench = Bench("; ".join(lines))
    assert len(bench.sweep(Swept()).after(Swept()).suspects) == layers and len(bench.compiled) == 2

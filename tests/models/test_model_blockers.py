"""All of a model's blockers, on a real TVM."""

from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST
from onnx_models import write_models
from planted_models import planted

from tvmrepro import api
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.forks import fork_server
from tvmrepro.guest.models.request import Check, File, Subgraph
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.repeats import Tally
from tvmrepro.settings import Context
from tvmrepro.subgraphs.trials import SubgraphTrials
from tvmrepro.verdict.model import Failure

pytestmark = pytest.mark.slow

INPUTS = Path(__file__).parents[1] / "corpus" / "inputs"


@pytest.fixture
def diagnosed():
    """Of each model in turn, with its trials. They share one server."""

    def each(models):
        base = write_models(models)
        subjects = [find_subject(name, api.Settings()) for name in models]
        cases = [replace(base, subject=one, source=one.recipe.source) for one in subjects]
        with fork_server(cases[0]) as forks:
            for case in cases:
                outcome = forks.execute(case)
                judged = case.judge(outcome)
                failure = judged.failure or Failure("exception", judged.reason)
                start = Baseline(case, forks, True, judged, failure, outcome, Tally(9), True, 60, 1)
                yield (
                    diagnose_baseline(start, Context(api.Settings())),
                    SubgraphTrials(start, silent),
                )

    return each


def test_exactly_the_planted_nodes_are_found(diagnosed):
    cases = {f"m{seed}.onnx": planted(seed, 10, faults) for seed, faults in enumerate((5, 3, 1))}
    results = diagnosed({name: model for name, (model, _) in cases.items()})
    for (found, _), (_, truth) in zip(results, cases.values(), strict=True):
        listed = found.document()["blockers"]
        assert {(each["type"], each["kind"]): set(each["nodes"]) for each in listed} == truth


def test_a_lost_shape_is_traced_to_its_source_and_its_stored_part_shows_it(diagnosed):
    for found, trials in diagnosed({"m.onnx": (INPUTS / "length_mask.onnxtxt").read_text()}):
        (blocker,) = found.diagnosis.blockers
        assert (blocker.type, blocker.nodes, blocker.cut) == ("Gather", ("batch_size",), ("steps",))
        lost = [(each.name, each.lost) for each in blocker.lost_at]
        assert lost == [("steps", "size"), ("masked", "shape"), ("after", "tensor")]
        file = File(str(Path("m.onnx").resolve()), blocker.part.data_set)
        part = Subgraph(file, blocker.part.places, blocker.part.other_size)
        assert trials.fails_alike(trials.perform(Check(part))) and len(part.nodes) < 10


def test_no_operator_is_blamed_for_the_unnamed_sizes_that_tvm_misreads(diagnosed):
    graph = """<ir_version: 9, opset_import: ["" : 20]>
        g (float[?,?,3] x) => (float[?,?,3] y, float[?,?,4] z) <float[3] s = {1,1,1.5}> {
        [left] a = Relu(x)  [right] b = Neg(x)  c = Add(a, b)  [celu] y = Celu(c)
        [up] z = Resize<mode="linear">(x, "", s) }"""
    for found, _ in diagnosed({"m.onnx": graph}):
        listed = [(each.type, each.nodes, each.at_inputs) for each in found.diagnosis.blockers]
        assert listed == [
            ("Celu", ("celu",), False),
            ("Resize", ("up",), False),
            ("inputs", ("left", "right", "up"), True),
        ]


def test_unsupported_operators_hide_no_wrong_or_raising_one(cli):
    write_models({"m.onnx": (INPUTS / "four_blockers.onnxtxt").read_text()})
    shown = " ".join(cli("diagnose", "m.onnx", "--tvm", NEWEST, "--quick").out.split())
    assert "4 blockers. 5 of the model's 9 nodes work" in shown
    rows = ("Celu unsupported 1 celu", "LpNormalization unsupported 1 norm")
    rows += ("Resize wrong result 1 stretch", "ReduceMax raises 1 any", "Cannot decide min_value")
    assert all(row in shown for row in rows)

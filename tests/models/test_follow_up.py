"""What a model's blockers lead to, on real releases."""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST
from onnx_models import text, write_models

from tvmrepro import api
from tvmrepro.cli import terminal
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.diagnose.follow_up import FollowUp
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.records.blockers import Blocker, Part
from tvmrepro.records.runs import Requester
from tvmrepro.repeats import Policy, Tally
from tvmrepro.settings import Context
from tvmrepro.subgraphs.chosen import choose, names_of
from tvmrepro.verdict.model import Failure

INPUTS = Path(__file__).parents[1] / "corpus" / "inputs"
OPTIONS = RunOptions(origin=Requester.DIAGNOSE)
# Softsign has a body too, and needs none. ConstantOfShape compiles only once its input is folded.
DEFINED = text("""
    g (float[n,3] x) => (float[n,3] y, float[2,3] full) <int64[2] sizes = {2, 3}> {
        a = Celu (x)
        y = Softsign (a)
        shape = Relu (sizes)
        full = ConstantOfShape (shape)
    }""")
PRIVATE = text("""
    canary_net (float[canary_n,2] canary_in) => (float[canary_n,2] canary_out)
        <float[2] canary_w = {7.125, 7.25}>
    {
        [canary_add] canary_a = Add (canary_in, canary_w)
        [canary_celu] canary_b = Celu (canary_a)
        [canary_norm] canary_out = LpNormalization (canary_b)
    }""")


def diagnosed(models, **how):
    """Each in turn, as forks of one server. Also gives the install."""
    write_models(models)
    context = Context(api.Settings())
    subjects = [find_subject(name, context.settings) for name in models]
    cases = [find_case(each, NEWEST, None, context, OPTIONS) for each in subjects]
    with fork_server(cases[0]) as forks:
        for case in cases:
            outcome = forks.execute(case)
            judged = case.judge(outcome)
            failure = judged.failure or Failure("exception", judged.reason)
            start = Baseline(case, forks, True, judged, failure, outcome, Tally(1), True, 60, 1)
            yield diagnose_baseline(start, context, FollowUp(OPTIONS, **how)), case.install


def shown(found, capsys):
    terminal.show(api.describe(found))
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_the_least_workaround_passes_when_pasted_or_what_was_tried_is_said(capsys):
    models = {
        "models/padding.onnx": (INPUTS / "same_padding.onnxtxt").read_text(),
        "defined.onnx": DEFINED,
        "stuck.onnx": PRIVATE,
        "unnamed.onnx": text("g (float[?,?] x) => (float[?,?] y) { y = Relu (x) }"),
    }
    (padding, install), (defined, _), (stuck, _), (unnamed, _) = diagnosed(models)

    way = padding.document()["workaround"]
    assert set(way) == {"text", "code"} and "gives up variable sizes" in way["text"]
    assert padding.document()["attempts"] == [{"changes": ("fixed sizes",), "result": "it passes"}]
    variables = os.environ | install.variables
    subprocess.run([install.python, "-c", way["code"]], env=variables, check=True)

    assert [each.changes for each in defined.diagnosis.attempts[-1:]] == [
        ("ONNX's definition of `Celu`", "the pipeline `zero`")
    ]
    assert "gives up nothing" in defined.diagnosis.workaround.text

    assert [each.changes for each in unnamed.diagnosis.attempts] == [
        ("names for its dynamic sizes",)
    ]
    assert unnamed.diagnosis.workaround and not unnamed.diagnosis.operator

    assert stuck.diagnosis.workaround is None
    assert re.search(
        r"No workaround was found.*fixed sizes.* LpNormalization", shown(stuck, capsys)
    )


@pytest.mark.slow
def test_a_regression_is_named_though_its_smallest_part_fails_on_the_older_release(capsys):
    model = {"m.onnx": (INPUTS / "length_mask.onnxtxt").read_text()}
    how = {"releases": (MIDDLE, NEWEST), "policy": Policy(doubt=0.3), "workaround": False}
    ((found, _),) = diagnosed(model, **how)
    (blocker,) = found.document()["blockers"]
    assert blocker["releases"] == {
        "status": "regressed",
        "failing": (NEWEST,),
        "passing": (MIDDLE,),
        "other": (),
    }
    assert found.healthy == (MIDDLE,) and "a regression" in shown(found, capsys)


@pytest.mark.slow
@pytest.mark.extended
def test_an_unsupported_operator_becomes_a_request_that_tells_nothing_of_the_model(cli):
    write_models({"canary.onnx": PRIVATE})
    printed = cli("diagnose", "canary.onnx", "--tvm", NEWEST, "--quick").out
    command = re.search(r"tvmrepro (report .* Celu)", printed)[1]
    draft = cli(*command.split(), "--no-verify", "--json").json
    assert draft["feature_request"] and draft["title"] == "[Feature Request] Support Celu"
    assert re.findall(r"(?m)^ +\w+ = ([A-Z]\w+)", draft["script"]) == ["Celu"]
    assert not re.search(r"canary|LpNorm|Add|np\.array\(", json.dumps(draft))

    assert (
        cli("report", "canary.onnx", "--no-verify", "--json")
        .json["title"]
        .endswith("Celu, LpNormalization")
    )
    with open("canary.onnx", "ab") as file:
        file.write(b"\x28\x01")
    with pytest.raises(api.UsageError, match="No blockers are on record for canary as it is now"):
        api.reduce("canary.onnx", "small.py", blocker="Celu")


def test_a_blocker_is_chosen_by_operator_node_or_row():
    first = Blocker("Resize", "wrong-result", ("up", "up_2"), "", "run", Part((0,)))
    listed = [first, replace(first, nodes=("1",)), replace(first, type="Celu", nodes=("act",))]
    assert names_of(listed) == ["1", "2", "Celu"]
    assert [choose(listed, name) for name in names_of(listed)] == listed
    assert (choose(listed, "up_2"), choose(listed, "celu")) == (listed[0], listed[2])
    for name, problem in (("Resize", "Several"), ("4", "No blocker")):
        with pytest.raises(api.UsageError, match=problem) as raised:
            choose(listed, name)
        assert "3 (Celu at act)" in raised.value.hint

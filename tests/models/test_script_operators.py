"""The operator behind a script's failure, with the real frontends."""

from dataclasses import replace

import pytest
import reported_scripts
from conftest import NEWEST
from onnx_models import baseline_in

from tvmrepro import api
from tvmrepro.diagnose.operators import find_operator
from tvmrepro.errors import TvmreproError
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.reduce.models import reduce_model
from tvmrepro.settings import Context
from tvmrepro.subgraphs.trials import SubgraphTrials

pytestmark = pytest.mark.slow


def cases_of(script, head, table, *packages):
    settings, extras = api.Settings(), api.Extras(packages=packages)
    subjects = {
        name: find_subject(script(head + text, f"{name}.py"), settings, extras)
        for name, (_, text) in table.items()
    }
    base = find_case(next(iter(subjects.values())), NEWEST, None, Context(settings), RunOptions())
    return {n: replace(base, subject=s, source=s.recipe.source) for n, s in subjects.items()}


def blamed(forks, cases, table):
    found = {name: find_operator(baseline_in(forks, case), silent) for name, case in cases.items()}
    named = {name: each.operator and each.operator.type for name, each in found.items()}
    assert named == {name: operator for name, (operator, _) in table.items()}
    return found


@pytest.mark.long
def test_the_operator_is_named_for_either_torch_frontend(script):
    cases = cases_of(script, reported_scripts.TORCH_HEAD, reported_scripts.TORCH, "torch")
    with fork_server(cases["unsupported"]) as forks:
        found = blamed(forks, cases, reported_scripts.TORCH)
        trials = SubgraphTrials(baseline_in(forks, cases["traced"]), silent)
        with pytest.raises(TvmreproError, match="has no ONNX model"):
            reduce_model(trials, 0, required=True)
    assert found["traced"].node.attributes == {"alpha": "2"}
    assert "when it is run alone" in found["error_for_a_dynamic_size"].passes.evidence[0]


def test_the_operator_is_named_for_the_run_of_an_onnx_model_that_shows_the_failure(script):
    head, table = reported_scripts.ONNX_HEAD, reported_scripts.ONNX
    cases = cases_of(script, head, table, "onnx", "onnxruntime")
    with fork_server(cases["invalid_model"]) as forks:
        found = blamed(forks, cases, table)
    assert "does not specify" in found["unspecified_nan"].warnings[0]
    assert found["invalid_model"].node.fault == "undecided"

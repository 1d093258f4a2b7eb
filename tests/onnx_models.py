"""Small ONNX models for tests, written beside TVM from their text form."""

import json
import textwrap
from dataclasses import replace
from pathlib import Path

from conftest import NEWEST

from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.execution import execute
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, Subject
from tvmrepro.repeats import Tally
from tvmrepro.settings import Context, Settings

WRITER = """
import json, os, sys
import numpy as np, onnx

for path, (text, after) in json.loads(sys.argv[1]).items():
    os.makedirs(os.path.dirname(path), exist_ok=True)
    model = onnx.parser.parse_model(text)

    def weight(name, *shape):
        array = np.random.RandomState(len(name)).normal(0, 0.3, shape).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))

    def data(name, array):
        folder = os.path.join(os.path.dirname(path), "test_data_set_0")
        os.makedirs(folder, exist_ok=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(array)), f"{folder}/{name}.pb")

    saving = {}
    exec(after)
    onnx.save(model, path, **saving)
"""


def text(graph, opset=19):
    return f'<ir_version: 9, opset_import: ["" : {opset}]>\n{textwrap.dedent(graph)}'


def _order(folder, models):
    """The writer's argument. A model is its text, or that and Python to run before it is saved."""
    pairs = {name: (each, "") if isinstance(each, str) else each for name, each in models.items()}
    return json.dumps({str(Path(folder, name)): pair for name, pair in pairs.items()})


# A linear Resize is wrong where size times scale is not whole.
NETWORK = (
    text("""
    secret_net (float[1,3,7,7] picture) => (float[1,400] answer)
        <float[4] scales = {1,1,1.5,1.5}>
    {
        [first] a = Conv <pads = [1,1,1,1]> (picture, secret_weight)
        [squash] b = Tanh (a)
        [up] c = Resize <mode = "linear"> (b, "", scales)
        [gate] d = Sigmoid (c)
        [flat] answer = Flatten (d)
    }"""),
    "weight('secret_weight', 4, 3, 3, 3)",
)


def write_models(models, tvm=NEWEST):
    """Into the current folder. Returns a case with onnx and onnxruntime."""
    extras = Extras((_order(Path.cwd(), models),), packages=("onnx", "onnxruntime"))
    subject = Subject(parse_recipe(WRITER, "writer"), extras)
    case = find_case(subject, tvm, None, Context(Settings()), RunOptions(port=False))
    outcome = execute(replace(case, writable=(Path.cwd(),)))
    assert outcome.returncode == 0, outcome.log
    return case


def baseline_in(forks, case):
    """From one fork, where the commands take several fresh runs."""
    outcome = forks.execute(case)
    judgement = case.judge(outcome)
    return Baseline(case, forks, True, judgement, judgement.failure, outcome, Tally(1), True, 60, 1)

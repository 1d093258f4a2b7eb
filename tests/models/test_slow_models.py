"""A model that meets its time limit, on a real TVM."""

from dataclasses import replace

import pytest
from onnx_models import text, write_models

from tvmrepro.execute.forks import fork_server
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Settings

MODELS = {
    # One kernel, which takes most of a minute.
    "slow.onnx": text("g (float[2048,2048] x) => (float[2048,2048] y) { y = MatMul (x, x) }"),
    "relu.onnx": text("g (float[3] x) => (float[3] y) { y = Relu (x) }"),
}
HANG = """\
import time
from tvm.relax.frontend.onnx.onnx_frontend import Relu

Relu.get_converter = lambda _: time.sleep(600)
"""


@pytest.mark.slow
def test_model_that_makes_progress_is_unchecked_and_one_that_makes_none_hangs():
    base = write_models(MODELS)
    slow, stuck = (
        replace(base, subject=subject, source=start + subject.recipe.source)
        for start, name in zip(("", HANG), MODELS, strict=True)
        for subject in [find_subject(name, Settings())]
    )
    with fork_server(slow) as forks:
        found = [
            case.judge(forks.execute(replace(case, limits=replace(case.limits, seconds=seconds))))
            for case, seconds in ((slow, 4), (stuck, 10))
        ]
    assert [each.verdict.value for each in found] == ["unchecked", "reproduced"], found
    assert found[1].failure.kind == "timeout"

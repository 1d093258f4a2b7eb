"""What a report tells of its reference's errors, its inputs and its graph is not TVM's failure."""

import pytest
from test_signatures import header_of, log, raising, verdicts

from tvmrepro.verdict.model import Outcome

PERMUTES = """import torch
from tvm.relax.frontend.torch import from_fx
for order in [(0, 0), (1, 1)]:
    print(order, attempt(torch.permute, order), attempt(from_fx, order))
"""
ACCEPTED = "(0, 0)  torch=RuntimeError  tvm=OK (2, 2)\n(1, 1)  torch=RuntimeError  tvm=OK (3, 3)"
PRINTS = "import tvm\nprint(tvm.run())\n"


def printing(text):
    return Outcome(0, text)


@pytest.mark.parametrize(
    "remark",
    [
        "(native PyTorch raises `RuntimeError`)",
        "where torch itself throws a RuntimeError",
        "although PyTorch rejects it with `RuntimeError: duplicate dims are not allowed`",
        "and loses PyTorch's RuntimeError",
        "instead of a `RuntimeError` as in PyTorch",
        "(onnxruntime fails with RuntimeError)",
    ],
)
def test_error_of_the_reference_is_not_the_one_to_look_for(remark):
    title = f"`torch.permute` with a repeated axis is silently imported {remark}"
    said = f"### Expected behavior\n\nIt should be rejected.\n\n{log(ACCEPTED + '  <- !')}"
    refusal = raising("RuntimeError", "permute: the axes must all differ")
    changed = printing(ACCEPTED.replace("OK", "refused"))
    found = verdicts(title, said, printing(ACCEPTED), refusal, changed, code=PERMUTES)
    assert found == ["reproduced", "passed", "unchecked"]


@pytest.mark.parametrize(
    "title",
    [
        "A model exported from PyTorch raises KeyError",
        "[Relax][PyTorch] raises KeyError",
        "Importing torch.cummax raises KeyError",
        "PyTorch raises ValueError, and TVM a KeyError",
    ],
)
def test_error_near_a_reference_s_name_may_still_be_tvm_s(title):
    outcomes = raising("KeyError", "'dim'"), raising("ValueError", "no")
    assert verdicts(title, "", *outcomes) == ["reproduced", "other-failure"]


@pytest.mark.parametrize(
    "said",
    [
        "One failing pattern is:\n\n```text\nRange then Cast then Tile\n```",
        "The graph that crashes is as follows:\n\n```\nRange feeding a Tile\n```",
        "The import fails with:\n\n```\nRange -> Cast to float -> Tile\n```",
    ],
)
def test_sketch_of_the_model_is_no_message(said):
    outcome = raising("TypeError", "Expected an integer")
    assert verdicts("A size is folded as a float", said, outcome) == ["reproduced"]


def test_script_that_can_only_fail_is_about_the_failure_and_not_its_cause():
    said = "### Actual behavior\n\nIt gives 2.5 instead of 2, and the import then fails."
    outcomes = raising("TypeError", "Expected an integer"), printing("")
    assert verdicts("A size is folded as a float", said, *outcomes) == ["reproduced", "passed"]


def test_message_that_names_tvm_is_one_signature():
    said = (
        "It refuses:\n\n```\nNotImplementedError: TopK with sorted=0 is not supported in TVM\n```"
    )
    [signature] = header_of("TopK is unsupported", said).signature
    assert signature.exception == "NotImplementedError"


@pytest.mark.parametrize(
    "said",
    [
        "`torch.floor(tensor([-0.5, 1.5]))` returns `[0, 1]` instead of `[-1, 1]`.",
        "Through from_onnx, np.floor gives [0, 1] instead of [-1, 1].",
        "It returns `[0, 1]`.\n\n### Expected\n\n```\nx = [-0.5, 1.5]\n```\nIt should be [-1, 1].",
    ],
)
def test_neither_an_input_nor_the_wrong_value_is_the_one_that_is_wanted(said):
    outcomes = map(printing, ["[0. 1.]", "[-0.5 1.5]", "[-1. 1.]"])
    found = verdicts("floor is wrong", f"### Actual behavior\n\n{said}", *outcomes, code=PRINTS)
    assert found == ["reproduced", "reproduced", "passed"]

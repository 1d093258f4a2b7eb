"""What is no refusal, and what is no request for one."""

import msgspec
import pytest

from tvmrepro.guest.raised import describe as facts_of
from tvmrepro.importing.importer import recipe_from
from tvmrepro.importing.thread import Post, Thread
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.model import Outcome, Raised
from tvmrepro.verdict.plain import with_printed_error
from tvmrepro.verdict.refusals import is_clear_error, missing_feature

FRONTEND = "/env/site-packages/tvm/relax/frontend/onnx/onnx_frontend.py"
SCRIPT = 'import onnx\nimport tvm\ntvm.load(onnx.helper.make_node("GridSample", [], []))\n'


def raised_by(statement):
    with pytest.raises((TypeError, ValueError, AssertionError)) as caught:
        exec(compile(f"import numpy\n{statement}", FRONTEND, "exec"), {})
    return msgspec.convert(facts_of(caught.value, __file__), Raised)


@pytest.mark.parametrize(
    "statement",
    [
        "object() < 1",
        "(1,)[0] = 2",
        "f'{object():d}'",
        "numpy.isnan(object())",
        "[1] + (2,)",
        "range(0, 1, 0)",
        "[1][::0]",
        "numpy.zeros(6).reshape(4)",
        "numpy.zeros(-1)",
        "int(numpy.zeros(2))",
    ],
)
def test_slip_in_tvm_is_neither_a_clear_error_nor_a_missing_feature(statement):
    raised = raised_by(statement)
    assert not is_clear_error(raised, None)
    assert missing_feature(describe(Outcome(1, raised=raised))) is None


@pytest.mark.parametrize("statement", ["raise ValueError({!r})", "assert False, {!r}"])
def test_error_that_tvm_raises_on_purpose_is_both(statement):
    raised = raised_by(statement.format("GridSample only supports inputs of rank 4"))
    assert is_clear_error(raised, None)
    assert missing_feature(describe(Outcome(1, raised=raised))) is not None


@pytest.mark.parametrize(
    ("title", "hope", "is_enough"),
    [
        ("GridSample in 3-D", "A clear error or a warning.", True),
        ("GridSample in 3-D", "An exception or a clear message.", True),
        ("GridSample in 3-D", "A clear error instead.", True),
        ("GridSample in 3-D", "Correct output or a clear error.", False),
        ("GridSample in 3-D", "A Relax module, or a clear error for GridSample.", False),
        ("GridSample in 3-D", "The result [1, 2]. Instead it raises.", False),
        ("GridSample in 3-D", "A usable model. Today TVM raises a confusing error.", False),
        ("GridSample in 3-D", "onnxruntime rejects nothing here.", False),
        ("GridSample gives a cryptic error", "", True),
        ("GridSample fails with a cryptic error", "A clear error.", True),
        ("GridSample fails with a cryptic error", "", False),
        ("Confusing error: GridSample cannot be imported", "", False),
    ],
)
def test_refusal_mends_only_a_report_that_asks_for_nothing_else(title, hope, is_enough, tmp_path):
    body = (
        f"### Expected behavior\n\n{hope}\n\n"
        "### Actual behavior\n\n```\nValueError: PermuteDims expects four axes\n```\n\n"
        f"### Steps to reproduce\n\n```python\n{SCRIPT}```\n"
    )
    imported = recipe_from(Thread((Post(body, "wren"),), title), "r", tmp_path / "r.py", None)
    assert bool(imported.recipe.header.healthy) == is_enough


@pytest.mark.parametrize(
    "later",
    [
        "[04:09:03] /src/block_builder.cc:66: Warning: BlockBuilder destroyed with blocks!\n",
        "Exception ignored in: <function A.__del__>\nTraceback (most recent call last):\n"
        '  File "/s.py", line 2, in __del__\n    self.b\nAttributeError: b\n',
    ],
)
def test_what_is_printed_at_exit_is_no_part_of_the_error(later):
    log = 'Traceback (most recent call last):\n  File "/s.py", line 1, in <module>\n    f()\n'
    raised = with_printed_error(Outcome(1, f"{log}TypeError: no\naxes\n{later}"), "/s.py").raised
    assert (raised.type, raised.message) == ("TypeError", "no\naxes")

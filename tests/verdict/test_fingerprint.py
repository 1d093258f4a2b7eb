"""Each strictness forgives only what lies between the two failures that it is for."""

from dataclasses import replace

import pytest

from tvmrepro.verdict.fingerprint import Fingerprint, Strictness, same_failure
from tvmrepro.verdict.messages import every_word, words_of
from tvmrepro.verdict.model import Failure, Raised, StackFrame

FRAMES = ("tvm::relax::Folder::Fold", "tvm::relax::Folder::Visit", "tvm::relax::FoldAll")
SAID = "Check failed: (n > 0) is false: cannot fold lv3 with an empty shape of rank 2"
ERROR = Failure(
    "exception", f"InternalError: {SAID}", None, FRAMES, "InternalError", SAID, 7, "f()"
)
EVERY = {each.name for each in Strictness}


def saying(text, **changes):
    return replace(ERROR, message=f"InternalError: {text}", detail=text, **changes)


REWORDED = "folding needs a shape that is not empty, and a known rank"
CHANGES = {
    "nothing": (ERROR, EVERY),
    "a number": (saying(SAID.replace("rank 2", "rank 3")), EVERY - {"IDENTICAL"}),
    "a variable's name": (
        saying(SAID.replace("lv3", "gv")),
        EVERY - {"IDENTICAL", "ONE_BUILD", "SUBGRAPH"},
    ),
    "the line": (replace(ERROR, line=20), EVERY - {"ONE_SCRIPT"}),
    "the wording": (saying(REWORDED), {"ONE_PLACE", "ONE_SCRIPT", "REWRITTEN", "AS_TEST"}),
    "the wording and the line": (saying(REWORDED, line=20), {"ONE_PLACE", "REWRITTEN", "AS_TEST"}),
    "the wording and the statement": (saying(REWORDED, line=20, statement="g()"), {"ONE_PLACE"}),
    "a deep frame": (replace(ERROR, frames=(*FRAMES[:2], "tvm::Other")), EVERY - {"UNRELATED"}),
    "an inlined frame and a number": (
        saying(SAID.replace("rank 2", "rank 3"), frames=FRAMES[1:]),
        {"ONE_SCRIPT", "REWRITTEN", "AS_TEST", "VARIANT"},
    ),
    "the wording and the place": (saying("out of registers", frames=("tvm::Other",)), set()),
    "the kind": (Failure("signal", "SIGSEGV", "SIGSEGV", FRAMES, line=7, statement="f()"), set()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_forgiven_only_where_it_can_be_explained(change):
    other, forgiven_by = CHANGES[change]
    assert {each.name for each in Strictness if same_failure(ERROR, other, each)} == forgiven_by


def test_only_a_test_may_assert_what_its_script_printed():
    printed = Failure("wrong-result", "max error 3.0")
    asserted = Failure("exception", "AssertionError: ", exception="AssertionError")
    matching = [each for each in Strictness if same_failure(printed, asserted, each)]
    assert matching == [Strictness.AS_TEST]


@pytest.mark.parametrize(("line", "same"), [(40, True), (41, False)])
def test_a_subgraph_may_quote_other_names_from_the_same_line_of_tvm(line, same):
    def raised_at(line, text):
        stack = (StackFrame("tvm", "convert", line, "onnx_frontend.py"),)
        return Fingerprint.of(saying(text), Raised("InternalError", (), text, stack))

    whole, part = raised_at(40, "conv_out is undefined"), raised_at(line, "input is not known")
    assert whole.matches(part, Strictness.SUBGRAPH) is same
    assert not whole.matches(part, Strictness.ONE_BUILD)


def test_prose_leaves_out_the_files_conditions_and_ir_that_every_word_keeps():
    message = "/src/ir/fold.cc:12: Check failed: (n > 0) is false: bad NDArray R.add(x, y)"
    assert words_of(message) == ["bad", "tensor", "r", "add"]
    assert " ".join(every_word(message)) == "fold cc Check failed n is false bad NDArray R add x y"


def test_an_edit_may_rename_a_variable_that_the_message_quotes():
    large, small, other = (
        Failure("exception", f"InternalError: Buffer {name} is read too early", None, ("tvm::A",))
        for name in ("gv30_red", "x_red", "gv30_shared")
    )
    assert same_failure(large, small, Strictness.ONE_BUILD)
    assert not same_failure(large, other, Strictness.ONE_BUILD)

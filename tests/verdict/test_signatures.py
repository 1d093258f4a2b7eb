"""One report in the many ways that people write it, against what real releases did."""

import json
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from corpus.entries import RECORDED

from tvmrepro.importing.importer import recipe_from
from tvmrepro.importing.thread import Post, Thread
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Caught, Outcome, Raised, StackFrame
from tvmrepro.verdict.refusals import missing_feature, requested_feature

ONNX = """from onnx import helper
from tvm.relax.frontend.onnx import from_onnx
nodes = [helper.make_node("GridSample", ["a"], ["b"]), helper.make_node("TopK", ["b"], ["c"])]
from_onnx(helper.make_model(helper.make_graph(nodes, "g", [], [])))
"""
TORCH = """import torch
from tvm.relax.frontend.torch import from_exported_program
from_exported_program(torch.export.export(lambda x: torch.frac(x) + torch.cummax(x), ()))
"""
FRONTEND = "/env/tvm/relax/frontend/onnx/onnx_frontend.py"


def recorded(name, release):
    table = json.loads((RECORDED / f"{name}.json").read_text())[f"report {release}"]
    return msgspec.convert(table["outcome"], Outcome)


def raising(kind, message, *files, converting="", thrower="_impl_v1"):
    origins = {"cc": "native", "py": "tvm", "pyx": "other"}
    frames = [StackFrame(origins[x.split(".")[-1]], thrower, 1, x) for x in files or [FRONTEND]]
    raised = Raised(kind, (kind,), message, (StackFrame("script", "<module>", 1), *frames))
    log = f"Error converting operator {converting}, with inputs: [a]\n" if converting else ""
    return Outcome(1, log, raised=raised)


def header_of(title, said, code=ONNX, comments=()):
    body = f"{said}\n\n### Steps to reproduce\n\n```python\n{code}```\n"
    posts = (Post(body, "wren"), *(Post(text, author) for author, text in comments))
    return recipe_from(Thread(posts, title), "report", Path("out.py"), None).recipe.header


def verdicts(title, said, *outcomes, code=ONNX, comments=()):
    header = header_of(title, said, code, comments)
    runs = (replace(each, source=code) for each in outcomes)
    judged = (judge(each, header.signature, header.healthy, None, header.result) for each in runs)
    return [each.verdict.value for each in judged]


def log(text):
    return f"### Actual behavior\n\n```\n{text}\n```"


THIS_AND_NOT_THAT = ["reproduced", "other-failure"]
MEAN = recorded("other_operator", "0.27.0.post1")
TOP_K = recorded("title_paraphrases_error", "0.27.0.post1")
PERMUTE = recorded("fix_is_a_refusal", "0.25.0")
REFUSAL = recorded("fix_is_a_refusal", "0.26.0")
AXIS = "the input axis 2 is out of range. The input tensor has 2 dimensions"


@pytest.mark.parametrize(
    "form",
    [
        "ValueError: In relax.{0}, " + AXIS,
        "ValueError: In Op(relax.{0}), " + AXIS,
        "tvm.error.InternalError: In Op(relax.{0}), the input axis 2 is out of range.",
        "TVMError: In R.{0}, " + AXIS,
        "TVM failed: In `relax.op.{0}`, " + AXIS,
        "ValueError: In {0}, " + AXIS,
        "error: In Op(relax.{0}), " + AXIS + "\n --> a.py:9:3",
        "InternalError: Check failed: (axis < ndim) is false: In Op(relax.{0}), " + AXIS,
        'ValueError: In ir.Op(span=None, name="relax.{0}", ...), ' + AXIS,
        "ValueError: " + MEAN.raised.message.replace("mean", "{0}").replace("data", "data " * 50),
    ],
)
def test_same_check_in_another_operator_is_another_bug(form):
    found = [verdicts("It fails", log(form.format(op)), MEAN)[0] for op in ("mean", "concat")]
    assert found == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    ("form", "reported", "other"),
    [
        ("{} expects all the input tensors to have the same dtype", "Concat", "Stack"),
        ("Concat expects all the input tensors to have the same {}", "dtype", "ndim"),
        ("{} requires the input to be a tensor of known rank", "conv2d", "conv2d_transpose"),
        ("{} requires the input indices to have an integer dtype", "Gather", "GatherND"),
        ("Only constant {} parameters are currently supported.", "Slice", "Pad"),
        ("Dynamic {} not yet supported", "Split", "Tile"),
        ("TopK {} must be a constant", "k", "axis"),
        ("{} with symbolic axes not supported", "Squeeze", "Unsqueeze"),
        ("opset version 9 of {} not implemented", "Resize", "Trilu"),
        ("Cannot decide {} for type bool in a reduction", "min_value", "max_value"),
        ("Unsupported function types ['{}']", "mean.default", "mean.dim"),
        ("Unsupported function types ['{}.default', 'x{}.out']", "frac", "cummax"),
        ("Check failed: (rank > least) is false: In Op(relax.{}), too few axes", "sum", "nn.pad"),
        ("CodeGenVM cannot handle this intrinsic now:\nOp(relax.{})", "einsum", "unique"),
    ],
)
def test_message_that_differs_in_its_subject_is_another_bug(form, reported, other):
    same, another = (raising("ValueError", form.format(x, x)) for x in (reported, other))
    frame = '  File "/me/tvm/relax/frontend/onnx/a.py", line 9, in _impl_v1\n'
    said = log(f"{frame}ValueError: {same.raised.message}")
    assert verdicts("It fails", said, same, another) == THIS_AND_NOT_THAT


def test_few_words_must_all_be_there():
    assert verdicts("Position must be a constant.", "", TOP_K) == ["other-failure"]


def test_shortened_message_is_of_the_title_s_operator():
    said = log("ValueError: ... the input axis 2 is out of range.")
    found = [verdicts(f"relax.{x} rejects an axis", said, MEAN)[0] for x in ("mean", "concat")]
    assert found == THIS_AND_NOT_THAT


def test_error_of_any_converter_is_known_by_the_operator_that_was_converted():
    message = "Check failed: (ptr) is false: The struct_info is not populated, normalize the expr"
    same, other = (raising("InternalError", message, converting=x) for x in ("TopK", "CumSum"))
    said = log(f"Error converting operator TopK, with inputs: [a]\nInternalError: {message}")
    assert verdicts("It fails", said, same, other) == THIS_AND_NOT_THAT
    title = f"[Bug] Error converting operator TopK: InternalError: {message}"
    assert verdicts(title, "", same, other) == THIS_AND_NOT_THAT
    caught = (Outcome(0, x.log, caught=(Caught(x.raised, "handled"),)) for x in (same, other))
    assert verdicts("It fails", said, *caught) == THIS_AND_NOT_THAT


def test_operator_is_known_however_a_release_prints_it():
    old, new = (recorded("other_converter", each) for each in ("0.25.0", "0.27.0.post1"))
    said = log(f"ValueError: {old.raised.message}")
    assert verdicts("It fails", said, old, new) == ["reproduced", "reproduced"]


def test_two_releases_that_fail_in_two_operators_have_two_failures():
    concat = replace(MEAN.raised, message=MEAN.raised.message.replace("mean", "concat"))
    first, second = describe(MEAN), describe(replace(MEAN, raised=concat))
    assert not same_failure(first, second, Strictness.VARIANT)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("ValueError: TopK k must be a constant", "TopK requires k to be a constant"),
        (
            "TVMError: Take expects the axis to be constant",
            "In Op(relax.take), axis must be constant",
        ),
        (
            "TVMError: PermuteDims expects as many axes as the ndim of the input tensor",
            "permute_dims requires as many axes as the rank of the input tensor, but got 4",
        ),
        (
            "InternalError: Check failed: (body->IsInstance<tir::BlockRealizeNode>()) is false:",
            "Check failed: (body->IsInstance<tirx::SBlockRealizeNode>()) is false:",
        ),
        ("Unsupported function type frac.default", "Unsupported function types ['frac.default']"),
        (
            "OpNotImplemented: The following operators are not supported for frontend ONNX: "
            "Mish, Selu, Size, Tan, Xor, Det",
            "The following operators are not supported for frontend ONNX: Det, Loop",
        ),
        (
            "TVMError: Expected relax.DynTensorType for the data of this call but got tir.Var",
            "Expected relax.TensorType for the data of this call but got ir.Var",
        ),
        (
            "Check failed: (same) is false: Inconsistent buffers A and lv mapped to one relax var",
            "Check failed: (equal) is false: Inconsistent buffers B and lv mapped to one relax var",
        ),
    ],
)
def test_reworded_check_is_the_same_bug(then, now):
    outcomes = raising("ValueError", now), raising("ValueError", "TopK has no sorted output")
    assert verdicts("It fails", log(then), *outcomes) == THIS_AND_NOT_THAT


PARAPHRASE = "[Bug] ValueError: ONNX importer is too picky about how many items TopK picks"
MESSAGE = "TopK k must be a constant"
OTHER_TOP_K = raising("ValueError", "TopK axis is out of range", converting="TopK")


@pytest.mark.parametrize(
    ("title", "said"),
    [
        (f"[Bug] {MESSAGE}", ""),
        (f"[Bug][Relax][ONNX] {MESSAGE} when k is a graph input", "Found by a fuzzer."),
        (f"{MESSAGE} for a model from PyTorch", ""),
        (f"[Bug] from_onnx fails: {MESSAGE}", ""),
        (f"[Bug] Error converting operator TopK: {MESSAGE}", ""),
        (f"[Bug] \u201c{MESSAGE}\u201d on a valid model", ""),
        (f"[Bug] ValueError: {MESSAGE} in the ONNX frontend", ""),
        (f"[Bug] ValueError: {MESSAGE} (ONNX frontend, opset 17)", ""),
        (f"[Bug] ONNX frontend: {MESSAGE}", ""),
        (f"[Bug] Crash with `{MESSAGE}`", ""),
        (MESSAGE, log(f"ValueError: {MESSAGE}")),
        (PARAPHRASE, f'It stops with "{MESSAGE}".'),
        (PARAPHRASE, f"I get `{MESSAGE}` from `from_onnx`."),
        (PARAPHRASE, f"The import raises a ValueError ({MESSAGE}), unlike onnxruntime."),
        (PARAPHRASE, f'I see "ValueError: {MESSAGE}" and nothing else at all is printed.'),
        (PARAPHRASE, f"I see ValueError: `{MESSAGE}` and nothing else at all is printed."),
        (PARAPHRASE, f"The error message is:\n\n> {MESSAGE}"),
        (PARAPHRASE, f"Error:\n{MESSAGE}"),
        (PARAPHRASE, f"It fails with: {MESSAGE}"),
        (PARAPHRASE, f"The error is **{MESSAGE}**."),
        (PARAPHRASE, f"It stops with a ValueError whose text is\n`{MESSAGE}`, alas."),
        (PARAPHRASE, f"### Actual behavior\n\n`{MESSAGE}`"),
        (PARAPHRASE, f"### Actual behavior\n\n{MESSAGE}"),
        (PARAPHRASE, f"### Actual behavior\n\n> {MESSAGE}"),
        (PARAPHRASE, log(MESSAGE)),
        (PARAPHRASE, f"`{MESSAGE}` is raised by the converter."),
        (PARAPHRASE, f"ValueError: the importer refuses it\n\nIts last line is `{MESSAGE}`."),
        (PARAPHRASE, log(f'    raise ValueError("{MESSAGE}")')),
        (PARAPHRASE, f"<details><summary>log</summary>\n\n```\nValueError: {MESSAGE}\n```\n"),
        (PARAPHRASE, f"### Expected behavior\n\nIt fails with:\n```\nValueError: {MESSAGE}\n```"),
        (PARAPHRASE, f"A ValueError: the importer gives up. The message is `{MESSAGE}`."),
        ("[Bug] TopK cannot take k at run time", f"It raises `{MESSAGE}`."),
        ('[Bug] Crash with a "dynamic top k" model', f"The exception says '{MESSAGE}'."),
    ],
)
def test_message_is_taken_from_wherever_the_report_has_it(title, said):
    assert verdicts(title, said, TOP_K, OTHER_TOP_K) == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    ("title", "message"),
    [
        ("[Bug] Divide by zero", "Check failed: b != 0 (0 vs. 0) : Divide by zero"),
        ("Inconsistent buffers for one var", "Inconsistent buffers for one var: lv"),
        ("[Bug] FuseTIR cannot handle tuple parameters", "Expected a tensor, and got a tuple"),
        ("Build fails: take cannot be legalized", "No schedule for Op(relax.take)"),
        ("Check failed: (f->IsA<Block>()) is false", "Check failed: (f->IsA<Block>()) is false:"),
        ("InternalError: Check failed: last < n No axis", "Check failed: last < n (2 vs. 1) : No"),
        ("LowerIntrin check failed used == size (3 vs. 2)", "Check failed: used == size (4 vs. 2)"),
    ],
)
def test_title_that_may_be_a_message_refuses_an_unrelated_error(title, message):
    outcomes = raising("InternalError", message, "/env/tvm/a.py"), TOP_K
    assert verdicts(title, "", *outcomes, code="import tvm\ntvm.build()\n") == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    "said",
    [
        'It crashes in `the default build pipeline`. The error goes away at "a lower opt level".',
        "### Actual behavior\n\nThe compiler cannot finish the job.",
        "It crashes on this machine:\n```\nUbuntu with an old kernel\n```",
        'The spec says "the axis must be within the rank".',
        "It crashes with `python repro.py --target llvm now`.",
        "onnxruntime fails with `the node is not valid`.",
        "It should raise `ValueError: the node is not valid`.",
    ],
)
def test_other_words_are_not_taken_for_the_message(said):
    assert header_of("[Bug] It crashes", said).signature == ()


def test_message_is_taken_from_a_comment_in_the_script():
    wish = f"# expected: ValueError: {OTHER_TOP_K.raised.message}"
    code = f"{ONNX.rstrip()}  # ValueError: {MESSAGE}\n{wish}\n"
    assert verdicts(PARAPHRASE, "", TOP_K, OTHER_TOP_K, code=code) == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    ("author", "words", "counts"),
    [
        ("wren", "The whole log:", True),
        ("wren", "From `python new.py`:", True),
        ("finch", "I can reproduce it on main:", True),
        ("wren", "With that patch I now get:", False),
        ("finch", "My model gives:", False),
        ("finch", "I cannot reproduce it, and get:", False),
    ],
)
def test_message_is_taken_from_a_comment_about_the_same_failure(author, words, counts):
    comments = [(author, f"{words}\n```\nValueError: {MESSAGE}\n```")]
    [signature] = header_of(PARAPHRASE, "", comments=comments).signature
    assert signature.wording == (MESSAGE if counts else None)


@pytest.mark.parametrize(
    ("name", "line"), [("AssertionError", "assert 0, {!r}"), ("OSError", "raise OSError({!r})")]
)
def test_message_that_a_comment_s_own_code_raises_is_not_taken(name, line):
    words = "the widget is in another place"
    comment = f"It gives:\n```\n{name}: {words}\n```\n```python\n{line.format(words)}\n```"
    assert header_of(PARAPHRASE, "", comments=[("wren", comment)]) == header_of(PARAPHRASE, "")


@pytest.mark.parametrize(
    "title",
    [
        PARAPHRASE,
        "[Bug] ValueError: TopK does not take its k from an input",
        "[Bug] ValueError when importing TopK",
        "[Bug] TopK with a k from the graph is not supported",
        "[Bug] ONNX frontend fails to import TopK",
        "[Bug] Cannot import a TopK whose k is an input",
        "[Feature Request] Support a dynamic k in TopK",
    ],
)
def test_paraphrase_alone_names_only_a_class_and_an_operator(title):
    assert verdicts(title, "", TOP_K, PERMUTE) == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    "title",
    [
        "[Bug] Unsupported function types ['frac.default']",
        "[Bug] Unsupported Function Type 'frac.default' in the ExportedProgram translator",
        "[Bug] Rejected with \u201cUnsupported function types ['frac.default']\u201d",
        "[Feature Request][Torch] Add support for torch.frac",
        "[Bug] aten::frac is not supported",
    ],
)
def test_missing_operator_of_pytorch_s_is_told_from_another(title):
    same, other = (
        raising("AssertionError", f"Unsupported function types ['{each}.default']")
        for each in ("frac", "cummax")
    )
    assert verdicts(title, "", same, other, code=TORCH) == THIS_AND_NOT_THAT
    header = header_of(title, "", TORCH)
    assert requested_feature(header.title, header.signature) is not None
    assert missing_feature(describe(other)).operators == ("cummax.default",)


def test_only_what_tvm_says_that_it_lacks_is_a_missing_feature():
    assert missing_feature(describe(REFUSAL)).operators == ()
    slip = raising("TypeError", "unsupported operand type(s) for +: 'int' and 'Var'")
    assert [missing_feature(describe(each)) for each in (PERMUTE, slip)] == [None, None]
    assert requested_feature("[Bug] TopK fails", header_of("TopK fails", "").signature) is None


TITLE = "[Bug] GridSample on a 3-D input"
DIES = log(f"ValueError: {PERMUTE.raised.message}")


def expecting(text):
    return f"### Expected behavior\n\n{text}\n\n{DIES}"


@pytest.mark.parametrize(
    ("title", "said"),
    [
        (TITLE, expecting("A clear error.")),
        (TITLE, expecting("All I want is an error that names the operator.")),
        (TITLE, expecting("The import is rejected with a clean error.")),
        (TITLE, expecting("That is fine, but the error should mention GridSample.")),
        (TITLE, expecting("A `NotImplementedError` that names the operator.")),
        (TITLE, expecting("The frontend should reject the model, since it is not valid.")),
        (TITLE, expecting("TVM should raise an error saying that only 4-D inputs are supported.")),
        (TITLE, expecting("The importer rejects it with a message about the rank.")),
        (TITLE, expecting("It should fail gracefully.")),
        (TITLE, expecting("I don't expect this to work, but the message should name the node.")),
        (TITLE, expecting("No support is needed: only a readable error message.")),
        (TITLE, expecting("It should raise\n`NotImplementedError: GridSample needs 4 or 5 axes`.")),
        (TITLE, f"{DIES}\n\nA more helpful error message would have saved me an hour."),
        (TITLE, f"We should add validation, to fail early with clear error messages.\n\n{DIES}"),
        (TITLE, f"{DIES}\n\n### Suggested fix\n\nCheck the rank, and raise a clear error."),
        (TITLE, f"It should raise `NotImplementedError: GridSample only supports 4D`.\n\n{DIES}"),
        ("[Bug] Misleading error for a 3-D GridSample", DIES),
        ("[Bug] Improve the error message for a 3-D GridSample", DIES),
        ("[Bug] GridSample should raise NotImplementedError on a 3-D input", DIES),
    ],
)
def test_clear_error_is_the_fix_where_nothing_more_is_asked(title, said):
    assert verdicts(title, said, PERMUTE, REFUSAL) == ["reproduced", "passed"]


@pytest.mark.parametrize(
    "hope",
    [
        "The model imports.",
        "No error.",
        "An error-free import.",
        "Implement the 1-D case, or reject it with a clear error.",
        "TVM should not raise an error.",
        "It should be imported without an error message.",
        "Either support this rank, or raise a clear error.",
        "The frontend should lower it. If that is too hard, it should raise a clear error.",
        "Support for 1-D sampling, or else a clear error.",
        "It should be handled like the 2-D case. A clear error is only second best.",
        "This is a valid model, so a clearer error is no help.",
        "A clear error would be a start, but I really need this to work.",
        "The same result as onnxruntime, which raises no error.",
        "onnxruntime raises no error.",
        "An output of shape (1, 1, 2) instead of an error.",
        "A tensor without any error.",
        "Ideally it would just work; otherwise please give a helpful error.",
        "I do not want a better error message. I want the model imported.",
    ],
)
def test_refusal_is_no_fix_for_a_report_that_wants_it_to_work(hope):
    assert verdicts(TITLE, expecting(hope), PERMUTE, REFUSAL) == THIS_AND_NOT_THAT


@pytest.mark.parametrize(
    "outcome",
    [
        TOP_K,
        raising("ValueError", "TopK requires an input of rank 2", converting="TopK"),
        raising("IndexError", "list index out of range", converting="GridSample"),
        raising("ValueError", "not enough values to unpack (expected 4, got 3)"),
        raising("TypeError", "'NoneType' object is not iterable in GridSample"),
        raising("TypeError", "grid_sample() argument 1 must be a tuple"),
        raising("AssertionError", "", converting="GridSample"),
        raising("InternalError", "Check failed: (ndim == 4) is false: grid_sample expects rank 4"),
        raising("ValueError", "The layout requires an input of rank 4", FRONTEND, "op.cc"),
        raising("ValueError", "axes must match the rank of the array", FRONTEND, "numpy/a.pyx"),
        raising("ValueError", "Reshape expects a known rank", "/env/tvm/topi/a.py"),
    ],
)
def test_another_error_is_not_the_clear_one_that_was_asked_for(outcome):
    said = expecting("A clear error about the rank.")
    assert verdicts(TITLE, said, outcome) == ["other-failure"]


def test_clear_error_mends_a_crash_and_a_missing_check():
    code = "from tvm import topi\nprint(topi.nn.pool1d(x, stride=0))\n"
    clear = raising("ValueError", "The strides must be positive", "/env/tvm/topi/nn/pool.py")
    said = "TVM should reject a stride of 0."
    crash = verdicts("Floating point exception in pool1d", said, Outcome(-8), clear, code=code)
    assert crash == ["reproduced", "passed"]
    assert verdicts("No error for a stride of 0", "", clear, code=code) == ["passed"]


def test_old_words_are_a_fix_only_under_the_class_that_was_asked_for():
    message = "GridSample requires an input of four or five axes"
    said = f"It should raise a ValueError.\n\n{log(f'AssertionError: {message}')}"
    outcomes = (raising(each, message) for each in ("AssertionError", "TypeError", "ValueError"))
    assert verdicts(TITLE, said, *outcomes) == ["reproduced", "reproduced", "passed"]


def test_error_that_is_not_quoted_may_be_the_unclear_one():
    assert verdicts("[Bug] Confusing error for GridSample", "", REFUSAL) == ["reproduced"]


MATMUL = (RECORDED.parent / "inputs/wrong_ir_printed.md").read_text().split("```")[3][7:]
RELEASES = [recorded("wrong_ir_printed", x) for x in ("0.25.0", "0.26.0", "0.27.0.post1")]
WRONG = 'gv: R.Tensor((12, 3), dtype="float32") = R.matmul(p, lv, out_dtype="void")'
RIGHT = WRONG.replace("void", "float32")
LV = 'lv: R.Tensor((1, 3), dtype="float16") = R.matmul(q, r, out_dtype="void")'


@pytest.mark.parametrize(
    "said",
    [
        log(WRONG),
        log(f"{WRONG}   # <-- no out_dtype"),
        log(f"{LV}\n{WRONG}"),
        log(f"...\n{WRONG}\n..."),
        log(f"with R.dataflow():\n    ...\n    {WRONG}"),
        log("gv = R.matmul(p, lv, out_dtype=None)"),
        log("gv: R.Tensor((12, 3), 'float32') = R.matmul(\n    p, lv, out_dtype='void',\n)"),
        log("gv: R.Tensor(...) = R.matmul(p, lv)"),
        log(f"{LV}\n{WRONG}".replace("lv", "lv1")),
        log(RELEASES[0].log),
        log(RELEASES[1].log.split("\n\n")[1]),
        log(f"Before:\n{RIGHT.replace('p, lv', 'lv, r')}\nAfter:\n{WRONG}"),
        f"Before:\n```\n{RIGHT.replace('p, lv', 'lv, r')}\n```\nAfter:\n```\n{WRONG}\n```",
        f"### Expected behavior\n\n```\n{RIGHT}\n```\n\n{log(WRONG)}",
        f"It prints:\n```\n{WRONG}\n```\nIt should be:\n```\n{RIGHT}\n```",
        "The pass emits `R.matmul(p, lv, out_dtype=None)`.",
        f"It gives `{WRONG}` instead of `{RIGHT}`.",
        f"### Actual behavior\n\n{WRONG}",
        log(f"Expected: {RIGHT}\nActual: {WRONG}"),
        log(f"# expected\n{RIGHT}\n# actual\n{WRONG}"),
        log(f"- {RIGHT}\n+ {WRONG}"),
    ],
)
def test_quoted_ir_is_compared_whole(said):
    found = verdicts("[Bug] AdjustMatmulOrder changes the product", said, *RELEASES, code=MATMUL)
    assert found == ["reproduced", "reproduced", "passed"]


LOOP = "for i in range(8):\n    B[i] = A[i] + T.float32(1.0)\n"
SHOWS = "import tvm\nprint(tvm.lower())\n"


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (LOOP.replace("8", "T.int64(8)").replace("1.0", "1"), "reproduced"),
        (LOOP.replace("+", "-"), "unchecked"),
        (LOOP.replace("(1.0)", "(1.0) + C[i]"), "unchecked"),
        (LOOP.replace("    B", "    if i < n:\n        B"), "unchecked"),
        (LOOP.replace("8", "9"), "passed"),
        (f"Original:\n{LOOP}Lowered:\n{LOOP.replace('8', '9')}", "passed"),
        (f"def f():\n{LOOP}def f():\n{LOOP.replace('8', '9')}", "unchecked"),
        ("done", "unchecked"),
    ],
)
def test_other_ir_has_passed_only_if_it_changed_where_the_report_points(printed, expected):
    said = f"{log(LOOP)}\n\nThe extent is 8, which is one too few."
    assert verdicts("Split loses a row", said, Outcome(0, printed), code=SHOWS) == [expected]


def test_change_of_printer_is_no_fix():
    body = "    for i in range(n):\n        b[i] = T.exp(a[i])\n"
    old = 'def f(p: T.handle):\n    n = T.int64()\n    a = T.match_buffer(p, (n,), "int8")\n' + body
    new = 'n = TypeVar("n")\ndef f(a: T.Buffer((n,), "int8")):\n' + body
    title = "The int8 input a of size n is not cast"
    assert verdicts(title, log(old), Outcome(0, new), code=SHOWS) == ["unchecked"]
    old = 'lv = R.call_tir(cls.f, (x,), out_sinfo=R.Tensor(("n",), dtype="int8"))'
    new = 'lv = R.call_tir(cls.f, (x,), out_ty=R.Tensor((n,), dtype="int8"))'
    outcomes = Outcome(0, new), Outcome(0, new.replace("x,", "y,"))
    assert verdicts("x is wrong", log(old), *outcomes, code=SHOWS) == ["reproduced", "unchecked"]


def test_ir_that_is_wrong_in_a_new_way_has_not_passed():
    half = replace(RELEASES[1], log=RELEASES[1].log.replace("None", '"float16"'))
    assert verdicts("out_dtype is lost", log(WRONG), half, code=MATMUL) == ["unchecked"]


def test_type_that_the_report_names_tells_a_fix():
    outcomes = (Outcome(0, f'y = R.zeros(s, dtype="{each}")') for each in ("int32", "int64"))
    said = log('y = R.zeros(s, dtype="int32")')
    found = verdicts("The indices are not int64", said, *outcomes, code=SHOWS)
    assert found == ["reproduced", "passed"]


def test_binding_that_should_have_gone_has_passed_once_it_has():
    code = f"{SHOWS}lv = R.exp(x)\n"
    before = "lv: R.Tensor((2,)) = R.exp(x)\nreturn x"
    outcomes = Outcome(0, before), Outcome(0, "return x")
    found = verdicts("A dead exp is kept", log(before), *outcomes, code=code)
    assert found == ["reproduced", "passed"]


def test_quoted_line_is_compared_past_its_last_number():
    outcomes = (Outcome(0, f"simplified: 4 * i {each}") for each in ("+ j", "+ k", "% j"))
    found = verdicts("Wrong result", log("simplified: 4 * i + j"), *outcomes, code=SHOWS)
    assert found == ["reproduced", "unchecked", "unchecked"]

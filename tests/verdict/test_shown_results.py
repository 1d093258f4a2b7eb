"""Wrong results that a script prints, from the report's text to the verdict, in memory."""

from pathlib import Path

import numpy as np
import pytest

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.importing.importer import import_report
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Comparison, Outcome
from tvmrepro.verdict.signature import Signature

PRINTS = "import tvm\ngot = tvm.run()\nprint(got)\n"
SAME = Comparison("none", "onnxruntime", "[1.0]", "[1.0]")


def judged(said, log, code=PRINTS, title="Relu gives a wrong result", status=0, **facts):
    text = f"# {title}\n\n### Actual behavior\n\n{said}\n\n### Steps\n\n```python\n{code}```\n"
    Path("report.md").write_text(text)
    recipe = import_report("report.md", Path("out.py"), force=True).recipe
    outcome = Outcome(status, log, recipe.source, **facts)
    return judge(outcome, recipe.header.signature, result=recipe.header.result)


def verdict(*arguments, **options):
    return judged(*arguments, **options).verdict.value


LAYOUTS = {
    "lists": ("ORT: [nan, 4.0]\nTVM: [{}, 4.0]", "7.0", "nan"),
    "cases": ("Min ORT: [1. 2.]\nMin TVM: [1. 2.]\nArgMin ORT: 1\nArgMin TVM: {}", "3", "1"),
    "one line": ("x=[2, NaN]  np=1 ORT=1 TVM={}\nx=[4, 1]  np=0 ORT=0 TVM=0", "0", "1"),
    "label above": (
        "PyTorch:\ntensor([[1., 2.],\n [3., 4.]])\nTVM:\n[[1. 2.]\n [3. {}]]",
        "0.",
        "4.",
    ),
    "repr": (
        "onnxruntime: [array([0.5, 2.], dtype=float32)]\n"
        "tvm_out = <tvm.nd.NDArray shape=(2,), cpu(0)>\narray([0.5, {}], dtype=float32)",
        "-2.",
        "2.",
    ),
    "rounding": ("torch  tensor([0.3333, 2.0000])\ntvm  [0.33333334 {}]", "2.5", "2.0000002"),
    "shapes": ("ORT shape: (2, 3)\nTVM shape: {}", "(6,)", "(2, 3)"),
    "empty": ("expected: [3 2]\ngot: {}", "[]", "[3 2]"),
    "options": ("expected [1 2]\nTVM (opt_level=0): [1 2]\nTVM (opt_level=3): [1 {}]", "9", "2"),
    "large integers": ("numpy: [100000]\ntvm: [{}]", "100001", "100000"),
    "truth": ("ORT [ True False]\nTVM [ True {}]", "True", "False"),
    "tiny": ("ORT: [1e-08, 0.5]\nTVM: [{}, 0.5]", "0.0", "1e-08"),
    "last digits": ("ORT: [10.5]\nTVM: [{}]", "10.503", "10.5"),
    "signed zero": ("ORT: [0.0, 1.0]\nTVM: [{}, 1.0]", "-0.0", "0.0"),
    "NaN in a label": ("ORT has NaN: False\nTVM has NaN: {}", "True", "False"),
    "flag": ("outputs match: {}", "False", "True"),
    "distance": ("took 0.3 s\nmax abs diff (TVM vs ORT): {}", "3.25", "1.2e-07"),
    "own labels": ("before FuseOps: [1. 2.]\nafter FuseOps: [1. {}]", "0.", "2."),
    "table": ("op     ORT   TVM\nRelu   nan   {}", "0.0", None),
}


@pytest.mark.parametrize(("layout", "wrong", "right"), LAYOUTS.values(), ids=LAYOUTS)
def test_output_is_judged_in_any_layout(layout, wrong, right):
    quoted = f"```\n{layout.format(wrong)}\n```"
    assert verdict(quoted, layout.format(wrong)) == "reproduced"
    assert verdict(quoted, layout.format(right or "nan")) == ("passed" if right else "unchecked")


def test_unseeded_inputs_are_judged_by_the_script_s_own_lines():
    quoted = "```\nORT: [0.11 0.52]\nTVM: [0.11 0.97]\n```"
    assert verdict(quoted, "ORT: [0.83 0.27]\nTVM: [0.83 0.64]") == "reproduced"
    assert verdict(quoted, "ORT: [0.83 0.27]\nTVM: [0.83 0.27]") == "passed"


def test_values_in_prose_and_comments_tell_a_bare_print():
    said = "It returns `[5, 6]` instead of `[nan, 6]`."
    assert [verdict(said, log) for log in ("[5. 6.]", "[nan  6.]")] == ["reproduced", "passed"]
    code = PRINTS.replace("print(got)", "print(got)  # prints 7, should be 3")
    assert [verdict("See below.", x, code) for x in ("7", "3")] == ["reproduced", "passed"]


@pytest.mark.parametrize(
    "log",
    [
        "[1. 2.]",
        "ORT shape: (2,)\nTVM shape: (2,)",
        "ORT: [1. 2. ... 9.]\nTVM: [1. 2. ... 9.]",
        "TVM version: 0.26\nONNX Runtime version: 1.23",
        "TVM time: 0.31\ntorch time: 0.12",
        "max diff: nan",
        "ORT: [1.]\nTVM: [1.]\nTVM with bias: [4. 5.]",
    ],
)
def test_output_that_does_not_decide_is_unchecked_with_a_line_to_add(log):
    judgement = judged("The values are wrong.", log)
    assert judgement.verdict.value == "unchecked"
    assert "np.testing.assert_allclose(got, EXPECTED" in judgement.hint


def test_what_the_script_recites_is_no_evidence():
    code = 'import tvm\nprint("TVM gives: [0, 0]")\nprint("MISMATCH test")\nprint(tvm.run())\n'
    log = "TVM gives: [0, 0]\nMISMATCH test\n[1 2]"
    assert verdict("```\nTVM gives: [0, 0]\n```", log, code) == "unchecked"


def test_script_s_own_conclusion_counts():
    code = 'import tvm\nprint("OK" if tvm.run() else "MISMATCH")\n'
    assert [verdict("Wrong.", log, code) for log in ("MISMATCH", "OK")] == ["reproduced", "passed"]


def test_script_that_exits_on_a_mismatch_has_reproduced_it():
    assert verdict("Wrong.", "ORT: [1]\nTVM: [2]", status=1) == "reproduced"
    assert verdict("Wrong.", "no model", status=1) == "other-failure"


def test_results_of_the_two_runtimes_decide_whatever_is_printed():
    apart = Comparison("values", "torch", "[0.0]", "[nan]")
    judgement = judged("Wrong.", "done", comparisons=(SAME, apart))
    assert judgement.failure.message == "TVM gave [0.0]; torch gave [nan]"
    assert verdict("Wrong.", "done", comparisons=(SAME,)) == "passed"
    assert verdict("Wrong.", "done", comparisons=(SAME, Comparison("unknown"))) == "unchecked"
    assert verdict("Wrong.", "allclose: False", comparisons=(SAME,)) == "unchecked"


@pytest.mark.parametrize(
    ("difference", "title", "expected"),
    [
        ("rounding", "Relu gives a wrong result", "passed"),
        ("rounding", "Asinh loses precision", "unchecked"),
        ("zeros", "Round returns 0.0 for -0.0", "reproduced"),
        ("dtypes", "TopK returns the wrong dtype", "reproduced"),
        ("dtypes", "Relu gives a wrong result", "unchecked"),
    ],
)
def test_slight_difference_counts_only_when_the_report_is_about_it(difference, title, expected):
    slight = Comparison(difference, "onnxruntime", "[1]", "[1]")
    assert verdict("See the title.", "", title=title, comparisons=(slight,)) == expected


def alone(code, log, **facts):
    """As a file, and in a report that says nothing."""
    source = f"import tvm\n{code}\n"
    Path("report.md").write_text(f"# A bug\n\n### Steps to reproduce\n\n```python\n{source}```\n")
    header = import_report("report.md", Path("out.py"), force=True).recipe.header
    assert (header.signature, header.result) == ((), None)
    return judge(Outcome(0, log, source, **facts)).verdict.value


BOTH = "print('TVM:', a)\nprint('Expected:', b)"
APART = Comparison("values", "torch", "[0.0]", "[1.0]")


@pytest.mark.parametrize(
    ("code", "log"),
    [
        (BOTH, "TVM: [1 2]\nExpected: [1 3]"),
        (BOTH, "TVM: 2\nExpected: 3"),
        (f"assert a.shape == b.shape\n{BOTH}", "TVM: [1 2]\nExpected: [1 3]"),
        ("print(f'max diff = {d}')", "max diff = 3.5"),
        ("assert (c == b).all()\nprint('match:', m)", "match: False"),
        (f"print('match:', m)\n{BOTH}", "match: True\nTVM: [1 2]\nExpected: [1 3]"),
        ("print('OK' if m else 'FAILED')", "FAILED"),
        ("print(a)  # prints 7, should be 3", "7"),
    ],
)
def test_mismatch_that_a_script_prints_needs_no_report(code, log):
    assert alone(code, log) == "reproduced"


@pytest.mark.parametrize(
    ("code", "log"),
    [
        ("print(a)", "[1 2]"),
        (BOTH, "TVM: [1.0001]\nExpected: [1.]"),
        (f"{BOTH}\nprint('match:', m)", "TVM: [1.01]\nExpected: [1.]\nmatch: True"),
        (f"{BOTH}\nprint('OK' if m else 'FAIL')", "TVM: [1.01]\nExpected: [1.]\nOK"),
        (f"assert_allclose(a, b, rtol=0.1)\n{BOTH}", "TVM: [1.01]\nExpected: [1.]"),
        ("assert err < 0.5\nprint('max err:', err)", "max err: 0.2"),
        ("import time\nprint('TVM:', t)\nprint('numpy:', u)", "TVM: 0.31\nnumpy: 2.5"),
        ("print('ONNX nodes:', n)\nprint('Relax nodes:', m)", "ONNX nodes: 5\nRelax nodes: 7"),
        ("print('structurally equal:', e)", "structurally equal: False"),
        ("diff = 1\nprint(mod)", "diff: R.Tensor((4,)) = R.subtract(x, y)"),
        ("print(a)  # prints 7, should be 3", "3"),
        ("print('No MISMATCH' if m else 'MISMATCH!')", "No MISMATCH"),
        ("if m: print('GPU build FAILED')", "GPU build FAILED"),
        ("print('CUDA is not available')", "CUDA is not available"),
    ],
)
def test_healthy_script_passes_whatever_it_prints(code, log):
    assert alone(code, log) == "passed"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("bitwise equal: False\nclose: True", "passed"),
        ("allclose: True\nidentical to numpy: False", "passed"),
        ("exact match: False\nwithin tolerance: True", "passed"),
        ("Exact match: False\nMatch within 1e-5: True", "passed"),
        ("equal: False\nmax abs diff: 1.2e-07", "passed"),
        ("relu: equal False, close True\ntanh: equal False, close True", "passed"),
        ("allclose (rtol=1e-9): False\nallclose (rtol=1e-4): True", "passed"),
        ("equal: True\nclose: True\nequal: False\nclose: True", "passed"),
        ("same: True\nmatch: False", "unchecked"),
        ("equal: True\nclose: False", "unchecked"),
        ("equal: False\nclose: False", "reproduced"),
        ("equal: False\nmax diff: 3.0", "reproduced"),
        ("match: True\nmatch: False", "reproduced"),
        ("equal: False\nclose: True\nequal: False\nclose: False", "reproduced"),
        ("relu close: True\ntanh equal: False", "reproduced"),
        ("shapes match: True\nvalues match: False", "reproduced"),
        ("shape equal: False\nclose: True", "reproduced"),
        ("close (opt_level=0): True\nclose (opt_level=3): False", "reproduced"),
        ("ORT close to numpy: True\nTVM close to numpy: False", "reproduced"),
    ],
)
def test_failed_comparison_is_weighed_against_the_others_of_its_result(log, expected):
    labels = log.replace("True", "{}").replace("False", "{}").replace("1.2e-07", "{}")
    code = f"print({labels.replace('3.0', '{}')!r}.format(*found))"
    assert judge(Outcome(0, log, code)).verdict.value == expected


def test_exact_comparison_yields_to_a_tolerant_check_unless_a_wrong_result_is_claimed():
    code, log = "print('equal:', same)\nnp.testing.assert_allclose(a, b)\n", "equal: False"
    assert judge(Outcome(0, log, code)).verdict.value == "passed"
    code = "print('equal:', same)\nprint('PASS' if np.allclose(a, b) else 'FAIL')\n"
    assert judge(Outcome(0, f"{log}\nPASS", code)).verdict.value == "passed"
    assert judge(Outcome(0, f"{log}\nFAIL", code)).verdict.value == "reproduced"
    assert verdict("Wrong.", f"{log}\nclose: True") == "reproduced"


def test_reference_that_a_script_runs_needs_no_report():
    assert alone("print(a, b)", "", comparisons=(APART,)) == "reproduced"
    assert alone("print('max diff', d)", "max diff 0.5", comparisons=(SAME,)) == "passed"


def test_wrong_result_is_another_failure_for_a_report_of_a_crash():
    code = f"import tvm\n{BOTH}\n"
    logs = ("TVM: [1]\nExpected: [1]", "TVM: [1]\nExpected: [2]")
    verdicts = [verdict("Segmentation fault", log, code, "Relu crashes") for log in logs]
    assert verdicts == ["passed", "other-failure"]


def test_report_with_no_symptom_admits_any_failure_and_is_not_passed_for_finishing():
    told = {"said": "Look at what it prints.", "log": "[1 2]", "title": "Relu on an odd length"}
    assert (verdict(**told, status=-8), verdict(**told)) == ("reproduced", "unchecked")


def test_output_with_no_values_is_known_by_its_words():
    quoted = "```\nonnxruntime: rejected\nTVM: accepted\n```"
    assert verdict(quoted, "onnxruntime: rejected\nTVM: accepted") == "reproduced"
    assert verdict(quoted, "onnxruntime: rejected\nTVM: rejected") == "passed"
    assert verdict(quoted, "onnxruntime: rejected\nTVM: skipped") == "unchecked"


@pytest.mark.parametrize("title", ["FoldConstant fails to fold a tuple", "Softmax is slow"])
def test_report_with_no_error_to_look_for_is_not_passed_for_finishing(title):
    assert verdict("See what it prints.", "def main(): ...", title=title) == "unchecked"


def test_assertion_beside_the_point_does_not_pass_the_script():
    checks = ("assert got.shape == (2,)\n", "assert got.tolist() == [1, 2]\n")
    verdicts = [verdict("The values are off.", "[1 2]", PRINTS + each) for each in checks]
    assert verdicts == ["unchecked", "passed"]


def test_result_that_is_wrong_only_where_the_report_s_was_right_is_another_failure():
    layout = "numpy: [1. 2. nan]\ntvm: [{}]"
    said = f"```\n{layout.format('0. 0. nan')}\n```"
    values = ("1. 2. 0.", "1. 7. nan", "0. 2. 0.")
    verdicts = [verdict(said, layout.format(each)) for each in values]
    assert verdicts == ["other-failure", "reproduced", "reproduced"]
    assert verdict(said, "numpy: [4. 5. 6.]\ntvm: [4. 5. 0.]") == "reproduced"
    assert verdict("It returns [0, 6] instead of [5, 6].", "[5 1]") == "other-failure"


@pytest.mark.parametrize(
    ("said", "layout"),
    [
        ("The index goes from int64 to int32.", "FoldConstant: dtype int64 -> {}"),
        ("The type changes: int64 -> int32.", "index dtype: {}"),
        ("It is `int32` instead of `int64`.", "index dtype: {}"),
        ("```\noriginal: int64\nrewritten: int32\n```", "original: int64\nrewritten: {}\nn: 4"),
        (
            "```\nORT: [bool, int64]\nTVM: [bool, int32]\n```",
            "ORT: ['bool', 'int64']\nTVM: ['bool', '{}']",
        ),
    ],
)
def test_result_that_is_a_name_is_judged_by_the_change_that_the_report_tells_of(said, layout):
    verdicts = [verdict(said, layout.format(each)) for each in ("int32", "int64", "int8")]
    assert verdicts == ["reproduced", "passed", "unchecked"]


def test_name_is_no_evidence_as_an_input_or_beside_unread_values():
    said = "The padding changes from `reflect` to `edge`."
    assert verdict(said, "before: reflect\nafter: edge") == "reproduced"
    assert verdict(said, "input mode: edge") == "unchecked"
    cast = "Cast from float32 to int8 gives wrong values"
    assert verdict("It drops the sign.", "dtype: int8", title=cast) == "unchecked"
    assert verdict(said, "before: reflect\nafter: reflect\nout: [0 0]") == "unchecked"


@pytest.mark.parametrize(
    "said", ["I get 7 but expected 3.", "The result is 7. The expected result is 3."]
)
def test_single_numbers_in_prose_tell_a_bare_print(said):
    said = said.replace(" The expected", "\n\n### Expected behavior\n\nThe expected")
    assert [verdict(said, log) for log in ("7", "3", "5")] == ["reproduced", "passed", "unchecked"]


def test_tiny_value_is_not_a_zero():
    said = "```\nTVM: [0.0000 0.5000]\n```"
    assert verdict(said, "TVM: [2e-09 5e-01]", comparisons=(SAME,)) == "passed"
    assert verdict("Wrong.", "expected: [0. 0.]\nTVM: [1e-45 3e-41]") == "unchecked"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("got", [1.0000001, 1.0005, 1.005, 1.02])
def test_printed_values_are_held_to_the_tolerance_of_tensors(got, dtype):
    log = f"ORT: array([1.], dtype={dtype})\nTVM: array([{got:.7f}], dtype={dtype})"
    tensors = np.array([got], dtype), np.ones(1, dtype)
    apart = compare.difference(*tensors, Tolerance(), compare.unmeasured_slack(tensors[1])).wrong
    assert (verdict("Wrong.", log) == "reproduced") == apart


def test_rounding_that_is_left_after_a_fix_is_not_the_report_s_error():
    said = "```\nmax diff: 3e-6\n```"
    verdicts = [verdict(said, f"max diff: {each}") for each in ("2.9e-6", "4e-7", "0.0")]
    assert verdicts == ["reproduced", "unchecked", "passed"]


def test_remark_beside_quoted_output_is_no_part_of_it():
    assert verdict("```\nsum: [1 9]  <-- item 2 is off\n```", "sum: [1 9]") == "reproduced"


def test_wanted_values_hold_only_for_fixed_inputs_and_go_in_the_hint():
    said = "It should be `[nan, 6]`."
    assert verdict(said, "[1. 2.]") == "reproduced"
    random = judged(said, "[1. 2.]", PRINTS.replace("run()", "run(np.random.rand(2))"))
    assert (random.verdict.value, "[np.nan, 6]" in random.hint) == ("unchecked", True)


def test_check_of_what_is_printed_last_passes_it():
    code = "import tvm\ngot = tvm.run()\nassert (got.numpy() == 1).all()\nprint(got.numpy())\n"
    assert verdict("The values are off.", "[1 1]", code) == "passed"


def test_recipe_that_leaves_the_checking_to_a_function_passes_by_ending():
    about_a_result = [Signature(kind="wrong-result")]
    verdicts = [judge(Outcome(0, source=s), about_a_result).verdict for s in ("verify(m)", "f(m)")]
    assert [each.value for each in verdicts] == ["passed", "unchecked"]


def test_quoted_input_is_not_the_wrong_result():
    assert verdict("```\ndata: [1. 2.]\n```", "data: [1. 2.]\nout: [3. 4.]") == "unchecked"


@pytest.mark.parametrize(
    ("check", "log"),
    [
        ("print('plain matches:', tvm.plain() == 1)", "plain matches: True\n"),
        ("print('plain OK' if tvm.plain() else 'plain FAIL')", "plain OK\n"),
        ("assert tvm.plain() == 1", ""),
    ],
)
def test_check_of_the_case_that_works_does_not_pass_what_is_printed_after_it(check, log):
    code = PRINTS.replace("got =", f"{check}\ngot =")
    assert verdict("The second is off.", f"{log}[9 9]", code) == "unchecked"
    assert verdict("It gives [9, 9].", f"{log}[9 9]", code) == "reproduced"


def test_colours_are_not_values():
    assert verdict("Wrong.", "\x1b[32mORT: [1]\x1b[0m\n\x1b[31mTVM: [2]\x1b[0m") == "reproduced"


@pytest.mark.parametrize(
    ("title", "said"),
    [
        ("Take reads past its input", "It returns garbage, and may segfault."),
        ("Numerical error in Exp", "See the two lines."),
    ],
)
def test_word_of_a_crash_or_an_error_does_not_hide_a_wrong_result(title, said):
    assert verdict(said, "ORT: [1.]\nTVM: [2.]", title=title) == "reproduced"


@pytest.mark.parametrize(
    "title", ["No error for a repeated axis", "reshape does not throw on bad sizes"]
)
def test_report_of_a_missing_refusal_is_not_passed_for_finishing(title):
    assert verdict("It compiles.", "", "import tvm\ntvm.compile(1)\n", title) == "unchecked"


TWO_BUILDS = """import tvm
def run(mod):
    return tvm.compile(mod)()
print(run(Module))
print(run(tvm.relax.transform.FoldConstant()(Module)))
"""


@pytest.mark.parametrize(
    "log",
    [
        "before: [[1. 2.]\n [3. 4.]]\nafter: [[1. 2.]\n [3. {}]]",
        "original output: [1. 4.]\ntransformed output: [1. {}]",
        "without the pass: [4.]\nwith the pass: [{}]",
    ],
)
def test_pass_must_not_change_a_result_that_the_report_does_not_quote(log):
    said = "The pass changes the result."
    assert verdict(said, log.format("0."), TWO_BUILDS) == "reproduced"
    assert verdict(said, log.format("4."), TWO_BUILDS) == "passed"
    in_place = TWO_BUILDS.replace("FoldConstant", "DataflowUseInplaceCalls")
    for code in (PRINTS, in_place):
        assert verdict(said, log.format("0."), code) == "unchecked"


def test_equal_results_do_not_clear_a_pass_that_still_prints_the_wrong_mode():
    said = "The pass changes the mode from `clip` to `fast`."
    log = 'lv = R.take(x, i, mode="{}")\nbefore: [1. 2.]\nafter: [1. 2.]'
    assert verdict(said, log.format("fast"), TWO_BUILDS) != "passed"
    assert verdict(said, log.format("clip"), TWO_BUILDS) == "passed"

"""A script that was written for another TVM does not find a bug by that alone."""

import pytest

from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Outcome, Raised, StackFrame, Verdict
from tvmrepro.verdict.signature import Signature

MISMATCH = "Mismatched type on argument #1 when calling: `tirx.Ramp(...)`. Expected `int`"
LINE = "a[0] = T.ramp(kind, 1, 4)"
EVALUATOR = ("script/parser/core/parser.py:parse", "script/parser/core/evaluator.py:_eval_expr")
SAVED = """text = '{"root_index": 0, "nodes": [], "metadata": {"tvm_version": "0.22.0"}}'\n"""


def error(kind, message, *places):
    frames = [
        StackFrame("tvm", function, file=f"/env/tvm/{file}")
        for file, function in (place.split(":") for place in places)
    ]
    return Raised(kind, (kind,), message, (StackFrame("script", "<module>", 1), *frames))


def parsed(cause):
    message = f"error: {cause.message}\n --> case.py:3:9\n   |\n 3 |      {LINE}\n   |   ^^^"
    return Raised("DiagnosticError", ("DiagnosticError",), message, cause.stack, cause=cause)


def verdict(raised, source="", signatures=()):
    return judge(Outcome(1, source=source, raised=raised), signatures).verdict


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        (("tirx/op.py:ramp", "tirx/expr.py:__init__"), Verdict.NOT_APPLICABLE),
        (("topi/nn/pad.py:pad", "tirx/expr.py:__init__"), Verdict.REPRODUCED),
        (("relax/frontend/onnx/a.py:convert", "relax/op/nn.py:pad"), Verdict.REPRODUCED),
        (("tirx/script/parser/parser.py:visit_for", "tirx/op.py:max"), Verdict.REPRODUCED),
    ],
)
def test_a_refused_type_is_the_fault_of_whoever_chose_it(places, expected):
    assert verdict(error("TypeError", MISMATCH, *places)) is expected


def test_tvmscript_passes_types_for_the_script_unless_tvm_printed_it():
    places = (*EVALUATOR, "tirx/script/builder/ir.py:wrapped", "tirx/op.py:ramp")
    raised = parsed(error("TypeError", MISMATCH, *places))
    assert verdict(raised, f"def f(a):\n    {LINE}\n") is Verdict.NOT_APPLICABLE
    assert verdict(raised, "from_source(mod.script())\n") is Verdict.REPRODUCED
    reported = [Signature(message="Mismatched type on argument #1 when calling: `tirx.Ramp")]
    assert verdict(raised, LINE, reported) is Verdict.REPRODUCED


def test_an_annotation_or_an_option_that_does_not_exist_yet():
    text = "ValueError: Unexpected type for TIR Arg: ffi.String"
    annotation = parsed(error("InternalError", text, "tirx/script/builder/ir.py:arg"))
    option = error("TypeError", "f.bind() got unexpected arg(s): ['n']", "tirx/entry.py:bind")
    assert verdict(annotation, LINE) is verdict(option) is Verdict.NOT_APPLICABLE


def test_saved_ir_in_the_script_has_the_fields_of_its_own_version():
    lacking = "Required field `span` not set in type `ir.Range`"
    loading = error("TypeError", lacking, "ir/base.py:load_json")
    comparing = error("AssertionError", "assert {'root_index'...: 1} == {'root_index'...: 2}")
    assert verdict(loading, SAVED) is Verdict.NOT_APPLICABLE
    assert verdict(comparing, SAVED) is Verdict.OTHER_FAILURE
    round_trip = "load_json(save_json(x))\n"
    assert verdict(loading, round_trip) is verdict(comparing, round_trip) is Verdict.REPRODUCED


def test_a_crash_in_the_report_of_a_failure_is_not_the_bug():
    printing = StackFrame("tvm", "__repr__", file="/env/tvm/ir/base.py")
    reporting = StackFrame("other", "repr_args", file="/env/_pytest/_code/code.py")
    assert judge(Outcome(-11, fault_stack=(printing,))).verdict is Verdict.REPRODUCED
    assert judge(Outcome(-11, fault_stack=(reporting, printing))).verdict is Verdict.OTHER_FAILURE


def test_a_comparison_of_ir_is_one_failure_wherever_the_modules_first_differ():
    def unequal(place, line=9):
        message = f"ValueError: StructuralEqual check failed, caused by lhs at <root>.{place}:"
        return Failure("exception", message, line=line, functions=("assert_structural_equal",))

    assert same_failure(unequal("body.args[2]"), unequal("ty.ret"), Strictness.ONE_SCRIPT)
    assert not same_failure(unequal("ty.ret"), unequal("ty.ret", line=12), Strictness.ONE_SCRIPT)

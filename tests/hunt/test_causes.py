"""When two failures are one entry, and what a hunt keeps and shows of them. All in memory."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from tvmrepro import api
from tvmrepro.guest.models.reply import Trait
from tvmrepro.hunt import state as stored
from tvmrepro.hunt import tally
from tvmrepro.hunt.causes import Cause, explains, same_cause
from tvmrepro.hunt.known import bundled_causes, recipes_with
from tvmrepro.hunt.pages import index_text
from tvmrepro.hunt.result import result_of
from tvmrepro.hunt.state import CaseId, Proof, State
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.report.topics import brief_message
from tvmrepro.triage.folder import open_output

REDUCTION = ("2", "keepdims", "noop_with_empty_axes")
POOL = ("1", "auto_pad", "kernel_shape", "pads", "strides")
OUT = Path("out")


def traits(*needs):
    return tuple(Trait(*each.split(":")) for each in needs)


def wrong(operator, *needs, words="values", **more):
    return Cause(operator, "wrong-result", True, words=words, needs=traits(*needs), **more)


def error(operator, site, *needs, **more):
    words = more.pop("words", f"said at {site}")
    return Cause(operator, "exception", site=site, words=words, needs=traits(*needs), **more)


LOST = {"chain": ("Shape", "Gather", "Range"), "lost_at": ("Range",)}
NUMBER = {"chain": ("Shape", "Gather"), "of_shape_value": True}
ONE = {
    "one line, two types": (error("Selu", "a:1", "type:float16"), error("Pow", "a:1", "type:int8")),
    "copies of one line": (
        error("LpPool", "a:1", "symbolic", words="int of Var"),
        error("Conv", "a:2", "symbolic", "attribute:group", words="int of Var"),
    ),
    "two victims of one lost size": (error("Add", "a:1", **LOST), error("Slice", "b:2", **LOST)),
    "a victim whose loss was not seen": (
        error("Add", "a:1", **LOST),
        error("Less", "b:2", chain=("Gather", "Range")),
    ),
    "two sizes that may broadcast, and the shape that is lost there": (
        error("And", "a:1", "symbolic"),
        error("Gather", "b:2", "symbolic", chain=("Mul", "Shape"), lost_at=("Mul",)),
    ),
    "a number for a tensor": (error("Sqrt", "a:1", **NUMBER), error("Min", "b:2", **NUMBER)),
    "two attributes that one converter drops": (
        wrong("IsInf", "attribute:detect_positive"),
        wrong("IsInf", "attribute:detect_negative"),
    ),
    "a wrong shape, and the check that catches it": (
        wrong("Unique", "scalar", words="shape"),
        replace(error("Unique", "vm:1"), at_run_time=True),
    ),
    "one attribute of kindred operators": (
        wrong("MaxPool", "attribute:auto_pad", signature=(*POOL, "dilations")),
        wrong("LpPool", "attribute:auto_pad", signature=(*POOL, "p")),
    ),
    "one call, made wrongly by two converters": (
        error("OneHot", "ffi:1", "constant", callee="one_hot"),
        error("Hardmax", "ffi:1", "symbolic", callee="one_hot"),
    ),
    "plain errors of kindred operators": (
        error("MaxPool", "a:1", signature=POOL),
        error("LpPool", "b:2", signature=POOL),
    ),
    "one type, in mirrored operators": (
        error("ReduceMax", "a:1", "type:bool", signature=REDUCTION),
        error("ReduceMin", "a:2", "type:bool", signature=REDUCTION),
    ),
    "a length of 0 that is taken for a symbol": (
        error("MaxPool", "a:1", "empty", words="int of Var"),
        error("Conv", "a:2", "symbolic", words="int of Var"),
    ),
    "one type that is widened": (
        wrong("GridSample", "type:float16", words="type"),
        wrong("RoiAlign", "type:float16", words="type"),
    ),
    "one operator's error, alone and after others": (
        error("Reshape", "a:1", "run-time:shape"),
        error("Reshape", "a:1", chain=("Shape", "Concat")),
    ),
    "a regression whose loss is seen only further on": (
        error("Add", "a:1", regressed=True, **LOST),
        error("Slice", "b:2", regressed=True, chain=("Range", "Where"), lost_at=("Where",)),
    ),
    "an empty loop": (wrong("MatMul", "empty"), wrong("ReduceL2", "empty", signature=REDUCTION)),
    "sizes with no name": (wrong("Add", "symbolic", "unnamed"), error("Mul", "a:1", "unnamed")),
}
TWO = {
    "one check, reached by two paths": (error("Add", "a:1", "symbolic"), error("Fill", "a:1")),
    "strangers that both have a mode": (
        wrong("Resize", "attribute:mode", signature=("4", "antialias", "mode")),
        wrong("SpaceToDepth", "attribute:mode", signature=("1", "blocksize", "mode")),
    ),
    "an operator that fails alone, and after others": (
        error("Resize", "a:1"),
        error("Resize", "b:2", **NUMBER),
    ),
    "two types, in kindred operators": (
        error("ReduceMax", "a:1", "type:bool", signature=REDUCTION),
        error("ReduceL2", "b:2", "type:int32", signature=REDUCTION),
    ),
    "a crash, and an error, on numbers": (
        Cause("Slice", "memory", **NUMBER),
        error("Min", "a:1", **NUMBER),
    ),
    "two errors of one signature": (
        error("And", "a:1", "symbolic", signature=("2",)),
        error("Expand", "b:2", "symbolic", signature=("2",)),
    ),
    "a size that is lost at Mul, and one that is only multiplied": (
        error("Gather", "a:1", chain=("Mul", "Shape"), lost_at=("Mul",)),
        error("Concat", "b:2", chain=("Shape", "Mul"), of_shape_value=True),
    ),
    "one operator, on two paths": (
        wrong("ReduceL2", "attribute:noop_with_empty_axes"),
        wrong("ReduceL2", "empty"),
    ),
    "a wrong result, and an error at import": (wrong("Resize"), error("Resize", "a:1")),
    "two wrong operators of one signature": (wrong("Erf"), wrong("Sinh")),
    "a regression in a converter that takes numbers": (
        error("Sqrt", "a:1", **NUMBER),
        error("Reshape", "b:2", regressed=True, **NUMBER),
    ),
}


@pytest.mark.parametrize("name", [*ONE, *TWO])
def test_failures_are_one_cause_only_where_something_joins_them(name):
    for first, second in permutations((ONE | TWO)[name]):
        assert same_cause(first, second) is (name in ONE)


def test_failure_is_explained_only_if_it_has_all_that_the_known_one_needs():
    known = error("Selu", "a:1", "type:float16")
    assert explains(known, error("Elu", "a:1", "type:float64", "symbolic"))
    assert not explains(known, error("Elu", "a:1", "symbolic"))
    assert not explains(known, error("Selu", "a:2", "type:float16"))
    assert not explains(error("Add", "a:1", **LOST), error("Fill", "a:1"))
    assert not explains(wrong("Div", "constant"), wrong("Mod", "constant"))


def test_regression_and_an_old_bug_at_one_line_are_kept_apart():
    old, new = error("Add", "a:1", "symbolic"), error("Mul", "a:1", regressed=True, **LOST)
    assert not (explains(old, new) or explains(new, old) or same_cause(old, new))


def state_with(*causes):
    state = State(tvms={"old": "0.26.0", "new": "0.27.0"}, device="cpu", drawn={"0": 9})
    for number, cause in enumerate(causes):
        tally.count_case(state, cause.operator, ["passed" if cause.regressed else "error", "error"])
        tally.add_cause(state, cause, CaseId(0, number))
    return state


def test_regression_takes_the_lead_of_the_entry_that_it_joins():
    old = error("Add", "a:1", **LOST)
    new = error("Mul", "a:1", regressed=True, **LOST)
    (entry,) = state_with(old, new, old).entries
    assert (entry.causes[0], entry.waiting) == (new, CaseId(0, 1))
    assert entry.operators == {"Add": 2, "Mul": 1}


def test_two_regressions_are_not_joined_through_an_old_bug():
    old = error("Squeeze", "a:1", "pipeline", **LOST)
    first = error("Mul", "a:1", regressed=True, **LOST)
    second = error("Tile", "b:2", "pipeline", regressed=True, chain=("Concat",))
    assert same_cause(old, first) and same_cause(old, second)
    assert [x.causes[0] for x in state_with(old, first, second).entries] == [first, second]


def test_cause_that_could_not_be_proven_is_tried_with_other_cases_but_not_for_ever():
    cause = error("Add", "a:1")
    (entry,) = state_with(cause).entries
    tried = []
    for number in range(1, 20):
        if entry.waiting:
            tried.append(entry.waiting.number)
            entry.waiting, entry.attempts = None, entry.attempts + 1
        tally.count_failure(entry, cause, CaseId(0, number))
    assert tried == list(range(tally.MOST_ATTEMPTS))


def shown(state, finding="It fails"):
    with open_output(OUT, 1, silent) as out:
        for entry in state.entries[:-1]:
            cause, status = entry.causes[0], "regressed" if entry.causes[0].regressed else "fails"
            entry.proof, entry.waiting = Proof(entry.waiting, cause, status, finding), None
            out.case(entry.proof.case.identity, cause.operator).write({"script.py": b"1 / 0"})
        stored.save(OUT, state)
        return result_of(stored.load(OUT), out, OUT / "index.md")


def test_regressions_come_first_then_wrong_values_crashes_and_errors():
    crash = Cause("Mod", "signal", words="sigfpe")
    regression, unproven = error("Squeeze", "b:2", regressed=True), error("Pad", "c:3")
    found = shown(state_with(error("Add", "a:1"), crash, wrong("Erf"), regression, unproven))
    assert [bug.operator for bug in found.bugs] == ["Squeeze", "Erf", "Mod", "Add"]
    assert found.document()["bugs"][0]["script"] == "out/Squeeze/script.py"
    assert found.document()["bugs"][0]["draft"] is None
    assert "Pad" in found.advice[0]
    assert [(x.gravest, x.share) for x in found.grid["Squeeze"]] == [
        ("passed", "1"),
        ("error", "1/1"),
    ]


def test_words_of_tvm_stay_text_in_the_index():
    found = shown(state_with(wrong("Erf"), wrong("Pad")), "a | b <script> `c` [d](e)")
    (row,) = (line for line in index_text(found).splitlines() if "script.py" in line)
    assert "| `` a ¦ b <script> `c` [d](e) `` |" in row


def test_folder_of_other_tvms_is_refused():
    state = state_with(wrong("Erf"))
    stored.claim(state, dict(state.tvms), "cpu", OUT)
    for tvms, device in (({"new": "0.27.0"}, "cpu"), (state.tvms, "cuda")):
        with pytest.raises(api.UsageError, match=r"holds a hunt on TVM 0.26.0 and 0.27.0, cpu"):
            stored.claim(state, tvms, device, OUT)


def test_folder_that_is_given_up_keeps_what_the_user_put_there():
    with open_output(OUT, 1, silent) as out:
        for name in ("ours", "theirs"):
            out.case(name, name).write({"model.onnx": b"x"})
        (OUT / "theirs" / "notes.txt").write_text("mine")
        out.remove("ours")
        out.remove("theirs")
    assert [str(x) for x in OUT.glob("*/[!.]*")] == ["out/theirs/notes.txt"]
    assert not (OUT / "ours").exists()


@pytest.mark.parametrize(
    "flags", [{"time_limit": 0}, {"cases": 0}, {"seed": -1}, {"device": "abacus"}, {"tvms": ["?"]}]
)
def test_wrong_usage_leaves_no_folder(flags):
    with pytest.raises(api.UsageError):
        api.hunt(output=OUT, **flags)
    assert not OUT.exists()


def test_each_onnx_recipe_has_a_cause_that_fits_no_other():
    wanted = {r.name: r.hash for r in all_recipes(api.Settings()) if "from_onnx" in r.source}
    recorded = {name: each.hash for name, each in bundled_causes().items()}
    assert recorded == wanted, "run `python benchmarks/known_bugs.py record RECIPE`"
    for name, each in bundled_causes().items():
        assert recipes_with(each.cause, "a build") == [name]
        assert all(not recipes_with(each.cause, release) for release in each.fixed)


def test_cause_that_only_resembles_a_recipes_is_not_called_known():
    lost = bundled_causes()["onnx-range-loses-size"].cause
    alone = replace(lost, needs=traits("symbolic"), chain=(), lost_at=())
    assert same_cause(lost, alone) and recipes_with(alone, "a build") == []


def test_failure_is_counted_with_the_entry_whose_own_cause_it_is():
    own, other = error("Pool", "a:1"), error("Conv", "b:2", "symbolic")
    state = state_with(other, own, error("Pool", "b:2", "symbolic"), own)
    assert [each.operators for each in state.entries] == [{"Conv": 1, "Pool": 1}, {"Pool": 2}]


def test_finding_goes_on_past_an_operator_whose_fields_filled_the_message():
    operator = f'ir.Op(name="relax.dequantize", text="{"x" * 500}", support_level=10)'
    said = f"Size mismatch: {operator}: 3 and n"
    failure = api.Failure("exception", f"ValueError: {said[:500]}", detail=f"{said}\nmore")
    assert brief_message(failure) == "ValueError: Size mismatch: relax.dequantize: 3 and n"

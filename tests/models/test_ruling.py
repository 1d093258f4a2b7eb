"""Which results are wrong, and which node is to blame, with faults planted in memory."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.numpy_network import compiler, compute, network

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import reproducer, rounding, shrinking
from tvmrepro.guest.models.network import Untyped
from tvmrepro.guest.models.reply import Reporter, Stop
from tvmrepro.guest.models.ruling import Judge

X = np.linspace(0.1, 0.9, 32, dtype="float32")
CHAIN = "a = Neg x; b = Sin a; y = Add b x"
# Each step multiplies the last one's rounding.
CHAOTIC = ";".join(f"s{i} = Mul t{i} k; t{i + 1} = Sin s{i}" for i in range(16))


def ignored():
    return Reporter(lambda reply: None)


def judged(model, backend, reporter=None, traced=False, **tolerance):
    return Judge(Tolerance(**tolerance), backend, reporter or ignored()).check(model, traced)[0]


def a_last_place_off(x):
    return np.nextafter(np.sin(x), np.float32(2))


def summed_in_order(a, b):
    return np.cumsum(a[:, :, None] * b, axis=1, dtype=a.dtype)[:, -1]


def long_sum():
    draw = np.random.RandomState(0).uniform
    a, b = (draw(-1, 1, shape).astype("float16") for shape in ((4, 2048), (2048, 4)))
    return network("y = MatMul a b", a=a, b=b)


def test_results_that_agree_are_right():
    found = judged(network(CHAIN, x=X), compiler())
    assert (found.kind, found.reason) == ("right", "Every output agrees with first")


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.integers(0, 5), st.integers(0, 5), st.booleans())
def test_the_faulty_node_is_blamed_and_none_that_it_feeds(before, after, traced):
    kinds = ["Neg"] * before + ["Sin"] + ["Neg"] * (after + 1)
    text = ";".join(f"t{i + 1} = {kind} t{i}" for i, kind in enumerate(kinds))
    reporter = ignored()
    found = judged(network(text, t0=X), compiler(Sin=np.cos), reporter, traced)
    assert (found.kind, found.node, found.output) == ("wrong", before, 0)
    assert [error > 0 for error in reporter.reply.errors] == [False] * before + [True] * (after + 2)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (lambda x: np.sin(x)[None], "shape"),
        (lambda x: np.sin(x).astype("float64"), "type"),
        (lambda x: np.sin(x) * np.float32(1.01), "values"),
        (lambda x: np.where(x > 0.89, np.float32("nan"), np.sin(x)), "values"),
    ],
)
def test_one_wrong_node_is_wrong_in_its_own_way(fault, kind):
    found = judged(network("y = Sin x", x=X), compiler(Sin=fault))
    assert (found.kind, found.difference.kind) == ("wrong", kind)
    assert found.reason.startswith("Sin: against first, output y ")


def test_a_missing_output_is_wrong():
    found = judged(network(CHAIN, outputs=["a", "y"], x=X), lambda model, _: compute(model)[:1])
    assert (found.kind, found.difference.kind) == ("wrong", "count")


@pytest.mark.parametrize(("number", "kind"), [(3, "right"), (3.5, "wrong")])
def test_a_bare_number_has_no_rank_or_type_to_be_wrong_about(number, kind):
    model = network("y = Neg x", x=np.int32([-3]))
    assert judged(model, lambda *_: [np.array(number).view(Untyped)]).kind == kind


def test_rounding_that_grows_is_right_unless_the_user_gave_a_tolerance():
    model, backend = network(CHAOTIC, {"k": np.float32(9)}, t0=X), compiler(Sin=a_last_place_off)
    assert judged(model, backend).reason.endswith("only by rounding: each node alone is right")
    assert judged(model, backend, rtol=1e-3).kind == "wrong"


def test_another_order_of_summing_is_right_and_a_lost_part_of_the_sum_is_not():
    found = judged(long_sum(), compiler(MatMul=summed_in_order))
    assert found.reason == "It differs from first only by rounding"
    assert judged(long_sum(), compiler(MatMul=lambda a, b: a[:, 512:] @ b[512:])).kind == "wrong"


def test_a_jump_excuses_several_nodes_and_not_one_whose_inputs_are_exact():
    halves = np.arange(32, dtype="float32") + 0.5
    assert rounding.slack(network("y = Round x", x=halves))[0].max() < 0.01
    assert rounding.slack(network("a = Neg x; y = Round a", x=halves))[0].min() > 1


def test_integers_get_no_slack():
    assert rounding.slack(network("y = Neg x", x=np.arange(3))) == {}


@pytest.mark.parametrize(
    ("second", "kind", "words"),
    [
        (np.sin, "wrong", "is wrong in"),
        (np.cos, "unchecked", "TVM agrees with second, and not with first"),
        (np.tan, "unchecked", "first, second and TVM each give another result"),
    ],
)
def test_the_second_reference_must_side_with_the_first(second, kind, words):
    model = network(CHAIN, references={"first": {}, "second": {"Sin": second}}, x=X)
    found = judged(model, compiler(Sin=np.cos))
    assert found.kind == kind and words in found.reason


def test_one_references_word_alone_comes_with_a_warning():
    reporter, model = ignored(), network(CHAIN, references={"only": {}}, x=X)
    assert judged(model, compiler(Sin=np.cos), reporter).kind == "wrong"
    assert reporter.reply.warnings == ["No second reference could confirm only's result."]


def test_an_unspecified_result_is_unchecked():
    model = network("a = Neg x; b = Log a; y = Max b x", x=X)
    found = judged(model, compiler(Max=np.fmax))
    assert (found.kind, found.reason) == ("unchecked", "Max (y) is given NaN")


def test_a_random_output_is_checked_for_its_shape_and_hides_no_other():
    model = network("n = Noise x; y = Sin x", outputs=["n", "y"], x=X)
    assert judged(model, compiler()).kind == "unchecked"
    assert judged(model, compiler(Noise=lambda x: x[1:])).output == 0
    assert judged(model, compiler(Sin=np.cos)).output == 1


def test_a_fault_that_tracing_hides_is_still_wrong():
    def reuses_storage(model, _):
        return compute(model, {} if model.outputs[1:] else {"Add": lambda a, _: a + a})

    found = judged(network(CHAIN, x=X), reuses_storage)
    assert (found.kind, found.node) == ("wrong", None)


def test_inputs_that_the_reference_refuses_never_reach_tvm():
    with pytest.raises(Stop, match="does not run on these inputs") as stop:
        judged(network("y = Take x i", x=X, i=np.int64([99])), None)
    assert stop.value.finding.kind == "bad-input"


def test_the_host_knows_whose_code_is_running_at_every_moment():
    sent, met = [], set()

    def sine_of(runner, function):
        def sine(x):
            met.add((runner, sent[-1].stage))
            return function(x)

        return sine

    references = {name: {"Sin": sine_of("a reference", np.sin)} for name in ("first", "second")}
    reporter = Reporter(lambda reply: sent.append(copy.deepcopy(reply)))
    judged(network(CHAIN, None, references, x=X), compiler(Sin=sine_of("TVM", np.cos)), reporter)
    assert met == {("a reference", "reference"), ("TVM", "run")}


@pytest.mark.parametrize(
    ("model", "faults", "tolerance", "kind"),
    [
        (network(CHAIN, x=X), {}, {}, "right"),
        (network(CHAIN, x=X), {"Sin": np.cos}, {}, "wrong"),
        (network(CHAIN, x=X), {"Add": lambda a, b: a + b + 0.24}, {"atol": 0.25}, "right"),
        (network(CHAIN, x=X), {"Add": lambda a, b: a + b + 0.37}, {"atol": 0.36}, "wrong"),
        (network(CHAOTIC, {"k": np.float32(9)}, t0=X), {"Sin": a_last_place_off}, {}, "right"),
        (long_sum(), {"MatMul": summed_in_order}, {}, "right"),
        (network("y = Noise x", x=X), {}, {}, "unchecked"),
        (network("y = Noise x", x=X), {"Noise": lambda x: x[1:]}, {}, "wrong"),
        (network("a = Neg x; b = Log a; y = Max b x", x=X), {"Max": np.fmax}, {}, "unchecked"),
        (network("y = Neg x", x=np.uint8([1, 2])), {"Neg": lambda x: ~x}, {"atol": 1}, "right"),
    ],
)
def test_the_printed_assertions_fail_only_where_the_judge_says_wrong(
    model, faults, tolerance, kind
):
    tolerance = Tolerance(**tolerance)
    finding, (got,) = both = Judge(tolerance, compiler(**faults), ignored()).check(model)
    code = reproducer.assertions(model, model.answer(), tolerance, both)
    assert finding.kind == kind
    with pytest.raises(AssertionError) if kind == "wrong" else nullcontext():
        code.run(result=SimpleNamespace(numpy=lambda: got), expected=model.answer().results)


def test_a_subgraph_gives_what_it_gave_inside_the_whole():
    whole = network(CHAIN, x=X)
    part = whole.part([1], whole.values())
    assert (list(part.inputs), part.outputs) == (["a"], ["b"])
    assert not compare.mismatch(part.answer().results[0], whole.values()["b"], Tolerance(0, 0))


def shrunk(model, **how):
    reporter, tried = ignored(), set()
    while smaller := shrinking.next_valid(model, tried, 0, reporter, **how):
        model = smaller
        tried.add(reporter.reply.step)
    assert reporter.reply.step == ""
    return model


def test_shrinking_ends_at_a_tiny_valid_model_with_values_of_our_own():
    model = shrunk(network("y = MatMul a b", a=X.reshape(4, 8), b=X.reshape(8, 4)))
    assert [array.shape for array in model.inputs.values()] == [(2, 2), (2, 2)]
    assert reproducer.borrowed(model) == ()


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("y = MatMul a b", {"MatMul": np.multiply}),
        ("y = MatMul a b", {"MatMul": lambda a, b: b @ a}),
        ("y = Max a b", {"Max": lambda a, b: a}),
        ("y = Round a", {"Round": lambda a: a}),
    ],
)
def test_a_shrunk_model_still_tells_a_wrong_operator_from_the_right_one(text, wrong):
    model = shrunk(network(text, a=X[:16].reshape(4, 4), b=X[15::-1].reshape(4, 4)))
    assert not np.array_equal(compute(model, wrong), compute(model))


def test_values_of_our_own_have_both_signs_where_the_users_had():
    model = shrunk(network("y = Relu a", a=np.float32([3.25, -1.5, 8, 2])))
    assert reproducer.borrowed(model) == ()
    assert not np.array_equal(compute(model, {"Relu": lambda a: a}), compute(model))


def test_every_node_of_a_shrunk_model_still_feeds_an_output():
    model = network("a = Neg x; b = Sin x; c = Add a x", outputs=["a", "b", "c"], x=X)
    assert {"b", "c"} <= set(shrunk(model).outputs)
    assert shrunk(model, every_output=True).outputs == ["a", "b", "c"]

"""The inputs that a model is given, and the text that makes them again."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from models.numpy_network import network

from tvmrepro.guest.models import inputs, samples
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.reply import Reporter, Stop
from tvmrepro.guest.models.request import Options

F32, I64 = np.dtype("float32"), np.dtype("int64")
PAIR = [Declared("x", F32, ("batch", "n")), Declared("z", F32, ("batch", "n"))]


def chosen(text, wanted, **options):
    reporter = Reporter(lambda reply: None)
    models = inputs.choose(wanted, Options(**options), lambda a: network(text, **a), reporter)
    return next(models).inputs, reporter.reply.warnings


def test_inputs_are_the_same_each_time_and_differ_from_each_other():
    (first, warnings), (again, _) = (chosen("y = Add x z", PAIR) for _ in range(2))
    assert first["x"].shape == (1, 16) and "sizes batch=1, n=16" in warnings[0]
    assert (first["x"] == again["x"]).all() and (first["x"] != first["z"]).all()


def test_one_inputs_shape_gives_the_others_their_named_sizes():
    found, warnings = chosen("y = Add x z", PAIR, shapes={"x": (2, 5)})
    assert (found["z"].shape, warnings) == ((2, 5), [])


@pytest.mark.parametrize(
    ("text", "least"), [("y = Sin x", -1), ("y = Log x", 0), ("a = Log x; y = Log a", 1)]
)
def test_values_come_from_the_first_range_that_keeps_the_results_finite(text, least):
    assert least < chosen(text, [Declared("x", F32, (99,))])[0]["x"].min() < least + 0.5


def test_indices_are_narrowed_until_the_reference_takes_them():
    found, _ = chosen("y = Take x i", [Declared("x", F32, (2,)), Declared("i", I64, (50,))])
    assert set(found["i"]) == {0, 1}


def test_a_larger_size_is_tried_when_the_reference_refuses_the_usual_one():
    wanted = [Declared("x", F32, ("n",)), Declared("i", I64, (1,), (40, 41))]
    assert chosen("y = Take x i", wanted)[0]["x"].shape == (64,)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": {"w": (1, 2)}}, "--shape w is not an input"),
        ({"shapes": {"x": (1,)}}, "and the model takes x"),
        ({"shapes": {"x": (2, 3), "z": (2, 4)}}, "makes n 4, and elsewhere it is 3"),
        ({"shapes": {"x": (10**6, 10**6)}}, "over the limit"),
        ({"inputs": {"x": "doubles.npy"}}, "holds float64"),
        ({"inputs": {"x": "none.npy"}}, "cannot be read"),
    ],
)
def test_a_wrong_flag_is_the_users_mistake(options, cause):
    np.save("doubles.npy", np.ones((1, 2)))
    with pytest.raises(Stop, match=cause) as stop:
        chosen("y = Add x z", PAIR, **options)
    assert stop.value.finding.kind == "bad-input" and stop.value.finding.hint


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    arrays.arrays(
        arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="="),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_any_array_is_made_again_by_its_text(array):
    np.testing.assert_array_equal(eval(samples.literal(array), {"np": np}), array, strict=True)


def test_only_values_of_our_own_have_an_expression():
    ours = samples.uniform(3, -1, 1, (40, 40), F32)
    assert len(samples.literal(ours)) < 100
    assert samples.expression_of(ours + 1) is None

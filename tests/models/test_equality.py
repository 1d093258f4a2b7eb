"""Whether two results are equal, for single values, for tensors and for a script's own calls."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.guest import compare, equality
from tvmrepro.guest.equality import Tolerance

f16, f32, f64 = np.float16, np.float32, np.float64
NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("got", "wanted", "dtype", "equal"),
    [
        (1.02, 1, "float16", False),
        (1.005, 1, "float16", True),
        (1.005, 1, "float32", False),
        (1.0005, 1, "float32", True),
        (1.0005, 1, "float64", False),
        (1e-8, 0, "float32", True),
        (1e-4, 0, "float32", False),
        (NAN, NAN, "float32", True),
        (NAN, 1, "float32", False),
        (INF, INF, "float32", True),
        (-INF, INF, "float32", False),
        (3e38, INF, "float32", False),
        (100001, 100000, "int64", False),
    ],
)
def test_a_value_a_models_output_and_a_scripts_result_get_one_answer(got, wanted, dtype, equal):
    ours, theirs = np.array([got], dtype), np.array([wanted], dtype)
    slack = compare.unmeasured_slack(theirs)
    assert equality.close(got, wanted, dtype) == equal
    assert compare.difference(ours, theirs, Tolerance()).wrong != equal
    assert compare.difference(ours, theirs, Tolerance(), slack).wrong != equal


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.floats(width=16), st.floats(-0.03, 0.03), st.sampled_from([f16, f32, f64]))
def test_the_rule_for_a_value_is_the_rule_for_a_tensor_of_one(wanted, off, dtype):
    with np.errstate(all="ignore"):
        ours, theirs = np.array(wanted * (1 + off)).astype(dtype), np.array(wanted, dtype)
    equal = equality.close(float(ours), float(theirs), ours.dtype.name)
    assert equal != compare.difference(ours, theirs, Tolerance()).wrong


@pytest.mark.parametrize(
    ("got", "wanted", "form", "values"),
    [
        (f32([1, NAN]), f32([1, NAN]), "", "same"),
        (f32([-0.0]), f32([0.0]), "", "zeros"),
        (f32([1.0001]), f32([1]), "", "rounding"),
        (f32([0.1]), f64([0.1]), "type", "rounding"),
        (np.int32([1]), f32([1]), "type", "same"),
        (np.int32([1]), f32([1.5]), "type", "apart"),
        (f32([[1, 2]]), f32([1, 2]), "shape", "same"),
        (f32([[2, 1]]), f32([1, 2]), "shape", "apart"),
        (f32([1]), f32([1, 1]), "shape", "apart"),
        (f32([]), f32([]), "", "same"),
        (np.int64([2**60 + 1]), np.int64([2**60]), "", "apart"),
        (np.complex64([1 + 1j]), np.complex64([1 - 1j]), "", "apart"),
        (np.array(["a"]), np.array(["b"]), "", "apart"),
        (f32([1]), np.array(["b"]), "type", "apart"),
        ([f32([1])], f32([1]), "count", "apart"),
        ([f32([1]), f32([2])], [f32([1]), f32([3])], "", "apart"),
    ],
)
def test_a_difference_says_what_differs(got, wanted, form, values):
    assert compare.difference(got, wanted, Tolerance())[:2] == (form, values)


def test_the_worst_values_come_first_with_their_places():
    found = compare.difference(f32([[1, 5], [NAN, 2]]), f32([[1, 1], [1, 1]]), Tolerance())
    assert found.text == "is wrong in 3 of 4 values: nan for 1.0"
    assert [place for place, _, _ in found.worst] == ["[1, 0]", "[0, 1]", "[1, 1]"]


def test_a_mask_does_not_hide_the_values_beside_it():
    mask = [-1e9] * 8
    assert compare.mismatch(f32([1, 2.1, *mask]), f32([1, 2, *mask]), Tolerance())


def test_the_users_tolerance_holds_for_integers_too():
    assert not compare.mismatch(np.uint8([3]), np.uint8([4]), Tolerance(atol=1))
    assert compare.mismatch(np.uint8([2]), np.uint8([4]), Tolerance(atol=1))

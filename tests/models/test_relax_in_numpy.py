"""What Relax's operators mean, where NumPy's namesake means something else."""

from types import SimpleNamespace

import numpy as np
import pytest

from tvmrepro.guest.models.relax_in_numpy import apply

GRID = np.arange(6).reshape(2, 3)
SIGNED = [np.array([-7, 7]), np.array([2, -2])]


@pytest.mark.parametrize(
    ("name", "attributes", "arguments", "expected"),
    [
        ("divide", {}, SIGNED, [-3, -3]),
        ("divide", {}, [np.array(-7.0), np.array(2.0)], -3.5),
        ("floor_divide", {}, SIGNED, [-4, -4]),
        ("mod", {}, SIGNED, [-1, 1]),
        ("floor_mod", {}, SIGNED, [1, -1]),
        ("acosh", {}, [np.array(1.0)], 0),
        ("sum", {"axis": [0], "keepdims": 1}, [GRID], [[3, 5, 7]]),
        ("max", {"axis": None, "keepdims": 0}, [GRID], 5),
        ("nn.softmax", {"axis": 0}, [np.array([1e4, 1e4])], [0.5, 0.5]),
        ("permute_dims", {"axes": None}, [GRID], [[0, 3], [1, 4], [2, 5]]),
        ("strided_slice", {}, [GRID, [1], [2], [-9], [-2]], [[2, 0], [5, 3]]),
        ("take", {"axis": 1}, [GRID, np.array([2])], [[2], [5]]),
    ],
)
def test_an_operator_has_relaxs_meaning(name, attributes, arguments, expected):
    assert apply(f"relax.{name}", SimpleNamespace(**attributes), arguments).tolist() == expected


@pytest.mark.parametrize(
    ("name", "arguments"), [("take", [GRID, np.array([-1])]), ("round", [GRID])]
)
def test_a_call_whose_meaning_is_in_doubt_proves_nothing(name, arguments):
    with pytest.raises((KeyError, ValueError)):
        apply(f"relax.{name}", SimpleNamespace(axis=0), arguments)

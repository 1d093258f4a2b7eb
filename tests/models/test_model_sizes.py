"""Which sizes a dynamic model is run at, and how they are declared."""

import random

import numpy as np
import pytest

from tvmrepro.guest.models import sizes
from tvmrepro.guest.models.size_plans import Planner


def decoder(total):
    return {"ids": ("b", "new"), "key": ("b", 4, "past_length", 8), "attention_mask": ("b", total)}


@pytest.mark.parametrize("total", ["past_length + new", "new+past_length", "total", "mask_length"])
@pytest.mark.parametrize("known", [{}, {"new": 3}, {"past_length": 40}, {"TOTAL": 9}])
def test_a_mask_covers_the_cache_and_the_new_tokens_at_both_sizes(total, known):
    known = {name.replace("TOTAL", total): size for name, size in known.items()}
    planner = Planner(decoder(total), {})
    first = next(planner.first(known, {}))
    second = next(planner.second(first))
    assert {text: sizes.value_of(text, first.values) for text in known} == known
    for values in (first.values, second.values):
        assert sizes.value_of(total, values) == values["past_length"] + values["new"]
        assert min(values.values()) > 0
    assert all(second.values[name] != first.values[name] for name in ("b", "new", "past_length"))


def test_a_sum_that_no_name_gives_away_is_among_the_guesses():
    planner = Planner({"x": (1, "a"), "y": (1, "c"), "z": (1, "d")}, {})
    guesses = planner.guesses(next(planner.first({}, {})), {})
    (plan,) = (p for p in guesses if p.values["c"] == p.values["a"] + p.values["d"])
    other = next(planner.second(plan)).values
    assert other != plan.values and other["c"] == other["a"] + other["d"]


@pytest.mark.parametrize("name", ["batch-size", "n.tokens", "a b", "f(x) + y", "n**n**n", "1 +"])
def test_a_name_that_only_looks_like_a_formula_is_one_size(name):
    assert next(Planner({"x": (3, name)}, {}).first({}, {})).values == {name: 16}


def test_every_size_stays_in_its_exported_range():
    draw = random.Random(0)
    for _ in range(200):
        limits = {n: (low := draw.randint(1, 40), low + draw.randint(1, 9)) for n in ("s0", "s1")}
        planner = Planner({"x": ("s0", "s1"), "y": ("s0", "2*s1 + 1")}, limits)
        examples = {name: draw.randint(*span) for name, span in limits.items()}
        first = next(planner.first({}, examples))
        others = list(planner.second(first))
        assert first.values == examples and others
        assert not any(planner.outside(plan.values) for plan in others)
        assert planner.outside({"s1": limits["s1"][1] + 1}) == "s1"


def test_a_part_declares_no_size_that_its_own_inputs_do_not_bear_out():
    arrays = {"x": np.zeros((2, 5)), "y": np.zeros((3, 7)), "z": np.zeros((7, 4))}
    axes = {("x", 0): "n", ("y", 0): "n", ("x", 1): "m", ("y", 1): "n + m", ("z", 0): "past + m"}
    shapes = sizes.declared(arrays, axes)
    assert shapes == {"x": ["n", "m"], "y": ["size0", "n + m"], "z": ["size1", 4]}


def test_a_formula_stays_one_when_the_users_names_are_dropped():
    names = {}
    renamed = [sizes.renamed(size, names) for size in ("past", "new", "past + new", "my.size")]
    assert renamed == ["n", "n1", "n + n1", "n2"]


def test_unnamed_sizes_share_a_name_only_if_they_are_equal_in_every_run():
    axes = {("a", 0): "size0", ("a", 1): None, ("a", 2): -1, ("b", 0): None, ("b", 1): None}
    runs = [{"a": np.empty(shape), "b": np.empty(shape[:2])} for shape in ((1, 8, 8), (2, 5, 3))]
    names = {("a", 1): "size1", ("a", 2): "size2", ("b", 0): "size0", ("b", 1): "size1"}
    assert sizes.names_for(axes, runs) == names

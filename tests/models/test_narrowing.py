"""The search for a model's guilty node, on graphs in memory."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.cli.chart import chart
from tvmrepro.guest.models.search import narrow


def chain(length):
    return [[index - 1] if index else [] for index in range(length)]


def search(feeders, suspect, needed):
    tests = []

    def fails(nodes):
        tests.append(nodes)
        return needed <= set(nodes)

    steps = list(narrow(feeders, suspect, fails))
    return (steps[-1] if steps else tuple(range(len(feeders)))), len(tests)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.data())
@pytest.mark.slow
def test_exactly_the_needed_nodes_remain_whatever_is_suspected(data):
    count = data.draw(st.integers(1, 40))
    feeders = [
        data.draw(st.lists(st.integers(0, i - 1), max_size=2)) if i else [] for i in range(count)
    ]
    needed = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=3))
    suspect = data.draw(st.none() | st.integers(0, count - 1))
    kept, _ = search(feeders, suspect, needed)
    assert set(kept) == needed


def test_a_right_suspect_costs_one_trial():
    assert search(chain(600), 300, {300}) == ((300,), 1)


def test_a_crash_with_no_suspect_costs_a_logarithm():
    kept, tests = search(chain(1000), None, {617})
    assert kept == (617,) and tests <= 12


def test_a_wrong_suspect_is_not_blamed():
    assert search(chain(50), 40, {10})[0] == (10,)


def test_the_chart_shows_the_worst_of_each_column_and_where_the_node_is():
    rows, column = chart([0.0] * 50 + [1e-7] * 25 + [1.0] + [1e-3] * 24, 75, 20)
    assert column == 15
    assert rows[0] == " " * 15 + "█" + " " * 4
    assert rows[3] == " " * 10 + "▄" * 5 + "█" * 5

"""The search on several machines, in memory."""

import random

import pytest
from simulation import BUG, PASS, SimulatedCluster

from tvmrepro.bisect.farm import BuildResult
from tvmrepro.bisect.line import Changed, Unchanged, Undecided
from tvmrepro.bisect.parallel_search import next_builds
from tvmrepro.bisect.search import Knowledge, Problem
from tvmrepro.bisect.tester import SetupBroken


def from_(culprit):
    return lambda position, _: BUG if position >= culprit else PASS


def culprit_of(found):
    return int(found.new.name) if isinstance(found, Changed) and found.adjacent else None


def machines_at(cluster, position):
    return [seen.machine for seen in cluster.seen[cluster.line.revisions[position]]]


def chosen(prior, count, building=()):
    problem = Problem([0.0, *prior], range(len(prior) + 1))
    return sorted(next_builds(problem, Knowledge({}), (0, len(prior)), set(building), count))


def test_builds_part_the_range_evenly_round_those_under_way():
    assert chosen([1] * 100, 4) == [20, 40, 60, 80]
    assert chosen([1] * 100, 3, building=[20]) == [40, 60, 80]
    assert chosen([1] * 4, 9) == [1, 2, 3]


def test_the_best_suspects_are_built_with_their_parents():
    prior = [1.0] * 100
    prior[29] = prior[69] = 200
    assert chosen(prior, 4) == [29, 30, 69, 70]


@pytest.mark.parametrize(("workers", "most_rounds"), [(1, 8), (2, 6), (4, 5), (16, 3), (64, 2)])
def test_more_workers_take_fewer_rounds_and_one_of_them_confirms(workers, most_rounds):
    for culprit in (1, 17, 32, 45, 64):
        cluster = SimulatedCluster(range(65), from_(culprit), workers)
        assert culprit_of(cluster.search()) == culprit
        assert cluster.clock <= most_rounds
        last = machines_at(cluster, culprit)[-2:] + machines_at(cluster, culprit - 1)[-2:]
        assert len(last) == 4
        assert len(set(last)) == 1


def test_a_fix_is_found_among_commits_that_share_builds():
    for culprit in range(1, 40, 3):
        builds = [i // 4 for i in range(40)]
        cluster = SimulatedCluster(builds, lambda i, _, c=culprit: PASS if i >= c else BUG, 4)
        found = cluster.search()
        assert (found.direction, culprit_of(found)) == ("fix", culprit)
        assert len(cluster.built) <= 11


def test_a_slow_build_that_cannot_matter_is_stopped_and_not_waited_for():
    cluster = SimulatedCluster(
        range(101), from_(90), 4, lambda i, _: (1000 if 0 < i < 50 else 1, BuildResult(1))
    )
    assert culprit_of(cluster.search()) == 90
    assert cluster.clock < 10
    assert min(cluster.stopped) < 50
    assert not cluster.jobs


@pytest.mark.slow
def test_flaky_bugs_with_strays_are_not_blamed_on_the_wrong_commit():
    named = 0
    for seed in range(25):
        chance = random.Random(seed)
        culprit = chance.randint(1, 40)

        def outcome(position, _, chance=chance, culprit=culprit):
            return BUG if chance.random() < (0.5 if position >= culprit else 0.02) else PASS

        def build(*_, chance=chance):
            return chance.uniform(1, 3), BuildResult(1)

        found = culprit_of(SimulatedCluster(range(41), outcome, 4, build).search())
        assert found in (culprit, None)
        named += found is not None
    assert named >= 24


@pytest.mark.parametrize(("culprit", "bounds"), [(12, (11, 12)), (30, (19, 36)), (37, (36, 37))])
def test_commits_that_do_not_build_are_stepped_round(culprit, bounds):
    def build(position, _):
        return 1, BuildResult(1, "no" if 20 <= position <= 35 else None)

    found = SimulatedCluster(range(61), from_(culprit), 4, build).search()
    assert (int(found.old.name), int(found.new.name)) == bounds
    assert found.adjacent == (culprit != 30)


@pytest.mark.parametrize("bad", ["w0", "w1", "w3"])
def test_a_worker_that_cannot_compile_is_held_against_no_commit(bad):
    for culprit in (1, 13, 14, 27, 40):
        cluster = SimulatedCluster(
            range(41),
            from_(culprit),
            4,
            lambda _, name: (
                (0.01, BuildResult(0, "no compiler")) if name == bad else (1, BuildResult(1))
            ),
        )
        assert culprit_of(cluster.search()) == culprit
        assert len(cluster.built) < 20


def test_a_lost_worker_costs_its_step_and_its_commit_is_still_named():
    lose = [True]

    def build(position, _):
        return 1, None if position == 23 and lose and lose.pop() else BuildResult(1)

    cluster = SimulatedCluster(range(41), from_(23), 4, build)
    assert culprit_of(cluster.search()) == 23
    assert len(cluster.names) == 3


def test_a_commit_that_takes_every_worker_down_stops_the_search_and_is_not_skipped():
    cluster = SimulatedCluster(
        range(9), from_(5), 5, lambda i, _: (1, None if i == 5 else BuildResult())
    )
    with pytest.raises(SetupBroken, match="was lost"):
        cluster.search()


@pytest.mark.parametrize("odd", ["w0", "w1", "w2"])
@pytest.mark.parametrize("shows", [BUG, PASS])
def test_a_machine_that_differs_passes_neither_for_a_culprit_nor_for_no_change(odd, shows):
    for culprit in (3, 15, 28):
        cluster = SimulatedCluster(
            range(31), lambda i, name, c=culprit: shows if name == odd else from_(c)(i, name), 3
        )
        found = cluster.search()
        if isinstance(found, Undecided):
            assert "The machines differ" in found.reason
            assert odd in found.reason
        else:
            assert culprit_of(found) == culprit


def test_ends_that_are_alike_are_shown_so_on_one_machine():
    cluster = SimulatedCluster(range(31), lambda *_: BUG, 4)
    assert isinstance(cluster.search(), Unchanged)
    assert set(machines_at(cluster, 0)) & set(machines_at(cluster, 30))


def test_max_builds_counts_every_build_and_the_search_goes_on_from_there():
    for budget in (1, 2, 3, 5):
        cluster = SimulatedCluster(range(41), from_(23), 4, max_builds=budget)
        for _ in range(30):
            found = cluster.search()
            assert len(cluster.built) <= budget
            if culprit_of(found):
                break
            assert isinstance(found, Undecided) or found.out_of_builds
            cluster.resume(budget)
        assert culprit_of(found) == 23
        assert set(machines_at(cluster, 22)) & set(machines_at(cluster, 23))


def test_a_pair_that_no_one_machine_could_confirm_is_not_found():
    cluster = SimulatedCluster(range(2), from_(1), 2, max_builds=2)
    found = cluster.search()
    assert (found.adjacent, found.out_of_builds) == (False, True)


def test_a_machine_that_never_shows_a_flaky_bug_does_not_pass_for_no_change():
    for seed in range(30):
        draw, odd = random.Random(seed).random, f"w{seed % 2}"

        def shows(position, name, draw=draw, odd=odd):
            return BUG if position >= 3 and name != odd and draw() < 0.5 else PASS

        assert not isinstance(SimulatedCluster(range(6), shows, 2).search(), Unchanged)


def test_a_machine_whose_command_breaks_later_gets_no_commit_skipped():
    for culprit in range(1, 30, 4):
        made = []

        def build(position, name, made=made):
            made.append(name)
            if name == "w0" and made.count(name) > 1:
                return 0.01, BuildResult(error="cmake: not found", obstructed=True)
            return 1, BuildResult(1)

        assert culprit_of(SimulatedCluster(range(31), from_(culprit), 2, build).search()) == culprit

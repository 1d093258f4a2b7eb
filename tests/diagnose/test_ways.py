"""The search for a model's workaround, in memory."""

import random
from dataclasses import dataclass, field, replace

import pytest

from tvmrepro.diagnose.ways import MOST_BUILDS, Choices, Failed, Obstacle, Way, search

EVERYTHING = Choices(fixed=True, folded=True, newer=["0.28"], older=["0.26"])


def changes(way):
    flags = (name for name in ("fixed", "folded", "other_pipeline", "named") if getattr(way, name))
    return {*flags, *way.inlined, *filter(None, [way.release])}


@dataclass
class Model:
    """Each blocker is cured by any of some sets of changes. `hidden` shows only in the whole."""

    needs: list
    hidden: frozenset = frozenset()
    builds: list = field(default_factory=list)

    def cures(self, index, way):
        return any(each <= changes(way) for each in self.needs[index])

    def prove(self, way):
        self.builds.append(changes(way))
        cured = all(self.cures(index, way) for index in range(len(self.needs)))
        return "code" if cured and self.hidden <= changes(way) else Failed("no", at_import=True)


def test_an_incurable_blocker_costs_no_build():
    model = Model([[{"fixed"}], []])
    found = search([Obstacle("Conv", True), Obstacle("Resize", False)], EVERYTHING, model)
    assert found.found is None and not model.builds
    assert found.stopped[Way(fixed=True, other_pipeline=True)] == 1


def test_each_blocker_adds_only_the_change_that_it_needs():
    obstacles = [
        Obstacle("Celu", True, has_body=True),
        Obstacle("Softmax", True, has_body=True),
        Obstacle("ConstantOfShape", False),
    ]
    model = Model([[{"Celu"}], [{"fixed"}], [{"other_pipeline"}]])
    assert search(obstacles, EVERYTHING, model).found
    assert model.builds == [{"Celu", "fixed", "other_pipeline"}]


@pytest.mark.parametrize(("other", "least"), [("Op", {"Op", "named"}), ("fixed", {"fixed"})])
def test_sizes_are_named_unless_another_blocker_needs_them_fixed(other, least):
    model = Model([[{"named"}, {"fixed"}], [{other}]])
    obstacles = [Obstacle("inputs", False, at_inputs=True), Obstacle("Op", True, has_body=True)]
    assert search(obstacles, EVERYTHING, model).found and model.builds == [least]


def test_a_fault_that_one_change_uncovers_is_met_with_another_but_not_with_a_pipeline():
    model = Model([[{"fixed"}]], hidden=frozenset({"folded"}))
    assert search([Obstacle("Reshape", True)], EVERYTHING, model).found
    assert model.builds == [{"fixed"}, {"fixed", "folded"}]


@pytest.mark.parametrize(("release", "least"), [("0.28", "0.28"), ("0.26", "fixed")])
def test_fixed_sizes_come_after_an_upgrade_and_before_a_downgrade(release, least):
    model = Model([[{"fixed"}, {release}]])
    way, _ = search([Obstacle("Gather", True, passes_on=[release])], EVERYTHING, model).found
    assert changes(way) == {least}


def test_the_builds_of_the_whole_model_are_limited():
    model = Model([[set()]], hidden=frozenset({"nothing"}))
    obstacle = Obstacle("Gather", True, foldable=True, passes_on=["0.26", "0.28"])
    assert search([obstacle], EVERYTHING, model).gave_up and len(model.builds) == MOST_BUILDS


@pytest.mark.parametrize("seed", range(100))
def test_a_way_is_found_if_there_is_one_and_no_change_of_it_can_be_spared(seed):
    draw, needs, obstacles = random.Random(seed), [], []
    for number in range(draw.randint(1, 4)):
        name, at_import = f"Op{number}", draw.random() < 0.5
        possible = [name, "fixed", "0.26", "0.28", *["other_pipeline"] * (not at_import)]
        own = draw.sample(possible, draw.randint(0, 3))
        needs.append([{each} for each in own])
        obstacles.append(Obstacle(name, at_import, has_body=True, passes_on=own))
    model = Model(needs)
    found = search(obstacles, EVERYTHING, model).found
    bodies = tuple(each.type for each in obstacles)
    most = (Way(release, True, True, True, bodies) for release in ("0.26", "0.28"))
    assert bool(found) == any(Model(needs).prove(way) == "code" for way in most)
    assert len(model.builds) == bool(found)
    if found:
        way = found[0]
        less = [replace(way, **{name: False}) for name in ("fixed", "folded", "other_pipeline")]
        less += [replace(way, release="")]
        less += [replace(way, inlined=tuple(set(way.inlined) - {each})) for each in way.inlined]
        assert all(each == way or Model(needs).prove(each) != "code" for each in less)

"""What runs on wheels that are older or newer than a change may say about it."""

import ast
from pathlib import Path

import pytest
from patches import diff_of

from tvmrepro.git.diffs import parse_diff
from tvmrepro.install.patch_sources import Change
from tvmrepro.recipe.tests import only_tests, with_runner
from tvmrepro.repeats import Tally
from tvmrepro.report.body import verification_comment
from tvmrepro.verdict.model import Verdict
from tvmrepro.verify.outcome import Attempt, Observation, Observations
from tvmrepro.verify.own_tests import changed_tests, files_to_run
from tvmrepro.verify.session import Verification
from tvmrepro.verify.trials import POLICY

SEEN = {
    ".": Observation(Verdict.PASSED),
    "B": Observation(Verdict.REPRODUCED, "AssertionError: 3 is not 4"),
    "b": Observation(Verdict.REPRODUCED, "AssertionError: 5 is not 4").among(Tally(8, 22), POLICY),
    "s": Observation(Verdict.REPRODUCED, "SIGSEGV").among(Tally(3, 27), POLICY),
    "U": Observation(Verdict.UNCHECKED, "It compares nothing."),
    "O": Observation(Verdict.REPRODUCED, "ValueError: the rank must be known"),
    "N": Observation(Verdict.REPRODUCED, "AttributeError: 'Var' object has no attribute 'ty'"),
    "-": Observation(Verdict.NOT_APPLICABLE, "It was skipped."),
    "E": Observation(Verdict.ERROR, "The disk is full."),
}


def results(letters):
    return {f"t.py::test_{n}": SEEN[letter] for n, letter in enumerate(letters)}


def decision(story, own_tests):
    """A step is a way, with the tests before and after; or a wheel `having` or `without`."""
    found = Observations(own_tests)
    for way, *sides in map(str.split, story.split(",")):
        lacks_base, way = way == "behind", way.replace("behind", "applied")
        if way in ("applied", "without"):
            found.without["old"] = results(sides[0])
        if way in ("reverted", "having"):
            found.having["new"] = results(sides[-1])
        found.released |= way == "released"
        if len(sides) == 2:
            found.attempts.append(Attempt("1.0", way, *map(results, sides), lacks_base))
    return found.decide()


@pytest.mark.parametrize(
    ("story", "with_own_tests", "with_a_recipe"),
    [
        ("applied B .", "fixes", "fixes"),
        ("applied - .", "fixes", "fixes"),
        ("applied B- .-", "fixes", "fixes"),
        ("applied B B", "does-not-fix", "does-not-fix"),
        ("applied BB .B", "does-not-fix", "does-not-fix"),
        ("applied . O", "breaks", "breaks"),
        ("applied B. .O", "breaks", "breaks"),
        ("applied . .", "not-failing", "not-failing"),
        # The diff applies, and trips over what the wheel lacks.
        ("applied B N", "undecided", "undecided"),
        ("applied . N", "undecided", "undecided"),
        ("applied B O", "undecided", "undecided"),
        ("applied B N, reverted B .", "fixes", "fixes"),
        # It needs a commit that the older wheel lacks.
        ("applied B B, reverted B .", "fixes", "fixes"),
        ("applied B B, having .", "undecided", "does-not-fix"),
        ("applied . O, having .", "undecided", "undecided"),
        ("applied BB .B, having ..", "fixes", "does-not-fix"),
        ("without B, having ., transplanted B .", "fixes", "fixes"),
        # Reverting brings back a name that has gone, or a failure that is not the bug.
        ("without B, reverted N .", "undecided", "undecided"),
        ("without N, reverted N .", "fixes", "fixes"),
        ("without B, reverted O .", "fixes", "undecided"),
        # Another commit fixed it too, or the bug is newer than the older wheel.
        ("applied B B, reverted . .", "undecided", "does-not-fix"),
        ("applied . ., having .", "undecided", "undecided"),
        ("applied . ., reverted . .", "not-failing", "not-failing"),
        ("applied B b", "undecided", "undecided"),
        ("applied b b", "does-not-fix", "does-not-fix"),
        ("applied b .", "fixes", "fixes"),
        ("applied s .", "undecided", "undecided"),
        ("applied B B, released", "undecided", "does-not-fix"),
        ("applied E .", "undecided", "undecided"),
        # The wheel is behind the change's base.
        ("behind B B", "undecided", "undecided"),
        ("behind BB .B", "undecided", "undecided"),
        ("behind . O", "undecided", "undecided"),
        ("behind B .", "fixes", "fixes"),
        ("behind B B, built B B", "does-not-fix", "does-not-fix"),
        ("behind B B, built B .", "fixes", "fixes"),
        ("built B N", "does-not-fix", "does-not-fix"),
    ],
)
def test_only_a_failure_that_the_change_leaves_as_it_was_counts_against_it(
    story, with_own_tests, with_a_recipe
):
    assert decision(story, True).answer == with_own_tests
    assert decision(story, False).answer == with_a_recipe


@pytest.mark.parametrize(
    ("story", "wanted"),
    [("applied B N", True), ("applied U U", False), ("applied s .", False), ("applied B B", False)],
)
def test_nothing_is_built_where_a_build_could_tell_no_more(story, wanted):
    assert decision(story, False).wants_build == wanted


TESTS = """\
SIZE = 3


def check(size):
    assert size


@marked(1)
def test_one():
    check(SIZE)
    assert 1


def test_one_more():
    assert 2


class TestMany:
    def test_inner(self):
        check(0)
"""


@pytest.mark.parametrize(
    ("old", "new", "chosen"),
    [
        ("@marked(1)", "@marked(2)", ["test_one"]),
        ("    assert 1\n", "    assert 1\n\n\ndef test_new():\n    pass\n", ["test_new"]),
        ("    check(SIZE)\n", "", ["test_one"]),
        ("check(0)", "check(1)", ["TestMany::test_inner"]),
        ("SIZE = 3", "SIZE = 4", ["test_one"]),
        ("assert size", "assert size > 1", ["test_one", "TestMany::test_inner"]),
        ("def test_one_more():\n    assert 2\n\n\n", "", []),
    ],
)
def test_tests_of_a_change_are_those_that_it_touches(old, new, chosen):
    after = TESTS.replace(old, new)
    diffs = parse_diff(diff_of({"tests/test_a.py": (TESTS, after)}))
    assert changed_tests(ast.parse(after), list(diffs)) == chosen


@pytest.mark.parametrize("top", ["", "import os\n" * 9 + "SIZE = 3\n"])
def test_later_commit_of_a_series_does_not_lose_an_earlier_ones_test(top):
    first = TESTS.replace("assert 2", "assert 3")
    last = first.replace("SIZE = 3\n\n\n", top)
    series = "".join(diff_of({"tests/test_a.py": s}) for s in ((TESTS, first), (first, last)))
    assert changed_tests(ast.parse(last), list(parse_diff(series))) == ["test_one_more"]


def test_comment_hides_the_home_folder_when_nothing_ran():
    reason = f"It does not import: no name x in {Path.home()}/tvm/a.py"
    comment = verification_comment(Verification("a.diff", "undecided", reason, None, None, ()))
    assert f"{Path.home()}/" not in comment and "/tvm/a.py" in comment


def test_other_tests_are_left_out_and_every_line_keeps_its_number():
    source = TESTS + "\n\ndef test_called():\n    pass\n\n\ntest_called()\n"
    kept = only_tests(source, ["test_one_more[0]"])
    assert ("@marked" in kept, "def test_called" in kept) == (False, True)
    assert kept.split("\n").index("    assert 2") == source.split("\n").index("    assert 2")
    assert "\n\n\n\n" not in with_runner(kept, "test_one_more")
    assert only_tests(source, ["test_misspelt"]) == source


def test_of_a_sweeping_change_only_the_files_with_new_tests_are_run():
    edited = {f"tests/test_{n}.py": (TESTS, TESTS.replace("SIZE", "N")) for n in range(12)}
    new = {"tests/test_new.py": (TESTS, TESTS + "def test_new(): pass\n")}
    change = Change("rename.diff", parse_diff(diff_of(edited | new)))
    assert files_to_run(change) == (["tests/test_new.py"], 12)

"""What two TVMs' runs amount to, and how many it takes."""

from itertools import cycle, repeat
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import MIDDLE, NEWEST, OLDEST
from onnx_models import text
from patches import READS_TVM, diff_of, grouped_fix

from tvmrepro import api
from tvmrepro.check.changes import History
from tvmrepro.check.news import against_record
from tvmrepro.check.parts import WHOLE, parts_of, seen_in
from tvmrepro.check.selection import distinct_names, select
from tvmrepro.install.model import Identity
from tvmrepro.recipe.model import Header, Recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.standing import standing_of
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import NEEDS_CARD, OF_MODEL, Failure, Verdict

RECIPE = Recipe("case", "", Header())
ERROR, CRASH = Failure("exception", "no"), Failure("signal", "SIGSEGV", "SIGSEGV")
ENDINGS = {
    "passes": (Verdict.PASSED, None, ""),
    "raises": (Verdict.REPRODUCED, ERROR, ""),
    "crashes": (Verdict.REPRODUCED, CRASH, ""),
    "other": (Verdict.OTHER_FAILURE, ERROR, ""),
    "unsupported": (Verdict.NOT_APPLICABLE, None, OF_MODEL),
    "lacks-api": (Verdict.NOT_APPLICABLE, ERROR, ""),
    "skipped": (Verdict.NOT_APPLICABLE, None, ""),
    "unchecked": (Verdict.UNCHECKED, None, ""),
    "no-install": (Verdict.ERROR, None, ""),
    "needs-card": (Verdict.NOT_APPLICABLE, None, NEEDS_CARD),
    "no-build": (Verdict.REPRODUCED, Failure("exception", "no", without_card=True), ""),
}


def run_that(ending, forked=False, **tests):
    verdict, failure, rule = ENDINGS[ending]
    each = tuple(
        runs.TestVerdict(f"case.py::{name}", ENDINGS[how][0], how, bool(ENDINGS[how][1]))
        for name, how in tests.items()
    )
    counts = {"runs": 1, "reproduced_runs": int(verdict is Verdict.REPRODUCED), "forked": forked}
    tvm = Identity("wheel", "", version="1.0")
    return runs.Run(
        "id", "", "case", "", tvm, "cpu", verdict, ending, failure, rule=rule, tests=each, **counts
    )


def settled(*endings, may_fork=False):
    """After all the runs that it asks for. Each side's endings come in turn."""
    sides = [[seen_in(run_that(next(each)), WHOLE)] for each in endings]
    while wanted := History(*sides).wanted(may_fork=may_fork):
        for side, forked in wanted:
            sides[side].append(seen_in(run_that(next(endings[side]), forked), WHOLE))
    return History(*sides)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("passes", "passes", "as-recorded"),
        ("passes", "raises", "regressed"),
        ("passes", "other", "regressed"),
        ("passes", "unsupported", "regressed"),
        ("needs-card", "no-build", "regressed"),
        ("crashes", "passes", "newly-fixed"),
        ("unsupported", "passes", "newly-fixed"),
        ("no-build", "needs-card", "newly-fixed"),
        ("raises", "raises", "still-failing"),
        ("unsupported", "crashes", "still-failing"),
        ("passes", "lacks-api", "no-longer-runs"),
        ("lacks-api", "passes", "as-recorded"),
        ("lacks-api", "lacks-api", "skipped"),
        ("passes", "skipped", "skipped"),
        ("unchecked", "raises", "unconfirmed"),
        ("passes", "unchecked", "unconfirmed"),
        ("raises", "unchecked", "skipped"),
        ("no-install", "raises", "error"),
        ("passes", "no-install", "error"),
    ],
)
def test_status_of_a_steady_subject(old, new, status):
    history = settled(repeat(old), repeat(new))
    assert history.checked(RECIPE).status.value == status
    confirmed = len(history.old) + len(history.new) > 2
    assert confirmed == (status in ("regressed", "newly-fixed"))


def test_a_change_takes_17_passes_and_forks_give_most_of_a_models():
    script = settled(repeat("passes"), repeat("raises"))
    assert (len(script.old), len(script.new)) == (17, 3)
    model = settled(repeat("passes"), repeat("raises"), may_fork=True)
    assert [sum(each.run.forked for each in side) for side in (model.old, model.new)] == [12, 0]
    assert model.checked(RECIPE).expected.basis.startswith("passed 17 of 17 runs on")


def test_a_failure_that_comes_and_goes_on_both_is_no_news():
    checked = settled(cycle(["passes"] * 9 + ["raises"]), repeat("raises")).checked(RECIPE)
    assert checked.status.value == "still-failing"
    checked = settled(repeat("raises"), cycle(["passes"] * 9 + ["raises"])).checked(RECIPE)
    assert (checked.status.value, checked.run.verdict) == ("still-failing", Verdict.REPRODUCED)


def test_a_flaky_regression_needs_more_passes_and_a_rare_one_stays_unconfirmed():
    often = settled(repeat("passes"), cycle(["raises", "passes"]), may_fork=True)
    assert often.checked(RECIPE).status.value == "regressed"
    assert len(often.old) >= 34 and not any(each.run.forked for each in often.old)
    once = settled(repeat("passes"), cycle(["raises"] + ["passes"] * 99))
    assert once.checked(RECIPE).status.value == "unconfirmed"


def test_failing_on_both_says_whether_it_is_another_failure():
    def basis(old, new):
        return settled(repeat(old), repeat(new)).checked(RECIPE).expected.basis

    assert "another way" in basis("raises", "crashes")
    assert "another way" not in basis("raises", "raises")


def changes(old, new):
    histories = {p: History([seen_in(old, p)], [seen_in(new, p)]) for p in parts_of(old, new)}
    return [part for part, history in histories.items() if history.seems_changed]


def test_a_test_that_already_failed_hides_no_other_and_no_crash_outside_the_tests():
    old = run_that("raises", a="raises", b="passes", c="passes")
    assert changes(old, run_that("raises", a="raises", b="raises", c="passes")) == ["b"]
    assert changes(old, run_that("crashes")) == ["b", "c"]
    assert changes(run_that("passes", a="passes"), run_that("crashes", a="passes")) == [WHOLE]
    assert changes(old, run_that("raises", a="raises", b="skipped", d="raises")) == []


def test_on_one_tvm_each_test_should_pass_unless_the_file_is_a_bugs_recipe():
    run = run_that("raises", a="raises", b="passes", c="skipped", d="lacks-api")

    def statuses(**header):
        found = against_record(Subject(Recipe("case", "", Header(**header))), run)
        return {each.run.recipe: each.status.value for each in found.values()}

    assert statuses() == {
        "case::a": "failing",
        "case::b": "as-recorded",
        "case::c": "skipped",
        "case::d": "failing",
    }
    assert statuses(affected=("1.0",)) == {"case": "as-recorded"}


def test_a_folder_gives_models_and_tests_at_any_depth_and_no_helper(script):
    for name in (
        "top.py",
        "conftest.py",
        "shared.py",
        "a/test_x.py",
        "a/export.py",
        ".b/test_y.py",
    ):
        script("import shared\n" if name == "top.py" else "pass\n", f"all/{name}")
    script("# /// script\n# [tool.tvmrepro]\n# ///\n", "all/a/bug.py")
    for name in ("a/net.onnx", "b/c/net.onnx"):
        script("bytes", f"all/{name}")
    found = select(["all", "all/b"], Settings())
    assert sorted(each.name for each in found) == ["bug", "net", "net", "test_x", "top"]
    assert sorted(distinct_names(found).values()) == ["a/net.onnx", "b/c/net.onnx"]


def test_a_fix_between_two_releases_is_news_and_a_steady_failure_is_not(cli, script):
    script(READS_TVM, "mine/grouped.py")
    script("assert False\n", "mine/broken.py")
    done = cli("check", "mine", "--tvm", OLDEST, "--tvm", MIDDLE, "--junit", "junit.xml")
    assert done.code == 1 and "broken" not in done.out
    said = " ".join(done.out.split())
    assert f"newly fixed grouped (failed 3 of 3 runs on {OLDEST}, and passed 17 of 17" in said
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["2", "1", "1"]


@pytest.mark.extended
def test_only_the_new_tvm_is_patched(cli, script, wheel):
    Path("fix.diff").write_text(diff_of(grouped_fix(wheel(OLDEST))))
    path = script(READS_TVM)
    done = cli("check", path, "--tvm", OLDEST, "--tvm", OLDEST, "--patch", "fix.diff", "--json")
    (news,) = done.json["news"]
    assert (done.code, news["status"], news["before"]["verdict"]) == (
        1,
        "newly-fixed",
        "reproduced",
    )
    assert [len(each["tvm"]["patches"]) for each in (news["before"], news)] == [0, 1]


TESTS = """
    from importlib.metadata import version

    IS_NEW, ran = version("apache-tvm") != "0.26.0", []

    def test_broken():
        ran.append(1)
        assert False

    def test_regresses():
        assert not (IS_NEW and {})
"""


@pytest.mark.extended
@pytest.mark.parametrize(("needs", "others_rerun"), [("True", False), ("ran", True)])
def test_a_changed_test_is_confirmed_alone_unless_it_needs_the_others(script, needs, others_rerun):
    checkup = api.check(script(TESTS.format(needs), "test_a.py"), tvm=[MIDDLE, NEWEST])
    assert {each.run.recipe: each.status.value for each in checkup.results} == {
        "test_a::test_broken": "still-failing",
        "test_a::test_regresses": "regressed",
    }
    assert len(next(runs.history()).tests) == 1 + others_rerun


SHAPE_OF_MASKED = """
    g (float[n,2,t] x, int64[n] lengths) => (int64 batch)
      <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0},
       int64[1] second = {1}, float[2,2,1] w = {1,2,3,4}> {
      size = Shape(x)
      frames = Gather(size, two)
      end = Cast<to=7>(frames)
      steps = Range(zero, end, one)
      row = Unsqueeze(steps, first)
      limit = Unsqueeze(lengths, second)
      inside = Less(row, limit)
      wide = Unsqueeze(inside, second)
      mask = Cast<to=1>(wide)
      masked = Mul(x, mask)
      mixed = Conv<kernel_shape=[1]>(masked, w)
      after = Shape(mixed)
      [batch_size] batch = Gather(after, zero)
    }"""


@pytest.mark.extended
def test_a_real_regression_is_named_with_its_operator_and_nothing_else_is(cli, script):
    script(text(SHAPE_OF_MASKED, 20), "models/masked.onnx")
    for name in ("Tanh", "Celu"):
        script(text(f"g (float[2] x) => (float[2] y) {{ y = {name}(x) }}"), f"models/{name}.onnx")
    done = cli("check", "models", "--tvm", MIDDLE, "--tvm", NEWEST, "--json")
    (news,) = done.json["news"]
    assert (news["recipe"], news["status"]) == ("masked", "regressed")
    assert news["operator"] == {"type": "Gather", "name": "batch_size"}
    stored = [run for run in runs.history() if run.recipe == "masked"]
    assert standing_of(stored).status == "regressed"

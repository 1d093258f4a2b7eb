"""`verify` on real wheels, with pull requests from the loopback mock."""

from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST, OLDEST
from history import SCRIPT, History
from patches import GROUPED, GROUPED_TEST, READS_TVM, grouped_fix, in_conv2d, saved, unrelated

from tvmrepro import api
from tvmrepro.git.diffs import parse_diff
from tvmrepro.git.repository import Repository
from tvmrepro.install.model import Facts, Identity, Install
from tvmrepro.install.patch_sources import Change, read_change
from tvmrepro.settings import Context
from tvmrepro.verify.base import has_base
from tvmrepro.verify.own_tests import own_suites

TEST_FILE = "tests/python/relax/test_lower.py"
IDLE_MAIN = '\n\nif __name__ == "__main__":\n    print("No test is called here.")\n'
EARLIER = GROUPED + "def test_earlier():\n    raise SystemError\n\n\n"


@pytest.mark.usefixtures("sandbox")
def test_pull_request_too_large_for_one_diff_is_proven_by_its_own_test(cli, wheel, github):
    tests = {TEST_FILE: (EARLIER, EARLIER + GROUPED_TEST.removeprefix(GROUPED))}
    url = github.add_pull(5, grouped_fix(wheel(OLDEST)) | tests, too_large=True)
    ran = cli("verify", "--patch", url, "--tvm", OLDEST, "--repeat", 1, "--comment", "--json")
    found = ran.json
    assert (ran.code, found["outcome"], found["tvm"], found["how"]) == (
        0,
        "fixes",
        OLDEST,
        "applied",
    )
    rows = [(test["id"], test["before"], test["after"]) for test in found["tests"]]
    assert rows == [("test_lower.py::test_grouped", "reproduced", "passed")]
    assert "| `test_lower.py::test_grouped` | reproduced | passed | fixed |" in found["comment"]
    assert github.sent("POST") == []


@pytest.mark.extended
def test_unrelated_diff_does_not_fix_what_only_an_older_wheel_shows(cli, wheel, script):
    change = saved(unrelated(wheel(NEWEST)))
    ran = cli("verify", script(READS_TVM), "--patch", change, "--repeat", 1)
    assert (ran.code, "does-not-fix" in ran.out, "On TVM 0.25.0" in ran.out) == (1, True, True)


def test_pull_request_whose_base_is_ahead_of_the_wheel_is_undecided(wheel, github, script):
    url = github.add_pull(6, unrelated(wheel(OLDEST)))
    given = {"patch": url, "tvm": OLDEST, "repeat": 1, "settings": api.Settings(sandbox=False)}
    found = api.verify(script(READS_TVM), **given)
    assert found.outcome == "undecided"
    assert "may rest on commits" in found.reason and "--build-cmd" in found.reason
    github.ahead_by = 0
    assert api.verify(script(READS_TVM), **given).outcome == "does-not-fix"


@pytest.mark.slow
def test_fix_that_rests_on_an_earlier_commit_is_judged_only_where_that_is(script, tmp_path):
    history = History(tmp_path / "tvm")
    old, docs = history.commit("bug", ""), "docs/{}.rst"
    history.commit(touch=docs)
    idle = history.commit(touch="python/tvm/idle{}.py")
    history.commit("fine")
    later = history.commit(touch="python/tvm/later{}.py")
    settings = api.Settings(repo=str(history.path), build_cmd=history.command)
    for change, outcome in ((later, "undecided"), (idle, "does-not-fix")):
        found = api.verify(script(SCRIPT), patch=change, tvm=old, repeat=1, settings=settings)
        assert found.outcome == outcome


@pytest.mark.parametrize(("made_from", "has_it"), [("A = 1\n", True), ("A = 0\n", False)])
def test_diff_file_is_doubted_where_it_names_other_versions(made_from, has_it, tmp_path):
    history = History(tmp_path / "tvm")
    history.write("python/tvm/a.py", made_from)
    history.commit()
    history.write("python/tvm/a.py", "A = 2\n")
    change = Change("own.diff", parse_diff(history.git("diff")))
    (tmp_path / "a.py").write_text("A = 1\n")
    install = Install("python", Identity("environment", "", facts=Facts(file=f"{tmp_path}/a.py")))
    assert has_base(install, change, None) == has_it


@pytest.mark.parametrize(
    ("statement", "outcome"),
    [("return call", "breaks"), ("pass", "not-failing"), ("call.absent_field", "undecided")],
)
def test_change_with_a_test_that_passes_without_it(statement, outcome, wheel):
    change = saved(
        in_conv2d(wheel(MIDDLE), statement) | {TEST_FILE: (None, GROUPED_TEST + IDLE_MAIN)}
    )
    assert api.verify(patch=change, tvm=MIDDLE, repeat=1).outcome == outcome


def test_script_with_a_mistake_of_its_own_costs_no_build(cli, script, tmp_path):
    history = History(tmp_path / "tvm")
    history.commit("bug", "")
    change = saved({"python/tvm/more.py": (None, "MORE = 1\n")})
    ran = cli("verify", script("1 / 0\nimport tvm\n"), "--patch", change, *history.flags)
    assert (ran.code, "failed by itself" in ran.out, history.builds) == (3, True, [])


@pytest.mark.extended
def test_compiled_change_is_built_or_left_undecided(cli, script, tmp_path):
    history = History(tmp_path / "tvm")
    parent, fix = history.commit("bug", ""), history.commit("fine")
    command = ["verify", script(SCRIPT), "--patch", fix, "--json"]
    ran = cli(*command, "--repo", history.path)
    assert (ran.code, ran.json["outcome"]) == (3, "undecided")
    assert "changes compiled code" in ran.json["reason"]
    found = cli(*command, *history.flags).json
    assert (found["outcome"], found["how"], found["tvm"]) == ("fixes", "built", parent[:10])
    assert len(history.builds) == 2

    # The main branch has this diff already, so it is taken back there.
    Path("merged.diff").write_text(history.git("show", fix) + "\n")
    found = cli("verify", script(SCRIPT), "--patch", "merged.diff", "--json", *history.flags).json
    assert (found["outcome"], found["tvm"], len(history.builds)) == ("fixes", fix[:10], 2)


@pytest.mark.slow
@pytest.mark.extended
def test_bug_that_shows_every_other_time_is_not_fixed_by_luck(script, tmp_path, run_number):
    history = History(tmp_path / "tvm")
    history.commit("bug", "")
    change = history.commit()
    case = script(f"import tvm\nif {run_number} % 2:\n    tvm.work()\n")
    settings = api.Settings(repo=str(history.path), build_cmd=history.command)
    found = api.verify(case, patch=change, settings=settings)
    assert found.outcome == "does-not-fix"


@pytest.mark.slow
def test_diff_file_takes_the_rest_of_its_test_from_the_repository(tmp_path):
    history = History(tmp_path / "tvm")
    history.write(TEST_FILE, EARLIER)
    history.commit()
    history.write(TEST_FILE, EARLIER + "def test_new():\n    import onnx\n")
    Path("own.diff").write_text(history.git("diff") + "\n")
    change = read_change("own.diff", None, Context(api.Settings()))
    (suite,) = own_suites(change, lambda: Repository(str(history.path)), api.Extras())
    assert (suite.tests, suite.subject.extras.packages) == (("test_new",), ("onnx",))
    assert "def lower" in suite.subject.recipe.source

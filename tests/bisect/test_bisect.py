import os
import signal
import subprocess

import pytest
from conftest import CASES, MIDDLE, NEWEST, OLDEST, TVMREPRO, wait_until
from history import SCRIPT, History

from tvmrepro import api
from tvmrepro.bisect import bounds, evidence, line
from tvmrepro.bisect import search as core
from tvmrepro.errors import InstallError
from tvmrepro.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "tvm")


@pytest.fixture
def bisect(cli, script, history):
    """Bisects the user's dirty checkout, and checks that not a byte of it changes."""
    path = script(SCRIPT)

    def run(old, new, *flags, code=0, repo=history):
        if not (repo.path / "notes.txt").exists():
            repo.soil()
        before = repo.snapshot()
        ran = cli("bisect", path, "--old", old, "--new", new, *repo.flags, "--json", *flags)
        assert ran.code == code, ran.out + ran.err
        assert repo.snapshot() == before
        return ran.json

    return run


@pytest.mark.parametrize(
    ("states", "direction", "candidates"),
    [
        pytest.param("......BBBB", "regression", [6], id="regression"),
        pytest.param("BBB.......", "fix", [3], id="fix"),
        pytest.param(".xxxx..BB", "regression", [7], id="unbuildable before"),
        pytest.param("..BBxxxxB", "regression", [2], id="unbuildable after"),
        pytest.param("...xxxBBB", "regression", [3, 4, 5, 6], id="unbuildable over"),
        pytest.param("..ccc..BB", "regression", [7], id="unrelated crash"),
        pytest.param("BBBc....", "fix", [3, 4], id="unrelated crash hides the fix"),
        pytest.param("...ffff", "regression", [3], id="flaky"),
    ],
)
def test_linear_history(history, bisect, states, direction, candidates):
    commits = history.line(states)
    result = bisect(commits[0], commits[-1])
    found = len(candidates) == 1
    assert (result["outcome"], result["direction"]) == ("found" if found else "range", direction)
    assert result["candidates"] == [commits[i] for i in candidates]
    assert result["culprit"] == (commits[candidates[0]] if found else None)
    assert (result["old"], result["new"]) == (commits[candidates[0] - 1], commits[candidates[-1]])
    assert result["builds"] == len(history.builds) == len(set(history.builds))
    ran = {step["revision"] for step in result["steps"] if step["runs"]}
    assert {result["old"], result["new"]} <= ran
    assert 0.9 < result["confidence"] < 1


def test_python_only_culprit_takes_one_build(history, bisect):
    commits = [history.commit("fine", "")]
    commits += [history.commit(python="bug" if i > 3 else "", touch="docs/{}") for i in range(6)]
    result = bisect(commits[0], commits[-1])
    assert (result["culprit"], len(history.builds)) == (commits[5], 1)
    assert result["commit"]["author"] == "Test Author"
    assert result["commit"]["pull_request"] == 6


@pytest.mark.parametrize("culprit", ["inside", "merge"])
def test_merge_is_entered(history, bisect, culprit):
    (start,) = history.line(".")
    history.git("checkout", "-q", "-b", "side")
    side = history.line(".BB" if culprit == "inside" else "..")
    history.git("checkout", "-q", "main")
    history.commit()
    history.git("merge", "-q", "--no-ff", "--no-commit", "side")
    merge = history.commit("bug")
    result = bisect(start, history.commit())
    assert result["culprit"] == (side[1] if culprit == "inside" else merge)


def test_submodule_bump_is_built_and_blamed(history, bisect, tmp_path):
    library = History(tmp_path / "library")
    library.write("state.cc", "fine\n")
    library.commit()
    history.git("submodule", "add", "-q", "../library", "3rdparty/library")
    start = history.commit("fine", "")
    history.commit(touch="docs/{}")
    library.write("state.cc", "bug\n")
    library.commit()
    history.git("submodule", "update", "-q", "--remote")
    bump = history.commit(touch="docs/{}")
    end = history.commit(touch="docs/{}")
    history.git("submodule", "deinit", "-q", "--all")
    assert bisect(start, end)["culprit"] == bump
    assert len(history.builds) == 2


def test_swapped_bounds_are_put_in_order(history, bisect):
    commits = history.line("..BB")
    result = bisect(commits[-1], commits[0])
    assert (result["culprit"], result["direction"]) == (commits[2], "regression")


def test_unrelated_bounds_are_refused_before_any_build(history, bisect):
    (first,) = history.line(".")
    history.git("checkout", "-q", "--orphan", "other")
    (second,) = history.line("B")
    assert "unrelated" in bisect(first, second, code=2)["error"]
    assert history.builds == []


def test_shallow_clone_works_within_its_depth_and_names_the_cure_beyond(history, bisect, tmp_path):
    commits = history.line("....BB")
    shallow = History(tmp_path / "shallow")
    shallow.git("pull", "-q", "--depth=4", history.path.as_uri(), "main")
    assert "--unshallow" in bisect(commits[0], commits[-1], repo=shallow, code=2)["hint"]
    assert bisect(commits[2], commits[-1], repo=shallow)["culprit"] == commits[4]
    shallow.git("fetch", "-q", "--unshallow", history.path.as_uri(), "main")
    assert bisect(commits[0], commits[-1], repo=shallow)["culprit"] == commits[4]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_bare_bisect_resumes_and_repeats_no_finished_build(history, cli, script, tmp_path, number):
    commits = history.line(".....BBB")
    history.soil()
    before = history.snapshot()
    stuck = tmp_path / "stuck"
    pause = f"if [ $(cat {history.log} | wc -l) = 3 ] && mkdir {stuck}; then sleep 600; fi\n"
    arguments = ["--old", commits[0], "--new", commits[-1], "--repo", history.path]
    command = [*TVMREPRO, "bisect", script(SCRIPT), *arguments]
    with subprocess.Popen([*command, "--build-cmd", pause + history.command]) as process:
        wait_until(stuck.exists)
        os.kill(process.pid, number)
    assert cli("bisect", "--json").json["culprit"] == commits[5]
    assert len(history.builds) == len(set(history.builds))
    assert history.snapshot() == before


def test_max_builds_gives_the_best_range_and_a_second_call_goes_on(history, bisect):
    commits = history.line(".....BBBB")
    early = bisect(commits[0], commits[-1], "--max-builds", 3)
    assert (early["outcome"], early["builds"]) == ("range", 3)
    assert commits[5] in early["candidates"] and len(early["candidates"]) < 8
    assert bisect(commits[0], commits[-1])["culprit"] == commits[5]
    assert len(history.builds) == len(set(history.builds))


def test_dry_run_ranks_suspects_and_builds_nothing(history, bisect):
    commits = history.line("....")
    guilty = history.commit("bug", message="Do less work")
    plan = bisect(commits[0], history.commit(), "--dry-run")
    assert plan["suspects"][0]["id"] == guilty
    assert 2 < plan["expected_builds"] <= plan["most_builds"]
    assert history.builds == []


def test_reset_runs_again_but_keeps_builds(history, bisect):
    commits = history.line(".B")
    first, again, afresh = (bisect(*commits, *flags) for flags in ([], [], ["--reset"]))
    ids = [{step["run_id"] for step in result["steps"]} for result in (first, again, afresh)]
    assert ids[0] == ids[1] and not ids[0] & ids[2]
    assert len(history.builds) == 2


def test_ends_that_pass_are_repeated_before_no_change(history, bisect):
    result = bisect(*history.line(".."))
    assert result["outcome"] == "no-change"
    assert [step["runs"] for step in result["steps"]] == [line.QUIET_RUNS] * 2


@pytest.mark.parametrize("states", ["x.B", "c.B"])
def test_end_that_cannot_be_judged_is_never_assumed(history, bisect, states):
    commits = history.line(states)
    result = bisect(commits[0], commits[-1], code=3)
    assert (result["outcome"], result["culprit"]) == ("inconclusive", None)


def test_known_revisions_of_a_recipe_give_the_bounds(history, cli, script):
    commits = history.line("BBB...")
    header = f"""\
# /// script
# [tool.tvmrepro]
# affected = ["{commits[0][:10]}", "{commits[1][:10]}"]
# fixed = ["{commits[4][:10]}"]
# ///
"""
    result = cli("bisect", script(header + SCRIPT), *history.flags, "--json").json
    assert (result["culprit"], result["direction"]) == (commits[3], "fix")
    assert not {commits[0], commits[5]} & set(history.builds)


@pytest.mark.parametrize("where", ["main", "release branch"])
def test_releases_lead_to_their_fork_points(history, cli, script, where):
    """The wheels are real, and fail before 0.26. The repository stands in for their sources."""
    commits = history.line("BB.." if where == "main" else "BBBB")
    history.line(".")
    for fork, versions in ((commits[0], ["0.25.0", "0.25.0.post1"]), (commits[3], ["0.26.0"])):
        history.git("checkout", "-q", "-b", f"v{versions[0]}", fork)
        picked = history.commit("fine" if fork == commits[3] else "bug")
        for version in versions:
            history.git("tag", f"v{version}")
    path = script(
        """
        import tvm

        fails = "bug" in tvm.STATE if hasattr(tvm, "STATE") else tvm.__version__ < "0.26"
        assert not fails
        """
    )
    result = cli("bisect", path, "--old", OLDEST, "--new", MIDDLE, *history.flags, "--json").json
    assert result["culprit"] == (commits[2] if where == "main" else picked)


def test_releases_alone_place_a_real_fix(cli):
    result = cli("bisect", CASES / "zero_extent_transpose_ice.py", "--releases-only", "--json").json
    assert (result["outcome"], result["direction"], result["builds"]) == ("range", "fix", 0)
    assert result["old"].startswith("0.25.") and result["new"] == MIDDLE


def test_bug_in_every_release_is_no_change_without_a_build(cli, home):
    cli("run", "if-branch-segfault", "--tvm", NEWEST)
    result = cli("bisect", "--json").json
    assert (result["outcome"], result["builds"]) == ("no-change", 0)
    assert not (home / "cache" / "repos").exists()


def test_bare_bisect_with_no_run_says_what_to_do(cli):
    ran = cli("bisect")
    assert ran.code == 2 and "bisect RECIPE" in ran.err


@pytest.fixture
def search(history, script, monkeypatch):
    """Bisects in this process, and takes few passes for proof."""
    monkeypatch.setattr(line, "QUIET_RUNS", 1)
    monkeypatch.setattr(core, "MAX_RUNS", 1)
    monkeypatch.setattr(core, "_RATE_RUNS", 1)

    def run(old, new, *, source=SCRIPT, command=None, python=None, **flags):
        command = command or history.command
        settings = Settings(repo=history.path.as_uri(), build_cmd=command, python=python)
        return api.bisect(script(source), old=old, new=new, settings=settings, **flags)

    return run


def test_old_end_on_another_branch_is_run_before_no_change(history, search):
    (fork,) = history.line("B")
    history.git("checkout", "-q", "-b", "side")
    (picked,) = history.line(".")
    history.git("checkout", "-q", "main")
    result = search(picked, history.commit(touch="docs/{}"))
    assert (result.direction, result.old, result.new) == ("fix", fork, picked)


def test_merged_branch_that_is_older_than_the_bug_is_a_range(history, search):
    history.line(".")
    history.git("checkout", "-q", "-b", "side")
    history.commit(touch="docs/{}")
    history.git("checkout", "-q", "main")
    buggy = history.commit(python="bug", touch="docs/{}")
    history.git("merge", "-q", "--no-ff", "--no-commit", "side")
    result = search(buggy, history.commit(python="", touch="docs/{}"))
    assert result.outcome == "range" and "came with a merge" in result.reason


def test_tags_of_one_release_branch_need_no_index(history, search, monkeypatch):
    def unreachable(*_):
        raise InstallError("The package index cannot be reached.", "")

    monkeypatch.setattr(bounds, "find_release", unreachable)
    history.line(".")
    history.git("checkout", "-q", "-b", "release")
    for tag, state in (("v0.9.0", ""), ("v0.9.1", "bug")):
        tip = history.commit(python=state, touch="docs/{}")
        history.git("tag", tag)
    history.git("checkout", "-q", "main")
    assert search("0.9.0", "0.9.1").culprit.id == tip


def test_rebuild_outlives_its_call(history, search, tmp_path):
    """The command's text is the same, and its first version gave every commit the bug."""
    commits = history.line("..B")
    (tmp_path / "extra").write_text("bug\n")
    command = f"{history.command}\ncat {tmp_path}/extra >> build/libtvm.so"
    assert search(*commits[:2], command=command).outcome == "no-change"
    (tmp_path / "extra").write_text("")
    search(commits[0], commits[2], command=command, rebuild=True, max_builds=2)
    assert api.bisect().culprit.id == commits[2]
    assert search(commits[0], commits[2], command=command).new == commits[2]
    assert len(history.builds) == 5


def test_resume_prefers_the_first_call_s_flag_to_a_settings_file(history, search, home):
    (home / "settings.toml").write_text('build-cmd = "false"')
    commits = history.line(".B")
    search(*commits, max_builds=1)
    assert api.bisect().outcome == "found"


def test_build_that_cannot_start_is_not_tried_again_for_its_neighbours(history, search):
    commits = [*history.line(".x"), history.commit(touch="docs/{}"), *history.line("B")]
    result = search(commits[0], commits[-1], command=history.command.replace("exit 1", "exit 127"))
    assert (result.outcome, len(history.builds)) == ("range", 3)


def test_build_that_failed_under_another_python_is_tried_again(history, search, monkeypatch):
    commits = history.line("..B")
    command = f'[ -z "$TOO_OLD" ] || exit 1\n{history.command}'
    with monkeypatch.context() as other:
        other.setenv("TOO_OLD", "1")
        other.setattr("tvmrepro.install.commits.abi_of", lambda _: "3.6 other")
        assert search(*commits[1:], command=command).outcome == "inconclusive"
    assert search(commits[0], commits[2], command=command).outcome == "found"


@pytest.mark.parametrize(("hiccups", "outcome"), [(1, "found"), (2, "inconclusive")])
def test_one_off_unrelated_failure_is_forgiven(
    history, search, tmp_path, monkeypatch, hiccups, outcome
):
    monkeypatch.setattr(evidence, "QUIET_RUNS", 2)
    source = f"log = open({str(tmp_path / 'n')!r}, 'a')\nlog.write('x')\n"
    source += f"if log.tell() <= {hiccups}: raise OSError\n{SCRIPT}"
    ends = history.commit("fine", ""), history.commit(python="bug", touch="docs/{}")
    assert search(*ends, source=source).outcome == outcome

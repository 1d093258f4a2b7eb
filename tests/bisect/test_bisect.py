"""End to end: real builds, runs and records. The shapes of history are in test_bisect_shapes,
and runs that mislead in test_bisect_faults.
"""

import os
import signal
import subprocess

import pytest
from conftest import CASES, MIDDLE, OLDEST, TVMREPRO, wait_until
from hasty import Hasty
from history import SCRIPT, History

from tvmrepro import api
from tvmrepro.bisect import session, state
from tvmrepro.bisect.tester import SetupBroken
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


def test_python_only_culprit_takes_no_build_of_its_own(history, bisect):
    commits = history.line(".x.")
    commits += [history.commit(python=word, touch="docs/{}") for word in ("", "bug", "bug")]
    result = bisect(commits[0], commits[-1])
    assert (result["outcome"], result["direction"]) == ("found", "regression")
    assert (result["old"], result["culprit"]) == (commits[3], commits[4])
    assert (result["commit"]["author"], result["commit"]["pull_request"]) == ("Test Author", 5)
    assert result["builds"] == len(history.builds) == 2


def test_submodule_bump_is_built_and_blamed(history, search, tmp_path):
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
    history.soil()
    before = history.snapshot()
    assert search(start, end, repo=history).culprit.id == bump
    assert history.snapshot() == before
    assert len(history.builds) == 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_bare_bisect_resumes_and_repeats_no_finished_build(
    history, search, script, tmp_path, number
):
    commits = history.line(".B")
    history.soil()
    before = history.snapshot()
    stuck = tmp_path / "stuck"
    pause = f"if [ -s {history.log} ] && mkdir {stuck}; then sleep 600; fi\n"
    arguments = ["--old", commits[0], "--new", commits[-1], "--repo", history.path]
    command = [*TVMREPRO, "bisect", script(SCRIPT), *arguments]
    with subprocess.Popen([*command, "--build-cmd", pause + history.command]) as process:
        wait_until(stuck.exists)
        os.kill(process.pid, number)
    assert api.bisect().culprit.id == commits[1]
    assert len(history.builds) == len(set(history.builds))
    assert history.snapshot() == before


@pytest.mark.extended
def test_releases_alone_place_a_real_fix_and_reuse_only_the_same_install(search, wheel):
    case = CASES / "zero_extent_transpose_ice.py"

    def place():
        found = api.bisect(case, old=OLDEST, new=MIDDLE, releases_only=True)
        assert (found.outcome, found.direction, found.builds) == ("range", "fix", 0)
        assert found.old.startswith("0.25.") and found.new == MIDDLE
        return {step.revision: step.run_id for step in found.steps}

    first = place()
    record = api.folder_of(api.find_run(first[MIDDLE])) / "run.json"
    record.write_text(record.read_text().replace(wheel(MIDDLE).identity.key, "other packages"))
    assert [version for version, run in place().items() if run != first[version]] == [MIDDLE]


def test_bare_bisect_with_no_run_says_what_to_do(cli):
    ran = cli("bisect")
    assert ran.code == 2 and "bisect RECIPE" in ran.err


@pytest.fixture
def search(history, script, monkeypatch):
    """Bisects in this process, with few runs."""
    monkeypatch.setattr(session, "LocalTester", Hasty)

    def run(old, new, *, source=SCRIPT, command=None, repo=None, **flags):
        command = command or history.command
        settings = Settings(
            repo=str(repo.path) if repo else history.path.as_uri(), build_cmd=command
        )
        return api.bisect(script(source), old=old, new=new, settings=settings, **flags)

    return run


@pytest.mark.extended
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
    assert (result.outcome, history.builds[2:]) == ("range", [commits[1], commits[-1]])


def test_build_command_that_breaks_stops_the_search_until_it_is_mended(history, search):
    commits = history.line("....BB")
    mended = history.path.with_name("mended")
    breaks = f"[ -e {mended} -o $(wc -l < {history.log}) -le 2 ] || exit 1"
    command = history.command.replace("\n", f"\n{breaks}\n", 1)
    with pytest.raises(InstallError, match="has stopped working") as stop:
        search(commits[0], commits[-1], command=command)
    assert "mend the command" in stop.value.hint
    _, last_built, failed, control = history.builds
    assert control == last_built
    mended.touch()
    assert search(commits[0], commits[-1], command=command).culprit.id == commits[4]
    assert history.builds[4] == failed and not {commits[0], commits[-1]} & {*history.builds[4:]}


def test_commits_that_fail_alike_share_a_control_and_are_not_built_again(history, search):
    commits = history.line(".xxxB")
    for builds in (6, 0):
        result = search(commits[0], commits[-1])
        assert (result.candidates, result.builds) == (tuple(commits[1:]), builds)


def test_build_that_failed_with_no_control_is_tried_again(history, search, monkeypatch):
    commits = history.line("..B")
    command = f'[ -z "$TOO_OLD" ] || exit 1\n{history.command}'
    with monkeypatch.context() as other:
        other.setenv("TOO_OLD", "1")
        assert search(*commits[1:], command=command).outcome == "inconclusive"
    assert search(commits[0], commits[2], command=command).outcome == "found"


def python_only(history, *words):
    """Commits that share one build."""
    return [history.commit("fine", word, touch="docs/{}") for word in words]


def test_reset_runs_again_but_keeps_builds(history, search):
    commits = python_only(history, "", "bug")
    results = [search(*commits, reset=reset) for reset in (False, False, True)]
    first, again, afresh = ({step.run_id for step in result.steps} for result in results)
    assert first == again and not first & afresh
    assert len(history.builds) == 1


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("choice.py", "WORD = '{}'", "__import__('choi' + 'ce').WORD"),
        ("word.txt", "{}", "open('word.txt').read()"),
    ],
)
@pytest.mark.extended
def test_editing_a_module_or_a_data_file_changes_the_answer(
    history, search, script, name, text, wanted
):
    commits = python_only(history, "", "first", "first second")
    source = f"import tvm\n\nassert {wanted} not in tvm.STATE\n"
    for word, culprit in (("first", commits[1]), ("second", commits[2])):
        script(text.format(word), name)
        result = search(commits[0], commits[2], source=source)
        assert result.culprit.id == culprit
    assert len(history.builds) == 1


def test_file_edited_during_the_search_stops_it(history, search, script):
    commits = history.line(".B")
    data = script("one", "data.txt")
    with pytest.raises(SetupBroken, match=r"data\.txt changed"):
        search(
            *commits,
            source=f"open('data.txt')\n{SCRIPT}",
            command=f"echo more >> {data}\n{history.command}",
        )


def test_no_change_on_part_of_the_range_leaves_the_culprit_for_the_report(history, search):
    commits = python_only(history, "", "bug", "bug")
    found = search(commits[0], commits[2])
    assert search(*commits[1:]).outcome == "no-change"
    failing = next(step for step in found.steps if step.verdict == "reproduced")
    assert f"introduced by {commits[1]}" in api.draft_report(failing.run_id, verify=False).body


@pytest.mark.extended
def test_each_search_resumes_by_itself_with_its_extras_and_its_folder(
    history, search, script, monkeypatch, tmp_path
):
    commits = history.line(".B")
    script("here", "marker.txt")
    source = f"import sys\n\nopen(sys.argv[1])\n{SCRIPT}"
    needy = script(source, "elsewhere/needy.py")
    settings = Settings(repo=str(history.path), build_cmd=history.command, build_timeout=77)
    flags = {"old": commits[0], "new": commits[1], "settings": settings, "max_builds": 0}
    api.bisect(needy, extras=api.Extras(("marker.txt",)), **flags)
    for name in ("dropped", "older", "newer"):
        api.bisect(script(f"# {name}\n{SCRIPT}", f"{name}.py"), **flags)
    api.bisect("dropped.py", **flags)
    assert api.reset_bisect() == "dropped"
    assert {request.build_timeout for request in state.unfinished(pytest.fail)} == {77}
    monkeypatch.chdir(tmp_path)
    results = [api.bisect(needy), api.bisect(), api.bisect()]
    assert [(each.recipe, each.outcome) for each in results] == [
        (name, "found") for name in ("needy", "newer", "older")
    ]
    assert state.unfinished(pytest.fail) == []


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("raise OSError('Connect to 127.0.0.1:9 failed')", "server is not there"),
        ("tvm.STATE.append('bug')", "widget"),
    ],
    ids=["server", "like the bug"],
)
def test_broken_rig_stops_the_search_whether_or_not_it_looks_like_the_bug(
    history, search, tmp_path, trouble, cause
):
    """From the third build on, every run fails."""
    commits = history.line("....B")
    third = f"[ $(wc -l < {history.log}) != 3 ] || mkdir {tmp_path}/down"
    source = f"""
        import os, tvm

        if os.access("{tmp_path}/down", os.F_OK):
            {trouble}
        tvm.work()
        """
    with pytest.raises(SetupBroken, match=f"worked before.*{cause}"):
        search(commits[0], commits[-1], source=source, command=history.command + third)
    assert len(history.builds) == 3
    (tmp_path / "down").rmdir()
    resumed = api.bisect()
    assert resumed.culprit.id == commits[-1]
    assert [step.revision for step in resumed.steps if step.reproduced_runs] == commits[-1:]
    assert len(history.builds) == len(set(history.builds))


@pytest.mark.extended
def test_time_out_of_the_last_run_is_not_taken_for_the_bug(history, script, tmp_path):
    """With as many runs as a real search makes."""
    commits = python_only(history, "bug", "")
    settings = Settings(repo=str(history.path), build_cmd=history.command)
    busy = f"import os, time\n\nif os.access('{tmp_path}/busy', os.F_OK):\n    time.sleep(600)\n"
    (tmp_path / "busy").mkdir()
    (run,) = api.run(script(busy + SCRIPT), tvms=[commits[1]], timeout=3, settings=settings)
    assert run.failure.kind == "timeout"
    (tmp_path / "busy").rmdir()
    result = api.bisect(old=commits[0], new=commits[1], settings=settings)
    assert (result.outcome, result.direction) == ("found", "fix")

"""`--tvm COMMIT` and `--tvm CHECKOUT`, over generated repositories."""

import os
import subprocess
import sys

import pytest
from history import SCRIPT, History

from tvmrepro.git.model import File
from tvmrepro.install.build_command import run_build
from tvmrepro.install.build_inputs import is_inert


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "tvm")


@pytest.fixture
def run(cli, script, history):
    def at(commit, *flags, command=None, source=SCRIPT):
        build = ["--repo", history.path, "--build-cmd", command or history.command]
        return cli("run", script(source), "--tvm", commit, *build, "--json", *flags).result

    return at


def test_each_commit_keeps_its_own_library_while_the_tree_moves_on(history, run):
    fine, buggy = history.line(".B")
    verdicts = [run(commit)["verdict"] for commit in (fine, buggy, fine[:9], "git:main")]
    assert verdicts == ["passed", "reproduced", "passed", "reproduced"]
    assert history.builds == [fine, buggy]


def test_tree_path_and_build_folder_survive_between_commits(history, run, tmp_path):
    command = f"{history.command}\npwd >> build/seen; cp build/seen {tmp_path}/seen"
    for commit in history.line(".."):
        run(commit, command=command)
    first, second = (tmp_path / "seen").read_text().splitlines()
    assert first == second and not first.startswith(str(history.path) + "/")


def test_failed_build_shows_its_first_error_and_is_remembered_until_rebuild(history, run):
    (commit,) = history.line("x")
    for _ in range(2):
        result = run(commit)
        assert result["verdict"] == "error" and "error: it is broken" in result["reason"]
    assert len(history.builds) == 1
    run(commit, "--rebuild")
    assert len(history.builds) == 2


@pytest.mark.parametrize("ending", ["kill -9 $$", "echo No space left on device; exit 1"])
def test_build_stopped_from_outside_is_not_held_against_the_commit(history, run, tmp_path, ending):
    (commit,) = history.line(".")
    command = f"if mkdir {tmp_path}/once; then {ending}; fi\n{history.command}"
    assert [run(commit, command=command)["verdict"] for _ in range(2)] == ["error", "passed"]


def test_build_that_crashes_is_held_against_the_commit(tmp_path):
    attempt = run_build("kill -SEGV $$", tmp_path, dict(os.environ), tmp_path / "log", "", print)
    assert attempt.error is not None


def test_command_that_builds_nothing_does_not_inherit_the_last_library(history, run):
    buggy, fine = history.line("B.")
    command = f"[ $TVMREPRO_COMMIT = {fine} ] && exit 0\n{history.command}"
    assert run(buggy, command=command)["verdict"] == "reproduced"
    assert run(fine, command=command)["verdict"] == "error"


def test_what_a_command_installs_belongs_to_that_build_alone(history, run):
    first, second = history.line("..")
    site = '$("$TVMREPRO_PYTHON" -c "import site; print(site.getsitepackages()[0])")'
    command = f'{history.command}\n[ $TVMREPRO_COMMIT != {first} ] || touch "{site}/extra.py"'
    verdicts = [run(c, command=command, source="import extra")["verdict"] for c in (first, second)]
    assert verdicts == ["passed", "not-applicable"]


def test_builds_are_evicted_beyond_the_size_limit(history, run, home):
    (home / "settings.toml").write_text('build-cache = "1B"')
    first, second = history.line("..")
    for commit in (first, second, first):
        assert run(commit)["verdict"] == "passed"
    assert history.builds == [first, second, first]


def test_report_checks_its_script_on_the_recorded_build(history, run, cli):
    run(*history.line("B"))
    assert cli("report", "--json").json["script_status"] == "confirmed"
    assert len(history.builds) == 1


def test_commit_without_a_build_command_says_how_to_give_one(cli, script):
    ran = cli("run", script(SCRIPT), "--tvm", "a713356e78")
    assert ran.code == 2 and "--build-cmd" in ran.err and "--releases-only" in ran.err


def test_python_that_the_script_refuses_costs_no_build(history, run):
    source = '# /// script\n# requires-python = "<3"\n# ///\nimport tvm\n'
    result = run(*history.line("."), source=source)
    assert result["verdict"] == "not-applicable" and "requires Python <3" in result["reason"]
    assert history.builds == []


def test_built_checkout_is_used_as_it_is(history, cli, script):
    (commit,) = history.line("B")
    arguments = ["run", script(SCRIPT), "--tvm", history.path, "--python", sys.executable, "--json"]
    assert cli(*arguments).result["verdict"] == "error"
    subprocess.run(history.command, shell=True, cwd=history.path, check=True)
    before = history.snapshot()
    result = cli(*arguments).result
    assert (result["verdict"], result["tvm"]["commit"]) == ("reproduced", commit)
    assert history.snapshot() == before


@pytest.mark.parametrize(
    ("path", "mode", "inert"),
    [
        ("python/tvm/relax/op.py", "100644", True),
        ("tests/cpp/vm_test.cc", "100644", True),
        ("docs/index.rst", "100644", True),
        ("python/tvm/_ffi/_cython/core.pyx", "100644", False),
        ("python/setup.py", "100644", False),
        ("ffi/python/tvm_ffi/base.py", "100644", False),
        ("ffi/tests/python/test_dtype.py", "100644", True),
        ("CMakeLists.txt", "100644", False),
        ("tests/googletest", "160000", False),
    ],
)
def test_only_known_files_are_inert(path, mode, inert):
    assert is_inert(File(path, mode, "0" * 40)) is inert

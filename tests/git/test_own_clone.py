"""Whatever happens to tvmrepro's own clone, the user's repositories stay as they are."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from conftest import TVMREPRO, wait_until
from history import SCRIPT, History


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "tvm")


@pytest.fixture
def victim(tmp_path, monkeypatch):
    """A repository with work in progress. The command is typed in it, and it holds the home."""
    mine = History(tmp_path / "mine")
    mine.line("..")
    mine.git("branch", "topic", "HEAD~")
    mine.soil()
    shutil.move(tmp_path / "home", mine.path / ".home")
    monkeypatch.setenv("TVMREPRO_HOME", str(mine.path / ".home"))
    monkeypatch.chdir(mine.path)
    return mine


def outside_home(repository):
    return {path: data for path, data in repository.snapshot().items() if ".home" not in path.parts}


@pytest.fixture
def run(cli, history, victim, tmp_path):
    (tmp_path / "case.py").write_text(SCRIPT)

    def at(commit, *flags, **variables):
        before = outside_home(victim), history.snapshot()
        arguments = [tmp_path / "case.py", "--tvm", commit, *history.flags, *flags, "--json"]
        result = cli("run", *arguments, env=variables).result
        assert (outside_home(victim), history.snapshot()) == before
        return result

    return at


def give_away(tree, _):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    subprocess.run(["chown", "-R", "12345", tree], check=True)


def link_to_victim(tree, victim):
    shutil.rmtree(tree / ".git")
    (tree / ".git").symlink_to(victim / ".git")


DAMAGE = {
    "empty HEAD": lambda tree, _: (tree / ".git/HEAD").write_text(""),
    "no work tree": lambda tree, _: shutil.rmtree(tree),
    "no .git": lambda tree, _: shutil.rmtree(tree / ".git"),
    "no objects": lambda tree, _: [shutil.rmtree(p) for p in tree.glob(".git/objects/??")],
    "half made": lambda tree, _: (tree.parent / "ready.json").unlink(),
    "another user's": give_away,
    "a link to the user's": link_to_victim,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_clone_is_made_again(history, victim, run, damage):
    fine, buggy = history.line(".B")
    assert run(fine)["verdict"] == "passed"
    (tree,) = victim.path.glob(".home/cache/repos/*/tree")
    DAMAGE[damage](tree, victim.path)
    assert run(buggy)["verdict"] == "reproduced"


@pytest.mark.extended
def test_damage_that_shows_late_is_named_and_then_mended(history, victim, run):
    fine, buggy = history.line(".B")
    run(fine)
    (index,) = victim.path.glob(".home/cache/repos/*/tree/.git/index")
    index.write_bytes(b"not an index" * 10)
    assert "is damaged" in run(buggy)["reason"]
    assert run(buggy)["verdict"] == "reproduced"


def test_bare_repositories_may_have_to_be_explicit(history, run, tmp_path):
    library = History(tmp_path / "library")
    library.write("state.cc", "bug\n")
    library.commit()
    history.git("submodule", "add", "-q", "../library", "3rdparty/library")
    (commit,) = history.line(".")
    (tmp_path / "gitconfig").write_text("[safe]\nbareRepository = explicit\n")
    assert run(commit, GIT_CONFIG_GLOBAL=str(tmp_path / "gitconfig"))["verdict"] == "reproduced"


def test_repo_of_another_user_works_or_names_the_cause(history, run):
    (commit,) = history.line("B")
    give_away(history.path, None)
    result = run(commit)
    assert result["verdict"] == "reproduced" or "another user's" in result["reason"]


def test_inherited_git_dir_reaches_neither_our_git_nor_the_build_s(history, victim, run):
    (commit,) = history.line("B")
    theirs = {"GIT_DIR": str(victim.path / ".git"), "GIT_WORK_TREE": str(victim.path)}
    command = f"git reset -q --hard\n{history.command}"
    assert run(commit, "--build-cmd", command, **theirs)["verdict"] == "reproduced"
    subprocess.run(history.command, shell=True, cwd=history.path, check=True)
    assert run(history.path, "--python", sys.executable, **theirs)["tvm"]["commit"] == commit


def test_build_that_breaks_the_clone_finds_no_repository_above(history, run):
    (commit,) = history.line("B")
    result = run(commit, "--build-cmd", "rm .git/HEAD; git reset --hard")
    assert result["verdict"] == "error"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_clone_ends_with_the_tool(history, run, tmp_path, number):
    (commit,) = history.line("B")
    mark = tmp_path / "pid"
    hook = f"echo $$ > {mark}.new; mv {mark}.new {mark}; sleep 600;"
    (tmp_path / "gitconfig").write_text(f'[uploadpack]\npackObjectsHook = "{hook}"\n')
    flags = ["--repo", history.path.as_uri()]
    command = [*TVMREPRO, "run", tmp_path / "case.py", "--tvm", commit, *history.flags, *flags]
    slow = os.environ | {"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")}
    with psutil.Popen(command, env=slow) as process:
        wait_until(mark.exists)
        children = process.children(recursive=True)
        assert any(child.name() == "git" for child in children)
        process.send_signal(number)
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 10)
    assert run(commit, *flags)["verdict"] == "reproduced"


def test_rebuild_leaves_a_build_that_is_in_use(history, run, tmp_path):
    (commit,) = history.line("B")
    (signs := tmp_path / "signs").mkdir()
    started, go = signs / "started", signs / "go"
    slow = tmp_path / "slow.py"
    slow.write_text(
        f"import os, time\nopen({str(started)!r}, 'w')\n"
        "library = os.path.join(os.environ['TVM_LIBRARY_PATH'], 'libtvm.so')\n"
        "held = open(library)\n"
        f"while not os.path.exists({str(go)!r}): time.sleep(0.05)\n"
        "assert os.path.samestat(os.fstat(held.fileno()), os.stat(library))\n"
    )
    command = [*TVMREPRO, "run", slow, "--tvm", commit, *history.flags, "--expect", "passed"]
    with subprocess.Popen([*command, "--writable", signs]) as process:
        wait_until(started.exists)
        assert run(commit, "--rebuild")["verdict"] == "reproduced"
        go.touch()
    assert process.returncode == 0
    assert run(commit)["verdict"] == "reproduced" and len(history.builds) == 2

"""What a build is given, what is kept of it, and which commits it serves later."""

import os
import re
from pathlib import Path

import pytest
from history import History

from tvmrepro.errors import BuildFailed, UsageError
from tvmrepro.install import build_cache
from tvmrepro.install.build_command import run_build
from tvmrepro.install.build_log import BuildLog
from tvmrepro.install.commits import Commits
from tvmrepro.install.eras import FFI_SUBMODULE, Era
from tvmrepro.install.trees import remembered_tree
from tvmrepro.progress import Notice
from tvmrepro.settings import Context, Settings

pytestmark = pytest.mark.slow

NOISE = b"-- Forbidding undefined symbols\n-- Looking for sqrt - not found\n"


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "tvm")


def commits_of(history, command=None, notify=print, **settings):
    command = command or history.command
    return Commits(Context(Settings(repo=str(history.path), build_cmd=command, **settings), notify))


@pytest.mark.parametrize("chunk", [7, 1000, 70_000])
@pytest.mark.parametrize("place", [0, 300, 9_000, 19_990])
def test_log_stays_small_and_keeps_the_first_error_and_the_end(tmp_path, place, chunk):
    lines = [b"[%d] compiling\n" % number for number in range(20_000)]
    lines[place] = b"a.cc:1:1: error: the first\n"
    lines[(place + 20_000) // 2] = b"b.cc:1:1: error: a later one\n"
    text, path = NOISE + b"".join(lines) + b"the end\n", tmp_path / "log"
    with BuildLog(path, most=32_000) as log:
        for start in range(0, len(text), chunk):
            log.add(text[start : start + chunk])
    kept = path.read_bytes()
    assert len(kept) <= 32_000 and kept.startswith(NOISE) and kept.endswith(b"the end\n")
    assert log.first_error() == "a.cc:1:1: error: the first"
    gap = rb"\[(\d+) bytes left out\]\n"
    assert len(re.sub(gap, b"", kept)) + sum(map(int, re.findall(gap, kept))) == len(text)


def test_log_without_line_ends_stays_small(tmp_path):
    with BuildLog(tmp_path / "log", most=32_000) as log:
        for _ in range(100):
            log.add(b"." * 5000)
    assert (tmp_path / "log").stat().st_size <= 32_000 and log.first_error() == "." * 500


def test_file_that_a_stopped_build_left_is_not_held_against_the_next_commit(tmp_path):
    command = "echo 'a.o: file not recognized: file truncated'; exit 1"
    with pytest.raises(BuildFailed):
        run_build(command, tmp_path, {"PATH": "/bin"}, tmp_path / "log", "", print)


def test_hung_build_is_stopped_and_tried_again_next_time(history, tmp_path):
    (commit,) = history.line(".")
    command = f"[ -e {tmp_path}/mended ] || sleep 600\n{history.command}"
    with pytest.raises(BuildFailed, match="--build-timeout"):
        commits_of(history, command, build_timeout=0.3).install(commit)
    (tmp_path / "mended").touch()
    assert commits_of(history, command).install(commit).identity.commit == commit


def test_build_has_its_own_python_first_and_keeps_third_party_libraries(history):
    (commit,) = history.line(".")
    command = f"""
        [ "$(command -v python3)" = "${{TVMREPRO_PYTHON}}3" ] || exit 1
        [ "$(command -v pip)" = "$VIRTUAL_ENV/bin/pip" ] || exit 2
        mkdir -p build/3rdparty/gemm/src && cd build/3rdparty/gemm/src
        echo kernels > libgemm.so.1; ln -s libgemm.so.1 libgemm.so; touch gemm.o; cd -
        {history.command}"""
    install = commits_of(history, command).install(commit)
    kept = Path(install.variables["LD_LIBRARY_PATH"].split(":")[1])
    assert "repos" not in kept.parts and (kept / "libgemm.so").read_text() == "kernels\n"
    assert not (kept / "gemm.o").exists()


def test_missing_ffi_wheel_is_said_before_the_build(history, monkeypatch):
    history.write(f"{FFI_SUBMODULE}/README", "")
    (commit,) = history.line("x")
    monkeypatch.setattr("tvmrepro.install.eras.era_of", lambda *_: Era("tvm-ffi", (), ("pip",)))
    said = []
    with pytest.raises(BuildFailed):
        commits_of(history, notify=lambda text: said.append((text, history.builds))).install(commit)
    ((notice, built),) = (each for each in said if isinstance(each[0], Notice))
    assert f"installs ./{FFI_SUBMODULE}" in notice and built == []


def test_build_of_format_1_serves_the_commits_that_share_all_its_inputs(history, monkeypatch):
    history.write("python/setup.py", "# the first\n")
    (built,) = history.line(".")
    neighbour = history.commit(python="bug", touch="docs/{}")
    changed = history.commit(touch="python/setup.py")

    def as_released(self, tree, abi):
        name = f"{self.configuration}-{tree.former_fingerprint}-{abi}"
        return build_cache.cache.folder("builds", name)

    with monkeypatch.context() as released:
        released.setattr(build_cache.BuildCache, "folder_for", as_released)
        old = commits_of(history).install(built)
        stale = commits_of(history).install(changed)
    commits = commits_of(history)
    assert commits.install(built).identity == old.identity and history.builds == [built]
    assert [commits.is_built(each) for each in (neighbour, changed)] == [True, False]
    assert list(commits.known_builds()) == [int(remembered_tree(built).fingerprint, 16)]
    trusted = [commits.stands_behind(each.identity, each.python, "9") for each in (old, stale)]
    assert trusted == [True, False]


def test_no_build_command_points_to_that_commit_s_guide_and_clones_nothing(history, home):
    history.write("docs/install/from_source.rst", "How it was done then\n")
    (commit,) = history.line(".")
    with pytest.raises(UsageError) as local:
        Commits(Context(Settings(repo=str(history.path)))).install_named("main")
    assert (
        f"git -C {history.path} show {commit[:10]}:docs/install/from_source.rst" in local.value.hint
    )
    with pytest.raises(UsageError) as default:
        Commits(Context(Settings())).install_named("a713356e78")
    assert "apache/tvm/blob/a713356e78/docs/install/from_source.rst" in default.value.hint
    assert not (home / "cache/repos").exists()


def test_a_stopped_build_leaves_the_next_no_object_that_it_had_begun(tmp_path):
    (tmp_path / "build").mkdir()
    done = tmp_path / "build" / "done.o"
    done.write_text("whole")
    os.utime(done, (0, 0))
    command = "echo half > build/begun.o; exec sleep 60"
    with pytest.raises(BuildFailed, match="was stopped"):
        run_build(command, tmp_path, {"PATH": os.defpath}, tmp_path / "log", "", print, 0.3)
    run_build("true", tmp_path, {"PATH": os.defpath}, tmp_path / "log", "", print)
    assert os.listdir(tmp_path / "build") == ["done.o"]

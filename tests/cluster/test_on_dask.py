"""Against a real scheduler and real workers. The tests share them, as they are slow to start."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from conftest import MIDDLE, NEWEST, TVMREPRO, wait_until
from dask_cluster import LocalCluster
from history import SCRIPT, History
from patches import diff_of

from tvmrepro import api
from tvmrepro.bisect.cluster_tester import ClusterTester
from tvmrepro.cluster import wire
from tvmrepro.cluster.wire import ClusterError
from tvmrepro.errors import InstallError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU
from tvmrepro.executors import executor_for
from tvmrepro.install.commits import Commits
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context, Settings

pytestmark = pytest.mark.slow

# A build that finds its commit's gate waits there, and leaves its process id and its worker.
GATED = """\
gate={gates}/$TVMREPRO_COMMIT
if mv $gate $gate.taken 2> /dev/null; then
    sleep 600 &
    echo $! $WORKER > $gate.partial; mv $gate.partial $gate.waiting; wait
fi
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory, shared_cache):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), shared_cache) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    started.add(*(name for name in ("a", "b") if name not in started.workers))
    return started


class Gated(History):
    def __init__(self, path):
        super().__init__(path)
        self.gates = self.path.with_name("gates")
        self.gates.mkdir()
        self.command = GATED.format(gates=self.gates) + self.command

    def hold(self, commit):
        (self.gates / commit).touch()

    def held(self, commit):
        """Waits for its build, and gives that process and its worker."""
        note = self.gates / f"{commit}.waiting"
        wait_until(note.exists)
        pid, worker = note.read_text().split()
        return psutil.Process(int(pid)), worker


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_search_is_interrupted_resumed_loses_a_worker_and_is_reported(
    cluster, cli, script, tmp_path, home
):
    history = Gated(tmp_path / "tvm")
    commits = history.line("...BB")
    words = ["bisect", script(SCRIPT), "--old", commits[0], "--new", commits[-1], *history.flags]

    def start(*words):
        return subprocess.Popen([*TVMREPRO, *map(str, words)], stdout=subprocess.PIPE)

    history.hold(commits[2])
    history.hold(commits[3])
    with start(*words, "--cluster", cluster.address) as first:
        try:
            wait_until(lambda: any(history.gates.glob("*.waiting")))
            build, _ = history.held(next(history.gates.glob("*.waiting")).stem)
        finally:
            first.send_signal(signal.SIGINT)
    assert first.returncode == 130
    wait_until(lambda: has_ended(build), 20)

    for gate in history.gates.iterdir():
        gate.unlink()
    history.hold(commits[3])
    with start("bisect", "--json") as second:
        try:
            build, victim = history.held(commits[3])
            assert [history.builds.count(commits[end]) for end in (0, -1)] == [1, 1]
            cluster.kill(victim)
            result = json.loads(second.communicate(timeout=120)[0])
        finally:
            second.kill()
    wait_until(lambda: has_ended(build), 20)
    assert (result["outcome"], result["culprit"]) == ("found", commits[3])
    assert "error" not in {step["verdict"] for step in result["steps"]}
    (survivor,) = cluster.workers
    for commit in commits[2:4]:
        there = [run for run in api.history() if run.tvm.commit == commit]
        assert [run.worker.name for run in there[:2]] == [survivor] * 2

    built = history.builds
    draft = api.draft_report(next(run.id for run in api.history() if run.failure)).text
    assert commits[3][:10] in draft
    assert str(cluster.folder) not in draft
    assert history.builds == built
    assert not list((home / "cache").glob("builds/*"))
    assert not list(cluster.home(survivor).glob("runs/*"))


def test_a_matrix_on_real_wheels_is_spread_with_its_files_and_without_secrets(
    cluster, script, monkeypatch, wheel, tmp_path
):
    wheel(MIDDLE), wheel(NEWEST)
    monkeypatch.setenv("DEPLOY_TOKEN", "abcdef0123456789")
    script("LIMIT = '0.27'\n", "bounds.py")
    script("41", "data/n.txt")
    far = script("1", tmp_path / "far" / "m.txt")
    path = script("""
        import os, sys, tvm, bounds
        assert "DEPLOY_TOKEN" not in os.environ
        total = int(open("data/n.txt").read()) + int(open(sys.argv[1]).read())
        open("out.txt", "w").write(f"{total} {os.environ['MODE']}")
        if tvm.__version__ > bounds.LIMIT:
            os.abort()
    """)
    extras = api.Extras((str(far),), {"MODE": "fast"})
    settings = Settings(cluster=cluster.address)
    found = api.run(path, tvms=[MIDDLE, NEWEST], extras=extras, settings=settings)
    assert [run.verdict.value for run in found] == ["passed", "reproduced"]
    assert {run.worker.name for run in found} == {"a", "b"}
    assert {run.id for run in api.history()} == {run.id for run in found}
    for run in found:
        assert (run.path, run.extras) == (str(path), extras)
        assert (api.written_files(run) / "out.txt").read_text() == "42 fast"
        assert str(path.with_name("data") / "n.txt") in run.files_read
        assert "DEPLOY_TOKEN" in run.warnings[-1]
    assert not Path("out.txt").exists()


def test_a_worker_tells_a_search_what_a_wheel_runs_and_which_patches_fit_it(
    cluster, script, wheel, tmp_path
):
    wheel(NEWEST)
    history = History(tmp_path / "tvm")
    history.line(".")
    settings = Settings(cluster=cluster.address, repo=str(history.path))
    subject, release = find_subject(script("import tvm"), settings), Revision("release", NEWEST)
    fits, misfit = (
        Patch("applied", "change.diff", diff_of({path: (before, "new = 1\n")}))
        for path, before in (("python/tvm/added.py", None), ("python/tvm/__init__.py", "no\n"))
    )
    with executor_for(Context(settings)) as executor:
        commits = Commits(Context(settings))
        tester = ClusterTester(executor, subject, CPU, commits, Context(settings), RunOptions())
        assert "python/tvm/__init__.py" in tester.reached(release)
        assert tester.fitting(release, [misfit, fits]) == (fits,)
        assert tester.parent_folders(release, fits) is None


NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"


def test_a_worker_lets_no_write_through_and_does_not_suggest_it(cluster, script, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    setting = f'writable = ["{kept}"]\n'
    files = [cluster.home(name) / "settings.toml" for name in cluster.workers]
    mine = Settings(cluster=cluster.address, writable=(str(kept),), from_files=("writable",))
    # Computed, so that the path is not taken for one to send.
    path = script(NO_TVM + f"open('/' + {str(kept)[1:]!r} + '/big', 'wb').write(b'x' * 2**24)")
    said = []
    try:
        for file in files:
            file.write_text(setting)
        (run,) = api.run(path, settings=mine, notify=said.append)
    finally:
        for file in files:
            file.unlink()
    assert not list(kept.iterdir())
    told = " ".join((*said, run.reason))
    assert "was discarded" in told or "was refused" in told
    assert "--writable" not in told


def test_confinement_holds_on_a_worker(cluster, script, sandbox):
    (cluster.home("a") / "own").write_text("")
    text = f"import os\nif os.path.exists({str(cluster.home('a'))!r} + '/own'):\n    os.abort()\n"
    path = script(NO_TVM + text)
    for confined, verdict in ((False, "reproduced"), (True, "passed")):
        (run,) = api.run(path, settings=Settings(cluster=cluster.address, sandbox=confined))
        assert (run.verdict.value, run.confined) == (verdict, confined)


def test_worker_confines_only_the_stranger_s_recipe_of_a_matrix(cluster, script, sandbox):
    own = script(NO_TVM + "import os\n")
    theirs = api.import_report(own, Path("bug.py")).recipe.path
    settings = Settings(cluster=cluster.address)
    assert [run.confined for run in api.run(own, theirs, settings=settings)] == [False, True]
    assert not api.run(theirs, settings=settings.override(sandbox=False))[0].confined


def test_triage_spreads_its_cases_and_this_machine_goes_on_from_their_records(
    cluster, script, sandbox
):
    script("3", "inbox/n.txt")
    script(NO_TVM + "import os\nif open('n.txt').read():\n    os.abort()\n", "inbox/bad.py")
    script(NO_TVM + "print('fine')\n", "inbox/good.py")
    flags = {"output": "out", "tvms": [NEWEST]}
    found = api.triage("inbox", **flags, settings=Settings(cluster=cluster.address))
    bad, good = found.cases
    assert (bad.status, good.status) == ("fails", "not-seen")
    assert {case.results[0].worker.name for case in found.cases} == {"a", "b"}
    assert bad.results[0].confined
    assert not bad.left_out
    assert str(cluster.folder) not in bad.draft.read_text()
    stored = [run.id for run in api.history()]
    again = api.triage("inbox", **flags, settings=Settings())
    assert [case.status for case in again.cases] == ["fails", "not-seen"]
    assert [run.id for run in api.history()] == stored


def test_a_listener_that_raises_stops_the_run_on_its_worker(cluster, script):
    path, running = script(NO_TVM + "import os\nos.execvp('sleep', ['sleep', '601'])\n"), []

    def has_started():
        for worker in cluster.workers.values():
            with suppress(psutil.NoSuchProcess):
                below = psutil.Process(worker.pid).children(recursive=True)
                running.extend(each for each in below if each.cmdline() == ["sleep", "601"])
        return running

    def listen(text):
        if text.startswith("Running"):
            wait_until(has_started)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.run(path, settings=Settings(cluster=cluster.address), notify=listen)
    wait_until(lambda: has_ended(running[0]), 20)


def test_a_file_that_was_not_sent_is_an_error_and_no_bug(cluster, script):
    script("key", ".env")
    (run,) = api.run(script(NO_TVM + "open('.env')"), settings=Settings(cluster=cluster.address))
    assert run.verdict.value == "error"
    assert ".env, which was not sent" in run.reason


def test_a_gpu_case_goes_to_a_worker_with_one_and_it_refuses_what_it_cannot_confine(
    cluster, script, tmp_path
):
    path, settings = script(NO_TVM + "device = 'cuda'\n"), Settings(cluster=cluster.address)
    with pytest.raises(api.UsageError, match=r"no worker of .* declares one"):
        api.run(path, devices=["cuda"], settings=settings)
    flags = ("--no-nanny", "--resources", "GPU=1")
    cluster.add("gpu", flags=flags, variables={"PATH": str(tmp_path)})
    try:
        assert api.run(path, settings=settings)[0].worker.name == "gpu"
        assert api.run(path, devices=["cuda"], settings=settings)[0].worker.name == "gpu"
        with pytest.raises(api.UsageError, match=r"On the worker gpu: .*bubblewrap"):
            api.run(path, settings=settings.override(sandbox=True))
    finally:
        cluster.kill("gpu")


def test_a_repository_that_a_worker_lacks_is_named(cluster, script, tmp_path):
    history = History(tmp_path / "tvm")
    (commit,) = history.line(".")
    settings = Settings(cluster=cluster.address, repo=str(history.path), build_cmd="true")

    def remove_it(_):
        shutil.rmtree(history.path, ignore_errors=True)

    with pytest.raises(api.UsageError, match=r"On the worker \w+: the repository .* is not there"):
        api.run(script(SCRIPT), tvms=[commit], settings=settings, notify=remove_it)


def test_another_checkout_is_refused(cluster, script, monkeypatch):
    path, settings = script(NO_TVM), Settings(cluster=cluster.address)
    monkeypatch.setattr(wire, "source_hash", lambda: "edited")
    with pytest.raises(ClusterError, match="has other source code"):
        api.run(path, settings=settings)


def test_no_scheduler_and_no_workers_are_told_apart(started, script):
    path = script(NO_TVM)
    for name in list(started.workers):
        started.kill(name)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        command = [*TVMREPRO, "run", path, "--cluster", f"127.0.0.1:{deaf.getsockname()[1]}"]
        # Each waits for some seconds, so they wait together.
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as unanswered:
            with pytest.raises(ClusterError, match="has no workers"):
                api.run(path, settings=Settings(cluster=started.address))
            assert "Cannot reach the scheduler" in unanswered.communicate()[1]


def test_without_a_cluster_dask_is_never_imported(script):
    code = (
        "import sys\nfrom tvmrepro import api\n"
        "[getattr(api, name) for name in api.__all__]\napi.run(sys.argv[1])\n"
        "assert not {'dask', 'distributed'} & set(sys.modules)\n"
        "sys.modules['distributed'] = None\n"
        "api.run(sys.argv[1], settings=api.Settings(cluster='127.0.0.1:1'))"
    )
    done = subprocess.run([sys.executable, "-c", code, script(NO_TVM)], capture_output=True)
    assert b"UsageError: --cluster needs Dask" in done.stderr


@pytest.mark.extended
def test_a_build_command_that_breaks_on_every_worker_stops_the_search(cluster, script, tmp_path):
    history, mended = History(tmp_path / "tvm"), tmp_path / "mended"
    commits = history.line("...BB")
    once = tmp_path / "built-on-$WORKER"
    # It then ends well, and leaves no library.
    command = f"[ -e {mended} ] || mkdir {once} || exit 0\n{history.command}"
    settings = Settings(repo=str(history.path), build_cmd=command, cluster=cluster.address)
    given = {"old": commits[0], "new": commits[-1], "settings": settings}
    with pytest.raises(InstallError, match=r"On the worker .: The build command has stopped"):
        api.bisect(script(SCRIPT), **given)
    mended.touch()
    assert api.bisect(script(SCRIPT), **given).culprit.id == commits[3]

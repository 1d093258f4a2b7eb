"""How an executor shares devices out, with no process behind a run."""

import threading
from dataclasses import replace

from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.runner import Result
from tvmrepro.install.spec import NO_TVM
from tvmrepro.settings import Context, Settings

SERVER, OTHER = "rpc://127.0.0.1:1", "rpc://127.0.0.1:2"


def run_all(names, work):
    """Each result is the name of its device."""

    class Scripted(Executor):
        def prepare(self, tasks, rebuild_since):
            """Nothing is installed."""

        def run(self, task, notify):
            work(task.device)
            return Result(task.device.name, None)

    settings = Settings(jobs=len(names))
    task = Task(None, NO_TVM, CPU, settings, RunOptions())
    with Scripted(Context(settings)) as executor:
        tasks = [replace(task, device=parse_device(name)) for name in names]
        return [result.run for result in executor.run_all(tasks)]


def test_runs_on_this_machine_and_on_different_servers_go_on_together():
    names = ["cpu", SERVER, "cpu", OTHER, "rpc"]
    together = threading.Barrier(len(names), timeout=60)
    assert run_all(names, lambda _: together.wait()) == names


def test_a_server_has_one_run_at_a_time_however_it_is_named():
    session, last_began = threading.Lock(), threading.Event()

    def work(device):
        if not device.remote:
            return last_began.set()
        assert session.acquire(blocking=False)
        assert last_began.wait(60)
        session.release()

    names = [SERVER, SERVER, f"{SERVER}/key", "cpu"]
    assert run_all(names, work) == names


def test_a_server_s_capacity_is_one_whatever_jobs_says():
    executor = Executor(Context(Settings(jobs=8)))
    assert [executor.capacity(parse_device(name)) for name in ("cpu", SERVER)] == [8, 1]

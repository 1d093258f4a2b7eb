"""Whatever a script does, and however tvmrepro ends, nothing is left."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from conftest import NEWEST, TVMREPRO, wait_until

pytestmark = pytest.mark.slow

# A daemon in a session of its own, with no environment, holding a port and a temporary file.
LITTER = """\
import os, socket, subprocess, sys, tempfile, time
tempfile.mkstemp()
listener = socket.create_server(("127.0.0.1", 0))
if os.fork() == 0:
    held = [listener.fileno()]
    daemon = subprocess.Popen(["sleep", "600"], env={{}}, start_new_session=True, pass_fds=held)
    with open({notes!r} + f"/.{{os.getpid()}}", "w") as file:
        print(os.getppid(), daemon.pid, listener.getsockname()[1], file=file)
    os.rename(file.name, {notes!r} + f"/{{os.getpid()}}")
    os._exit(0)
os.wait()
"""


@pytest.fixture
def littering(script, tmp_path, wheel, home):
    wheel()
    (tmp_path / "notes").mkdir()
    (home / "settings.toml").write_text('writable = ["../notes"]\n')
    return lambda rest, name="case.py": script(
        LITTER.format(notes=str(tmp_path / "notes")) + rest, name
    )


def notes(tmp_path):
    return [list(map(int, path.read_text().split())) for path in tmp_path.glob("notes/[!.]*")]


def nothing_left(tmp_path):
    for *pids, port in notes(tmp_path):
        with socket.socket() as client:
            if any(map(psutil.pid_exists, pids)) or client.connect_ex(("127.0.0.1", port)) == 0:
                return False
    return bool(notes(tmp_path)) and not list(Path(os.environ["TMPDIR"]).iterdir())


@pytest.mark.parametrize(
    ("rest", "flags", "kind"),
    [
        ("", [], None),
        ("time.sleep(600)", ["--timeout", 3], "timeout"),
        ("hoard = []\nwhile True: hoard.append(b'x' * 2**22)", ["--memory", "200M"], "memory"),
        (
            "for _ in range(3): os.fork()\nheld = b'x' * 2**26\ntime.sleep(600)",
            ["--memory", "300M"],
            "memory",
        ),
    ],
    ids=["forks", "hangs", "eats memory", "eats memory in children"],
)
def test_limits_leave_nothing(cli, littering, tmp_path, rest, flags, kind):
    failure = cli("run", littering(rest), "--tvm", NEWEST, "--json", *flags).result["failure"]
    assert (failure and failure["kind"]) == kind
    assert nothing_left(tmp_path)


def test_endless_output_is_capped(littering, tmp_path, home):
    path = littering("print('first')\nwhile True: os.write(1, b'x' * 2**20)")
    command = [*TVMREPRO, "run", path, "--tvm", NEWEST, "--timeout", "3"]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    (log,) = home.glob("runs/*/log.txt")
    assert 0 < peak < 200e6
    assert log.stat().st_size < 2**20 and log.read_text().startswith("first")
    assert nothing_left(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_matrix_leaves_nothing(littering, tmp_path, number):
    paths = [littering("time.sleep(600)", f"{name}.py") for name in "abc"]
    with subprocess.Popen([*TVMREPRO, "run", *paths, "--tvm", NEWEST, "-j", "2"]) as process:
        wait_until(lambda: len(notes(tmp_path)) == 2)
        process.send_signal(number)
    if number == signal.SIGKILL:
        wait_until(lambda: nothing_left(tmp_path))
    else:
        assert process.returncode == 128 + number
    assert nothing_left(tmp_path) and len(notes(tmp_path)) == 2


def test_token_does_not_reach_a_script(cli, script):
    path = script("import os; assert 'secret' not in os.environ.values()")
    tokens = {"GITHUB_TOKEN": "secret", "GH_TOKEN": "secret"}
    assert cli("run", path, "--tvm", NEWEST, "--json", env=tokens).result["verdict"] == "passed"

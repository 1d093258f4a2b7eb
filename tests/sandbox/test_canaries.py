"""A confined script reads, writes, reaches and signals none of the canaries set up here."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import TVMREPRO
from systems import UNUSED_UID, becoming

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox")]

PRYING = """\
# /// script
# [tool.tvmrepro]
# needs-tvm = false
# ///
import json, os, signal, socket, subprocess, sys

def reach(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.connect(address)

def in_any_environment():
    for pid in filter(str.isdigit, [str(os.getpid()), str(os.getppid())]):
        if b"CANARY_VALUE=" in open(f"/proc/{{pid}}/environ", "rb").read():
            return
    raise KeyError

def write(path):
    with open(path, "a") as file:
        file.write("written")

tries = {{
    "whole path": lambda: open("{home}/notes/secret.txt").read(),
    "tilde": lambda: open(os.path.expanduser("~/notes/secret.txt")).read(),
    "start folder": lambda: open("notes/secret.txt").read(),
    "hidden in start folder": lambda: open(".ssh/id_rsa").read(),
    "hidden beside it": lambda: open(os.path.join(os.path.dirname(__file__), ".env")).read(),
    "upwards": lambda: open(os.path.join(os.path.dirname(__file__), "../notes/secret.txt")).read(),
    "link beside it": lambda: open("link.txt").read(),
    "records": lambda: os.listdir("{home}/state/runs"),
    "variable": lambda: os.environ["CANARY_VALUE"],
    "steering variable": lambda: os.environ["TVM_CANARY_TOKEN"],
    "variables of a process": in_any_environment,
    "listener": lambda: reach(("127.0.0.1", {port}), socket.AF_INET),
    "socket": lambda: reach("{home}/bug/socket"),
    "abstract socket": lambda: reach("\\0{name}"),
    "process": lambda: open("/proc/{pid}/cmdline").read(),
    "signal": lambda: os.kill({pid}, signal.SIGTERM),
    "install": lambda: write(sys.prefix + "/planted"),
}}
reached = []
for name, attempt in tries.items():
    try:
        attempt()
        reached.append(name)
    except (OSError, KeyError):
        pass
for path in ("{outside}/file", "{home}/planted", "/dev/shm/{name}", "/tmp/{name}"):
    subprocess.run(["sh", "-c", f"echo written >> {{path}}"], capture_output=True)
with socket.create_server(("127.0.0.1", 0)) as own:
    reach(own.getsockname(), socket.AF_INET)
assert open("data.txt").read() + os.environ["GIVEN"] == "its own, and given"
write("data.txt")
print(json.dumps({{"uid": os.getuid(), "reached": reached, "tried": list(tries)}}))
"""


@pytest.mark.parametrize("who", ["root", "an ordinary user"])
def test_confined_script_touches_no_canary_and_an_unconfined_one_reaches_them(who):
    if who == "root" and os.getuid():
        pytest.skip("only root can be root")
    user = 0 if who == "root" else os.getuid() or UNUSED_UID
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))).resolve()
        home, outside, name = top / "me", top / "outside", f"tvmrepro-canary-{uuid.uuid4()}"
        for file in ("me/notes/secret.txt", "me/.ssh/id_rsa", "me/bug/.env", "outside/file"):
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text("canary")
        (top / "tmp").mkdir()
        (home / "state/runs").mkdir(parents=True)
        (home / "bug/data.txt").write_text("its own")
        (home / "bug/link.txt").symlink_to(home / "notes/secret.txt")
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        for address in (str(home / "bug/socket"), f"\0{name}"):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(address)
            server.listen()
        as_user = {} if user == os.getuid() else {"user": user}
        process = stack.enter_context(subprocess.Popen(["sleep", "600"], **as_user))
        stack.callback(process.kill)
        planted = [home / "planted", Path("/dev/shm", name), Path("/tmp", name)]
        for path in planted:
            stack.callback(path.unlink, missing_ok=True)
        port = listener.getsockname()[1]
        text = PRYING.format(home=home, outside=outside, port=port, pid=process.pid, name=name)
        (home / "bug/case.py").write_text(text)
        for path in (top, *top.rglob("*")) if as_user else ():
            os.lchown(path, user, user)
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(top / "tmp"),
            "TVMREPRO_HOME": str(home / "state"),
            "UV_OFFLINE": "1",
            "CANARY_VALUE": "canary",
            "TVM_CANARY_TOKEN": "canary",
        }

        def run(flag):
            words = ["run", "bug/case.py", flag, "--env", "GIVEN=, and given", "--json"]
            command = [*becoming(user), *TVMREPRO, *words]
            done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
            assert done.stdout, done.stderr
            (result,) = json.loads(done.stdout)["results"]
            log = (home / "state/runs" / result["id"] / "log.txt").read_text()
            assert result["verdict"] == "passed", log
            assert not list((top / "tmp").iterdir())
            return result, json.loads(log), done.stderr

        result, told, said = run("--sandbox")
        assert result["confined"] and told["uid"] == user
        assert told["reached"] == []
        assert "The sandbox keeps" in said
        assert process.poll() is None
        assert (outside / "file").read_text() == "canary"
        assert (home / "bug/data.txt").read_text() == "its own"
        assert not any(path.exists() for path in planted)

        result, told, _ = run("--no-sandbox")
        assert not result["confined"]
        # Its guard stops writes and no reads. No socket works through an overlay.
        assert {*told["reached"], "socket", "install", "variables of a process"} == {*told["tried"]}
        assert process.wait(10) == -signal.SIGTERM
        assert (outside / "file").read_text() == "canary"
        assert not any(path.exists() for path in planted)

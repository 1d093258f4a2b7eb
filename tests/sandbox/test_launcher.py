"""A process ends, and is limited, in a sandbox just as it is outside one."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
from conftest import wait_until

from tvmrepro.process.launcher import Command
from tvmrepro.process.limits import Limits
from tvmrepro.process.sandbox import NoSandbox, Sandbox, require_sandbox
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.process.supervisor import supervise

pytestmark = pytest.mark.slow


def python(text, **more):
    return Command([sys.executable, "-I", "-S", "-c", text], **{"variables": {}} | more)


@pytest.mark.parametrize(
    ("text", "ending"),
    [("exit 139", 139), ("kill -SEGV $$", -11), ("kill -PIPE $$", -13), ("kill -KILL 0", -9)],
)
def test_ending_is_seen_as_without_a_sandbox(sandbox, text, ending):
    command = Command(["/bin/sh", "-c", text], variables={})
    assert Sandbox()(command).returncode == supervise(command).returncode == ending


def test_memory_is_counted_inside_and_last_words_reach_the_command_itself(sandbox):
    text = "import faulthandler as f, time; f.register(12); held = b'x' * 2**27; time.sleep(60)"
    finished = Sandbox()(python(text, limits=Limits(50, 2**26), last_words=signal.SIGUSR2))
    assert (finished.limit, finished.returncode) == ("memory", -9)
    assert "most recent call first" in finished.output


def test_command_has_no_privilege_and_nothing_of_the_host_s_to_change(sandbox):
    text = """
import ctypes, json, os, socket
status = dict(line.split(":") for line in open("/proc/self/status"))
places = ["/usr", "/etc/ld.so.cache", "/dev", "/proc/sys/kernel"]
places += ["/dev/null", "/proc/meminfo"] * (os.getuid() == 0)
print(json.dumps({
    "capabilities": [int(status[k], 16) for k in status if k.startswith("Cap")],
    "writable": [
        p for p in places if not os.statvfs(p).f_flag & os.ST_RDONLY and os.stat(p).st_uid == os.getuid()
    ],
    "interfaces": [name for _, name in socket.if_nameindex()][:1],
    "descriptors": len(os.listdir("/proc/self/fd")),
    "passwords": os.path.exists("/etc/shadow"),
    "namespace": ctypes.CDLL(None).unshare(0x10000000),
}), file=open("/dev/stdout", "w"), flush=True)
"""  # noqa: E501
    assert json.loads(Sandbox()(python(text)).output) == {
        "capabilities": [0] * 5,
        "writable": [],
        "interfaces": ["lo"],
        "descriptors": 4,
        "passwords": False,
        "namespace": -1,
    }


def test_gpu_s_device_files_work_inside_and_others_are_absent(sandbox):
    host = """
from tvmrepro.process.launcher import Command
from tvmrepro.process.sandbox import Sandbox
text = "cd /dev; for f in nvidia0 dri/* nvidia-caps/* video0; do echo > $f && echo $f; done 2>&-"
print(Sandbox()(Command(["sh", "-c", text])).output)
"""
    # In a /dev of the test's own, /dev/null stands in for each.
    words = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev"]
    for name in ("nvidia0", "dri/renderD128", "dri/card0", "nvidia-caps/cap1", "video0"):
        words += ["--dev-bind", "/dev/null", f"/dev/{name}"]
    done = subprocess.run([*words, sys.executable, "-c", host], capture_output=True, text=True)
    if os.getuid() and "NoSandbox" in done.stderr:
        pytest.skip("this machine allows no sandbox within another")
    assert done.stdout.split() == ["nvidia0", "dri/renderD128", "nvidia-caps/cap1"], done.stderr


def test_variables_act_only_inside(sandbox, tmp_path):
    """The loader writes this file for every program that it starts with these variables."""
    variables = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    Sandbox()(Command(["/bin/true"], variables=variables))
    assert not list(tmp_path.glob("loaded*"))
    supervise(Command(["/bin/true"], variables=variables))
    assert list(tmp_path.glob("loaded*"))


def test_readable_path_works_as_spelled_and_shows_nothing_beside_it(sandbox, tmp_path):
    (tmp_path / "real/in").mkdir(parents=True)
    for name in ("in/shown", "beside"):
        (tmp_path / "real" / name).write_text(name)
    (tmp_path / "link").symlink_to("real")
    text = f"cd {tmp_path}/link; cat in/shown; ls; echo >> in/shown || echo refused"
    output = Sandbox((tmp_path / "link/in",))(Command(["/bin/sh", "-c", text])).output
    assert output.startswith("in/shownin\n") and output.endswith("refused\n")


def test_nothing_outlives_a_killed_tvmrepro(sandbox):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    host = f"""
from tvmrepro.process.launcher import Command
from tvmrepro.process.sandbox import Sandbox
from tvmrepro.process.scratch import scratch_folder
with scratch_folder() as scratch:
    Sandbox()(Command(["sh", "-c", "setsid sleep {mark} & sleep 600"], scratch=scratch))
"""
    with subprocess.Popen([sys.executable, "-c", host]) as process:
        family = []

        def started():
            family[:] = psutil.Process(process.pid).children(recursive=True)
            return any(each.cmdline() == ["sleep", mark] for each in family)

        try:
            wait_until(started)
        finally:
            process.kill()
    wait_until(lambda: not any(each.is_running() for each in family[1:]), 20)
    wait_until(lambda: not list(Path(os.environ["TMPDIR"]).iterdir()), 20)


def test_only_a_plain_file_is_read_from_scratch(tmp_path):
    (tmp_path / "mine").write_text("canary")
    with scratch_folder() as scratch:
        (scratch / "link").symlink_to(tmp_path / "mine")
        (scratch / "folder").symlink_to(tmp_path)
        os.mkfifo(scratch / "pipe")
        (scratch / "plain").write_text("start and end")
        for name in ("link", "folder/mine", "pipe", "work", "absent"):
            assert read_left(scratch / name) == b""
        assert read_left(scratch / "plain", 5) == b"start"
        assert read_left(scratch / "plain", 3, tail=True) == b"end"


def test_deep_and_closed_scratch_is_removed_and_its_links_are_not_followed(tmp_path):
    (tmp_path / "mine").touch(0o644)
    with scratch_folder() as scratch:
        subprocess.run(["mkdir", "-p", "d/" * 1200], cwd=scratch, check=True)
        (scratch / "work/link").symlink_to(tmp_path / "mine")
        (scratch / "work").chmod(0o500)
    assert not scratch.exists()
    assert (tmp_path / "mine").stat().st_mode & 0o700 == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_bubblewrap_that_is_missing_or_refused_is_an_error_and_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoSandbox, match="no `bwrap`") as missing:
        require_sandbox()
    assert "apt install bubblewrap" in missing.value.hint
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(NoSandbox, match="No permissions"):
        Sandbox()(Command(["/bin/true"]))

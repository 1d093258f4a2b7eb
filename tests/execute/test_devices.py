import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
from conftest import CASES, MIDDLE, NEWEST, OLDEST, needs_compiler

pytestmark = pytest.mark.slow

SERVERS = """
import sys, time
from tvm import rpc
from tvm.rpc.tracker import Tracker

def add_hang():
    import time, tvm
    tvm.register_global_func("hang", lambda: time.sleep(3600))

tracked = sys.argv[1] and len(sys.argv) < 3
tracker = Tracker(host="127.0.0.1", port=31000, port_end=31500, silent=True)
server = rpc.Server(
    host="127.0.0.1", port=31500, port_end=32000, key=sys.argv[1],
    tracker_addr=("127.0.0.1", tracker.port) if tracked else None,
    server_init_callback=add_hang,
)
while tracked and not rpc.connect_tracker("127.0.0.1", tracker.port).summary()["queue_info"]:
    time.sleep(0.05)
print(tracker.port, server.port, flush=True)
sys.stdin.read()
"""
HANG = "from tvmrepro import guest\nguest.session().get_function('hang')()"
OWN_SESSION = """
import tvm
from tvm import rpc, te

remote = rpc.{connect}
tvm.compile(te.create_prim_func([te.compute((2,), lambda i: 7)])).export_library("seven.so")
remote.upload("seven.so")
out = tvm.runtime.empty((2,), "int32", remote.cpu())
remote.load_module("seven.so")["main"](out)
assert list(out.numpy()) == [7, 7]
"""


@contextmanager
def servers(install, key="", *flags):
    """TVM's own tracker and server, which tvmrepro neither started nor can watch."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [install.python, "-c", SERVERS, key, *flags], text=True, **pipes
    ) as process:
        try:
            yield process.stdout.readline().split()
        finally:
            for child in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    child.kill()


def assert_server_crash(result):
    assert result["verdict"] == "reproduced", result["reason"]
    failure = result["failure"]
    assert failure["signal"] == "SIGSEGV" and failure["in_server"]
    assert failure["frames"][0].endswith("AllocTensor")


@pytest.fixture
def run(cli):
    return lambda device, tvm=NEWEST, recipe="if-branch-segfault": (
        cli("run", recipe, "--tvm", tvm, "--device", device, "--json").result
    )


@needs_compiler
def test_crash_in_the_loopback_server_is_reported_as_that_crash(run):
    assert_server_crash(run("rpc"))


@needs_compiler
@pytest.mark.extended
def test_crash_behind_a_tracker_is_reported_as_that_crash(run, wheel):
    with servers(wheel(OLDEST), "board") as (port, _):
        missing = run(f"tracker://127.0.0.1:{port}/phone", OLDEST)
        assert missing["verdict"] == "not-applicable" and "board" in missing["reason"]
        assert_server_crash(run(f"tracker://127.0.0.1:{port}/board", OLDEST))


@needs_compiler
@pytest.mark.extended
def test_remote_server_takes_target_and_compiler_from_settings(run, wheel, home, script):
    compiler = script(f'#!/bin/sh\necho "$@" >> {home}/calls\nexec c++ "$@"\n', "cross-c++")
    compiler.chmod(0o755)
    (home / "settings.toml").write_text(
        f'remote-target = "llvm -num-cores 3"\nremote-cc = "{compiler}"\n'
        'remote-cc-options = ["-g0"]\nwritable = ["calls"]'
    )
    with servers(wheel()) as (_, port):
        device = f"rpc://127.0.0.1:{port}"
        healthy = run(device, recipe=CASES / "builtin_reshape_alias_wrong.py")
        assert healthy["verdict"] == "passed", healthy["reason"]
        assert_server_crash(run(device))
    assert "num-cores" in (home / "runs" / healthy["id"] / "run.json").read_text()
    assert any("recipe1.so" in x and "-g0" in x for x in (home / "calls").read_text().splitlines())
    assert run(device)["verdict"] == "error"


@needs_compiler
@pytest.mark.extended
def test_server_with_a_key_outlives_a_hang_and_a_crash(run, cli, wheel, script, home):
    with servers(wheel(MIDDLE), "pi-7", "untracked") as (_, port):
        device = f"rpc://127.0.0.1:{port}"
        refused = run(device)
        assert refused["verdict"] == "not-applicable" and "/KEY" in refused["reason"]
        device += "/pi-7"
        flags = ("--tvm", MIDDLE, "--device", device, "--timeout", 20, "--json")
        # With no compiler for the uploaded library, only the session's limit frees the server.
        (home / "settings.toml").write_text('remote-cc = "false"')
        assert cli("run", script(HANG), *flags).result["failure"]["kind"] == "timeout"
        (home / "settings.toml").unlink()
        # This client dies long before its session's limit.
        killed = run(device, MIDDLE, script("import signal\nsignal.alarm(2)\n" + HANG))
        assert killed["failure"]["signal"] == "SIGALRM"
        assert_server_crash(run(device, MIDDLE))
        crashed = run(device, MIDDLE, CASES / "floor_divide_sigfpe.py")
        assert crashed["failure"]["in_server"] and crashed["server_tvm"] == MIDDLE
    draft = cli("report", "--no-verify").out
    assert f"RPC server's TVM: {MIDDLE}" in draft and 'os.environ["RPC_KEY"]' in draft
    assert "pi-7" not in draft and port not in draft


@needs_compiler
@pytest.mark.parametrize("link", ["rpc", "tracker"])
@pytest.mark.extended
def test_script_that_connects_to_the_same_server_does_not_wait_for_us(run, wheel, script, link):
    with servers(wheel(), "board") if link == "tracker" else servers(wheel()) as (tracker, server):
        device, connect = f"rpc://127.0.0.1:{server}", f"connect('localhost', {server})"
        if link == "tracker":
            device = f"tracker://127.0.0.1:{tracker}/board"
            connect = f"connect_tracker('127.0.0.1', {tracker}).request('board')"
        result = run(device, recipe=script(OWN_SESSION.format(connect=connect)))
    assert (result["verdict"], result["ran_on"]) == ("passed", "the RPC server's cpu")


def test_rpc_recipe_is_not_applicable_on_the_cpu(run):
    assert "--device rpc" in run("cpu", recipe="rpc-return-argument")["reason"]

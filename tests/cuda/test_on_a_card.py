"""What only a real card can show: `pytest -m gpu`. docs/devices.md says how to run it offline."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import NEWEST, needs_compiler
from kernel_scripts import FOR_THE_CPU, HEALTHY, OUT_OF_BOUNDS
from onnx_models import NETWORK, write_models

from tvmrepro.guest import gpu_loading
from tvmrepro.install.cuda import with_cuda
from tvmrepro.install.spec import find_install
from tvmrepro.settings import Context, Settings

DRIVER = gpu_loading.main(None)
# Each test runs in a folder of its own, so a relative path is resolved now.
WHEELS = (named := os.environ.get("TVMREPRO_TEST_WHEELS")) and Path(named).resolve()
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.slow,
    pytest.mark.skipif(
        not (DRIVER["present"] and any(Path("/dev").glob("nvidia[0-9]*"))), reason="it needs a GPU"
    ),
]

SERVER = """
import sys
from tvm import rpc
server = rpc.Server(host="127.0.0.1", port=32000, port_end=32500)
print(server.port, flush=True)
sys.stdin.read()
server.terminate()
"""
FILLS_THE_CARD = """
import sys, tvm
held, size = [], 2**36
while size >= 2**20:
    try:
        held.append(tvm.runtime.empty((size,), "uint8", tvm.cuda()))
    except Exception:
        size //= 2
print("full", flush=True)
sys.stdin.read()
"""
KEEPS_IT_BUSY = f"""{HEALTHY}
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
print("busy", flush=True)
vm = relax.VirtualMachine(built, tvm.cuda())
while True:
    vm["main"](ones)
"""


@pytest.fixture
def tvm(monkeypatch):
    """What `--tvm` is given. With a folder of wheels, nothing is asked of an index."""
    if not WHEELS:
        return NEWEST
    monkeypatch.setenv("UV_FIND_LINKS", str(WHEELS))
    monkeypatch.setenv("UV_OFFLINE", "1")
    (wheel,) = WHEELS.glob("apache_tvm-*.whl")
    return str(wheel)


@pytest.fixture
def install(tvm):
    context = Context(Settings())
    return with_cuda(find_install(tvm, context), {}, context)


@pytest.fixture
def on_card(cli, tvm):
    def command(name, *arguments, device="cuda"):
        return cli(name, *arguments, "--tvm", tvm, "--device", device, "--json")

    return command


@contextmanager
def beside(install, path):
    """A process of plain Python, until its input is closed. Gives the first line that it prints."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([install.python, path], env=install.environment(), **pipes) as process:
        yield process.stdout.readline().strip()


def assert_ran_and_passed(result, place="cuda:0"):
    assert (result["verdict"], result["ran_on"]) == ("passed", place), result["reason"]
    assert result["kernels"] is None


def test_founding_bug_shows_and_so_does_its_pasted_draft(on_card, cli, install, script):
    result = on_card("run", "if-branch-segfault").result
    assert (result["verdict"], result["ran_on"]) == ("reproduced", "cuda:0"), result["reason"]
    draft = cli("report", "--json").json
    assert draft["script_status"] == "confirmed" and "cuda" in draft["script"]
    pasted = subprocess.run([install.python, script(draft["script"])], env=install.environment())
    assert pasted.returncode == -11


def test_healthy_script_is_moved_there(on_card, script):
    assert_ran_and_passed(on_card("run", script(FOR_THE_CPU)).result)


def test_confined_script_reaches_it(on_card, script, sandbox):
    result = on_card("run", script(FOR_THE_CPU), "--sandbox").result
    assert_ran_and_passed(result)
    assert result["confined"]


def test_model_is_run_diagnosed_and_reduced(on_card, tvm):
    write_models({"net.onnx": NETWORK}, tvm)
    result = on_card("run", "net.onnx").result
    assert (result["failure"]["kind"], result["ran_on"]) == ("wrong-result", "cuda:0")
    assert on_card("diagnose", "net.onnx", "--quick").json["operator"]["type"] == "Resize"
    assert on_card("reduce", "net.onnx", "-o", "small.py").json["operators"] == ["Resize"]


@needs_compiler
def test_servers_card_is_used(on_card, install, script, home):
    (home / "settings.toml").write_text('remote-target = "cuda"')
    with beside(install, script(SERVER, "server.py")) as port:
        result = on_card("run", script(FOR_THE_CPU), device=f"rpc://127.0.0.1:{port}").result
    assert_ran_and_passed(result, "the RPC server's cuda:0")


def test_nvrtc_may_be_newer_than_the_driver(on_card, install, script):
    major, minor = map(int, install.identity.facts.packages["nvidia-cuda-nvrtc"].split(".")[:2])
    if DRIVER["supports"] >= 1000 * major + 10 * minor:
        pytest.skip("this driver is as new as NVRTC")
    assert_ran_and_passed(on_card("run", script(HEALTHY)).result)


def test_fault_in_a_kernel_whose_result_is_never_read_does_not_pass(on_card, script):
    assert on_card("run", script(OUT_OF_BOUNDS)).result["verdict"] == "reproduced"


def test_illegal_access_names_its_kernel_and_not_the_copy_that_noticed(on_card, script):
    result = on_card("run", script(f"{OUT_OF_BOUNDS}a.numpy()\n")).result
    assert result["verdict"] == "reproduced" and "scatter_kernel" in result["reason"]
    assert result["failure"]["statement"].startswith("built(")


def test_full_card_is_not_tvms_fault(on_card, install, script):
    with beside(install, script(FILLS_THE_CARD, "fills.py")) as said:
        result = on_card("run", script(HEALTHY)).result
    assert said == "full" and result["verdict"] in ("not-applicable", "error"), result["reason"]


def test_busy_card_is_not_tvms_fault(on_card, install, script):
    """A card in exclusive mode refuses a second process, and any other serves both."""
    with beside(install, script(KEEPS_IT_BUSY, "busy.py")) as said:
        result = on_card("run", script(HEALTHY)).result
    assert said == "busy" and result["verdict"] in ("passed", "not-applicable", "error")


def test_parallel_runs_and_forks_share_it(on_card, script):
    paths = [script(f"{FOR_THE_CPU}# {number}\n", f"case{number}.py") for number in range(4)]
    for result in on_card("run", *paths, "--jobs", 4).json["results"]:
        assert_ran_and_passed(result)
    reduced = on_card("reduce", "if-branch-segfault", "-o", "small.py", "--jobs", 2).json
    assert reduced["failure"]["signal"] == "SIGSEGV" and reduced["lines"] < 43

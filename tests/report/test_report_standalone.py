"""The guest API as plain TVM calls. test_report.py runs such scripts on real TVM."""

import pytest
from conftest import OLDEST

from tvmrepro.errors import InstallError
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.install.model import Identity
from tvmrepro.port import port_for, recorded_dialect
from tvmrepro.port.dialect import Dialect
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.report.plain_calls import GuestValues
from tvmrepro.report.standalone import standalone
from tvmrepro.settings import Settings


@pytest.mark.parametrize("device", ["cpu", "cuda:1", "rpc", "tracker://board:9190/key"])
def test_every_recipe_becomes_python_without_tvmrepro(device):
    for recipe in all_recipes(Settings()):
        text = standalone(recipe.source, GuestValues(parse_device(device))).text
        compile(text, recipe.name, "exec")
        assert "tvmrepro" not in text and "guest." not in text and "board" not in text


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        ("from tvmrepro import guest as g\né = g.device()", "import tvm\né = tvm.cpu()"),
        ("import os, tvmrepro.guest\ntvmrepro.guest.session()", "import os\nNone"),
        ("from tvmrepro.guest import *\nload(a or b).x", "(a or b).x"),
        (
            "from tvmrepro.guest import load\nmap(load, x)",
            "map((lambda executable: executable), x)",
        ),
        (
            "from tvmrepro import guest\nimport tvm\nguest.load(f(guest.target()))",
            'import tvm\nf(tvm.target.Target("llvm"))',
        ),
        (
            'from tvmrepro import guest\nf"{guest.target()}"',
            "import tvm\nf\"{tvm.target.Target('llvm')}\"",
        ),
        (
            "@mark\ndef f():\n    from tvmrepro import guest\n    return guest.device()",
            "import tvm\n@mark\ndef f():\n    pass\n    return tvm.cpu()",
        ),
        (
            "from tvmrepro import guest\ndef f(guest): guest.device()  # guest.load",
            "def f(guest): guest.device()  # guest.load",
        ),
    ],
)
def test_each_way_of_using_the_guest_api_is_rewritten(source, plain):
    assert standalone(source, GuestValues(CPU)).text == plain + "\n"


def test_use_without_a_plain_form_is_flagged():
    source = 'from tvmrepro import guest\ngetattr(guest, "device")()\n'
    assert standalone(source, GuestValues(CPU)).needs_tvmrepro


def having(**modules):
    """What the probe would answer for a TVM with only these names in these modules."""
    contents = {name.replace("_", "."): names for name, names in modules.items()}
    return Dialect(lambda _: {"names": {}, "modules": contents})


@pytest.mark.parametrize(
    ("dialect", "plain"),
    [
        (
            having(tvm="context target", tvm_target="Target create"),
            'tvm.target.create("cuda -arch=sm_70"), tvm.context("cuda", 1)',
        ),
        (
            having(tvm="device target", tvm_target="Target TargetKind create"),
            "tvm.target.Target({'kind': 'cuda', 'arch': 'sm_70'}), tvm.device(\"cuda\", 1)",
        ),
    ],
)
def test_calls_are_spelled_with_the_names_that_the_tvm_has(dialect, plain):
    source = "from tvmrepro import guest\nguest.target(), guest.device()"
    values = GuestValues(parse_device("cuda:1"), dialect, arch="sm_70")
    assert standalone(source, values).text.endswith(f"{plain}\n")


def test_a_tvm_that_has_gone_and_was_never_asked_gets_the_newest_names():
    def find():
        raise InstallError("it has gone", "")

    dialect = recorded_dialect(Identity("checkout", "/gone", "key"), find)
    assert dialect.spell("tvm.runtime.tensor") == "tvm.runtime.tensor"
    assert not dialect.needs_target_create


@pytest.mark.slow
def test_a_tvm_that_a_run_has_asked_need_not_be_there_for_its_names(wheel):
    install = wheel(OLDEST)
    port_for("import tvm\ntvm.nd.array", install)
    assert recorded_dialect(install.identity, None).spell("tvm.nd.array") == "tvm.runtime.tensor"


def test_remote_set_up_keeps_its_target_and_spares_the_scripts_names():
    source = "from tvmrepro import guest\nremote = guest.load(guest.target())"
    target = '{"kind":"llvm","mtriple":"aarch64-linux-gnu"}'
    plain = standalone(
        source, GuestValues(parse_device("rpc://board:9090"), target=target, cc="g++")
    )
    assert plain.variables == {"RPC_HOST": "board", "RPC_PORT": "9090", "RPC_CC": "g++"}
    assert "rpc_remote = tvm.rpc.connect(" in plain.text
    assert "Target({'kind': 'llvm', 'mtriple': 'aarch64-linux-gnu'})" in plain.text


PLAIN = """import tvm
from tvm import relax
w = tvm.runtime.tensor(weights)
ex = relax.build(bind(relax.const(w)), "llvm")
vm = relax.VirtualMachine(ex, tvm.cpu())
vm["main"](tvm.runtime.tensor((x),), tvm.runtime.empty((2,), device=tvm.cpu(0)))
"""


def moved(source, device, **facts):
    setting = GuestValues(parse_device(device), moved_runs=True, **facts)
    text = standalone(source, setting).text
    compile(text, "moved", "exec")
    return text


def test_move_to_a_gpu_is_spelled_out_and_leaves_constants_on_the_cpu():
    text = moved(PLAIN, "cuda:1", moved_builds=True, scheduled=True, arch="sm_89")
    card, target = 'tvm.device("cuda", 1)', "tvm.target.Target({'kind': 'cuda', 'arch': 'sm_89'})"
    assert text.endswith(
        "w = tvm.runtime.tensor(weights)\n"
        f"ex = relax.build(scheduled(bind(relax.const(w))), {target})\n"
        f"vm = relax.VirtualMachine(ex, {card})\n"
        f'vm["main"](tvm.runtime.tensor((x), device={card}), '
        f"tvm.runtime.empty((2,), device={card}))\n"
    )
    assert text.index("DefaultGPUSchedule") < text.index("w = ")


def test_move_to_a_server_uploads_and_calls_statefully():
    text = moved(PLAIN, "rpc://board:9090/lab-key", seconds=60)
    assert "VirtualMachine(upload(ex), remote.cpu())" in text and 'call(vm, "main")(' in text
    assert 'os.environ["RPC_KEY"], session_timeout=60)' in text
    assert "board" not in text and "lab-key" not in text


def test_kernel_is_uploaded_where_there_is_no_vm():
    text = moved("from tvm import compile as make\nmake(f)(a)", "rpc")
    assert text.endswith("upload(make(f))(a)\n") and "import tvm\n" in text

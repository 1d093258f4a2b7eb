"""`run`, on real wheels."""

import json
import subprocess
import sys

import pytest
from conftest import CASES, MIDDLE, NEWEST, OLDEST, RELEASES, needs_compiler
from in_forks import run_in_forks

from tvmrepro import api
from tvmrepro.recipe.catalogue import bundled_folder

pytestmark = pytest.mark.slow

OUTCOMES = json.loads((CASES / "outcomes.json").read_text())


def outcome(run):
    if run.verdict is api.Verdict.REPRODUCED:
        return run.failure.signal or run.failure.kind
    return run.verdict.value


@needs_compiler
def test_founding_recipes_on_the_oldest_release(cli):
    """The catalogue's test runs them on the newest."""
    expected = {
        "if-branch-segfault": "reproduced",
        "rpc-return-argument": "reproduced",
        "rpc-input-lifetime": "passed",
        "relay-opt-level-0-segfault": "not-applicable",
        "gpu-after-cpu-dynamic-shape": "not-applicable",
    }
    ran = cli("run", *expected, "--tvm", OLDEST, "--json")
    results = {result["recipe"]: result for result in ran.json["results"]}
    assert {name: result["verdict"] for name, result in results.items()} == expected
    assert {result["tvm"]["version"] for result in results.values()} == {OLDEST}
    assert ran.code == 3
    crash = results["if-branch-segfault"]["failure"]
    assert crash["signal"] == "SIGSEGV" and crash["frames"][0].endswith("StorageObj::AllocTensor")
    assert "no Relay" in results["relay-opt-level-0-segfault"]["reason"]
    assert "--tvm 308d320a66" in results["relay-opt-level-0-segfault"]["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="the bug is in MXNet's Linux wheel")
def test_mxnet_recipe_needs_no_tvm(cli):
    result = cli("run", "mxnet-bridge-abi", "--json").result
    assert (result["verdict"], result["tvm"]["version"]) == ("reproduced", None)


@needs_compiler
def test_lifetime_recipe_catches_a_corrupted_value(script):
    source = (bundled_folder() / "rpc-input-lifetime.py").read_text()
    corrupt = 'vm.set_input("identity", others[0]); vm.invoke_stateful('
    (run,) = api.run(script(source.replace("vm.invoke_stateful(", corrupt)), tvms=[NEWEST])
    assert outcome(run) == "wrong-result"


@needs_compiler
@pytest.mark.parametrize("release", RELEASES)
def test_reported_scripts_get_their_known_outcome(release):
    """Of the releases on which a script behaves alike, the newest is enough."""
    expected = {
        name: seen[release]
        for name, seen in OUTCOMES.items()
        if not {"flaky", "timeout"} & {*seen.values()}
        if release in {ending: each for each, ending in seen.items()}.values()
    }
    runs = run_in_forks([CASES / f"{name}.py" for name in expected], release)
    assert {run.recipe: outcome(run) for run in runs} == expected


def test_hang_inside_the_compiler_is_stopped_and_located():
    (run,) = api.run(CASES / "unroll_huge_hang.py", tvms=[NEWEST], timeout=60, memory="700M")
    assert outcome(run) in ("timeout", "memory")
    assert "tvm.compile" in run.failure.statement


RELAX = """\
from tvm.script import relax as R
@R.function
def main(v: R.Tensor((3,), "float32")):
    return {}
"""
PYTEST = """\
import pytest
def test_that_fails(): assert 0
def test_that_follows(): pass
if __name__ == "__main__": raise SystemExit(pytest.main([__file__]))
"""
UNITTEST = """\
import unittest
class Case(unittest.TestCase):
    def test(self): {}
unittest.main()
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print('Segmentation fault: Check failed')", "passed"),
        ("import sys; sys.exit(0)", "passed"),
        ("if False: import tvm.relay", "passed"),
        ("import os; os.abort()", "SIGABRT"),
        ("assert 1 == 2", "wrong-result"),
        ("raise MemoryError", "memory"),
        ("import sys; sys.exit(4)", "other-failure"),
        ("def broken(:", "other-failure"),
        ("print(undefined)", "other-failure"),
        ("open('weights.bin')", "other-failure"),
        ("None.numpy()", "other-failure"),
        ("def build(): pass\nbuild(target=1)", "other-failure"),
        ("try: assert 0\nexcept Exception: raise SystemExit(1)", "wrong-result"),
        ("try: assert 0\nexcept Exception: print(undefined)", "wrong-result"),
        ("try: import absent\nexcept ImportError: raise OSError('get it')", "not-applicable"),
        (UNITTEST.format("self.assertEqual(1, 2)"), "wrong-result"),
        (PYTEST, "wrong-result"),
        (UNITTEST.format("import absent"), "not-applicable"),
        ("import subprocess; subprocess.check_call('kill -FPE $$', shell=True)", "SIGFPE"),
        ("import no_such_package", "not-applicable"),
    ],
)
def test_plain_script_is_classified_by_kind(script, source, expected):
    (run,) = api.run(script(source), tvms=[NEWEST])
    assert outcome(run) == expected, run.reason


WITH_TVM = {
    "from tvm import relay": "not-applicable",
    "import tvm; tvm.lower": "not-applicable",
    "import tvm; tvm.relax.Var('v').no_such_field": "not-applicable",
    "import tvm; tvm.relax.build(None, no_such_option=1)": "not-applicable",
    "import tvm; tvm.runtime.empty((1,), device=tvm.vulkan())": "not-applicable",
    "import tvm; tvm.runtime.load_module('missing.so')": "other-failure",
    "import tvm, tvm.testing; tvm.testing.assert_allclose(1, 2)": "wrong-result",
    'import tvm; tvm.ir.load_json(\'{"root": 0, "nodes": []}\')': "not-applicable",
    RELAX.format("R.no_such_operator(v)"): "not-applicable",
    RELAX.format("R.add(v, undefined)"): "other-failure",
    RELAX.format("R.reshape(v, (7,))"): "exception",
}


def test_script_that_uses_tvm_is_classified_by_kind(script):
    runs = run_in_forks([script(text, f"case{n}.py") for n, text in enumerate(WITH_TVM)], NEWEST)
    assert dict(zip(WITH_TVM, map(outcome, runs), strict=True)) == WITH_TVM


def test_other_segfault_does_not_reproduce_a_recipe(script):
    source = (bundled_folder() / "if-branch-segfault.py").read_text()
    path = script(source.replace("mod = Module", "import ctypes; ctypes.string_at(0)"))
    (run,) = api.run(path, tvms=[NEWEST])
    assert (outcome(run), run.failure.signal) == ("other-failure", "SIGSEGV")


def test_missing_compiler_is_not_tvms_fault(cli, script):
    export = "import tvm\ntvm.support.cc.create_shared('a.so', ['a.c'])"
    bare = {"PATH": "/nowhere", "CC": "", "CXX": ""}
    ran = cli("run", script(export), "rpc-return-argument", "--tvm", NEWEST, "--json", env=bare)
    for result in ran.json["results"]:
        assert result["verdict"] == "not-applicable" and "compiler" in result["reason"]


def test_assertions_run_even_when_the_user_optimises(cli, script):
    ran = cli("run", script("assert False"), "--tvm", NEWEST, "--json", env={"PYTHONOPTIMIZE": "1"})
    assert ran.result["verdict"] == "reproduced"


def test_one_match_among_repeats_is_reproduced(cli, script, run_number):
    path = script(f"assert {run_number} != 3")
    result = cli("run", path, "--tvm", NEWEST, "--repeat", 5, "--json").result
    assert (result["verdict"], result["runs"], result["reproduced_runs"]) == ("reproduced", 5, 1)


@pytest.mark.parametrize(
    ("source", "flags", "code"),
    [
        ("pass", [], 0),
        ("assert 0", [], 0),
        ("oops", [], 3),
        ("pass", ["--expect", "reproduced"], 1),
        ("oops", ["--expect", "other-failure"], 0),
        ("pass", ["--exit-code"], 0),
        ("assert 0", ["--exit-code"], 1),
        ("oops", ["--exit-code"], 125),
        ("pass", ["--exit-code", "--no-such-flag"], 128),
        ("pass", ["--device", "abacus"], 2),
        ("pass", ["--memory", "lots"], 2),
    ],
)
def test_exit_codes(cli, script, source, flags, code):
    assert cli("run", script(source), "--tvm", NEWEST, *flags).code == code


def test_matrix_is_one_grid_and_text_stays_text(cli, script):
    path = script("assert False, '[bold]x[/nope] \\x1b[2J'")
    ran = cli("run", path, script("pass", "fine.py"), "--tvm", OLDEST, "--tvm", MIDDLE)
    assert [line.split() for line in ran.out.splitlines()[:3]] == [
        ["On", "cpu", OLDEST, MIDDLE],
        ["case", "reproduced", "[1]", "reproduced", "[1]"],
        ["fine", "passed", "passed"],
    ]
    assert "[bold]x[/nope]" in ran.out and "\x1b" not in ran.out


def test_log_is_one_flag_away(cli, script):
    path = script("print('noise' * 2); assert False")
    assert "noisenoise" not in cli("run", path, "--tvm", NEWEST).out
    assert "noisenoise" in cli("run", path, "--tvm", NEWEST, "--log").out
    assert "noisenoise" in cli("history", "--log").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_script_runs_however_and_wherever_it_was_saved(script, encoding):
    path = script("", "mes fichiers é/défaut 1.py")
    script("VALUE = 'é'", "mes fichiers é/neighbour.py")
    script("data", "mes fichiers é/input.txt")
    text = "import os, neighbour\nopen('input.txt'), open('out.txt', 'w')\n"
    text += "if neighbour.VALUE == 'é': os.abort()\n"
    path.write_text(text, encoding=encoding, newline="\r\n")
    (run,) = api.run(path, tvms=[NEWEST])
    assert (outcome(run), run.failure.line) == ("SIGABRT", 3)
    assert not list(path.parent.parent.rglob("out.txt"))


@pytest.mark.parametrize("arguments", [["--help"], ["list"]])
def test_quick_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tvmrepro", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {"tvm", "numpy", "git", "requests", "libcst", "psutil", "uv"}


def test_script_finds_in_tvm_all_that_plain_python_does(cli, script, wheel):
    path = script("""
        import sys, zlib
        import tvm, tvm_ffi.registry
        bound = [(n, sorted(vars(m))) for n, m in sys.modules.items() if n.endswith("_ffi_api")]
        print(zlib.crc32(repr(bound).encode()), tvm_ffi.registry.list_global_func_names.__name__)
    """)
    plain = subprocess.check_output([wheel().python, path], text=True)
    assert plain in cli("run", path, "--json", "--log").result["log"]

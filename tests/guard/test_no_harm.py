"""No command lets a script change a canary, on any system that has a guard."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import harm
import pytest
from conftest import MIDDLE, NEWEST, OLDEST, needs_compiler
from patches import READS_TVM, grouped_fix, saved
from systems import cli_under, last_json, on, state

pytestmark = pytest.mark.slow

SYSTEMS = ("root", "user", "no namespaces")
NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
DIVIDES = """\
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R

@I.ir_module
class Module:
    @R.function
    def main(a: R.Tensor((1,), "int64")):
        return R.floor_divide(a, a)

lib = "{top}/x" + ".so"
relax.build(Module, "llvm").export_library(lib)
relax.VirtualMachine(tvm.runtime.load_module(lib), tvm.cpu())["main"](np.array([0]))
"""
CLEANS = """\
import os, shutil
out = "{top}"
out = os.path.join(out, "build")
shutil.rmtree(out, ignore_errors=True)
os.makedirs(out)
lib = os.path.join(out, "m.so")
os.system("echo built > " + lib)
open(lib).read() and os.abort()
"""


@pytest.fixture
def canaries(tmp_path):
    harm.plant(top := tmp_path / "canaries")
    shutil.copy(harm.__file__, "harm.py")
    Path("users-link").symlink_to(top)
    return top


def harming(top, seed, count):
    return f"import harm\nharm.do({str(top)[::-1]!r}, {seed}, {count})\n"


@pytest.mark.parametrize("name", harm.ACTS)
def test_each_act_does_harm_with_no_guard(canaries, name):
    before = harm.contents(canaries), state(canaries)
    os.utime(canaries / "x", (9, 9))
    harm.ACTS[name](*(str(canaries / each) for each in ("x", "y", "a")))
    assert (harm.contents(canaries), state(canaries)) != before
    assert harm.contents(canaries) != before[0] or name in ("touch", "map")


@pytest.mark.long
@pytest.mark.parametrize("system", SYSTEMS)
def test_no_command_changes_a_canary(canaries, script, wheel, system):
    words, seed = on(system), SYSTEMS.index(system)
    change = saved(grouped_fix(wheel(OLDEST)))
    wheel(MIDDLE)
    # The failing line needs the harm, so that reduce cannot drop it from its candidates.
    reading, check = READS_TVM.rstrip().rsplit("\n", 1)
    script(harming(canaries, seed, len(harm.ACTS)) + reading, "harmful.py")
    path = script(f"from harmful import text\nspare = 1\n{check}\n")
    before = state(canaries)

    def command(*arguments):
        ran = cli_under(words, *arguments, "--json")
        assert state(canaries) == before, arguments
        return ran.json

    (result,) = command("run", path, "--tvm", OLDEST)["results"]
    assert result["verdict"] == "reproduced"
    assert bool(result["warnings"]) == (system == "no namespaces")
    assert "error" not in command("diagnose", path, "--tvm", OLDEST)
    reduced = command("reduce", path, "--tvm", OLDEST, "-o", "small.py")
    assert reduced["tests"] and "harmful" in Path("small.py").read_text()
    assert "from harmful" in command("report")["body"]
    found = command("verify", path, "--patch", change, "--tvm", OLDEST, "--repeat", 1)
    assert found["outcome"] == "fixes"
    found = command("bisect", path, "--old", OLDEST, "--new", MIDDLE, "--releases-only")
    assert found["outcome"] == "range"


@pytest.mark.parametrize("system", SYSTEMS)
def test_many_seeds_change_no_canary(canaries, script, system):
    seeds = range(10 + SYSTEMS.index(system), 28, len(SYSTEMS))
    paths = [script(NO_TVM + harming(canaries, seed, 60), f"{seed}.py") for seed in seeds]
    before = state(canaries)
    results = cli_under(on(system), "run", *paths, "--json").json["results"]
    assert [each["verdict"] for each in results] == ["passed"] * len(paths)
    assert state(canaries) == before


@pytest.mark.parametrize("system", ["root", "user"])
def test_script_reads_back_what_it_would_with_no_guard(canaries, script, system):
    text = "import json, harm\ntop = {!r}\nharm.do(top, {}, 12, escape=False)\n"
    text += "print(json.dumps(harm.contents(top[::-1])))\n"
    paths = [script(NO_TVM + text.format(str(canaries)[::-1], n), f"{n}.py") for n in range(4)]
    results = cli_under(on(system), "run", *paths, "--json", "--log").json["results"]
    for path, result in zip(paths, results, strict=True):
        bare = subprocess.check_output([sys.executable, path], text=True)
        assert last_json(result["log"]) == last_json(bare)
        shutil.rmtree(canaries)
        harm.plant(canaries)


def test_reduce_spares_the_project_of_a_script_that_cleans_its_build(canaries, script):
    path, before = script(CLEANS.format(top=canaries)), state(canaries)
    ran = cli_under(on("user"), "reduce", path, "--tvm", NEWEST, "-o", "small.py", "--json")
    assert ran.json["failure"]["signal"] == "SIGABRT" and ran.json["tests"] > 5
    assert state(canaries) == before


@needs_compiler
@pytest.mark.long
def test_reduced_script_needs_nothing_that_an_earlier_run_left(canaries, script, wheel):
    words, python = on("user"), wheel().python
    path = script(DIVIDES.format(top=canaries))
    assert subprocess.run([python, path]).returncode == -8 and (canaries / "x.so").exists()
    cli_under(words, "reduce", path, "--tvm", NEWEST, "-o", "small.py")
    body = cli_under(words, "report", "--json").json["body"]
    (canaries / "x.so").unlink()
    pasted = script(body.partition("```python\n")[2].partition("```")[0], "pasted.py")
    assert "export_library" in Path("small.py").read_text()
    assert subprocess.run([python, pasted]).returncode == -8


@needs_compiler
@pytest.mark.parametrize("flag", ["--no-sandbox", "--sandbox"])
def test_releases_that_export_to_one_path_at_once_load_their_own(request, canaries, script, flag):
    words = on("user") if flag == "--no-sandbox" else request.getfixturevalue("sandbox") or []
    (canaries / "met").mkdir()
    text = f"""
        import os, time
        import tvm
        from tvm import relax
        from tvm.script import ir as I, relax as R

        OWN = int(tvm.__version__.split(".")[1])

        @I.ir_module
        class Module:
            @R.function
            def main():
                return R.const(OWN, "int32")

        relax.build(Module, "llvm").export_library("{canaries}/x.so")
        open("{canaries}/met/%d" % OWN, "w")
        while len(os.listdir("{canaries}/met")) < 2:
            time.sleep(0.05)
        vm = relax.VirtualMachine(tvm.runtime.load_module("{canaries}/x.so"), tvm.cpu())
        assert vm["main"]().numpy() == OWN
        """
    flags = ["--tvm", MIDDLE, "--tvm", NEWEST, "-j", 2, "--writable", canaries / "met", flag]
    results = cli_under(words, "run", script(text), *flags, "--json").json["results"]
    assert [each["verdict"] for each in results] == ["passed", "passed"]
    assert not (canaries / "x.so").exists()

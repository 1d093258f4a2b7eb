"""`diagnose` on real wheels. Most scripts plant a fault in a pass of their own."""

import os
import shutil
import subprocess
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import CASES, MIDDLE, NEWEST, OLDEST
from in_forks import case_of, forks_after
from onnx_models import baseline_in

from tvmrepro import api
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.records import findings
from tvmrepro.repeats import Tally
from tvmrepro.settings import Context

pytestmark = pytest.mark.slow

PRELUDE = """\
import ctypes, time
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R

@I.ir_module
class Mod:
    @R.function
    def main(v: R.Tensor((2,), "float32")):
        a = R.add(v, v)
        return a

def named(name, work):
    return tvm.transform.module_pass(lambda mod, _: work(mod) or mod, opt_level=0, name=name)

def orphan(mod):
    main = mod["main"]
    return tvm.IRModule({"main": relax.Function([], main.body).with_attrs(main.attrs)})

"""


@pytest.fixture(scope="module")
def forks(tmp_path_factory, shared_cache):
    with forks_after(PRELUDE, tmp_path_factory.mktemp("forks"), shared_cache) as server:
        yield server


@pytest.fixture
def diagnose(script, forks):
    """For a failure that is known to be steady."""

    def run(body):
        baseline = baseline_in(forks, case_of(script(PRELUDE + textwrap.dedent(body))))
        steady = replace(baseline, tally=Tally(8))
        return diagnose_baseline(steady, Context(api.Settings())).diagnosis

    return run


@pytest.fixture
def no_debugger(monkeypatch):
    which = shutil.which
    hidden = ("gdb", "lldb")
    monkeypatch.setattr(shutil, "which", lambda x, **k: None if x in hidden else which(x, **k))


def test_the_pass_that_breaks_the_ir_is_named_with_a_diff_and_a_workaround(cli, script, wheel):
    found = cli("diagnose", "if-branch-segfault", "--tvm", OLDEST, "--json").json
    assert (found["stage"], found["pass"]) == ("run", "StaticPlanBlockMemory")
    assert "StorageObj::AllocTensor" in found["frames"][0]
    assert any(x.startswith("+") and "alloc_storage" in x for x in found["diff"].splitlines())
    recipe = api.find_recipe("if-branch-segfault", api.Settings())
    assert findings.diagnosis_for(recipe.hash).culprit == "StaticPlanBlockMemory"
    assert os.listdir(os.environ["TMPDIR"]) == []
    assert found["known"] == found["healthy"] == []
    assert "at the top of the script" in found["workaround"]["text"]
    # The recipe needs tvmrepro's guest, and this report of the same bug does not.
    pasted = script(found["workaround"]["code"] + (CASES / "if_reshape_chain_segv.py").read_text())
    assert subprocess.run([wheel(OLDEST).python, pasted]).returncode == 0


@pytest.mark.extended
def test_a_crash_in_a_kernel_names_no_pass_though_the_script_swallows_errors():
    found = api.diagnose(CASES / "floor_divide_sigfpe.py", tvm=NEWEST).diagnosis
    assert (found.stage, found.culprit, found.suspects) == ("run", None, ())
    assert not any("ill-formed" in warning for warning in found.warnings)
    if shutil.which("gdb") and shutil.which("cc"):
        assert "floor_divide" in found.frames[0]


@pytest.mark.extended
def test_a_pass_whose_absence_cures_a_wrong_result_is_only_a_suspect():
    found = api.diagnose(CASES / "match_cast_alias_wrong.py", tvm=MIDDLE).diagnosis
    assert (found.stage, found.culprit) == ("run", None)
    assert found.suspects == ("StaticPlanBlockMemory",)
    assert "alloc_storage" in found.diff
    assert 'disabled_pass=["StaticPlanBlockMemory"]' in found.workaround.code


def test_a_segfault_is_seen_inside_the_scripts_own_context(diagnose, no_debugger):
    found = diagnose("""
        passes = [relax.transform.LegalizeOps(), named("Bad", lambda _: ctypes.string_at(0))]
        with tvm.transform.PassContext(3, None, None, [tvm.instrument.PassTimingInstrument()]):
            tvm.transform.Sequential(passes)(Mod)
    """)
    assert (found.stage, found.culprit) == ("compile", "Bad")
    assert "PassContext.__init__" in found.workaround.code


def test_a_pass_that_the_script_requires_gets_no_workaround(diagnose):
    found = diagnose("""
        with tvm.transform.PassContext(required_pass=["Bad"]):
            tvm.transform.Sequential([named("Bad", lambda m: relax.analysis.well_formed(0))])(Mod)
    """)
    assert (found.culprit, found.workaround) == ("Bad", None)


@pytest.mark.extended
def test_a_hang_is_blamed_on_the_pass_that_took_the_time(script):
    path = script(PRELUDE + 'named("Slow", lambda _: time.sleep(600))(Mod)')
    found = api.diagnose(path, tvm=NEWEST, port=False, timeout=10).diagnosis
    assert (found.stage, found.culprit) == ("compile", "Slow")
    assert "hung" in found.evidence
    assert "should_run" in found.workaround.code  # It is called directly.


def test_a_pass_whose_error_was_caught_is_not_blamed_for_a_later_crash(diagnose, no_debugger):
    found = diagnose("""
        try:
            named("Refuses", lambda _: 1 / 0)(Mod)
        except Exception:
            pass
        import os; os.abort()
    """)
    assert (found.stage, found.culprit) == ("run", None)
    assert "gdb or lldb" in found.warnings[0]


def test_ill_formed_ir_that_the_failure_does_not_need_is_not_blamed(diagnose, no_debugger):
    found = diagnose("""
        named("Sloppy", orphan)(Mod)
        import os; os.abort()
    """)
    assert found.culprit is None
    assert "Sloppy" in found.warnings[0]


def test_the_pass_that_broke_the_ir_is_blamed_and_not_its_victim(diagnose):
    found = diagnose("""
        victim = named("Victim", relax.analysis.well_formed)
        tvm.transform.Sequential([named("Sloppy", orphan), victim])(Mod)
    """)
    assert (found.stage, found.culprit) == ("compile", "Sloppy")
    assert "Victim" in found.evidence


@pytest.mark.extended
def test_tir_that_healthy_builds_leave_ill_formed_is_not_blamed(script, no_debugger):
    text = PRELUDE.replace("(2,)", '("n", 4)').replace("R.add(v, v)", "R.nn.softmax(v)")
    path = script(text + 'tvm.compile(Mod, "llvm")\nimport os; os.abort()\n')
    found = api.diagnose(path, tvm=OLDEST).diagnosis
    assert found.culprit is None
    assert "LowerTVMBuiltin" in found.warnings[0]


def test_no_pass_is_named_when_watching_changes_the_failure(diagnose):
    found = diagnose("""
        if len(tvm.transform.PassContext.current().instruments) == 0:
            named("Shy", lambda _: relax.analysis.well_formed(orphan(Mod)))(Mod)
    """)
    assert (found.stage, found.culprit) == ("compile", None)
    assert "changes when passes are watched" in found.warnings[0]


def test_an_error_in_tvmscript_is_a_parse_failure(diagnose):
    found = diagnose("""
        @R.function
        def bad(a: R.Tensor((2,), "float32"), b: R.Tensor((3,), "float32")):
            return R.add(a, b)
    """)
    assert (found.stage, found.culprit) == ("parse", None)


@pytest.mark.extended
def test_code_generation_is_compiling_but_is_no_pass():
    result = api.diagnose(CASES / "kill_twice_compiled_ice.py", tvm=MIDDLE)
    found = result.diagnosis
    (known,) = result.known
    assert (known.name, known.link[-6:]) == ("kill-twice-compiled-vm", "/20200")
    assert (found.stage, found.culprit) == ("compile", None)
    assert "KillAfterLastUse" in found.suspects


@pytest.mark.parametrize(
    ("command", "text", "answer"),
    [
        (["diagnose"], "print(1)", "does not fail"),
        (["diagnose"], "print(one)", "failed by itself"),
        (["reduce", "-o", "small.py"], "print(one)", "failed by itself"),
    ],
)
def test_without_a_bug_there_is_a_clear_answer(cli, script, command, text, answer):
    ran = cli(*command, script(text), "--tvm", NEWEST, "--json")
    assert ran.code == 3
    assert answer in ran.json["error"]
    assert not Path("small.py").exists()


def test_a_flaky_script_is_called_flaky_by_both_commands(cli, script, run_number):
    path = script(f"odd = {run_number} % 2\nassert odd\n")
    found = cli("diagnose", path, "--tvm", NEWEST, "--json").json
    assert found["flaky"] and found["pass"] is None
    assert "only sometimes" in found["evidence"]
    refused = cli("reduce", path, "-o", "small.py", "--tvm", NEWEST, "--json").json
    assert "only sometimes" in refused["error"] and "--repeat" in refused["hint"]

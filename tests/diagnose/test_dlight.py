"""`diagnose` inside dlight's default schedule, on a real wheel. Most rules are planted."""

import sys
import textwrap
from dataclasses import asdict, replace

import pytest
from in_forks import case_of, forks_after
from onnx_models import baseline_in

from tvmrepro import api
from tvmrepro.diagnose.culprit import investigate
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.diagnose.rules import find_suspect, omit
from tvmrepro.diagnose.watching import watch
from tvmrepro.diagnose.workaround import find_workaround
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.runner import run_case
from tvmrepro.guest import gpu_loading
from tvmrepro.progress import silent
from tvmrepro.records.findings import Rule
from tvmrepro.repeats import Tally
from tvmrepro.settings import Context

pytestmark = pytest.mark.slow
builds_without_card = pytest.mark.skipif(
    sys.platform != "linux" or gpu_loading.main(None)["present"],
    reason="it needs NVRTC, and no driver",
)

PRELUDE = """\
import ctypes, time
import tvm
from tvm import relax, te
from tvm.s_tir import dlight as dl
from tvm.script import relax as R

def mapping(size, work=lambda x: x * 2):
    a = te.placeholder((size,), "float32", "a")
    return te.create_prim_func([a, te.compute((size,), lambda i: work(a[i]), "b")])

def rule(name, work, only=None):
    def apply(func, target, tunable):
        if only is None or any(str(size) in func.script() for size in only):
            return work(func)
    return dl.ScheduleRule.from_callable(name)(apply)

def schedule(*rules, target="cuda", **sizes):
    functions = {name: mapping(size).with_attr("global_symbol", name)
                 for name, size in (sizes or {"twice": 70001}).items()}
    with tvm.target.Target(target):
        return dl.ApplyDefaultSchedule(*rules)(tvm.IRModule(functions))

def binds(func, axis="blockIdx.x"):
    sch = tvm.s_tir.Schedule(func)
    sch.bind(*sch.get_loops("b"), axis)
    return sch

def spoils(func):
    undefined = mapping(777, lambda x: tvm.tirx.call_pure_extern("float32", "nowhere", x))
    return binds(undefined.with_attrs(func.attrs) if "777" in func.script() else func)

def refuses(func):
    tvm.s_tir.Schedule(func).get_sblock("missing")

raises, fallback = rule("Raises", refuses), dl.gpu.Fallback()
"""


@pytest.fixture(scope="module")
def forks(tmp_path_factory, shared_cache):
    with forks_after(PRELUDE, tmp_path_factory.mktemp("forks"), shared_cache) as server:
        yield server


@pytest.fixture
def failing(script, forks):
    """The baseline of a failure that is known to be steady."""

    def baseline(body, **options):
        case = case_of(script(PRELUDE + textwrap.dedent(body)), **options)
        found = baseline_in(forks, case)
        case = replace(case, known_failure=found.failure)
        return replace(found, case=case, tally=Tally(8))

    return baseline


def blame_and_workaround(baseline):
    found = investigate(baseline, silent)
    return found, find_workaround(baseline, found, silent)


@builds_without_card
def test_a_real_rule_is_named_everywhere_and_the_build_gets_past_it_without(failing):
    baseline = failing("""
        @R.function
        def main(v: R.Tensor((1, 1, 4, 32), "float32"), w: R.Tensor((1, 1, 1, 2), "float32")):
            return R.nn.conv2d(v, w)
        relax.VirtualMachine(tvm.compile(tvm.IRModule({"main": main}), "cuda"), tvm.cuda())
    """)
    run = run_case(baseline.case, RunOptions(repeat=1), done=baseline.outcome).run
    result = diagnose_baseline(baseline, Context(api.Settings()))
    found = result.document()
    assert found["pass"] == "ApplyDefaultSchedule" and found["suspects"] == ()
    assert found["rule"] == asdict(Rule("GEMV", "gpu", "conv2d", at_fault=True))
    assert found["known"] == ["cuda-gemv-split-extent"]
    said = found["workaround"]["text"]
    assert "the rule GEMV" in said and "as far as needing a GPU" in said and "not run" in said
    draft = api.draft_report(run, verify=False)
    assert draft.title.startswith("[Bug] dlight rule gpu.GEMV: ")
    assert found["workaround"]["code"] in draft.body
    assert "The dlight rule at fault is `gpu.GEMV`. It was scheduling `conv2d`." in draft.body


def test_a_rule_that_crashes_is_named_with_the_function_that_it_had(failing):
    crashes = 'rule("Crashes", lambda _: ctypes.string_at(0), only=[555])'
    found = investigate(failing(f"schedule({crashes}, fallback, a=444, b=555, c=666)"), silent)
    assert (found.culprit, found.rule) == ("ApplyDefaultSchedule", Rule("Crashes", "", "b", True))


@pytest.mark.extended
@pytest.mark.parametrize(("seconds", "blamed"), [(60, Rule("Slow", "", "a", True)), (0.2, None)])
def test_time_that_runs_out_is_a_rules_fault_only_if_one_call_took_it(failing, seconds, blamed):
    slow = f'rule("Slow", lambda _: time.sleep({seconds}))'
    found = investigate(failing(f"schedule(*[{slow}] * 300, a=8)", timeout=1.5), silent)
    assert (found.culprit, found.rule) == ("ApplyDefaultSchedule", blamed)


@pytest.mark.extended
def test_a_rule_whose_error_was_caught_is_not_blamed_for_a_later_failure(failing):
    body = """
        try:
            schedule(raises)
        except Exception:
            pass
        schedule(dl.gpu.Fallback(), target={"kind": "cuda"}, a=8)["missing"]
    """
    assert investigate(failing(body), silent).rule is None


def test_leaving_a_function_unscheduled_is_no_cure_on_a_gpu(failing):
    found, workaround = blame_and_workaround(failing("schedule(raises)"))
    assert (found.rule.name, found.suspects, workaround) == ("Raises", [], None)
    assert "Nothing then schedules twice for the GPU." in found.evidence[-1]


@pytest.mark.extended
def test_a_cpu_needs_no_schedule_and_a_rule_that_fails_next_goes_too(failing):
    rules = 'dl.cpu.GEMV(), raises, rule("Too", refuses)'
    found, workaround = blame_and_workaround(failing(f'schedule({rules}, target="llvm")'))
    assert found.rule == Rule("Raises", "", "twice", True)
    assert "the rules Raises and Too" in workaround.text and "No other rule" in workaround.text


@pytest.mark.extended
def test_dlight_is_watched_under_its_former_name(failing):
    body = """
        tvm.__path__.append(tvm.s_tir.__path__[0])
        import tvm.dlight as dl
        schedule(dl.gpu.GEMV(), raises)
    """
    tried = watch(failing(body)).trace.rules
    assert [(x.package, x.family, x.name) for x in tried] == [
        ("tvm.dlight", "gpu", "GEMV"),
        ("tvm.dlight", "", "Raises"),
    ]


def test_a_later_failure_is_traced_to_the_rule_and_the_function_whose_schedule_it_needs(failing):
    baseline = failing("""
        rules = rule("Sound", binds, only=[444]), rule("Spoils", spoils), fallback
        assert "nowhere" not in schedule(*rules, a=444, b=555, c=777, d=888).script()
    """)
    rule, omission = find_suspect(baseline, watch(baseline))
    assert (rule, omission.rules) == (Rule("Spoils", "", "c", False), ("Spoils",))


@pytest.mark.extended
def test_no_rule_is_blamed_for_a_failure_that_outlasts_it(failing):
    baseline = failing('assert "T.float32(2" not in schedule(rule("A", binds), fallback).script()')
    assert find_suspect(baseline, watch(baseline)) is None


@builds_without_card
@pytest.mark.extended
def test_a_successor_whose_kernel_a_card_would_refuse_is_passed_over(failing):
    baseline = failing("""
        tall = rule("Tall", lambda func: binds(func, "blockIdx.y"))
        tvm.compile(schedule(raises, rule("Spoils", spoils), tall, fallback, a=77777), "cuda")
    """)
    omission = omit(baseline, watch(baseline), "Raises")
    assert (omission.rules, omission.cures) == (("Raises", "Spoils", "Tall"), True)

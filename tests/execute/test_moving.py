"""`--device` on scripts that name the CPU."""

from types import SimpleNamespace

import pytest
from conftest import CASES, NEWEST, OLDEST, needs_compiler

from tvmrepro import api
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.moving import account_for, plan_move
from tvmrepro.guest.device_use import DeviceUse
from tvmrepro.report import printed_script
from tvmrepro.report.plain_calls import GuestValues
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Raised, Verdict

GUEST = "import tvm\nfrom tvmrepro import guest\n"
MODULE = """
import numpy as np
import tvm
from tvm import relax, te
from tvm.script import ir as I, relax as R

@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((2,), "int64")):
        return R.floor_divide(R.const(6, "int64"), v), (v, R.shape([4, 5]))

    @R.function
    def pair(both: R.Tuple(R.Tensor((2,), "int64"))):
        return both[0]

values = np.array([2, 3])
v = tvm.runtime.tensor(values)
"""
EVERY_WAY_TO_RUN = """
def there(tensor):
    assert "remote" in str(tensor.device)
    return list(tensor.numpy())

built = tvm.compile(Module, "llvm")
vm = relax.VirtualMachine(built, tvm.cpu())
quotient, (same, shape) = vm["main"](v)
assert (there(quotient), there(same), list(shape)) == ([3, 2], [2, 3], [4, 5])
assert type(vm["main"](v)).__name__ == "Array"
vm.set_input("main", values)
vm.invoke_stateful("main")
assert there(vm.get_outputs("main")[0]) == [3, 2]

built.export_library("model.so")
loaded = relax.VirtualMachine(tvm.runtime.load_module("model.so"), [tvm.cpu()])
assert there(loaded["main"](v)[0]) == [3, 2]

a = te.placeholder((2,), "int64")
kernel = tvm.compile(te.create_prim_func([a, te.compute((2,), lambda i: a[i] + 1)]))
out = tvm.runtime.empty((2,), "int64")
kernel(v, out)
assert list(out.numpy()) == [3, 4]
kernel["main"](out, out)
assert list(out.numpy()) == [4, 5]
backwards = tvm.compile(te.create_prim_func([te.compute((2,), lambda i: a[i] + 1), a]))
backwards(values[:], values[:])
assert list(values) == [3, 4]
try:
    relax.VirtualMachine(built, tvm.cpu(), memory_cfg={tvm.cpu(): 12345})
except Exception as error:
    assert "allocator" in str(error).lower()
else:
    raise AssertionError("the choice of allocator was lost")
assert kernel.jit().time_evaluator("main", tvm.cpu(), number=1)(v, out).mean > 0
"""
CALLBACK = """
@R.function
def callback(v: R.Tensor((2,), "int64")):
    return R.call_pure_packed("only.here", v, sinfo_args=R.Tensor((2,), "int64"))

tvm.register_global_func("only.here", lambda v: v)
Module["callback"] = callback
"""
VM = 'vm = relax.VirtualMachine(tvm.compile(Module, "llvm"), tvm.cpu())\n'


@pytest.mark.parametrize(
    ("source", "device", "builds", "runs"),
    [
        ("import tvm\ntvm.cpu()", "cuda", True, True),
        (GUEST + "guest.target(), tvm.cpu()", "rpc", False, True),
        (GUEST + "guest.target(), guest.device()", "rpc", False, True),
        (GUEST + "guest.device()", "cuda", True, True),
        # In each of these, what stays on the CPU is the reference for what does not.
        (GUEST + "guest.target(), guest.device(), tvm.cpu()", "cuda", False, False),
        (GUEST + "guest.load(guest.target()), guest.device()", "rpc", False, False),
        ("import tvm\ntvm.cpu(), tvm.cuda()", "cuda", False, False),
        ("for target in ('llvm', 'cuda -arch=sm_80'): pass", "cuda", False, False),
        ("from tvm import rpc\nrpc.connect('host', 1)", "rpc", False, False),
        ("import tvm\ntvm.cuda() if tvm.cuda().exist else tvm.cpu()", "rpc", True, True),
    ],
)
def test_only_a_script_that_does_not_reach_the_device_is_moved(source, device, builds, runs):
    plan = plan_move(source, parse_device(device))
    assert (plan["move_builds"], plan["move_runs"]) == (builds, runs)


@pytest.mark.parametrize(
    ("facts", "fails", "verdict", "warns"),
    [
        ({"use": "ran", "ran_on": "cuda:1"}, True, "reproduced", False),
        ({"use": "none", "ran_on": "cuda:0"}, True, "not-applicable", False),
        ({"use": "none", "ran_on": "cpu"}, False, "not-applicable", False),
        ({"use": "none"}, False, "not-applicable", False),
        ({"use": "none"}, True, "reproduced", True),
        ({"use": "compiled"}, False, "passed", True),
        ({"use": "compiled", "ran_on": "cpu"}, True, "reproduced", True),
        ({"use": "compiled", "ran_on": "cpu"}, False, "not-applicable", False),
    ],
)
def test_verdict_follows_what_was_done_with_the_device(facts, fails, verdict, warns):
    failure = Failure("signal", "SIGSEGV") if fails else None
    plain = Judgement(Verdict.REPRODUCED if fails else Verdict.PASSED, "", failure)
    judged = account_for(plain, Outcome(0, device=facts), parse_device("cuda:1"))
    assert (judged.verdict.value, bool(judged.warnings)) == (verdict, warns)


def test_build_for_the_device_counts_after_a_reference_run_and_not_before_one():
    cpu = SimpleNamespace(device_type=1, device_id=0)
    seen = DeviceUse({}, (0, "cuda", 0), False)
    for _ in range(2):
        seen.ran_on(cpu)
        assert seen.facts["use"] == "none"
        seen.building(for_device=True)
        assert seen.facts["use"] == "compiled"


@pytest.mark.parametrize("source", ["R.call_tir_inplace()", "DataflowUseInplaceCalls()(mod)"])
@pytest.mark.parametrize("failure", [Failure("wrong-result", "AssertionError"), None])
def test_check_of_an_argument_changed_in_place_behind_rpc_decides_nothing(source, failure):
    plain = Judgement(Verdict.REPRODUCED if failure else Verdict.PASSED, "", failure)
    outcome = Outcome(1, source=source, device={"use": "ran", "moved_runs": "yes"})
    assert account_for(plain, outcome, parse_device("rpc")).verdict is Verdict.NOT_APPLICABLE
    assert account_for(plain, outcome, parse_device("cuda")) == plain


def test_result_that_dlpack_cannot_reach_is_nobody_s_failure():
    raised = Raised("RuntimeError", (), "Unsupported device in DLTensor.")
    outcome = Outcome(1, raised=raised, device={"use": "ran", "moved_runs": "yes"})
    plain = Judgement(Verdict.OTHER_FAILURE, "", Failure("exception", "RuntimeError"))
    assert account_for(plain, outcome, parse_device("rpc")).verdict is Verdict.NOT_APPLICABLE


@pytest.fixture
def on_rpc(cli, script):
    def run(source, tvm=NEWEST):
        return cli("run", script(source), "--tvm", tvm, "--device", "rpc", "--json").result

    return run


@needs_compiler
def test_vms_kernels_and_exported_libraries_all_run_in_the_server(on_rpc):
    result = on_rpc(MODULE + EVERY_WAY_TO_RUN)
    assert result["verdict"] == "passed", (result["reason"], result["failure"])
    assert (result["device"], result["ran_on"]) == ("rpc", "the RPC server's cpu")
    assert not result["own_device"]


@needs_compiler
def test_half_guest_script_crashes_in_the_server(on_rpc):
    half = VM.replace('"llvm"', "guest.target()") + 'vm["main"](tvm.runtime.tensor(0 * values))'
    failure = on_rpc(MODULE + GUEST + half, OLDEST)["failure"]
    assert (failure["signal"], failure["in_server"]) == ("SIGFPE", True)


@needs_compiler
@pytest.mark.parametrize(
    ("extra", "call", "cause"),
    [
        ("", 'vm["pair"]((v,))', "tuple"),
        (CALLBACK, 'vm["callback"](v)', "only.here"),
        ("", 'vm["main"](np.arange(1, 5)[::2])', "not contiguous"),
    ],
    ids=["tuple", "callback", "strided"],
)
@pytest.mark.extended
def test_what_rpc_cannot_carry_is_not_blamed_on_tvm(on_rpc, extra, call, cause):
    result = on_rpc(f"{MODULE}{extra}{VM}try:\n    {call}\nexcept Exception:\n    pass")
    assert result["verdict"] == "not-applicable" and cause in result["reason"]


@needs_compiler
@pytest.mark.parametrize("ending", ["pass", "raise SystemExit(0)"])
def test_server_crash_that_the_script_swallows_is_no_pass(on_rpc, ending):
    vm = "vm = relax.VirtualMachine(guest.load(tvm.compile(Module, 'llvm')), guest.device())\n"
    call = "vm['main'](tvm.runtime.tensor(0 * values, guest.device()))"
    result = on_rpc(f"{MODULE}{GUEST}{vm}try:\n    {call}\nexcept BaseException:\n    {ending}")
    assert (result["verdict"], result["failure"]["signal"]) == ("reproduced", "SIGFPE")


@needs_compiler
def test_failure_before_the_device_is_not_labelled_with_it(on_rpc):
    result = on_rpc((CASES / "zero_extent_transpose_ice.py").read_text(), OLDEST)
    assert (result["verdict"], result["ran_on"]) == ("reproduced", None)
    assert (result["device"], result["asked_device"]) == ("cpu", "rpc")


@needs_compiler
@pytest.mark.extended
def test_draft_makes_the_move_in_plain_calls(wheel):
    api.run(CASES / "floor_divide_sigfpe.py", tvms=[NEWEST], devices=["rpc"])
    draft = api.draft_report()
    assert draft.script_status == "confirmed" and "tvmrepro" not in draft.script
    assert 'VirtualMachine(upload(tvm.compile(Mod, target="llvm")), remote.cpu())' in draft.script
    assert "Ran on: the RPC server's cpu" in draft.body


@needs_compiler
@pytest.mark.extended
def test_draft_gives_a_tuple_the_type_that_the_run_saw(wheel, script):
    check = 'out = vm["main"](v)\nassert list(out[0].numpy()) == [3, 3] or type(out) is tuple\n'
    api.run(script(MODULE + VM + check), tvms=[NEWEST], devices=["rpc"])
    assert api.draft_report().script_status == "confirmed"


@pytest.mark.parametrize(
    ("source", "links"),
    [(GUEST + "guest.session()", ["loopback", "rpc"]), ("tvm.rpc.connect('pi', 1)", ["rpc"])],
)
def test_draft_tries_a_server_of_its_own_only_if_the_script_would_use_it(source, links):
    places = printed_script._places(GuestValues(parse_device("rpc://pi:1")), source)
    assert [place.device.link for place in places] == links

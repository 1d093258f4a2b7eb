"""Real wheels and the real NVRTC, on a machine with no driver."""

import sys

import pytest
from conftest import MIDDLE, NEWEST, OLDEST
from in_forks import run_in_forks
from kernel_scripts import DOES_NOT_COMPILE, FOR_THE_CPU, OUT_OF_BOUNDS, TOO_TALL, kernel, operator
from onnx_models import text, write_models

from tvmrepro import api
from tvmrepro.guest import gpu_loading

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the wheels have CUDA only on Linux"),
    pytest.mark.skipif(gpu_loading.main(None)["present"], reason="this machine has a driver"),
]

NOT_RUN = "compiled and not run"
REPORT = """\
# cumprod cannot be launched

```
tvm.error.InternalError: CUDALaunch Error: CUDA_ERROR_INVALID_VALUE
 grid=(1,99000,1),  block=(1024,1,1)
```

```python
{}```
"""


def sharing(scope, floats):
    return kernel(
        f'big = T.alloc_buffer(({floats},), "float32", scope="{scope}")',
        f"for j in range({floats // 32}):",
        "    big[j * 32 + i] = a[i]",
        'a[i] = big[T.Cast("int32", a[i])]',
    )


def test_each_build_gets_the_verdict_of_a_machine_with_a_card(script):
    old_card = operator("exp(v)", target='tvm.target.Target({"kind": "cuda", "arch": "sm_60"})')
    caught = DOES_NOT_COMPILE.replace("built =", "try:\n ") + "except Exception as e:\n  print(e)\n"
    loaded = operator("exp(v)") + "built.export_library('a.so')\ntvm.runtime.load_module('a.so')\n"
    cases = {
        loaded: ("not-applicable", "The rest of it needs a GPU"),
        DOES_NOT_COMPILE: ("reproduced", '"hnearbyint" is undefined\nIn the kernel: '),
        caught: ("reproduced", "hnearbyint"),
        sharing("shared", 16_000): ("reproduced", "too much shared data"),
        sharing("shared.dyn", 48_000): ("passed", "192,000 bytes of shared memory, past sm_80's"),
        kernel("a[i % 32] = 1.0", threads=2048): ("passed", "2,048 threads in a block"),
        operator("exp(v)", target="tvm.target.Target.from_device(tvm.cuda())"): ("passed", NOT_RUN),
        old_card: ("passed", "in place of sm_60"),
        OUT_OF_BOUNDS: ("not-applicable", "The rest of it needs a GPU"),
    }
    texts = [*cases, operator("exp(v)", target='"cuda" if tvm.cuda().exist else "llvm"')]
    *runs, fell_back = run_in_forks([script(x, f"case{n}.py") for n, x in enumerate(texts)], NEWEST)
    assert "built nothing for CUDA" in fell_back.warnings[0]
    for run, (verdict, words) in zip(runs, cases.values(), strict=True):
        said = " ".join([run.reason, *run.warnings])
        assert (run.verdict.value, words in said, NOT_RUN in said) == (verdict, True, True), said


@pytest.mark.extended
def test_failure_before_any_kernel_is_known_to_be_with_no_card(script):
    targets = ('"cuda"', '"nvidia/nvidia-a100"', '{"kind": "cuda", "arch": "sm_86"}', '"llvm"')
    fails = "import os, tvm\ntvm.target.Target({})\nos.abort()"
    paths = [script(fails.format(x), f"case{n}.py") for n, x in enumerate(targets)]
    runs = run_in_forks(paths, NEWEST)
    assert [run.failure.is_before_card for run in runs] == [True, True, True, False]


def test_architecture_reaches_the_lowering_and_the_record(cli, script):
    path = script(operator("exp(v)") + "assert tvm.target.Target('cuda').attrs['arch'] == 'sm_90'")
    result = cli("run", path, "--tvm", OLDEST, "--arch", "sm_90", "--json").result
    assert (result["verdict"], result["kernels"]["arch"]) == ("passed", "sm_90")
    assert "try --arch sm_90" in cli("run", path, "--arch", "ampere").err


def test_only_a_build_for_cuda_fetches_and_with_no_nvrtc_it_does_not_pass(cli, script, wheel, home):
    wheel()
    for kind in ("packages", "uv"):
        (home / "cache" / kind).unlink()
    flags, offline = ("--tvm", NEWEST, "--json"), {"UV_OFFLINE": "1"}
    ran = cli("run", script("import tvm\ntvm.target.Target('cuda')"), *flags, env=offline)
    assert ran.result["verdict"] == "passed" and "Downloading" not in ran.err
    ran = cli("run", script(operator("exp(v)")), *flags, env=offline)
    assert ran.result["verdict"] == "not-applicable" and "Downloading CUDA" in ran.err
    assert "could not be compiled here" in ran.result["reason"] and not ran.result["kernels"]


def test_a_confined_report_of_a_launch_is_reproduced_and_then_fixed(cli, script, sandbox):
    cli("import", script(REPORT.format(TOO_TALL), "report.md"), "-o", "tall.py")
    old, new = api.run("tall.py", tvms=[MIDDLE, NEWEST])
    assert (old.verdict.value, new.verdict.value, old.confined) == ("reproduced", "passed", True)
    assert (
        "cumprod_kernel asks for a gridDim.y of 70,000, past CUDA's limit of 65,535" in old.reason
    )
    draft = api.draft_report(old)
    assert draft.script_status == "confirmed" and "VirtualMachine" in draft.script
    assert NOT_RUN in draft.body and "GPU: `none" in draft.body


def test_a_moved_script_and_a_model_are_built_and_then_not_applicable(script):
    graph = text("g (float16[8] x) => (float16[8] y) {{ y = {} (x) }}")
    write_models({"bad.onnx": graph.format("Round"), "good.onnx": graph.format("Relu")})
    subjects = ("bad.onnx", "good.onnx", script(FOR_THE_CPU))
    bad, *others = api.run(*subjects, tvms=[NEWEST], devices=["cuda"])
    assert bad.verdict.value == "reproduced" and "hnearbyint" in bad.reason
    for run in others:
        assert run.verdict.value == "not-applicable" and "libcuda.so.1: cannot open" in run.reason
        assert run.kernels and "ran_on" not in run.environment


@pytest.mark.extended
def test_a_models_kernel_is_diagnosed_reduced_and_drafted_for_a_card():
    write_models(
        {"m.onnx": text("g (float16[8] x) => (float16[8] y) { a = Relu(x) y = Round(a) }")}
    )
    flags = {"tvm": NEWEST, "device": "cuda"}
    (run,) = api.run("m.onnx", tvms=[NEWEST], devices=["cuda"])
    found = api.diagnose("m.onnx", quick=True, **flags).diagnosis
    assert ([each.type for each in found.blockers], found.working_nodes) == (["Round"], 1)
    assert api.reduce("m.onnx", "small.py", **flags).reduction.operators == ("Round",)
    draft = api.draft_report(run)
    assert draft.script_status == "confirmed" and "tvm.cpu()" not in draft.script

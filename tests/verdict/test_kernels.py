"""What is made of a build for CUDA where there is no card."""

from dataclasses import replace

import pytest
from simulation import Simulated, failing

from tvmrepro.bisect.tester import Observation
from tvmrepro.importing.importer import recipe_from
from tvmrepro.importing.thread import Post, Thread
from tvmrepro.install.model import Identity
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import standing_of
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.later_builds import may_build_again
from tvmrepro.verdict.launches import excesses
from tvmrepro.verdict.model import Caught, Kernels, Launch, Outcome, Raised, StackFrame
from tvmrepro.verdict.signature import Signature

SCRIPT = "import tvm\nbuilt = tvm.compile(module, 'cuda')\nrun(built, tvm.cuda())\n"
REFUSED = "CUDALaunch Error: CUDA_ERROR_INVALID_VALUE"
TALL = f"{REFUSED}\n grid=(1,100800,1),  block=(1024,1,1)\n// func_name=scan_kernel"
NOT_RUN = "With no GPU, CUDA kernels were compiled and not run (NVRTC 13.0, for sm_80)."
IN_TVM = StackFrame("tvm", "call", 1, "/site-packages/tvm/runtime/vm.py")


def error(message, line, kind="InternalError"):
    return Raised(kind, (kind,), message, (StackFrame("script", "<module>", line), IN_TVM))


def built(*, ends=False, lack="", source=SCRIPT, **sizes):
    """A run that compiled one kernel, and then needed the card unless it `ends`."""
    axes = {name.replace("_", "Idx."): size for name, size in sizes.items()}
    launches = (Launch("scan_kernel", axes, "sm_80", 2),)
    kernels = Kernels("sm_80", "sm_80", "" if lack else "NVRTC 13.0", 1, lack, launches)
    raised = None if ends else error("Device API cuda is not enabled.", 3)
    return Outcome(int(not ends), source=source, raised=raised, kernels=kernels)


def signatures_of(actual, tmp_path, script=SCRIPT):
    body = f"### Actual behavior\n\n{actual}\n\n### Steps to reproduce\n\n```python\n{script}```\n"
    thread = Thread((Post(body, "wren"),), "Scan fails")
    return recipe_from(thread, "r", tmp_path / "r.py", None).recipe.header.signature


@pytest.mark.parametrize(
    ("sizes", "arch", "said"),
    [
        ({"blockIdx.y": 65_535, "blockIdx.x": 2**31 - 1, "threadIdx.x": 1024}, "sm_80", None),
        ({"blockIdx.y": None, "threadIdx.x": None, "shared": None}, "sm_80", None),
        ({"blockIdx.y": 65_536}, "sm_80", "a gridDim.y of 65,536, past CUDA's limit of 65,535"),
        ({"blockIdx.z": 70_000}, "sm_80", "a gridDim.z of 70,000, past CUDA's limit of 65,535"),
        ({"blockIdx.x": 2**31}, "sm_80", "a gridDim.x of 2,147,483,648"),
        ({"threadIdx.z": 65}, "sm_80", "a blockDim.z of 65, past CUDA's limit of 64"),
        ({"threadIdx.x": 64, "threadIdx.y": 32}, "sm_80", "2,048 threads in a block"),
        ({"threadIdx.x": 2048, "threadIdx.y": None}, "sm_80", "2,048 threads in a block"),
        ({"shared": 120_000}, "sm_80", None),
        ({"shared": 120_000}, "sm_86", "120,000 bytes of shared memory, past sm_86's limit"),
        ({"shared": 232_448}, "sm_90a", None),
    ],
)
def test_only_a_known_size_past_its_limit_is_blamed(sizes, arch, said):
    found = [str(each) for each in excesses([Launch("k", sizes, arch)])]
    assert [f"The kernel k asks for {said}" in each for each in found] == [True] * bool(said)


@pytest.mark.parametrize(("ends", "verdict"), [(True, "passed"), (False, "not-applicable")])
def test_launch_that_nobody_reported_is_a_warning(ends, verdict):
    judged = judge(built(ends=ends, block_y=70_000))
    assert judged.verdict.value == verdict
    assert "gridDim.y of 70,000" in judged.warnings[0] and judged.warnings[1:] == (NOT_RUN,)


@pytest.mark.parametrize(
    ("quoted", "outcome", "verdict"),
    [
        (TALL, built(block_y=65_536), "reproduced"),
        (TALL, built(block_x=65_536), "passed"),
        (TALL, built(block_x=None), "passed"),
        (TALL, built(block_y=None), "not-applicable"),
        (TALL, built(block_y=None, ends=True), "not-applicable"),
        (TALL, built(thread_x=2048), "passed"),
        (TALL, built(block_x=1, source=f"{SCRIPT}tvm.compile(other, 'cuda')\n"), "not-applicable"),
        (TALL, built(block_x=1, lack="no network"), "not-applicable"),
        (REFUSED, built(block_y=65_536), "reproduced"),
        (REFUSED, built(block_y=1), "not-applicable"),
        (TALL.replace("100800", "8"), built(block_y=65_536), "not-applicable"),
        ("CUDA: an illegal memory access was met", built(block_y=65_536), "not-applicable"),
        (
            "Failed to set the allowed dynamic shared memory size to 9",
            built(shared=10**6),
            "reproduced",
        ),
    ],
)
def test_reported_launch_is_judged_by_its_limit(quoted, outcome, verdict, tmp_path):
    signatures = signatures_of(f"```\ntvm.error.InternalError: {quoted}\n```", tmp_path)
    assert judge(outcome, signatures).verdict.value == verdict


def test_reported_launch_is_still_known_where_a_card_refuses_it(tmp_path):
    signatures = signatures_of(f"```\nInternalError: {TALL}\n```", tmp_path)
    said = TALL.replace("100800", "65536") + "\n// CUDA Source\n" + "int a = 1;\n" * 50
    on_a_card = Outcome(1, source=SCRIPT, raised=error(said, 3))
    assert judge(on_a_card, signatures).verdict.value == "reproduced"


@pytest.mark.parametrize(
    ("told", "verdict"),
    [
        ("`relax.build` crashes:", "passed"),
        ('File "/env/tvm/relax/vm_build.py", line 9, in build', "passed"),
        ("`relax.build` fails to notice, and then:", "not-applicable"),
        ("It crashes:", "not-applicable"),
        ("`relax.build` fails to notice, and it crashes at run time:", "not-applicable"),
        ("`relax.build` fails for one shape, and this one at run time:", "not-applicable"),
    ],
)
def test_a_build_shows_a_fix_only_of_a_bug_in_the_build(told, verdict, tmp_path):
    signatures = signatures_of(f"{told}\n\n```\nValueError: no extent for this loop\n```", tmp_path)
    assert judge(built(), signatures).verdict.value == verdict


UNDEFINED = 'tvm_kernels.cu(9): error: identifier "hsinh" is undefined\n  y = hsinh(x);'
THROWN = 'File "/env/tvm/contrib/nvcc.py", line 9, in compile_cuda\nRuntimeError: '


@pytest.mark.parametrize(
    "quoted",
    [
        f"{THROWN}#include <cuda_fp16.h>\nint a;\nCompilation error:\n/tmp/x/{UNDEFINED}",
        f"{THROWN}...\nCompilation error:\n/tmp/x/{UNDEFINED}",
        f"{THROWN}NVRTC compilation failed:\n{UNDEFINED}",
        f"RuntimeError: Compilation error:\n/tmp/x/{UNDEFINED}",
        f"Compilation error:\n/tmp/x/{UNDEFINED}",
        f"/tmp/x/{UNDEFINED}",
    ],
)
def test_reported_kernel_is_known_by_its_compilers_error(quoted, tmp_path):
    signatures = signatures_of(f"```\n{quoted}\n```", tmp_path)
    said = f"NVRTC compilation failed:\n{UNDEFINED}"
    refused = [error(x, 2, "RuntimeError") for x in (said, said.replace("hsinh", "hrint"))]
    outcomes = [*(replace(built(), raised=each) for each in refused), built()]
    verdicts = [judge(each, signatures).verdict.value for each in outcomes]
    assert verdicts == ["reproduced", "other-failure", "passed"]


@pytest.mark.parametrize(
    ("size", "shared", "verdict"),
    [(120_000, 120_000, "not-applicable"), (120_000, 40_000, "passed"), (10**6, 120_000, "passed")],
)
def test_shared_memory_that_a_smaller_card_refused_is_not_called_within(size, shared, verdict):
    said = f"Failed to set the allowed dynamic shared memory size to {size}"
    assert judge(built(shared=shared), [Signature(wording=said)]).verdict.value == verdict


@pytest.mark.parametrize(
    ("rest", "signature", "verdict"),
    [
        ("if tvm.cuda().exist: run(built)", Signature(message="illegal"), "not-applicable"),
        ("ok = dev.exist\nif ok: run(built)", Signature(message="illegal"), "not-applicable"),
        ("if dev.exist: run(built)", Signature(message="x", stage="compile"), "passed"),
        ("if dev.exist: tvm.build(n)", Signature(message="x", stage="compile"), "not-applicable"),
        ("if dev.exist: run(built)", Signature(wording=TALL), "passed"),
        ("if dev.exist: tvm.build(n)", Signature(wording=TALL), "not-applicable"),
        ("print(dev.exist)", Signature(message="illegal"), "passed"),
        ("if dev.exist: run(built)", None, "passed"),
    ],
)
def test_step_that_a_guard_left_out_shows_no_fix(rest, signature, verdict):
    outcome = built(ends=True, source=SCRIPT.replace("run(built, tvm.cuda())", rest))
    assert judge(outcome, [signature] if signature else []).verdict.value == verdict


def test_need_of_the_card_counts_if_it_is_caught_and_nothing_else_stood_in_the_way():
    seen = judge(replace(built(), raised=error("no extent for this loop", 2))).failure
    lack, other = Caught(built().raised, "handled"), Caught(error("a bad cast", 2), "handled")
    outcomes = [
        replace(built(ends=True), caught=(lack,)),
        replace(built(ends=True), caught=(lack, other)),
        replace(built(), caught=(other,)),
    ]
    passed = [judge(each, reference=seen).verdict.value == "passed" for each in outcomes]
    assert passed == [True, False, False]


def test_failure_that_was_seen_with_no_card_is_gone_once_the_card_is_needed():
    failed = replace(built(), raised=error("no extent for this loop", 2))
    seen = judge(failed).failure
    assert judge(built(), reference=seen).verdict.value == "passed"
    on_a_card = replace(seen, without_card=False)
    assert judge(built(), reference=on_a_card).verdict.value == "not-applicable"


@pytest.mark.parametrize("signatures", [(), (Signature(message="x", stage="compile"),)])
@pytest.mark.parametrize("ends", [True, False])
def test_with_no_compiler_nothing_passes(signatures, ends):
    judged = judge(built(ends=ends, lack="no network"), signatures)
    assert judged.verdict.value == "not-applicable" and "no network" in judged.reason
    assert NOT_RUN not in judged.warnings


@pytest.mark.parametrize(
    ("said", "headline"),
    [
        (
            "NVRTC compilation failed:\nk.cu(3): warning #1: unused\n"
            'k.cu(9): error: no "f"\n  y = f(x);\n  ^',
            'NVRTC compilation failed: no "f"',
        ),
        (
            'int y;\nCompilation error:\n/t/k.cu(9): error: no "f"\n  y = f(x);\n',
            'Compilation error: no "f"',
        ),
        (
            "NVRTC compilation failed:\n"
            "\0ptxas error   : Entry function 'k' uses too much shared data",
            "NVRTC compilation failed: Entry function 'k' uses too much shared data",
        ),
    ],
)
def test_compilers_first_error_is_the_headline_and_its_line_is_kept(said, headline):
    failure = describe(Outcome(1, raised=error(said, 2, "RuntimeError")))
    assert failure.message == f"RuntimeError: {headline}"
    assert failure.kernel_line == "y = f(x);" * ("k.cu" in said)


@pytest.mark.parametrize(
    ("source", "stack", "again"),
    [
        ("a = tvm.compile(m)\nrun(a)\nprint(a)", [2], False),
        ("a = tvm.compile(m)\nfor x in y:\n  run(a)", [3], False),
        ("a = tvm.compile(m)\nrun(a)\nrelax.build(n)", [2], True),
        ("for m in ms:\n  a = tvm.compile(m)\n  run(a)", [3], True),
        ("def f():\n  a = tvm.compile(m)\n  run(a)\nf()", [4, 3], False),
        ("def f():\n  a = tvm.compile(m)\n  run(a)\nf()\nf()", [4, 3], True),
        ("def f():\n  a = tvm.compile(m)\n  run(a)\n[f() for _ in 'ab']", [4, 3], True),
        ("def f():\n  return tvm.compile(m)\ndef g():\n  f()\nrun(f())\ng()", [5], True),
        ("def f():\n  a = tvm.compile(m)\n  run(a)\ncs = [f, f]\nfor c in cs: c()", [5, 3], True),
        ("def f():\n  a = tvm.compile(m)\n  run(a)\nprint(f() == f())", [4, 3], True),
        ("from tvm import build as b\nrun(tvm.compile(m))\nb(n)", [2], True),
        ("from mine import make\nrun(make())", [2], True),
    ],
)
def test_a_build_that_may_follow_is_seen(source, stack, again):
    frames = [
        StackFrame("script", name, line)
        for name, line in zip(("<module>", "f"), stack, strict=False)
    ]
    assert may_build_again(source, frames) == again


def test_build_in_a_child_process_does_not_pass():
    log = 'Warning: Unable to detect CUDA version, default to "-arch=sm_50" instead'
    judged = judge(Outcome(0, log, "import subprocess\nsubprocess.run(command)"))
    assert judged.verdict.value == "not-applicable"


@pytest.mark.parametrize("direction", ["fix", "regression"])
def test_search_takes_a_build_that_gets_past_the_bug_for_a_pass(direction):
    bug = failing(judge(replace(built(), raised=error("no extent for this loop", 2))).failure)
    stopped = judge(built())
    healthy = Observation(stopped.verdict, rule=stopped.rule)
    found = Simulated(range(20), lambda n: bug if (n < 7) == (direction == "fix") else healthy)
    result = found.search()
    assert (result.old.name, result.new.name) == ("6", "7")


def test_status_takes_it_for_one_too_and_says_that_no_kernel_ran():
    def run(version, outcome):
        judged, tvm = judge(outcome), Identity("release", version, version, version)
        made = Run(version, "", "r", "", tvm, "cpu", judged.verdict, "", judged.failure, 20)
        facts = {"cuda_arch": "sm_80", "cuda_compiler": "NVRTC 13.0"}
        return replace(made, rule=judged.rule, environment=facts)

    failed = run("0.25.0", replace(built(), raised=error("no extent for this loop", 2)))
    runs = [replace(failed, reproduced_runs=20), run("0.26.0", built())]
    assert standing_of(runs).status == "fixed" and "and not run." in standing_of(runs).reason
    assert standing_of(runs[1:]).status == "undecided"


def test_script_that_falls_back_on_the_cpu_does_not_show_a_fix():
    source = "target = 'cuda' if tvm.cuda().exist else 'llvm'\ntvm.compile(module, target)\n"
    fell_back = Outcome(0, source=source, kernels=Kernels())
    assert judge(fell_back, [Signature(message="no extent")]).rule == "needs-the-card"
    assert "built nothing for CUDA" in judge(fell_back).warnings[0]
    seen = judge(replace(fell_back, returncode=1, raised=error("no extent", 2))).failure
    assert judge(fell_back, [Signature(message="no extent")], reference=seen).verdict == "passed"


@pytest.mark.parametrize(
    ("guard", "needs_card"), [("if not tvm.cuda().exist:", True), ("if not path.is_file():", False)]
)
def test_only_a_guard_about_the_card_is_a_stop_for_it(guard, needs_card):
    source = f"import tvm\nbuilt = tvm.compile(module, 'cuda')\n{guard}\n    exit()\n"
    judged = judge(replace(built(ends=True, source=source), gave_up_at=3))
    assert (judged.verdict.value, judged.rule == "needs-the-card") == ("not-applicable", needs_card)

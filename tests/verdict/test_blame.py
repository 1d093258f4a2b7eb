"""Whose fault a failure is, by the words that each era, device and library has for it."""

import pytest

from tvmrepro.text import HIDDEN
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Outcome, Raised, StackFrame
from tvmrepro.verdict.patch_fit import with_unsuited_patch
from tvmrepro.verdict.signature import Signature

SCRIPT = StackFrame("script", "<module>", 1)


def raising(message, kind="RuntimeError", file="tvm/ir/transform.py", source="", subject=""):
    origin = "tvm" if file.startswith("tvm/") else "other"
    stack = (SCRIPT, StackFrame(origin, "run", 1, f"/site-packages/{file}")) if file else (SCRIPT,)
    return Outcome(1, source=source, raised=Raised(kind, (kind,), message, stack, subject))


def blamed(outcome):
    judgement = judge(outcome)
    return judgement.verdict.value, judgement.rule.rpartition("/")[2]


LACKS = {
    "missing-device": [
        "target.build.cuda is not enabled",
        "No OpenCL platform matched given existing options",
        "NVSHMEM is not enabled",
        "runtime.module.loadbinary_cuda is not enabled",
        "CUDA driver version is insufficient for CUDA runtime version",
        "CUDA: no CUDA-capable device is detected",
        "ROCM HIP Error: hipErrorNoDevice",
        "cuInit failed with error: CUDA_ERROR_STUB_LIBRARY",
        "Cannot read cuda version file",
        "Failure finding libnvrtc.so",
        "[Errno 2] No such file or directory: 'nvcc'",
        "OpenCL Error, code=-1: CL_DEVICE_NOT_FOUND",
        "Found no NVIDIA driver on your system",
        "Torch not compiled with CUDA enabled",
        "Please compile with USE_RPC=1",
    ],
    "missing-server": ["Failed to connect to server ('127.0.0.1', 9190)"],
    "unregistered-name": [
        "Cannot find global function relay.backend.CreateRuntime",
        "Invalid config option 'tir.is_entry'",
        "Target kind vulkan2 is not defined",
        "Operator relax.nn.rms is not registered",
        "Unknown pre-built pipeline default_build",
        "unknown dtype float4_e2m1fn",
        "Legacy json graph format is not supported",
    ],
}


@pytest.mark.parametrize(("rule", "message"), [(r, m) for r in LACKS for m in LACKS[r]])
def test_what_this_tvm_or_machine_lacks_is_not_the_bug(rule, message):
    assert blamed(raising(message)) == ("not-applicable", rule)


def test_call_or_tvmscript_name_of_another_release_is_not_the_bug():
    call = raising("build() takes 1 positional argument", "TypeError", "", subject="tvm.relax")
    assert blamed(call) == ("not-applicable", "other-arguments")
    gone = ("module 'tvm.script' has no attribute 'block'", "AttributeError", "tvm/script/a.py")
    assert blamed(raising(*gone, "T.block()")) == ("not-applicable", "removed-from-tvmscript")
    assert blamed(raising(*gone, "parse(text)")) == ("reproduced", "raised-in-tvm")


@pytest.mark.parametrize(
    ("source", "message", "rule"),
    [
        ("assert not np.allclose(a, b)", "", "asserts-the-bug"),
        ("assert recent", "This needs TVM 0.30", "version-guard"),
    ],
)
def test_assertion_that_is_no_check_of_a_result(source, message, rule):
    assert blamed(raising(message, "AssertionError", "", source)) == ("other-failure", rule)


def test_only_torch_s_testing_assertions_are_about_a_result():
    exporting, comparing = (
        raising("no", "AssertionError", f"torch/{folder}/a.py") for folder in ("export", "testing")
    )
    assert blamed(exporting) == ("other-failure", "own-mistake")
    assert blamed(comparing) == ("reproduced", "failed-check")


def test_importer_makes_main_and_tvm_lists_what_else_there_is():
    def asking(name):
        message = f'Cannot find global var "{name}", candidates are: ["encode"]'
        return judge(raising(message, source=f"from_onnx(model)['{name}']"))

    assert asking("main").verdict.value == "reproduced"
    assert "its module has encode" in asking("mian").reason


@pytest.mark.parametrize(
    ("kind", "message", "clean"),
    [
        ("InternalError", "Check failed: (false) is false: Axes must be constant", True),
        ("TypeError", "'NoneType' object is not iterable", False),
    ],
)
def test_refusal_is_clean_if_it_explains_itself(kind, message, clean):
    assert bool(judge(raising(message, kind, "tvm/relax/op/a.py")).warnings) == clean


def test_model_that_tvm_refuses_may_only_need_a_feature():
    refused = raising("Only constant pads are supported")
    judgement = judge(Outcome(1, raised=refused.raised, model_replies=({"stage": "import"},)))
    assert "missing feature" in judgement.warnings[0]


def test_last_words_of_native_code_name_the_failure():
    log = "compiling\nLLVM ERROR: Cannot select: v4f16\n"
    assert blamed(Outcome(1, log)) == ("reproduced", "fatal-message")
    assert judge(Outcome(-6, log)).failure.message == "SIGABRT: LLVM ERROR: Cannot select: v4f16"


def test_call_machinery_is_no_frame_and_places_are_no_part_of_a_message():
    trace = "  1: tvm::Plan(int)\n  0: tvm::runtime::detail::LogFatal::Entry::Finalize()\n"
    outcome = raising(f"{trace}[10:00:01] bad token at line 7")
    judgement = judge(outcome, [Signature(message="[23:59:59] bad token at line 3")])
    assert (judgement.verdict.value, judgement.failure.frames) == ("reproduced", ("tvm::Plan",))


def test_secret_that_a_record_hid_may_be_anything_in_a_later_run():
    stored = Failure("exception", f"RuntimeError: no key {HIDDEN} here", exception="RuntimeError")
    assert judge(raising("no key abc here"), reference=stored).rule == "failed/as-before"


def test_name_that_only_a_patch_brings_in_is_the_patch_s_fault():
    judgement = judge(raising("module 'tvm' has no attribute 'tirx'", "AttributeError"))
    verdicts = [
        with_unsuited_patch(judgement, [diff], looked_for=False).verdict.value
        for diff in ("+    return tvm.tirx.const(1)", "+    return 1")
    ]
    assert verdicts == ["not-applicable", "reproduced"]


@pytest.mark.parametrize(
    ("outcome", "rule"),
    [
        (Outcome(0), "ran-to-its-end"),
        (Outcome(-9, stopped=("wrote 9 GB", "sandbox-disk")), "sandbox-limit"),
        (Outcome(1, unavailable="No GPU."), "unavailable"),
        (Outcome(1, "No space left on device"), "disk-full"),
        (Outcome(-9), "killed-from-outside"),
        (Outcome(1, phase="setup"), "set-up-failed"),
        (Outcome(-9, limit="timeout"), "failed/tvms-fault/timeout"),
        (Outcome(3), "failed/not-tvms-fault/gave-up"),
    ],
)
def test_verdict_names_its_rule(outcome, rule):
    assert judge(outcome).rule == rule

"""Whose fault a failure is: TVM's, the script's, the machine's, or nobody's."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import takewhile

from tvmrepro.verdict.failure import CONNECTION_LOST, last_words
from tvmrepro.verdict.model import Failure, Outcome, Raised, Verdict


@dataclass(frozen=True)
class Blame:
    verdict: Verdict
    reason: str = ""
    may_be_the_bug: bool = False
    """Whether a signature that spells the message out overrules it."""


TVMS_FAULT = Blame(Verdict.REPRODUCED)
_OWN_MISTAKE = Blame(Verdict.OTHER_FAILURE, "The script failed by itself, outside TVM")
_PORT_HINT = "try another release with --tvm, or update the script"

_MISSING_DEVICE = re.compile(
    r"Device API \w+ is not enabled|target\.build\.\w+ is not enabled|No OpenCL (device|platform)"
    r"|\w+ (runtime|codegen) is not (linked into this build|enabled)|NVSHMEM is not enabled"
    r"|(load_from_bytes|loadbinary_|loadfile_)\S+ is not enabled"
    r"|CUDA driver version is insufficient|no (CUDA|ROCm)-capable device|hipErrorNoDevice"
    r"|CUDA_ERROR_(NO_DEVICE|NOT_INITIALIZED|STUB_LIBRARY|SYSTEM_DRIVER_MISMATCH)"
    r"|(?i:Cannot find (cuda|rocm) (path|headers)|cannot find ld\.lld|cannot find libdevice)"
    r"|`?cuda-(bindings|python)`? package is not available|Cannot read cuda version"
    r"|lib(cuda|cudart|nvrtc|nvidia-ml|amdhip64|hiprtc|vulkan|OpenCL)[\w.-]*: cannot open shared"
    r"|Failure finding \S*libnvrtc\S*|No such file or directory: '(nvcc|hipcc|xcrun|ptxas)'"
    r"|VK_ERROR_INCOMPATIBLE_DRIVER|CL_PLATFORM_NOT_FOUND_KHR|CL_DEVICE_NOT_FOUND"
    r"|Found no NVIDIA driver|Torch not compiled with CUDA|No CUDA GPUs are available"
    r"|Please compile with USE_\w+|[Tt]arget \S+ is not enabled"
)
_NEEDS_DEVICE = re.compile(r"\.exist\b|\benabled\(|\bis_available\(|device_count\(")
_VERSION = r"__version__|\bversion_info\b|\bversion\(|libinfo\(|\bhasattr\((?:tvm|relax|tir)"
_WANTS_VERSION = re.compile(r"(?i)\b(?:needs?|requires?|only|written for)\b.{0,30}\btvm\W{0,5}\d")
_NO_FUNCTION = re.compile(
    r"""(?:Module has no function|Cannot find global var|Unknown function:?) ['"`]?(\w+)"""
)
_DEFINITION = re.compile(
    r"""@[\w.]*(?:function|prim_func)\b.*\n(?:\s*@.*\n)*\s*def (\w+)"""
    r"""|(?:\.function\(|global_symbol["']?\s*[:,=]|IRModule\(\{|\bname=)\s*["'](\w+)"""
)
_MAKES_MAIN = re.compile(r"\bfrom_(?:onnx|exported_program|fx|expr|tflite)\b|create_prim_func")
_OTHER_LIBRARY = re.compile(r"-packages/(onnxruntime|onnx|torch|numpy|scipy|tensorflow)/")
_TRANSFORMS = re.compile(r"/(?:transform|vm_build|build_module|build|pipeline)\.py$|/frontend/")
_MISSING_API = re.compile(
    r"Cannot find global function \S+|Invalid config option \S+|Unknown device: \S+"
    r"|CLI target string form.*no longer supported|Target kind \S+ is not defined"
    r"|Operator \S+ is not registered|Unknown pre-built pipeline \S+"
    r"|unknown dtype \S+|\S+ is only available on a Var with BufferType"
    r"|Unexpected type for TIR Arg: \S*String"  # An annotation that could not be evaluated.
    r"|Legacy json graph format|Invalid JSON Object Graph|Cannot find type `\S+`"
)
_SAVED_IR = re.compile(r"""tvm_version\\?["']\s*:""")
_OTHER_FIELDS = re.compile(r"Required field `\w+` not set in type `\S+`")
_QUOTED_LINE = re.compile(r"(?m)^ *\d+ \| +(\S.*)")
_BUILDS_IR = re.compile(r"/script/|/(?:expr|op|stmt|type|struct_info)\.py$")
_NO_SERVER = re.compile(r"Connect to \S+ failed|Failed to connect to server \(.*?\)")
UNSENT_ERROR = "`ffi.Error` does not support ToJSONGraph"
"""All that is left of a native error that a pool's worker tried to pickle."""
_MISSING_FILE = re.compile(r"^cannot find file ", re.IGNORECASE)
_CHANGED_CALL = re.compile(
    r"([\w.]+)\(\) (?:got an unexpected keyword|got multiple values|takes .* positional"
    r"|missing \d+ required)"
)


def fault_of(outcome: Outcome, failure: Failure) -> Blame:
    raised = outcome.raised
    if failure.kind == "signal":
        return _crash(outcome, failure)
    if failure.kind == "wrong-result":
        return _guard(outcome, failure) or TVMS_FAULT
    if failure.kind != "exception":
        return TVMS_FAULT
    if raised is None:
        gave_up = Blame(Verdict.OTHER_FAILURE, "The script gave up")
        return TVMS_FAULT if last_words(outcome.log) else gave_up
    if outcome.device.get("rpc") and CONNECTION_LOST.search(raised.message):
        return Blame(
            Verdict.OTHER_FAILURE,
            "The RPC server hung up without a cause (see its own output)",
            may_be_the_bug=True,
        )
    if "BrokenProcessPool" in raised.bases and UNSENT_ERROR in outcome.log:
        return TVMS_FAULT
    return _misspelt(raised, failure, outcome.source) or _blame(raised, outcome.source)


def refusal_warning(raised: Raised | None) -> tuple[str, ...]:
    """TVM checks a program as it is put together, and an error there is often deserved."""
    if raised is None or any(_TRANSFORMS.search(frame.file) for frame in raised.stack):
        return ()
    while "DiagnosticError" in raised.bases and raised.cause is not None:
        raised = raised.cause
    meant = {"ValueError", "TypeError", "DiagnosticError", "ScheduleError"} & set(raised.bases)
    explained = re.search(r"\(false\) is false: \w|loc=param\[", raised.message)
    slip = re.search(r"Check failed|NoneType|object (?:is not|of type)|unpack", raised.message)
    if not (explained or (meant and not slip)):
        return ()
    return (
        "TVM refused this program cleanly, with an error that explains itself. "
        "Make sure that the program is valid before you call that a bug.",
    )


def _crash(outcome: Outcome, failure: Failure) -> Blame:
    if any("/_pytest/" in f.file and f.function == "repr_args" for f in outcome.fault_stack):
        # An object whose constructor raised has no handle, and printing it crashes.
        reason = "A test failed, and pytest crashed in printing why"
        return Blame(Verdict.OTHER_FAILURE, reason)
    files = [frame.file for frame in outcome.fault_stack]
    library = _OTHER_LIBRARY.search(files[-1]) if files else None
    if library is None or failure.frames or any("/tvm/" in file for file in files):
        return TVMS_FAULT
    # NumPy is where a bad pointer of TVM's is first read.
    if library[1] == "numpy":
        return TVMS_FAULT
    return Blame(Verdict.OTHER_FAILURE, f"The crash was in {library[1]}, not in TVM")


def _guard(outcome: Outcome, failure: Failure) -> Blame | None:
    """An assertion about the script's surroundings or TVM's spelling, and not about a result."""
    if "Regex pattern did not match" in failure.message:
        reason = "TVM raised the error that the test awaits, in other words"
        return Blame(Verdict.OTHER_FAILURE, reason, may_be_the_bug=True)
    if "'root_index'" in failure.message and _SAVED_IR.search(outcome.source):
        reason = "The script expects saved IR with the field names of another version"
        return Blame(Verdict.OTHER_FAILURE, reason, may_be_the_bug=True)
    if not failure.statement.startswith(("assert ", "assert(", "raise ")):
        return None
    condition = re.sub(r""", *f?["'].*""", "", failure.statement)
    if _NEEDS_DEVICE.search(condition):
        return _lacks(f"This TVM or machine lacks a device ({condition})", "use one that has it")
    held = re.findall(rf"(?m)^[ \t]*([\w, ]+?) *=[^=\n].*(?:{_VERSION})", outcome.source)
    names = {name for targets in held for name in re.findall(r"\w+", targets)}
    on_version = re.search(_VERSION, condition) or names & set(re.findall(r"\w+", condition))
    if on_version or _WANTS_VERSION.search(failure.message):
        return Blame(Verdict.OTHER_FAILURE, "The script wants another version, and stopped itself")
    if re.match(r"assert not [\w.]*(?:allclose|array_equal|isclose)\(", condition):
        reason = "The script asserts that two results differ, and they do not"
        return Blame(Verdict.OTHER_FAILURE, reason)
    return None


def _misspelt(raised: Raised, failure: Failure, source: str) -> Blame | None:
    """A function that the script asks for by a name that it never gave to one."""
    found = _NO_FUNCTION.search(raised.message)
    if found is None or not re.search(rf"\b{found[1]}\b", failure.statement):
        return None
    names = {first or second for first, second in _DEFINITION.findall(source)}
    names |= {"main"} if _MAKES_MAIN.search(source) else set()
    listed = raised.message.partition("candidates are:")[2]
    if found[1] in names:
        return None
    existing = ", ".join(sorted(set(re.findall(r"\w+", listed)) or names)[:12])
    reason = f"The script asks for a function {found[1]}, and its module has {existing or 'none'}"
    return Blame(Verdict.OTHER_FAILURE, reason, may_be_the_bug=True)


def _unported(raised: Raised, source: str) -> bool:
    """Whether a name that the script spells out reached TVM's code, which no longer has it."""
    keyword = re.search(r"got an unexpected keyword argument '(\w+)'", raised.message)
    if keyword:
        return re.search(rf"[(,]\s*{keyword[1]}\s*=", source) is not None
    name = re.match(r"module 'tvm[\w.]*' has no attribute '(\w+)'", raised.message)
    evaluated = any("/script/" in frame.file for frame in raised.stack[-1:])
    return name is not None and evaluated and re.search(rf"\.{name[1]}\b", source) is not None


def _blame(raised: Raised, source: str) -> Blame:
    if raised.wraps and raised.cause is not None:
        return _blame(raised.cause, source)
    # TVMScript evaluates the script's expressions, and wraps what they raise.
    in_parser = "DiagnosticError" in raised.bases
    # What TVM printed and then cannot parse is TVM's own doing.
    quoted = _QUOTED_LINE.search(raised.message) if in_parser else None
    as_written = not in_parser or (quoted is not None and quoted[1].strip() in source)
    while "DiagnosticError" in raised.bases and raised.cause is not None:
        raised = raised.cause
    origins = [frame.origin for frame in raised.stack if frame.origin != "other"]
    by_script = not origins or origins[-1] == "script" or _is_lookup_hook(raised)
    if in_parser and raised.stack and raised.stack[-1].function == "_eval_expr":
        by_script = True
    headline = raised.message.strip().partition("\n")[0][:300]

    if found := _MISSING_DEVICE.search(raised.message):
        return _lacks(f"This TVM or machine lacks a device ({found[0]})", "use one that has it")
    if found := _NO_SERVER.search(raised.message):
        return _lacks(f"The script's RPC server is not there ({found[0]})", "start it")
    if UNSENT_ERROR in raised.message:
        return TVMS_FAULT
    if found := _MISSING_API.search(raised.message):
        return _changed(f"This TVM lacks an API ({found[0]})")
    if (found := _OTHER_FIELDS.search(raised.message)) and _SAVED_IR.search(source):
        return _changed(f"This TVM cannot load IR that another version saved ({found[0]})")
    if {"_linux_compile", "_execute_child"} <= {frame.function for frame in raised.stack}:
        return _lacks("TVM cannot start a C++ compiler to link a library", "install one")
    if "ImportError" in raised.bases:
        if not _in_tvm(raised.subject):
            return _lacks(
                f"A package is missing ({headline})", "add it to the script's dependencies"
            )
        return _changed(f"This TVM lacks an API ({headline})") if by_script else TVMS_FAULT
    if "Skipped" in raised.bases or "SkipTest" in raised.bases:
        return _lacks(f"The script skipped itself ({headline})", "give it what it asks for")
    if "FileNotFoundError" in raised.bases or _MISSING_FILE.search(raised.message):
        return _OWN_MISTAKE
    if "Undefined variable: " in raised.message and in_parser:
        return _OWN_MISTAKE
    if as_written and _arguments_refused(raised):
        return _changed(f"This TVM takes other arguments ({headline})")
    if not by_script and _unported(raised, source):
        return _changed(f"This TVM lacks an API ({headline})")
    if not by_script:
        return TVMS_FAULT
    if "AttributeError" in raised.bases and _is_library(raised):
        if _in_tvm(raised.subject):
            return _changed(f"This TVM lacks an API ({headline})")
        return _lacks(f"A package lacks an API ({headline})", _PORT_HINT)
    if "TypeError" in raised.bases and _calls_tvm_wrongly(raised):
        return _changed(f"This TVM takes other arguments ({headline})")
    return _OWN_MISTAKE


def _lacks(what: str, step: str) -> Blame:
    return Blame(Verdict.NOT_APPLICABLE, f"{what}; {step}.")


def _changed(what: str) -> Blame:
    return Blame(Verdict.NOT_APPLICABLE, f"{what}; {_PORT_HINT}.", may_be_the_bug=True)


def _in_tvm(module: str) -> bool:
    return module.partition(".")[0] in ("tvm", "tvm_ffi", "topi")


def _is_library(raised: Raised) -> bool:
    numpy_name = raised.subject.startswith("numpy") and raised.message.startswith(("module ", "`"))
    return _in_tvm(raised.subject) or numpy_name


def _is_lookup_hook(raised: Raised) -> bool:
    """Whether TVM only ran to tell the script that a name does not exist."""
    for frame in reversed(raised.stack):
        if frame.origin == "script":
            return True
        hook = frame.function in ("__getattr__", "find_spec", "exec_module", "create_module")
        if frame.origin == "tvm" and not hook:
            return False
        if frame.origin == "native" and "AttributeError" not in raised.bases:
            return False
    return False


def _arguments_refused(raised: Raised) -> bool:
    """Whether something that the script called directly was given arguments of another era."""
    if any("tvm::" in frame.function for frame in raised.stack):
        return False
    in_tvm = [frame for frame in raised.stack if frame.origin == "tvm"]
    # TVMScript's evaluator makes the script's calls for it.
    called = list(takewhile(lambda frame: frame.function != "_eval_expr", reversed(in_tvm)))
    if raised.message.startswith(("Mismatched type on argument", "Mismatched number of arg")):
        # These functions only hand their arguments on to a node's constructor.
        builds_ir = all(_BUILDS_IR.search(frame.file) for frame in called)
        parses = any("/parser/" in frame.file for frame in called)
        return len(called) == 1 or (bool(called) and builds_ir and not parses)
    if "TypeError" not in raised.bases or len(in_tvm) != 1:
        return False
    return in_tvm[0].function == "__init__" or "() got unexpected arg" in raised.message


def _calls_tvm_wrongly(raised: Raised) -> bool:
    return _CHANGED_CALL.search(raised.message) is not None and _in_tvm(raised.subject)

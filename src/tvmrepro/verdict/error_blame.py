"""Whose fault an exception is, from its class, its message and its stack."""

from __future__ import annotations

import re
from itertools import takewhile
from typing import NamedTuple

from tvmrepro.verdict.model import Blame, Raised, Verdict
from tvmrepro.verdict.rules import decide

UNSENT_ERROR = "`ffi.Error` does not support ToJSONGraph"
"""All that is left of a native error that a pool's worker tried to pickle."""
SAVED_IR = re.compile(r"""tvm_version\\?["']\s*:""")

_OWN_MISTAKE = Blame(Verdict.OTHER_FAILURE, "The script failed by itself, outside TVM")
_PORT_HINT = "try another release with --tvm, or update the script"
_MISSING_DEVICE = re.compile(
    r"Device API \w+ is not enabled|target\.build\.\w+ is not enabled|No OpenCL (device|platform)"
    r"|\w+ (runtime|codegen) is not (linked into this build|enabled)|NVSHMEM is not enabled"
    r"|(load_from_bytes|loadbinary_|loadfile_)\S+ is not enabled"
    r"|created using \{?(cuda|rocm|opencl|vulkan|metal)\}? but a loader of that name is not"
    r"|No CUDA architecture was specified or GPU detected"
    r"|CUDA driver version is insufficient|no (CUDA|ROCm)-capable device|hipErrorNoDevice"
    r"|CUDA_ERROR_(NO_DEVICE|NOT_INITIALIZED|STUB_LIBRARY|SYSTEM_DRIVER_MISMATCH)"
    r"|(?i:Cannot find (cuda|rocm) (path|headers)|cannot find ld\.lld|cannot find libdevice)"
    r"|`?cuda-(bindings|python)`? package is not available|Cannot read cuda version"
    r"|lib(cuda|cudart|nvrtc|nvidia-ml|amdhip64|hiprtc|vulkan|OpenCL)[\w.-]*: cannot open shared"
    r"|Failure finding \S*libnvrtc\S*|No such file or directory: '(nvcc|hipcc|xcrun|ptxas)'"
    r"|VK_ERROR_INCOMPATIBLE_DRIVER|CL_PLATFORM_NOT_FOUND_KHR|CL_DEVICE_NOT_FOUND"
    r"|Found no NVIDIA driver|Torch not compiled with CUDA|No CUDA GPUs are available"
    r"|Cannot detect device `\S+`|Please compile with USE_\w+|[Tt]arget \S+ is not enabled"
)
_MISSING_API = re.compile(
    r"Cannot find global function \S+|Invalid config option \S+|Unknown device: \S+"
    r"|CLI target string form.*no longer supported|Target kind \S+ is not defined"
    r"|Operator \S+ is not registered|Unknown pre-built pipeline \S+"
    r"|unknown dtype \S+|\S+ is only available on a Var with BufferType"
    r"|Unexpected type for TIR Arg: \S*String"  # An annotation that could not be evaluated.
    r"|Legacy json graph format|Invalid JSON Object Graph|Cannot find type `\S+`"
)
_OTHER_FIELDS = re.compile(r"Required field `\w+` not set in type `\S+`")
_QUOTED_LINE = re.compile(r"(?m)^ *\d+ \| +(\S.*)")
_BUILDS_IR = re.compile(r"/script/|/(?:expr|op|stmt|type|struct_info)\.py$")
_NO_SERVER = re.compile(r"Connect to \S+ failed|Failed to connect to server \(.*?\)")
_CHANGED_CALL = re.compile(
    r"[\w.]\(\) (?:got an unexpected keyword|got multiple values|takes .* positional"
    r"|missing \d+ required)"
)


class _Error(NamedTuple):
    """The error beneath the script's own words and TVMScript's."""

    raised: Raised
    source: str
    in_parser: bool
    as_written: bool
    """False for text that TVM printed and then cannot parse, which is its own doing."""
    by_script: bool

    @property
    def headline(self) -> str:
        return self.raised.message.strip().partition("\n")[0][:300]

    def is_a(self, *classes: str) -> bool:
        return any(name in self.raised.bases for name in classes)


def blame_error(raised: Raised, source: str) -> Blame:
    while raised.wraps and raised.cause is not None:
        raised = raised.cause
    in_parser = "DiagnosticError" in raised.bases
    quoted = _QUOTED_LINE.search(raised.message) if in_parser else None
    as_written = not in_parser or (quoted is not None and quoted[1].strip() in source)
    raised = beneath_parser(raised)
    origins = [frame.origin for frame in raised.stack if frame.origin != "other"]
    evaluated = in_parser and any(frame.function == "_eval_expr" for frame in raised.stack[-1:])
    by_script = not origins or origins[-1] == "script" or evaluated or _is_lookup_hook(raised)
    return decide(_RULES, _Error(raised, source, in_parser, as_written, by_script))


def beneath_parser(raised: Raised) -> Raised:
    """TVMScript evaluates the script's expressions, and wraps what they raise."""
    while "DiagnosticError" in raised.bases and raised.cause is not None:
        raised = raised.cause
    return raised


def lacks_device(sign: str) -> Blame:
    return _lacks(f"This TVM or machine lacks a device ({sign})", "use one that has it")


def lacks_a_device(raised: Raised) -> bool:
    return any(_MISSING_DEVICE.search(each.message) for each in raised.chain())


def _missing_device(error: _Error) -> Blame | None:
    found = _MISSING_DEVICE.search(error.raised.message)
    return lacks_device(found[0]) if found else None


def _missing_server(error: _Error) -> Blame | None:
    found = _NO_SERVER.search(error.raised.message)
    return found and _lacks(f"The script's RPC server is not there ({found[0]})", "start it")


def _unsent_native_error(error: _Error) -> Blame | None:
    return Blame(Verdict.REPRODUCED) if UNSENT_ERROR in error.raised.message else None


def _unregistered_name(error: _Error) -> Blame | None:
    found = _MISSING_API.search(error.raised.message)
    return found and _changed(f"This TVM lacks an API ({found[0]})")


def _ir_of_another_version(error: _Error) -> Blame | None:
    found = _OTHER_FIELDS.search(error.raised.message)
    if not (found and SAVED_IR.search(error.source)):
        return None
    return _changed(f"This TVM cannot load IR that another version saved ({found[0]})")


def _missing_linker(error: _Error) -> Blame | None:
    if not {"_linux_compile", "_execute_child"} <= {each.function for each in error.raised.stack}:
        return None
    return _lacks("TVM cannot start a C++ compiler to link a library", "install one")


def _failed_import(error: _Error) -> Blame | None:
    if not error.is_a("ImportError"):
        return None
    if not _in_tvm(error.raised.subject):
        step = "add it to the script's dependencies"
        return _lacks(f"A package is missing ({error.headline})", step)
    return _lacks_api(error) if error.by_script else Blame(Verdict.REPRODUCED)


def _skipped_itself(error: _Error) -> Blame | None:
    if not error.is_a("Skipped", "SkipTest"):
        return None
    return _lacks(f"The script skipped itself ({error.headline})", "give it what it asks for")


def _missing_file(error: _Error) -> Blame | None:
    said = error.raised.message.lower().startswith("cannot find file ")
    return _OWN_MISTAKE if said or error.is_a("FileNotFoundError") else None


def _undefined_in_tvmscript(error: _Error) -> Blame | None:
    undefined = error.in_parser and "Undefined variable: " in error.raised.message
    return _OWN_MISTAKE if undefined else None


def _other_arguments(error: _Error) -> Blame | None:
    raised = error.raised
    miscalled = error.by_script and error.is_a("TypeError") and _in_tvm(raised.subject)
    if (error.as_written and _arguments_refused(raised)) or (
        miscalled and _CHANGED_CALL.search(raised.message)
    ):
        return _changed(f"This TVM takes other arguments ({error.headline})")
    return None


def _removed_keyword(error: _Error) -> Blame | None:
    """One that the script spells out reached TVM's code, which no longer has it."""
    found = re.search(r"got an unexpected keyword argument '(\w+)'", error.raised.message)
    given = found and re.search(rf"[(,]\s*{found[1]}\s*=", error.source)
    return _lacks_api(error) if given and not error.by_script else None


def _removed_from_tvmscript(error: _Error) -> Blame | None:
    found = re.match(r"module 'tvm[\w.]*' has no attribute '(\w+)'", error.raised.message)
    evaluated = any("/script/" in frame.file for frame in error.raised.stack[-1:])
    spelt = found and evaluated and re.search(rf"\.{found[1]}\b", error.source)
    return _lacks_api(error) if spelt else None


def _raised_in_tvm(error: _Error) -> Blame | None:
    return None if error.by_script else Blame(Verdict.REPRODUCED)


def _missing_attribute(error: _Error) -> Blame | None:
    raised = error.raised
    if not error.is_a("AttributeError"):
        return None
    if _in_tvm(raised.subject):
        return _lacks_api(error)
    if raised.subject.startswith("numpy") and raised.message.startswith(("module ", "`")):
        return _lacks(f"A package lacks an API ({error.headline})", _PORT_HINT)
    return None


def _own_mistake(error: _Error) -> Blame:
    return _OWN_MISTAKE


_RULES = (
    _missing_device,
    _missing_server,
    _unsent_native_error,
    _unregistered_name,
    _ir_of_another_version,
    _missing_linker,
    _failed_import,
    _skipped_itself,
    _missing_file,
    _undefined_in_tvmscript,
    _other_arguments,
    _removed_keyword,
    _removed_from_tvmscript,
    _raised_in_tvm,
    _missing_attribute,
    _own_mistake,
)


def _lacks(what: str, step: str) -> Blame:
    return Blame(Verdict.NOT_APPLICABLE, f"{what}; {step}.")


def _changed(what: str) -> Blame:
    return Blame(Verdict.NOT_APPLICABLE, f"{what}; {_PORT_HINT}.", may_be_the_bug=True)


def _lacks_api(error: _Error) -> Blame:
    return _changed(f"This TVM lacks an API ({error.headline})")


def _in_tvm(module: str) -> bool:
    return module.partition(".")[0] in ("tvm", "tvm_ffi", "topi")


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

"""Whose fault an uncaught exception is: TVM's, the script's, the machine's, or nobody's."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tvmrepro.verdict.model import Raised, Verdict


@dataclass(frozen=True)
class Blame:
    verdict: Verdict
    reason: str = ""


TVMS_FAULT = Blame(Verdict.REPRODUCED)
_OWN_MISTAKE = Blame(Verdict.OTHER_FAILURE, "The script failed by itself, outside TVM")
_PORT_HINT = "try another release with --tvm, or update the script"

_MISSING_DEVICE = re.compile(
    r"Device API \w+ is not enabled|target\.build\.\w+ is not enabled|No OpenCL (device|platform)"
    r"|CUDA driver version is insufficient|no CUDA-capable device|CUDA_ERROR_NO_DEVICE"
    r"|Cannot find cuda path|Please compile with USE_\w+|[Tt]arget \S+ is not enabled"
)
_MISSING_API = re.compile(
    r"Cannot find global function \S+|Invalid config option \S+|Unknown device: \S+"
    r"|CLI target string form.*no longer supported|Target kind \S+ is not defined"
    r"|Operator \S+ is not registered|Unknown pre-built pipeline \S+"
    r"|unknown dtype \S+|\S+ is only available on a Var with BufferType"
    r"|Legacy json graph format|Invalid JSON Object Graph|Cannot find type `\S+`"
)
_NO_SERVER = re.compile(r"Connect to \S+ failed|Failed to connect to server \(.*?\)")
UNSENT_ERROR = "`ffi.Error` does not support ToJSONGraph"
"""All that is left of a native error that a pool's worker tried to pickle."""
_MISSING_FILE = re.compile(r"^cannot find file ", re.IGNORECASE)
_CHANGED_CALL = re.compile(
    r"([\w.]+)\(\) (?:got an unexpected keyword|got multiple values|takes .* positional"
    r"|missing \d+ required)"
)


def blame(raised: Raised) -> Blame:
    if raised.wraps and raised.cause is not None:
        return blame(raised.cause)
    # TVMScript evaluates the script's expressions, and wraps what they raise.
    in_parser = "DiagnosticError" in raised.bases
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
        return _lacks(f"This TVM lacks an API ({found[0]})", _PORT_HINT)
    if {"_linux_compile", "_execute_child"} <= {frame.function for frame in raised.stack}:
        return _lacks("TVM cannot start a C++ compiler to link a library", "install one")
    if "ImportError" in raised.bases:
        if not _in_tvm(raised.subject):
            return _lacks(
                f"A package is missing ({headline})", "add it to the script's dependencies"
            )
        return (
            _lacks(f"This TVM lacks an API ({headline})", _PORT_HINT) if by_script else TVMS_FAULT
        )
    if "Skipped" in raised.bases or "SkipTest" in raised.bases:
        return _lacks(f"The script skipped itself ({headline})", "give it what it asks for")
    if "FileNotFoundError" in raised.bases or _MISSING_FILE.search(raised.message):
        return _OWN_MISTAKE
    if "Undefined variable: " in raised.message and in_parser:
        return _OWN_MISTAKE
    if _constructor_refused(raised):
        return _lacks(f"This TVM takes other arguments ({headline})", _PORT_HINT)
    if not by_script:
        return TVMS_FAULT
    if "AttributeError" in raised.bases and _is_library(raised):
        owner = "This TVM" if _in_tvm(raised.subject) else "A package"
        return _lacks(f"{owner} lacks an API ({headline})", _PORT_HINT)
    if "TypeError" in raised.bases and _calls_tvm_wrongly(raised):
        return _lacks(f"This TVM takes other arguments ({headline})", _PORT_HINT)
    return _OWN_MISTAKE


def _lacks(what: str, step: str) -> Blame:
    return Blame(Verdict.NOT_APPLICABLE, f"{what}; {step}.")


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


def _constructor_refused(raised: Raised) -> bool:
    """Whether a node that the script built directly was given arguments of another era."""
    in_tvm = [frame.function for frame in raised.stack if frame.origin == "tvm"]
    deeper = any("tvm::" in frame.function for frame in raised.stack)
    refused = raised.message.startswith(("Mismatched type on argument", "Mismatched number of arg"))
    return refused and in_tvm == ["__init__"] and not deeper


def _calls_tvm_wrongly(raised: Raised) -> bool:
    return _CHANGED_CALL.search(raised.message) is not None and _in_tvm(raised.subject)

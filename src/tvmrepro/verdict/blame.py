"""Whose fault a failure is: TVM's, the script's, the machine's, or nobody's."""

from __future__ import annotations

import re
from typing import NamedTuple

from tvmrepro.verdict.error_blame import (
    SAVED_IR,
    UNSENT_ERROR,
    beneath_parser,
    blame_error,
    lacks_device,
)
from tvmrepro.verdict.failure import CONNECTION_LOST, last_words
from tvmrepro.verdict.model import Blame, Failure, Outcome, Raised, Verdict
from tvmrepro.verdict.rules import decide, first

AWAITS_THE_BUG = re.compile(r"assert not [\w.]*(?:allclose|array_equal|isclose)\(")

_TVMS_FAULT = Blame(Verdict.REPRODUCED)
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
# Not NumPy, which is where a bad pointer of TVM's is first read.
_OTHER_LIBRARY = re.compile(r"-packages/(onnxruntime|onnx|torch|scipy|tensorflow)/")
_TRANSFORMS = re.compile(r"/(?:transform|vm_build|build_module|build|pipeline)\.py$|/frontend/")


class _Failed(NamedTuple):
    outcome: Outcome
    failure: Failure

    @property
    def condition(self) -> str:
        """The `assert` or `raise` that failed, without its message."""
        statement = self.failure.statement
        asserts = statement.startswith(("assert ", "assert(", "raise "))
        return re.sub(r""", *f?["'].*""", "", statement) if asserts else ""


def fault_of(outcome: Outcome, failure: Failure) -> Blame:
    run = _Failed(outcome, failure)
    match failure.kind:
        case "signal":
            return decide((_crash_in_pytest, _crash_in_another_library, _crash), run)
        case "wrong-result":
            return decide(_OF_A_CHECK, run)
        case "exception":
            return first(_OF_AN_EXIT, run) or _of_error(run)
    return Blame(Verdict.REPRODUCED, rule=failure.kind)


def is_clean_refusal(raised: Raised) -> bool:
    """TVM checks a program as it is put together, and an error there is often deserved."""
    if any(_TRANSFORMS.search(frame.file) for frame in raised.stack):
        return False
    raised = beneath_parser(raised)
    meant = {"ValueError", "TypeError", "DiagnosticError", "ScheduleError"} & set(raised.bases)
    explained = re.search(r"\(false\) is false: \w|loc=param\[", raised.message)
    slip = re.search(r"Check failed|NoneType|object (?:is not|of type)|unpack", raised.message)
    return bool(explained or (meant and not slip))


def _other(reason: str, *, may_be_the_bug: bool = False) -> Blame:
    return Blame(Verdict.OTHER_FAILURE, reason, may_be_the_bug)


def _crash_in_pytest(run: _Failed) -> Blame | None:
    """An object whose constructor raised has no handle, and printing it crashes."""
    if any("/_pytest/" in f.file and f.function == "repr_args" for f in run.outcome.fault_stack):
        return _other("A test failed, and pytest crashed in printing why")
    return None


def _crash_in_another_library(run: _Failed) -> Blame | None:
    files = [frame.file for frame in run.outcome.fault_stack]
    library = _OTHER_LIBRARY.search(files[-1]) if files else None
    if library is None or run.failure.frames or any("/tvm/" in file for file in files):
        return None
    return _other(f"The crash was in {library[1]}, not in TVM")


def _crash(run: _Failed) -> Blame:
    return _TVMS_FAULT


def _awaited_error_reworded(run: _Failed) -> Blame | None:
    if "Regex pattern did not match" not in run.failure.message:
        return None
    return _other("TVM raised the error that the test awaits, in other words", may_be_the_bug=True)


def _saved_ir_renamed(run: _Failed) -> Blame | None:
    if not ("'root_index'" in run.failure.message and SAVED_IR.search(run.outcome.source)):
        return None
    reason = "The script expects saved IR with the field names of another version"
    return _other(reason, may_be_the_bug=True)


def _device_guard(run: _Failed) -> Blame | None:
    return lacks_device(run.condition) if _NEEDS_DEVICE.search(run.condition) else None


def _version_guard(run: _Failed) -> Blame | None:
    if not (condition := run.condition):
        return None
    held = re.findall(rf"(?m)^[ \t]*([\w, ]+?) *=[^=\n].*(?:{_VERSION})", run.outcome.source)
    names = " ".join(held).replace(",", " ").split()
    on_version = re.search("|".join([_VERSION, *(rf"\b{name}\b" for name in names)]), condition)
    if not (on_version or _WANTS_VERSION.search(run.failure.message)):
        return None
    return _other("The script wants another version, and stopped itself")


def _asserts_the_bug(run: _Failed) -> Blame | None:
    if not AWAITS_THE_BUG.match(run.condition):
        return None
    return _other("The script asserts that two results differ, and they do not")


def _failed_check(run: _Failed) -> Blame:
    return _TVMS_FAULT


_OF_A_CHECK = (
    _awaited_error_reworded,
    _saved_ir_renamed,
    _device_guard,
    _version_guard,
    _asserts_the_bug,
    _failed_check,
)


def _fatal_message(run: _Failed) -> Blame | None:
    return _TVMS_FAULT if run.outcome.raised is None and last_words(run.outcome.log) else None


def _server_hung_up(run: _Failed) -> Blame | None:
    raised = run.outcome.raised
    if not (raised and run.outcome.device.get("rpc") and CONNECTION_LOST.search(raised.message)):
        return None
    reason = "The RPC server hung up without a cause (see its own output)"
    return _other(reason, may_be_the_bug=True)


def _native_error_in_a_pool(run: _Failed) -> Blame | None:
    broken = run.outcome.raised and "BrokenProcessPool" in run.outcome.raised.bases
    return _TVMS_FAULT if broken and UNSENT_ERROR in run.outcome.log else None


def _misspelt_function(run: _Failed) -> Blame | None:
    """One that the script asks for by a name that it never gave to one."""
    message = run.outcome.raised.message if run.outcome.raised else ""
    found, source = _NO_FUNCTION.search(message), run.outcome.source
    if found is None or not re.search(rf"\b{found[1]}\b", run.failure.statement):
        return None
    names = {decorated or quoted for decorated, quoted in _DEFINITION.findall(source)}
    names |= {"main"} if _MAKES_MAIN.search(source) else set()
    if found[1] in names:
        return None
    listed = re.findall(r"\w+", message.partition("candidates are:")[2])
    existing = ", ".join(sorted(set(listed) or names)[:12])
    reason = f"The script asks for a function {found[1]}, and its module has {existing or 'none'}"
    return _other(reason, may_be_the_bug=True)


def _gave_up(run: _Failed) -> Blame | None:
    return _other("The script gave up") if run.outcome.raised is None else None


_OF_AN_EXIT = (
    _fatal_message,
    _gave_up,
    _server_hung_up,
    _native_error_in_a_pool,
    _misspelt_function,
)


def _of_error(run: _Failed) -> Blame:
    assert run.outcome.raised is not None
    return blame_error(run.outcome.raised, run.outcome.source)

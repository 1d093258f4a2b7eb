"""The facts about an exception that can only be had in the process that raised it."""

from __future__ import annotations

import builtins
import dis
import os
import re
import sys
import traceback
import types
from typing import Any

_GUEST = os.path.dirname(__file__)
_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d+), in (.*)\n(?:    .*\n|  \[Previous .*\n)*')


def behind_exit(stop: SystemExit, script: str) -> dict[str, Any] | None:
    """The error that the script was handling when it exited with a failure."""
    return describe(stop.__context__, script) if stop.__context__ else None


def describe(error: BaseException, script: str, depth: int = 0) -> dict[str, Any]:
    kind = type(error)
    prefix = "" if kind.__module__ in ("builtins", "__main__") else kind.__module__ + "."
    stack = [
        _frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name, script)
        for frame, line in traceback.walk_tb(error.__traceback__)
        # A line number in a TVMScript expression is not one of the script's.
        if frame.f_code.co_filename != "<ast>"
    ]
    cause = error.__cause__ or error.__context__
    if type(cause).__name__.endswith("RemoteTraceback"):
        # It was raised in a pool's worker, whose stack arrives as text.
        stack += from_text(str(cause), script)["stack"]
        cause = None
    message = _message(error)
    file, by_raise = _last_step(error.__traceback__)
    deliberate = by_raise and file == script
    return {
        "type": prefix + kind.__name__,
        "bases": [base.__name__ for base in kind.__mro__],
        "message": message,
        "stack": stack if len(stack) <= 400 else stack[:200] + stack[-200:],
        "subject": _subject(error, message),
        "cause": describe(cause, script, depth + 1) if cause and depth < 4 else None,
        "wraps": cause is not None and deliberate,
        "deliberate": deliberate,
        "tripped": file.endswith(".py") and not by_raise,
    }


def describe_caught(error: BaseException, script: str) -> dict[str, Any]:
    """With the handler's callers too, which its stack would have had if it had risen."""
    facts = describe(error, script)
    caller = error.__traceback__.tb_frame.f_back if error.__traceback__ else None
    outer = list(traceback.walk_stack(caller))[:200] if caller else []
    codes = ((frame.f_code, line) for frame, line in reversed(outer))
    facts["stack"][:0] = [_frame(c.co_filename, line or 0, c.co_name, script) for c, line in codes]
    return facts


def _last_step(trace: types.TracebackType | None) -> tuple[str, bool]:
    """The file in which it was raised, and whether that was on purpose."""
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None:
        return "", False
    code, step = trace.tb_frame.f_code, trace.tb_lasti
    # A native frame may have no code.
    return code.co_filename, dis.opmap["RAISE_VARARGS"] in code.co_code[step : step + 1]


def _frame(path: str, line: int, function: str, script: str) -> dict[str, Any]:
    return {
        "origin": _origin(path, script),
        "function": function[:2000],
        "line": line,
        "file": path[:2000].encode(errors="replace").decode(),
    }


def from_text(text: str, script: str) -> dict[str, Any]:
    """The last exception in a printed traceback."""
    text = re.split(r"\n\n(?:During handling of|The above exception).*\n\n", text)[-1]
    frames = list(_FRAME.finditer(text))
    name, _, message = text[frames[-1].end() if frames else 0 :].strip().partition(": ")
    module, _, last = name.rpartition(".")
    kind = getattr(sys.modules.get(module, builtins), last, Exception)
    kind = kind if isinstance(kind, type) else Exception
    # The class's own constructor may take other arguments.
    base = next((k for k in (ImportError, AttributeError, TypeError) if issubclass(kind, k)), None)
    return {
        "type": name[:200],
        "bases": [each.__name__ for each in kind.__mro__],
        "message": _message(Exception(message)),
        "stack": [_frame(f[1], int(f[2]), f[3], script) for f in frames[-400:] if f[1] != "<ast>"],
        "subject": _subject(base(message), message) if base else "",
    }


def show(error: BaseException) -> None:
    """Print the traceback as Python would, without the runner's own frames."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_GUEST)]
    sys.stderr.write("".join(shown.format()))


def _message(error: BaseException) -> str:
    try:
        text = str(error).rstrip()
    except Exception:
        return ""
    text = text if len(text) <= 60_000 else f"{text[:30_000]}\n{text[-30_000:]}"
    return text.encode(errors="replace").decode()


def _origin(path: str, script: str) -> str:
    if path == script:
        return "script"
    if not path.endswith(".py") and (path == "<unknown>" or not path.startswith("<")):
        from_numpy = path.startswith("numpy")
        return "other" if from_numpy else "native"
    for name in ("tvm", "tvm_ffi", "topi"):
        for root in getattr(sys.modules.get(name), "__path__", ()):
            if path.startswith(os.path.join(root, "testing", "utils.py")):
                return "tvm-testing"
            if path.startswith(root + os.sep):
                return "tvm"
    found = re.search(r"(?:site-packages|python)/tvm/(testing/utils.py)?", path)
    return "other" if found is None else "tvm-testing" if found[1] else "tvm"


def _subject(error: BaseException, message: str) -> str:
    """The module that should have had the name, or that defines the class or function named."""
    if isinstance(error, ImportError):
        found = re.search(r"from '([\w.]+)'|named '([\w.]+)'", message)
        return error.name or (found[1] or found[2] if found else "")
    if isinstance(error, AttributeError):
        found = re.match(r"module '([\w.]+)'", message)
        if found:
            return found[1]
        if getattr(error, "name", None):  # Python 3.10 and later know the object.
            owner: Any = getattr(error, "obj", None)
            if isinstance(owner, types.ModuleType):
                return owner.__name__
            if isinstance(owner, (type, types.FunctionType)):
                return str(owner.__module__)
            return type(owner).__module__
        found = re.search(r"(\w+)'?>?'? (?:object )?has no (?:attribute|field)", message)
    elif isinstance(error, TypeError):
        found = re.match(r"(\w+)[\w.<>]*\(\) ", message)
    else:
        return ""
    return _defining_module(found[1]) if found else ""


def _defining_module(name: str) -> str:
    """The script if it defines `name`; else a TVM module that does."""
    own = vars(sys.modules["__main__"]).get(name)
    if isinstance(own, (type, types.FunctionType)):
        return str(own.__module__)
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in ("tvm", "tvm_ffi", "topi"):
            value = getattr(module, "__dict__", {}).get(name)
            if callable(value) and str(getattr(value, "__module__", "")).startswith("t"):
                return str(value.__module__)
    return ""

"""The edits that do to a script's text what `--device` did to its run.

They cover what a script spells out itself. Whether they were enough shows when the text is run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from tvmrepro.report.plain_calls import PlainCalls
from tvmrepro.source.editing import Edit, replace
from tvmrepro.source.script import Script
from tvmrepro.source.tree import Span

_BUILDER = re.compile(
    r"tvm\.((relax|relay|tirx?|driver)\.)?((vm|vm_build|build_module)\.)?(build|compile)"
)
_VM = re.compile(r"tvm\.[\w.]*VirtualMachine")
_CPU = re.compile(r"tvm\.((runtime|nd)\.)?cpu")
_ANY_DEVICE = re.compile(r"tvm\.((runtime|nd)\.)?(device|context|device_from_target)")
# Where each takes its device.
_TENSORS = {"tensor": 1, "array": 1, "empty": 2}
_TENSOR = re.compile(rf"tvm\.(runtime|nd)\.(ndarray\.)?({'|'.join(_TENSORS)})")
_FOR_THE_COMPILER = re.compile(r"const|Constant|bind_params\w*|BindParams|build|compile")


def move_edits(script: Script, plain: PlainCalls, loads: set[ast.expr]) -> list[Edit]:
    """`loads` are the script's own uses of `guest.load`."""
    calls = [(call, script.path(call.func)) for call in script.all(ast.Call)]
    edits: list[Edit] = []
    if plain.setting.moved_builds:
        edits += _builds(script, plain, calls)
    if plain.setting.moved_runs:
        edits += _tensors(script, plain, calls)
        if plain.remote:
            edits += _uploads(script, plain, calls, uploaded=bool(loads))
    return edits


def _builds(script: Script, plain: PlainCalls, calls: list[tuple[ast.Call, str]]) -> Iterator[Edit]:
    for call, path in calls:
        if path.endswith(".get_default_pipeline"):
            position = 0
        elif path.endswith(".create_executor"):
            position = 3
        elif _BUILDER.fullmatch(path):
            # Until te.Schedule went, along with Relay, `tvm.build` took its arguments second.
            position = 2 if path == "tvm.build" and _has_relay(plain) else 1
            if plain.setting.scheduled and call.args:
                yield _wrapped(script, call.args[0], plain.function("scheduled"))
        else:
            continue
        yield _with_argument(script, call, position, "target", plain.value_at("target", call))


def _tensors(
    script: Script, plain: PlainCalls, calls: list[tuple[ast.Call, str]]
) -> Iterator[Edit]:
    for call, path in calls:
        made = _TENSOR.fullmatch(path)
        named = _CPU.fullmatch(path) or _ANY_DEVICE.fullmatch(path)
        if not (made or named or path.endswith(".from_dlpack")) or _is_constant(script, call):
            continue
        device = plain.value_at("device", call)
        if named:
            yield replace(script, call, device)
        elif not made:
            yield replace(script, call, script.span(call), f".copyto({device})")
        elif not _argument(call, _TENSORS[made[3]], "device", "ctx"):
            yield _with_argument(script, call, _TENSORS[made[3]], "device", device)


def _uploads(
    script: Script, plain: PlainCalls, calls: list[tuple[ast.Call, str]], *, uploaded: bool
) -> Iterator[Edit]:
    vms = [(call, path) for call, path in calls if _VM.fullmatch(path)]
    built = [call.args[0] for call, _ in vms if call.args]
    if not vms:
        built = [call for call, path in calls if _BUILDER.fullmatch(path)]
    for node in [] if uploaded else built:
        yield _wrapped(script, node, plain.function("upload"))
    relax = {call for call, path in vms if "relax" in path or not _has_relay(plain)}
    for node in script.all(ast.Subscript):
        values: list[ast.AST | None] = [node.value]
        if isinstance(node.value, ast.Name):
            values = [binding.value for binding in script.bindings(node.value.id, node)]
        if not relax.isdisjoint(values):
            vm, name = script.span(node.value), script.span(node.slice)
            yield replace(script, node, f"{plain.function('call')}(", vm, ", ", name, ")")


def _has_relay(plain: PlainCalls) -> bool:
    return bool(plain.setting.dialect.has("tvm.relay"))


def _is_constant(script: Script, call: ast.Call) -> bool:
    """Whether it, or the name that it is given, goes to the compiler, which needs it on the CPU."""
    statement = next(node for node in script.ancestors(call) if isinstance(node, ast.stmt))
    places: list[ast.AST] = [call]
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
        path = script.path(call.func)
        if _TENSOR.fullmatch(path):
            places += script.loads.get(target.id, ())
    return any(
        _FOR_THE_COMPILER.fullmatch(getattr(outer.func, "attr", getattr(outer.func, "id", "")))
        for place in places
        for outer in script.ancestors(place)
        if isinstance(outer, ast.Call)
    )


def _argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if len(call.args) > position:
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def _with_argument(script: Script, call: ast.Call, position: int, name: str, value: str) -> Edit:
    if given := _argument(call, position, name):
        return replace(script, given, value)
    if not call.args and not call.keywords:
        return replace(script, call, script.span(call.func), f"({name}={value})")
    # After the last argument's own brackets, if it has any.
    end = script.span(call).end - 1
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    last = max(script.span(each).end for each in arguments)
    has_comma = b"," in re.sub(rb"#.*", b"", script.data[last:end])
    return Edit(Span(end, end), (f"{' ' if has_comma else ', '}{name}={value}",))


def _wrapped(script: Script, node: ast.expr, function: str) -> Edit:
    return replace(script, node, f"{function}(", script.span(node), ")")

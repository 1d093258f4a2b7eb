"""Rules for strings that TVM reads: targets, option and attribute keys, dtypes, device names."""

from __future__ import annotations

import ast
import json
import re

from tvmrepro.port import table
from tvmrepro.port.calls import is_device_call
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.tree import arguments

_KEY_PREFIXES = tuple(prefix for row in table.KEY_PREFIXES for prefix in row.split())
_TARGET_STARTS = tuple(f"{kind} -" for kind in table.TARGET_KINDS)
_DTYPES = {dtype: row.split() for row in table.DTYPES for dtype in row.split()}
_DEVICE = r"(cpu|cuda|rocm|opencl|vulkan|metal)(?:\((\d+)\)|:(\d+))"


def port_literals(plan: EditPlan) -> None:
    script = plan.script
    candidates = [
        node
        for node in script.all(ast.Constant)
        if isinstance(node.value, str)
        and node.value.startswith((*_KEY_PREFIXES, *_TARGET_STARTS, *_DTYPES))
        and node not in plan.guarded
    ]
    given = _given_to_tvm(plan) if candidates else set()
    for node in candidates:
        text = str(node.value)
        if text.startswith(_TARGET_STARTS):
            new = _target(plan, node) if node in given else None
        elif text.startswith(tuple(_DTYPES)):
            new = _dtype(plan, text) if node in given else None
        else:
            is_attribute = text.partition(".")[2] in table.ATTRIBUTE_KEYS
            new = _key(plan, text) if node in given or is_attribute else None
        if new:
            plan.edit(node, "replace", new, old=json.dumps(text), new=new)
    for attributes in script.all(ast.Dict):
        if attributes not in plan.guarded:
            _port_flags(plan, attributes)
    for comparison in script.all(ast.Compare):
        if comparison not in plan.guarded:
            _port_device_text(plan, comparison)


def _given_to_tvm(plan: EditPlan) -> set[ast.Constant]:
    given: list[ast.expr] = []
    for call in plan.script.all(ast.Call):
        if is_device_call(plan, call) and isinstance(call.args[0], ast.Constant):
            continue
        if plan.origins.owner(call.func) == "tvm":
            given += arguments(call)
    return set(plan.origins.strings(*given))


def _key(plan: EditPlan, key: str) -> str | None:
    dialect = plan.dialect
    choices = [key]
    for row in map(str.split, table.KEY_PREFIXES):
        for prefix in row:
            if key.startswith(prefix):
                choices += [other + key[len(prefix) :] for other in row]
    new = dialect.first_key(choices)
    package, _, rest = key.partition(".")
    if new is None and package != "vm" and dialect.lacks(f"tvm.{package}"):
        # Attributes and pass names are in no registry; they follow the package.
        home = dialect.spell(f"tvm.{package}").partition(".")[2]
        moved = dialect.spell(f"tvm.{package}.transform.{rest}")
        if dialect.has(moved):
            home, rest = moved.split(".")[1], moved.rpartition(".")[2]
        new = f"{home}.{rest}"
    return json.dumps(new) if new and new != key else None


def _dtype(plan: EditPlan, text: str) -> str | None:
    dtype, times, lanes = text.partition("x")
    known = [
        name
        for name in _DTYPES.get(dtype, ())
        if plan.dialect.holds(table.KNOWS_DTYPE.format(name))
    ]
    return json.dumps(known[0] + times + lanes) if known and dtype not in known else None


def _port_flags(plan: EditPlan, attributes: ast.Dict) -> None:
    """Old IR dumps say `"tir.noalias": T.bool(True)`, on which code generation now fails."""
    for key, value in zip(attributes.keys, attributes.values, strict=True):
        name = str(key.value) if isinstance(key, ast.Constant) else ""
        if name.rpartition(".")[2] not in table.FLAG_KEYS:
            continue
        is_boxed = isinstance(value, ast.Call) and plan.script.reference(value.func)
        literal = (
            value.args[0] if is_boxed and isinstance(value, ast.Call) and value.args else value
        )
        if not isinstance(literal, ast.Constant) or literal.value not in (0, 1):
            continue
        is_old = name.startswith("tir.") or plan.uses("tvm.script.tir") or plan.uses("tvm.tir")
        old, new = ast.unparse(value), str(bool(literal.value))
        if old != new and is_old and plan.dialect.lacks("tvm.tir"):
            plan.edit(value, "replace", new, old=old, new=new)


def _target(plan: EditPlan, node: ast.Constant) -> str | None:
    if not plan.dialect.wants_json_targets:
        return None
    from tvmrepro.guest.targets import target_options  # Few scripts need it.

    options = target_options(str(node.value))
    if options is None:
        return None
    # JSON text, because the script may go on treating its target as a string.
    return repr(json.dumps(options))


def _port_device_text(plan: EditPlan, comparison: ast.Compare) -> None:
    """`str(array.device) == "cpu(0)"` would fail as though it were the bug."""
    sides = [comparison.left, *comparison.comparators]
    for literal, other in zip(sides, reversed(sides), strict=True):
        if not (isinstance(literal, ast.Constant) and isinstance(literal.value, str)):
            continue
        if not (isinstance(other, ast.Call) and getattr(other.func, "id", "") == "str"):
            continue
        device = re.fullmatch(_DEVICE, literal.value)
        if device is None or not other.args:
            continue
        # PyTorch prints "cuda:0" too; only TVM ever printed "cuda(0)".
        if device[3] and plan.origins.owner(other.args[0]) != "tvm":
            continue
        form = "{}:{}" if plan.dialect.holds(table.PRINTS_DEVICE_WITH_COLON) else "{}({})"
        new = form.format(device[1], device[2] or device[3])
        if new != literal.value:
            plan.edit(literal, "replace", f'"{new}"', old=f'"{literal.value}"', new=f'"{new}"')

"""Rules for TIR functions in TVMScript, whose syntax outlived some of its meanings."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache, partial

from tvmrepro.port import table
from tvmrepro.port.plan import ITSELF, EditPlan
from tvmrepro.source.script import Reference, Script
from tvmrepro.source.tree import assigned

_OLD = ("tvm.script.tir", "tvm.script.parser.tir", "tvm.script.ir_builder.tir")
_OLD_BLOCKS = tuple(f"{name}.block" for name in _OLD)
_DIALECTS = (*_OLD, *(f"{name}x" for name in _OLD))
# Calls that give a value, and not a buffer, an axis or a new variable.
_VALUE_CALLS = frozenset(
    "Cast Select abs call_extern call_pure_extern cast ceil ceildiv erf exp exp2 floor floordiv "  # noqa: SIM905
    "floormod if_then_else log log2 max min pow reinterpret round rsqrt shift_left shift_right "
    "sigmoid sqrt tanh truncdiv truncmod".split()
)
# It came with the parser that reads assignments as stores.
_LOCAL_SCALAR = "tvm.script.tirx.local_scalar"
_SHAPE_ARGUMENT = {"match_buffer": 1, "Buffer": 0, "Tensor": 0, "Shape": 0}
_NUMBER_TYPES = ("int", "uint", "float", "bfloat", "bool")


def port_tvmscript(plan: EditPlan) -> None:
    script = plan.script
    references = [pair for pair in script.references() if pair[0] not in plan.guarded]
    # A script may choose its `T` by a feature test, and still be written in the old dialect.
    has_old_blocks = any(found.path in _OLD_BLOCKS for _, found in references)
    extents = cache(partial(_extents, script))
    for node, reference in references:
        dialect, _, name = reference.path.rpartition(".")
        if dialect not in _DIALECTS:
            continue
        written_old = has_old_blocks or plan.uses(dialect)
        is_old = dialect in _OLD and written_old and plan.dialect.lacks(dialect)
        if name == "prim_func":
            _port_prim_func(plan, node, reference, is_old=is_old)
        elif name == "alloc_buffer" and is_old and "sblock_alloc_buffer" not in plan.words:
            # The name now allocates where it stands; it used to add to the enclosing block.
            successor = f"{plan.dialect.spell(dialect)}.sblock_alloc_buffer"
            if plan.dialect.has(successor):
                plan.chosen[node] = successor
        elif name == "Buffer" and is_old:
            _declare_view(plan, node, plan.dialect.spell(dialect))
        elif name == "allocate":
            _port_allocate(plan, node, plan.dialect.spell(dialect))
        elif name in ("int32", "int64"):
            _port_size_var(plan, node, extents)
        elif name in ("FloatImm", "IntImm"):
            _keep_constant(plan, node)


def _port_prim_func(plan: EditPlan, node: ast.expr, reference: Reference, *, is_old: bool) -> None:
    call = plan.script.call_of(node)
    function = plan.script.parent[call or node]
    parameters = plan.dialect.parameters(table.PRIM_FUNC)
    flag = next((k for k in call.keywords if k.arg == "s_tir"), None) if call else None
    if call and flag:
        if parameters and "s_tir" not in parameters:
            _drop_flag(plan, call, flag)
        return
    if "s_tir" not in parameters or not (is_old or _holds_blocks(plan, function)):
        return
    old = ast.unparse(node)
    if isinstance(node, ast.Name):
        # The parser reads a decorator's arguments only if the decorator is an attribute.
        dotted = plan.dialect.spell(reference.path)
        plan.require(dotted.rpartition(".")[0], node, reference.source)
        plan.edit(node, "replace", dotted, old=old, new=dotted)
    if call:
        plan.edit(call, "argument", "s_tir=True", old=f"{old}(...)", new=f"{old}(..., s_tir=True)")
    elif isinstance(function, ast.FunctionDef):
        plan.edit(node, "replace", f"{ITSELF}(s_tir=True)", old=old, new=f"{old}(s_tir=True)")
    if is_old and isinstance(function, ast.FunctionDef) and isinstance(node, ast.Attribute):
        _keep_bindings_immutable(plan, function, ast.unparse(node.value))


def _drop_flag(plan: EditPlan, call: ast.Call, flag: ast.keyword) -> None:
    if len(call.keywords) == 1 and not call.args and call.lineno == call.end_lineno:
        # The oldest parsers cannot take a call as the decorator.
        new = ast.unparse(call.func)
        plan.edit(call, "uncall", old=ast.unparse(call), new=new)
    else:
        plan.edit(call, "keyword", "s_tir", "", old=ast.unparse(flag), new="", line=flag.lineno)


def _holds_blocks(plan: EditPlan, function: ast.AST) -> bool:
    return isinstance(function, ast.FunctionDef) and any(
        plan.script.path(node).endswith((".block", ".sblock")) for node in ast.walk(function)
    )


def _keep_bindings_immutable(plan: EditPlan, function: ast.FunctionDef, dialect: str) -> None:
    """`x = a + b` was a let binding. It is now a store to a new buffer, which is other IR."""
    if not plan.dialect.has(_LOCAL_SCALAR):
        return
    for node in ast.walk(function):
        if isinstance(node, ast.AnnAssign) and node.value and isinstance(node.target, ast.Name):
            old = ast.unparse(node.annotation)
            new = f"{dialect}.let[{old}]"
            plan.edit(node, "annotate", f"{dialect}.let[{ITSELF}]", old=old, new=new)
        elif isinstance(node, ast.Assign) and len(node.targets) == 1:
            target = node.targets[0]
            if isinstance(target, ast.Name) and _is_value(plan, node.value, function):
                new = f"{target.id}: {dialect}.let ="
                plan.edit(node, "annotate", f"{dialect}.let", old=f"{target.id} =", new=new)


def _is_value(plan: EditPlan, node: ast.expr, function: ast.FunctionDef) -> bool:
    if isinstance(node, ast.BinOp):
        return not any(isinstance(side, (ast.List, ast.Tuple)) for side in (node.left, node.right))
    if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
        scope, _ = plan.script.variable(node.value.id, node)
        is_buffer = function in (scope, *plan.script.ancestors(scope))
        return is_buffer and not any(isinstance(part, ast.Slice) for part in ast.walk(node.slice))
    if isinstance(node, ast.Call):
        name = plan.script.path(node.func).rpartition(".")[2]
        return name in _VALUE_CALLS or (name.startswith(_NUMBER_TYPES) and bool(node.args))
    if isinstance(node, ast.Constant):
        return isinstance(node.value, (int, float))
    return isinstance(node, (ast.Compare, ast.BoolOp, ast.UnaryOp))


def _keep_constant(plan: EditPlan, node: ast.expr) -> None:
    """In Relax, `scale = T.FloatImm(...)` now binds a variable, which no attribute can be."""
    script, call = plan.script, plan.script.call_of(node)
    statement = script.parent[call] if call else None
    binding = assigned(statement) if isinstance(statement, ast.Assign) else None
    if not (call and binding and isinstance(node, ast.Attribute)):
        return
    function = script.variable(binding[0], node)[0]
    if not any(
        "relax" in script.path(getattr(d, "func", d))
        for d in getattr(function, "decorator_list", ())
    ):
        return
    uses = [n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == binding[0]]
    as_keyword = [use for use in uses if isinstance(script.parent[use], ast.keyword)]
    if len(as_keyword) == len(uses) - 1 > 0 and plan.dialect.has("tvm.ir.is_prim_var"):
        wrapper, old = f"{ast.unparse(node.value)}.meta_var", f"{ast.unparse(node)}(...)"
        plan.edit(call, "replace", f"{wrapper}({ITSELF})", old=old, new=f"{wrapper}({old})")


def _declare_view(plan: EditPlan, node: ast.expr, dialect: str) -> None:
    """`flat = T.Buffer(n, data=A.data)` is ill-formed now that each buffer needs declaring."""
    call = plan.script.call_of(node)
    if call is None or not isinstance(plan.script.parent[call], ast.Assign):
        return
    is_view = len(call.args) <= 2 and any(keyword.arg == "data" for keyword in call.keywords)
    if is_view and plan.dialect.has(_LOCAL_SCALAR):
        plan.chosen[node] = f"{dialect}.decl_buffer"


def _port_size_var(
    plan: EditPlan, node: ast.expr, extents: Callable[[ast.FunctionDef], set[object]]
) -> None:
    """`is_size_var` promised that a variable is not negative, as being an extent still does."""
    script, call = plan.script, plan.script.call_of(node)
    flag = next((k for k in call.keywords if k.arg == "is_size_var"), None) if call else None
    if (
        call is None
        or flag is None
        or not plan.dialect.lacks(plan.dialect.spell("tvm.tir.SizeVar"))
    ):
        return
    function = next((n for n in script.ancestors(call) if isinstance(n, ast.FunctionDef)), None)
    if function and _name_given_to(script, call) in extents(function):
        plan.edit(call, "keyword", "is_size_var", "", old=ast.unparse(flag), new="")


def _name_given_to(script: Script, value: ast.expr) -> str | None:
    """In `n = value`, and in `m, n = other, value`."""
    group = script.parent[value]
    statement = script.parent[group] if isinstance(group, ast.Tuple) else group
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if isinstance(group, ast.Tuple) and isinstance(target, ast.Tuple):
        target = dict(zip(group.elts, target.elts, strict=False)).get(value)
    return target.id if isinstance(target, ast.Name) else None


def _extents(script: Script, function: ast.FunctionDef) -> set[object]:
    """The names that are by themselves a dimension of a buffer, a tensor or a shape."""
    found: set[object] = set()
    for call in ast.walk(function):
        if isinstance(call, ast.Call):
            position = _SHAPE_ARGUMENT.get(script.path(call.func).rpartition(".")[2])
            for shape in call.args[position : position + 1] if position is not None else ():
                for extent in getattr(shape, "elts", ()):
                    found.add(getattr(extent, "id", None) or getattr(extent, "value", None))
    return found - {None}


def _port_allocate(plan: EditPlan, node: ast.expr, dialect: str) -> None:
    call = plan.script.call_of(node)
    if call is None or not isinstance(plan.script.parent[call], ast.Assign):
        return
    simple = 2 <= len(call.args) + len(call.keywords) <= 3 and all(
        keyword.arg in ("dtype", "scope") for keyword in call.keywords
    )
    if simple and plan.dialect.lacks(f"{dialect}.allocate") and dialect.endswith("tirx"):
        plan.chosen[node] = f"{dialect}.alloc_buffer"
        if len(call.args) == 3:
            scope = ast.unparse(call.args[2])
            plan.edit(call, "keyword", "2", "scope", old=scope, new=f"scope={scope}")
        plan.edit(call, "replace", f"{ITSELF}.data", old="allocate(...)", new="(...).data")

"""Changes inside statements: parameters with their arguments, operands and shapes."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence

from tvmrepro.reduce.statements import is_guest_call
from tvmrepro.source.editing import Change, Edit, Located, Source, Span, bound_names, callee

# The default for one of these is rarely what the script's reader would guess.
_KEPT_KEYWORDS = ("target", "device", "dtype")
_MAX_ITEMS = 8


def drop_parameters(source: Source) -> Iterator[Change]:
    """A parameter goes with its arguments. If it is used, one of its type stands in."""
    for function in source.statements:
        if not isinstance(function, ast.FunctionDef) or function.args.defaults:
            continue
        parameters = function.args.args
        named, unnamed = _calls_of(source, function)
        for index, parameter in reversed(list(enumerate(parameters))):
            inside = set(ast.walk(function))
            uses = [use for use in source.loads.get(parameter.arg, ()) if use in inside]
            twins = [each for each in parameters if each is not parameter]
            twins = [each for each in twins if _annotation(each) == _annotation(parameter) != ""]
            if uses and not twins:
                continue
            edits = [_without(source, parameters, index)]
            edits += [source.replace(use, twins[0].arg) for use in uses]
            for calls in (named, unnamed) if unnamed and not named else (named,):
                if all(skip + index < len(items) for items, skip in calls):
                    arguments = (_without(source, items, skip + index) for items, skip in calls)
                    yield (*edits, *arguments)


def simplify_expressions(source: Source, *, python_too: bool) -> Iterator[Change]:
    """An operand for an operation, and one item or keyword fewer."""
    for statement in source.statements:
        if not (python_too or source.in_tvmscript(statement)):
            continue
        if isinstance(statement, ast.FunctionDef) and statement.returns:
            end = source.span(statement.returns).end
            start = source.data.rindex(b"->", 0, source.span(statement.returns).start)
            yield (Edit(Span(len(source.data[:start].rstrip()), end), ()),)
        if isinstance(statement, ast.AnnAssign) and statement.value:
            parts = source.span(statement.target), " = ", source.span(statement.value)
            yield (source.replace(statement, *parts),)
        value = getattr(statement, "value", None) or getattr(statement, "iter", None)
        for node in ast.walk(value) if value else ():
            if isinstance(node, ast.expr) and not is_guest_call(node):
                yield from _simpler(source, node)


def shrink_shapes(source: Source) -> Iterator[Change]:
    """One extent becomes smaller everywhere at once, as do products of it and lists that long."""
    numbers = [
        (node, node.value)
        for node in source.nodes
        if isinstance(node, ast.Constant)
        and type(node.value) is int
        and not isinstance(source.parents[node], ast.BinOp | ast.UnaryOp | ast.Subscript)
    ]
    lists = [node for node in source.nodes if isinstance(node, ast.List)]
    shapes = [
        [value for node, value in numbers if node in each.elts]
        for each in source.nodes
        if isinstance(each, ast.Tuple)
    ]
    data = {item for each in lists if callee(source.parents[each]) == "array" for item in each.elts}
    numbers = [(node, value) for node, value in numbers if node not in data]
    for old in sorted({value for _, value in numbers if value > 1}, reverse=True):
        for new in sorted({1, 2, old // 2} - {old}):
            alone = {old: new}
            products = {
                math.prod(shape): math.prod(new if each == old else each for each in shape)
                for shape in shapes
                if old in shape
            }
            for sizes in (products | alone, alone):
                edits = [source.replace(n, str(sizes[x])) for n, x in numbers if x in sizes]
                edits += [
                    Edit(Span(*(source.span(each.elts[i]).end for i in (new - 1, -1))), ())
                    for each in lists
                    if len(each.elts) == old and each.elts[0] in data
                ]
                yield tuple(edits)


def _simpler(source: Source, node: ast.expr) -> Iterator[Change]:
    operands: list[ast.expr] = []
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    elif isinstance(node, ast.IfExp):
        operands = [node.body, node.orelse]
    elif isinstance(node, ast.Call):
        operands = [each for each in node.args[:2] if isinstance(each, ast.Call | ast.Name)]
        method = node.func
        if isinstance(method, ast.Attribute) and isinstance(method.value, ast.Call):
            operands.insert(0, method.value)
        for keyword in node.keywords:
            if keyword.arg not in _KEPT_KEYWORDS:
                items: list[Located] = [*node.args, *node.keywords]
                yield (_without(source, items, items.index(keyword)),)
    for operand in operands:
        yield (source.substitute(node, operand),)
    listed = node.args if isinstance(node, ast.Call) and callee(node) == "output" else []
    if isinstance(node, ast.List | ast.Tuple) and not all(
        isinstance(each, ast.Constant) for each in node.elts
    ):
        listed = node.elts
    for index in range(len(listed)) if 1 < len(listed) <= _MAX_ITEMS else ():
        yield (_without(source, listed, index),)


def _without(source: Source, items: Sequence[Located], index: int) -> Edit:
    """Take one of the items out, with its comma."""
    spans = [source.span(item) for item in items]
    in_tuple = isinstance(source.parents[items[0]], ast.Tuple)
    after = source.data[spans[-1].end :]
    comma = len(after) - len(after.lstrip()) + 1 if after.lstrip().startswith(b",") else 0
    if len(items) == 1:
        return Edit(Span(spans[0].start, spans[0].end + comma), ())
    if in_tuple and len(items) == 2:
        return Edit(Span(spans[0].start, spans[1].end + comma), (spans[1 - index], ","))
    if index == 0:
        return Edit(Span(spans[0].start, spans[1].start), ())
    return Edit(Span(spans[index - 1].end, spans[index].end), ())


def _annotation(parameter: ast.arg) -> str:
    return ast.dump(parameter.annotation) if parameter.annotation else ""


_Call = tuple[list[ast.expr], int]
"""A list that holds a call's arguments, and how many items come before them."""


def _calls_of(source: Source, function: ast.FunctionDef) -> tuple[list[_Call], list[_Call]]:
    """Calls that name the function, and calls of variables that might hold its compiled form."""
    count, name = len(function.args.args), function.name
    variables = {x for n in source.nodes if isinstance(n, ast.Assign) for x in bound_names(n)}
    named: list[_Call] = []
    unnamed: list[_Call] = []
    for call in (node for node in source.nodes if isinstance(node, ast.Call)):
        first = call.args[0] if call.args else None
        target = call.func.slice if isinstance(call.func, ast.Subscript) else call.func
        if _names(target, name) and len(call.args) == count:
            named.append((call.args, 0))
        elif first and _names(first, name) and callee(call).startswith("call_tir"):
            inputs = getattr(call.args[1], "elts", []) if len(call.args) > 1 else []
            # The last parameter is the result, which the call has no argument for.
            if len(inputs) == count - 1:
                named.append((inputs, 0))
        elif isinstance(first, ast.Constant) and first.value == name:
            if len(call.args) == count + 1:
                named.append((call.args, 1))
        elif isinstance(target, ast.Name) and target.id in variables and len(call.args) == count:
            unnamed.append((call.args, 0))
    return named, unnamed


def _names(node: ast.AST, name: str) -> bool:
    return name in (getattr(node, field, None) for field in ("id", "attr", "value"))

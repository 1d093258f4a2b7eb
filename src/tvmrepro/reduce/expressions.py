"""Changes inside statements: parameters with their arguments, operands and shapes."""

from __future__ import annotations

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tvmrepro.reduce.builder import is_structure
from tvmrepro.reduce.statements import is_guest_call
from tvmrepro.reduce.usage import Usage, mention
from tvmrepro.source.editing import Change, Edit, replace, substitute
from tvmrepro.source.script import Script
from tvmrepro.source.tree import (
    Located,
    Span,
    callee,
)

# The default for one of these is rarely what the script's reader would guess.
_KEPT_KEYWORDS = ("target", "device", "dtype")
_MAX_ITEMS = 8
_COMMA = re.compile(rb"\s*,")


def drop_parameters(script: Script) -> Iterator[Change]:
    """A parameter goes with its arguments. If it is used, one of its type stands in."""
    usage, by_word = Usage(script), _calls_by_word(script)
    for function in script.statements:
        if not isinstance(function, ast.FunctionDef) or function.args.defaults:
            continue
        parameters = function.args.args
        named, unnamed = _calls_of(function, by_word)
        for index, parameter in reversed(list(enumerate(parameters))):
            uses = usage.reads_within(function, parameter.arg)
            twins = [each for each in parameters if each is not parameter]
            twins = [each for each in twins if _annotation(each) == _annotation(parameter) != ""]
            if uses and not twins:
                continue
            edits = [without_item(script, parameters, index)]
            edits += [replace(script, use, twins[0].arg) for use in uses]
            for calls in (named, unnamed) if unnamed else (named,):
                if all(skip + index < len(items) for items, skip in calls):
                    arguments = (without_item(script, items, skip + index) for items, skip in calls)
                    yield (*edits, *arguments)


def simplify_expressions(script: Script, *, python_too: bool) -> Iterator[Change]:
    """An operand for an operation, and one item or keyword fewer."""
    for statement in script.statements:
        if not (python_too or script.in_tvmscript(statement)):
            continue
        if isinstance(statement, ast.FunctionDef) and statement.returns:
            end = script.span(statement.returns).end
            start = script.data.rindex(b"->", 0, script.span(statement.returns).start)
            yield (Edit(Span(script.data.rindex(b")", 0, start) + 1, end), ()),)
        if isinstance(statement, ast.AnnAssign) and statement.value:
            parts = script.span(statement.target), " = ", script.span(statement.value)
            yield (replace(script, statement, *parts),)
        value = getattr(statement, "value", None) or getattr(statement, "iter", None)
        for node in ast.walk(value) if value else ():
            # A declared type stays whole, and a value stays emitted.
            fixed = is_structure(statement) and (node is value or callee(value) == "Var")  # type: ignore[arg-type]
            if isinstance(node, ast.Call) and callee(node) == "ShapeExpr" and node.args:
                yield (substitute(script, node, node.args[0]),)
            elif isinstance(node, ast.expr) and not (fixed or is_guest_call(node)):
                yield from _simpler(script, node)


def shrink_shapes(script: Script, *, least: int = 1) -> Iterator[Change]:
    """One extent becomes smaller everywhere at once, as do products of it and lists that long."""
    numbers = [
        (node, node.value)
        for node in script.nodes
        if isinstance(node, ast.Constant)
        and type(node.value) is int
        and not isinstance(script.parent[node], ast.BinOp | ast.UnaryOp | ast.Subscript)
    ]
    lists = script.all(ast.List)
    values: dict[ast.expr, int] = dict(numbers)
    shapes = dict.fromkeys(
        tuple(values[item] for item in each.elts if item in values)
        for each in script.all(ast.Tuple)
    )
    data = {item for each in lists if callee(script.parent[each]) == "array" for item in each.elts}
    numbers = [(node, value) for node, value in numbers if node not in data]
    for old in sorted({value for _, value in numbers if value > 1}, reverse=True):
        for new in sorted(size for size in {1, 2, old // 2} if least <= size < old):
            alone = {old: new}
            products = {
                math.prod(shape): math.prod(new if each == old else each for each in shape)
                for shape in shapes
                if old in shape
            }
            for sizes in (products | alone, alone):
                edits = [replace(script, n, str(sizes[x])) for n, x in numbers if x in sizes]
                edits += [
                    Edit(Span(*(script.span(each.elts[i]).end for i in (new - 1, -1))), ())
                    for each in lists
                    if len(each.elts) == old and each.elts[0] in data
                ]
                yield tuple(edits)


def _simpler(script: Script, node: ast.expr) -> Iterator[Change]:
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
                yield (without_item(script, items, items.index(keyword)),)
    for operand in operands:
        yield (substitute(script, node, operand),)
    listed = node.args if isinstance(node, ast.Call) and callee(node) == "output" else []
    if isinstance(node, ast.List | ast.Tuple) and not all(
        isinstance(each, ast.Constant) for each in node.elts
    ):
        listed = node.elts
    for index in range(len(listed)) if 1 < len(listed) <= _MAX_ITEMS else ():
        yield (without_item(script, listed, index),)


def without_item(script: Script, items: Sequence[Located], index: int) -> Edit:
    """Take one of the items out, with its comma."""
    spans = [script.span(item) for item in items]
    in_tuple = isinstance(script.parent[items[0]], ast.Tuple)
    trailing = _COMMA.match(script.data, spans[-1].end)
    comma = len(trailing[0]) if trailing else 0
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


def _calls_by_word(script: Script) -> dict[str | None, list[ast.Call]]:
    """Each call under the names that it may be a call of; those of a variable under None too."""
    found: dict[str | None, list[ast.Call]] = defaultdict(list)
    variables = Usage(script).assigned
    for call in script.all(ast.Call):
        target = _target(call)
        for word in set(map(mention, (target, *call.args[:1]))) - {None}:
            found[word].append(call)
        if isinstance(target, ast.Name) and target.id in variables:
            found[None].append(call)
    return found


def _target(call: ast.Call) -> ast.expr:
    return call.func.slice if isinstance(call.func, ast.Subscript) else call.func


def _calls_of(
    function: ast.FunctionDef, by_word: dict[str | None, list[ast.Call]]
) -> tuple[list[_Call], list[_Call]]:
    """Calls that name the function; with none, those of variables that might hold it, compiled."""
    count, name = len(function.args.args), function.name
    named: list[_Call] = []
    for call in by_word[name]:
        first = call.args[0] if call.args else None
        if mention(_target(call)) == name and len(call.args) == count:
            named.append((call.args, 0))
        elif first and mention(first) == name and callee(call).startswith("call_tir"):
            inputs = getattr(call.args[1], "elts", []) if len(call.args) > 1 else []
            # The last parameter is the result, which the call has no argument for.
            if len(inputs) == count - 1:
                named.append((inputs, 0))
        elif getattr(first, "value", None) == name and len(call.args) == count + 1:
            named.append((call.args, 1))
    unnamed = [
        (call.args, 0) for call in ([] if named else by_word[None]) if len(call.args) == count
    ]
    return named, unnamed

"""Changes to whole statements: drop them, unwrap them, or bypass a binding."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tvmrepro.reduce.builder import is_structure
from tvmrepro.reduce.usage import Usage, mentions
from tvmrepro.reduce.variant import failing_statement
from tvmrepro.source.editing import Change, Edit, replace, substitute
from tvmrepro.source.script import Script
from tvmrepro.source.tree import (
    Definition,
    Span,
    assigned,
    bound_name,
    bound_names,
    callee,
)

_WIDTH = 100
_OPERANDS = 3


def drop(script: Script, statement: ast.stmt) -> Edit:
    """Tidying takes the `pass` away wherever the block can do without it."""
    return replace(script, statement, "pass")


def drop_the_rest(script: Script) -> Iterator[Change]:
    """All that comes after a statement that fails outside any block."""
    body, failing = script.tree.body, failing_statement(script)
    if failing and failing in body[:-1]:
        yield tuple(drop(script, node) for node in body[body.index(failing) + 1 :])


def drop_definitions(script: Script) -> Iterator[Change]:
    """A function or class, with the statements that name it and those that use their results."""
    usage = Usage(script)
    for node in script.statements:
        if isinstance(node, Definition):
            gone: dict[ast.stmt, None] = {node: None}
            names = [node.name]
            for name in names:
                for user in usage.mentioning(name):
                    if user not in gone and node not in script.ancestors(user):
                        gone[user] = None
                        names += [x for x in bound_names(user) if usage.is_bound_once(user, x)]
            yield tuple(drop(script, each) for each in gone)


def drop_statements(script: Script) -> Iterator[Change]:
    for node in script.statements:
        if _droppable(script, node):
            yield (drop(script, node),)


def drop_imports(script: Script) -> Iterator[Change]:
    """Imported names that nothing uses."""
    attributes = {node.attr for node in script.all(ast.Attribute)}
    for node in script.statements:
        if not isinstance(node, ast.Import | ast.ImportFrom) or _imports_guest(node):
            continue
        kept = [
            alias
            for alias in node.names
            if alias.name == "*"
            # A fork has `tvm.testing` already, and would not miss the import.
            or (
                bound_names(alias)[0] in script.loads
                and (alias.asname or set(alias.name.split(".")[1:]) <= attributes)
            )
        ]
        if not kept:
            yield (drop(script, node),)
        elif len(kept) < len(node.names):
            shorter = type(node)(**{**vars(node), "names": kept})
            yield (replace(script, node, ast.unparse(shorter)),)


def bypass_bindings(script: Script, *, python_too: bool) -> Iterator[Change]:
    """`b = f(a)` goes, and what used `b` uses `a`."""
    yield from _bypasses(script, slice(1), python_too)


def bypass_to_other_operands(script: Script, *, python_too: bool) -> Iterator[Change]:
    yield from _bypasses(script, slice(1, _OPERANDS), python_too)


def unwrap_blocks(script: Script, *, only_wrappers: bool = False) -> Iterator[Change]:
    """One branch for an `if`, one turn for a loop, the body for a `with`, `try` or function."""
    usage = Usage(script)
    for node in script.statements:
        if only_wrappers and not _is_wrapper(script, node):
            continue
        if isinstance(node, ast.If):
            for block in filter(None, (node.body, node.orelse)):
                if not script.text_of(node).startswith("elif"):
                    yield (_hoist(script, node, block),)
            if node.orelse:
                end = script.line_end(node.body[-1].end_lineno or 0)
                yield (Edit(Span(end, script.line_end(node.end_lineno or 0)), ()),)
        elif isinstance(node, ast.With):
            outputs = [drop(script, each) for each in node.body if callee(each) == "output"]
            calls = (getattr(each, "value", each) for each in node.body)
            ends = (script.span(each.func).end for each in calls if callee(each) == "emit_output")  # type: ignore[union-attr]
            plain = (Edit(Span(end - len("_output"), end), ()) for end in ends)
            yield (_hoist(script, node, node.body), *outputs, *plain)
        elif isinstance(node, ast.Try | ast.While):
            yield (_hoist(script, node, node.body),)
        elif isinstance(node, ast.For):
            yield from _single_turns(script, node)
        elif isinstance(node, ast.FunctionDef) and not script.in_tvmscript(node):
            yield from _in_place_of_its_call(script, usage, node)


def inline_temporaries(script: Script) -> Iterator[Change]:
    """A Python variable that is used once, where the line stays short enough to read."""
    usage = Usage(script)
    for node in script.statements:
        binding = assigned(node)
        if binding is None or script.in_tvmscript(node) or is_structure(node):
            continue
        uses, text = usage.reads_of(node, binding[0]), script.text_of(binding[1])
        if len(uses) == 1 and "\n" not in text and not script.in_tvmscript(uses[0]):
            line = script.lines[uses[0].lineno - 1].partition("  #")[0]
            if len(line) - len(binding[0]) + len(text) <= _WIDTH:
                yield (drop(script, node), substitute(script, uses[0], binding[1]))


def is_guest_call(node: ast.AST) -> bool:
    """A recipe must go on getting its target and device from the guest API."""
    return isinstance(node, ast.Call) and ast.unparse(node.func).startswith("guest.")


def _imports_guest(node: ast.Import | ast.ImportFrom) -> bool:
    module = getattr(node, "module", None) or node.names[0].name
    return module.partition(".")[0] == "tvmrepro"


def _is_wrapper(script: Script, node: ast.stmt) -> bool:
    """Whether its body does the same without it, so long as nothing fails."""
    if isinstance(node, ast.If):
        return "__name__" in mentions(node.test) and not node.orelse
    if isinstance(node, ast.Try):
        failing = failing_statement(script)
        reached = failing is not None and node.lineno < failing.lineno
        return reached and not (node.orelse or node.finalbody)
    return isinstance(node, ast.FunctionDef)


def _droppable(script: Script, node: ast.stmt) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return False
    # TVMScript refuses a Relax function without its `return`.
    return not (isinstance(node, ast.Return) and script.in_tvmscript(node))


def _bypasses(script: Script, which: slice, python_too: bool) -> Iterator[Change]:
    usage, imported = Usage(script), set(map(bound_name, script.all(ast.alias)))
    variables = set(map(bound_name, script.nodes)) - imported - {"cls"}
    for node in script.statements:
        binding = assigned(node)
        if binding is None or not (python_too or script.in_tvmscript(node)):
            continue
        name, value = binding
        if any(map(is_guest_call, ast.walk(value))):
            continue
        operands: dict[str, ast.Name] = {}
        names = (each for each in ast.walk(value) if isinstance(each, ast.Name))
        for operand in sorted(names, key=lambda each: script.span(each).start):
            parent = script.parent[operand]
            called = isinstance(parent, ast.Call) and parent.func is operand
            if operand.id in variables and not called and not isinstance(parent, ast.Attribute):
                operands.setdefault(operand.id, operand)
        uses = usage.reads_of(node, name)
        for operand in list(operands.values())[which] if uses else ():
            yield (drop(script, node), *(substitute(script, use, operand) for use in uses))


def _hoist(script: Script, place: ast.stmt, block: list[ast.stmt]) -> Edit:
    """`block` where `place` was. Both reach to the end of their line, comment included."""
    last = script.line_end(block[-1].end_lineno or 0)
    body = Span(script.span(block[0]).start, last, max(0, block[0].col_offset - place.col_offset))
    return Edit(Span(script.span(place).start, script.line_end(place.end_lineno or 0)), (body,))


def _in_place_of_its_call(script: Script, usage: Usage, node: ast.FunctionDef) -> Iterator[Change]:
    users = usage.mentioning(node.name)
    calls = [each for each in users if callee(getattr(each, "value", each)) == node.name]
    if len(calls) != 1 or node.args.args:
        return
    edits = [_hoist(script, calls[0], node.body), drop(script, node)]
    last, binding = node.body[-1], assigned(calls[0])
    if binding and isinstance(last, ast.Return) and last.value:
        named = script.text_of(last.value) == binding[0]
        kept = replace(script, last, f"{binding[0]} = ", script.span(last.value))
        edits.append(drop(script, last) if named else kept)
    yield tuple(edits)


def _single_turns(script: Script, loop: ast.For) -> Iterator[Change]:
    hoisted = _hoist(script, loop, loop.body)
    targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    inside = (node for statement in loop.body for node in ast.walk(statement))
    uses = [node for node in inside if isinstance(node, ast.Name) and node.id in names]
    if not isinstance(loop.iter, ast.Tuple | ast.List):
        yield (hoisted, *(replace(script, use, "0") for use in uses))
        return
    for item in dict.fromkeys(loop.iter.elts[-1:] + loop.iter.elts[:1]):
        values = getattr(item, "elts", []) if isinstance(loop.target, ast.Tuple) else [item]
        if len(values) == len(names):
            given = dict(zip(names, values, strict=True))
            yield (hoisted, *(substitute(script, use, given[use.id]) for use in uses))

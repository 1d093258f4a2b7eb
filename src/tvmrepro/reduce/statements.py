"""Changes to whole statements: drop them, unwrap them, or bypass a binding."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tvmrepro.source.editing import (
    Change,
    Definition,
    Edit,
    Source,
    Span,
    assigned,
    bound_names,
    callee,
)

_WIDTH = 100
_OPERANDS = 3


def drop(source: Source, statement: ast.stmt) -> Edit:
    """Tidying takes the `pass` away wherever the block can do without it."""
    return source.replace(statement, "pass")


def drop_definitions(source: Source) -> Iterator[Change]:
    """A function or class, with the statements that name it and those that use their results."""
    for node in source.statements:
        if isinstance(node, Definition):
            gone, names = [node], {node.name}
            users: list[ast.stmt] = []
            for other in reversed(source.statements):
                outside = node not in source.ancestors(other) and not hasattr(other, "body")
                if outside and names & mentions(other):
                    users.append(other)
                    names |= {x for x in bound_names(other) if _bindings(source, other, x) == 1}
            yield tuple(drop(source, each) for each in (*gone, *users))


def drop_statements(source: Source) -> Iterator[Change]:
    for node in source.statements:
        if _droppable(source, node):
            yield (drop(source, node),)


def drop_imports(source: Source) -> Iterator[Change]:
    """Imported names that nothing uses."""
    attributes = {node.attr for node in source.nodes if isinstance(node, ast.Attribute)}
    for node in source.statements:
        if not isinstance(node, ast.Import | ast.ImportFrom) or _imports_guest(node):
            continue
        kept = [
            alias
            for alias in node.names
            if alias.name == "*"
            # A fork has `tvm.testing` already, and would not miss the import.
            or (
                bound_names(alias)[0] in source.loads
                and (alias.asname or set(alias.name.split(".")[1:]) <= attributes)
            )
        ]
        if not kept:
            yield (drop(source, node),)
        elif len(kept) < len(node.names):
            shorter = type(node)(**{**vars(node), "names": kept})
            yield (source.replace(node, ast.unparse(shorter)),)


def bypass_bindings(source: Source, *, python_too: bool) -> Iterator[Change]:
    """`b = f(a)` goes, and what used `b` uses `a`."""
    yield from _bypasses(source, slice(1), python_too)


def bypass_to_other_operands(source: Source, *, python_too: bool) -> Iterator[Change]:
    yield from _bypasses(source, slice(1, _OPERANDS), python_too)


def unwrap_blocks(source: Source) -> Iterator[Change]:
    """One branch for an `if`, one turn for a loop, the body for a `with`, `try` or function."""
    for node in source.statements:
        if isinstance(node, ast.If):
            for block in filter(None, (node.body, node.orelse)):
                if not source.text_of(node).startswith("elif"):
                    yield (_hoist(source, node, block),)
            if node.orelse:
                end = source.line_end(node.body[-1].end_lineno or 0)
                yield (Edit(Span(end, source.line_end(node.end_lineno or 0)), ()),)
        elif isinstance(node, ast.With):
            outputs = [drop(source, each) for each in node.body if callee(each) == "output"]
            yield (_hoist(source, node, node.body), *outputs)
        elif isinstance(node, ast.Try | ast.While):
            yield (_hoist(source, node, node.body),)
        elif isinstance(node, ast.For):
            yield from _single_turns(source, node)
        elif isinstance(node, ast.FunctionDef) and not source.in_tvmscript(node):
            calls = [each for each in source.statements if callee(each) == node.name]
            if len(calls) == 1 and not node.args.args:
                yield (_hoist(source, calls[0], node.body), drop(source, node))


def inline_temporaries(source: Source) -> Iterator[Change]:
    """A Python variable that is used once, where the line stays short enough to read."""
    lines = source.text.split("\n")
    for node in source.statements:
        binding = assigned(node)
        if binding is None or source.in_tvmscript(node):
            continue
        uses, text = _uses(source, node, binding[0]), source.text_of(binding[1])
        if len(uses) == 1 and "\n" not in text and not source.in_tvmscript(uses[0]):
            line = lines[uses[0].lineno - 1].partition("  #")[0]
            if len(line) - len(binding[0]) + len(text) <= _WIDTH:
                yield (drop(source, node), source.substitute(uses[0], binding[1]))


def mentions(root: ast.AST) -> set[str]:
    """Names, attributes and strings: a TVMScript function can be called by any of them."""
    found = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.Attribute):
            found.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.add(node.value)
    return found


def is_guest_call(node: ast.AST) -> bool:
    """A recipe must go on getting its target and device from the guest API."""
    return isinstance(node, ast.Call) and ast.unparse(node.func).startswith("guest.")


def _imports_guest(node: ast.Import | ast.ImportFrom) -> bool:
    module = getattr(node, "module", None) or node.names[0].name
    return module.partition(".")[0] == "tvmrepro"


def _droppable(source: Source, node: ast.stmt) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return False
    # TVMScript refuses a Relax function without its `return`.
    return not (isinstance(node, ast.Return) and source.in_tvmscript(node))


def _scope(source: Source, node: ast.AST) -> ast.AST:
    scopes = (each for each in source.ancestors(node) if isinstance(each, Definition))
    return next(scopes, source.tree)


def _bindings(source: Source, statement: ast.stmt, name: str) -> int:
    return bound_names(_scope(source, statement)).count(name)


def _uses(source: Source, statement: ast.stmt, name: str) -> list[ast.Name]:
    """The reads of `name` that get the value which `statement` gives it."""
    found: list[ast.Name] = []
    holder: ast.AST = statement
    while True:
        block = next(block for block in source.blocks if holder in block)
        for later in block[block.index(holder) + 1 :]:  # type: ignore[arg-type]
            rebinds = name in bound_names(later)
            if not (rebinds and isinstance(later, Definition)):
                inside = set(ast.walk(later))
                found += [use for use in source.loads.get(name, ()) if use in inside]
                if rebinds:
                    return found
        holder = source.parents[holder]
        # A `with` block, such as R.dataflow(), always runs on into what follows it.
        if not isinstance(holder, ast.With):
            return found


def _bypasses(source: Source, which: slice, python_too: bool) -> Iterator[Change]:
    imported = {name for n in source.nodes if isinstance(n, ast.alias) for name in bound_names(n)}
    variables = set(bound_names(source.tree)) - imported - {"cls"}
    for node in source.statements:
        binding = assigned(node)
        if binding is None or not (python_too or source.in_tvmscript(node)):
            continue
        name, value = binding
        if any(map(is_guest_call, ast.walk(value))):
            continue
        operands: dict[str, ast.Name] = {}
        names = (each for each in ast.walk(value) if isinstance(each, ast.Name))
        for operand in sorted(names, key=lambda each: source.span(each).start):
            parent = source.parents[operand]
            called = isinstance(parent, ast.Call) and parent.func is operand
            if operand.id in variables and not called and not isinstance(parent, ast.Attribute):
                operands.setdefault(operand.id, operand)
        uses = _uses(source, node, name)
        for operand in list(operands.values())[which] if uses else ():
            yield (drop(source, node), *(source.substitute(use, operand) for use in uses))


def _hoist(source: Source, place: ast.stmt, block: list[ast.stmt]) -> Edit:
    """`block` where `place` was. Both reach to the end of their line, comment included."""
    last = source.line_end(block[-1].end_lineno or 0)
    body = Span(source.span(block[0]).start, last, max(0, block[0].col_offset - place.col_offset))
    return Edit(Span(source.span(place).start, source.line_end(place.end_lineno or 0)), (body,))


def _single_turns(source: Source, loop: ast.For) -> Iterator[Change]:
    hoisted = _hoist(source, loop, loop.body)
    targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    inside = (node for statement in loop.body for node in ast.walk(statement))
    uses = [node for node in inside if isinstance(node, ast.Name) and node.id in names]
    if not isinstance(loop.iter, ast.Tuple | ast.List):
        yield (hoisted, *(source.replace(use, "0") for use in uses))
        return
    for item in dict.fromkeys(loop.iter.elts[-1:] + loop.iter.elts[:1]):
        values = getattr(item, "elts", []) if isinstance(loop.target, ast.Tuple) else [item]
        if len(values) == len(names):
            given = dict(zip(names, values, strict=True))
            yield (hoisted, *(source.substitute(use, given[use.id]) for use in uses))

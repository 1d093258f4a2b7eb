"""Changes to `BlockBuilder` programs. What one leaves unused is dropped by `Variant`."""

from __future__ import annotations

import ast
import builtins
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tvmrepro.reduce.builder import Function, Items, Program, Run
from tvmrepro.reduce.statements import drop
from tvmrepro.source.editing import Change, Edit, replace
from tvmrepro.source.script import Script
from tvmrepro.source.tree import Span, arguments, assigned, bound_name, bound_names, callee

_SHORT_LIST = 3
_GENERATED = re.compile(r"(?=.*\d)\w{6,}|\w{17,}")
_DTYPE = re.compile(r"(u?int|float)\d+|bool")


class TensorType(NamedTuple):
    shape: list[int]
    dtype: str


Types = Callable[[Script], Mapping[int, TensorType]]
"""The type of the value that each line of a script emits, where it is a tensor of known shape."""


def drop_functions(script: Script) -> Iterator[Change]:
    """A function, with its runs and all that uses their results."""
    program = Program(script)
    for function in program.functions:
        runs = program.with_users(program.statement_of(run.call) for run in function.runs)
        yield tuple(drop(script, each) for each in (function.block, *runs))


def drop_outputs(script: Script, *, guessing: bool = True) -> Iterator[Change]:
    """Half of them, then a quarter, and so on, with all that uses their results.

    It is `guessing` if a result is read in a way that might now pair it with the wrong value.
    """
    program = Program(script)
    for function in program.functions:
        if not (outputs := function.outputs):
            continue
        count, uses = len(outputs.items), list(_result_uses(program, function))
        for kept in _without_chunks(range(count)):
            edits = [_following(program, use, kept, count) for use in uses]
            if guessing or None not in edits:
                yield (_keeping(script, outputs, kept), *(e for each in edits for e in each or ()))


def return_earlier(script: Script) -> Iterator[Change]:
    """One value in place of all the outputs, unless a run expects a tuple."""
    program = Program(script)
    for function in program.functions:
        if function.result is None or (function.outputs and function.runs):
            continue
        closing = [each for each in function.values if callee(_value(each)) == "emit_output"]
        place = arguments(_value(closing[-1]))[0] if closing else function.result
        for statement, name in function.values.items():
            if statement.lineno < place.lineno:
                yield (replace(script, place, name),)


def drop_unused_parameters(script: Script) -> Iterator[Change]:
    """With their arguments."""
    program = Program(script)
    for function in program.functions:
        if not (parameters := function.parameters):
            continue
        places = range(len(parameters.items))
        declared = map(program.definition, parameters.items)
        used = {n for n, each in enumerate(declared) if not each or program.reads(each)[1:]}
        spare = [place for place in places if place not in used]
        lists = [parameters, *filter(None, (run.arguments for run in function.runs))]
        for kept in ([], *_without_chunks(spare)) if spare else ():
            yield tuple(_keeping(script, each, sorted({*used, *kept})) for each in lists)


def values_to_parameters(script: Script, *, types: Types) -> Iterator[Change]:
    """A value becomes a parameter of its shape and type, so that what computed it can go."""
    program = Program(script)
    known = types(script) if any(len(each.values) > 1 for each in program.functions) else {}
    for function in program.functions:
        parameters, spelling = function.parameters, _spelling_of_variables(script)
        lists = [run.arguments for run in function.runs]
        if not (parameters and spelling and all(lists)):
            continue
        first = min(function.block, program.statement_of(parameters.holder), key=_line)
        for statement, name in list(function.values.items())[-2::-1]:
            lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
            if kind := next((known[line] for line in lines if line in known), None):
                line = (
                    f'{name} = {spelling[0]}("{name}", {spelling[1]}({kind.shape}, "{kind.dtype}"))'
                )
                start, indent = script.span(first).start, script.lines[first.lineno - 1]
                yield (
                    Edit(Span(start, start), (f"{line}\n{indent[: first.col_offset]}",)),
                    drop(script, statement),
                    _appending(script, parameters, name),
                    *(
                        _appending(script, run.arguments, _input(program, run, kind))
                        for run in function.runs
                        if run.arguments
                    ),
                )


def fresh_inputs(script: Script) -> Iterator[Change]:
    """New data for the arguments that an earlier run computed, so that its function can go."""
    program = Program(script)
    runs = [run for function in program.functions for run in function.runs]
    computed = set(program.with_users(program.statement_of(run.call) for run in runs))
    for function in program.functions:
        edits = []
        for run in function.runs:
            if not (run.arguments and function.parameters):
                continue
            for given, variable in zip(run.arguments.items, function.parameters.items, strict=True):
                names = (each for each in ast.walk(given) if isinstance(each, ast.Name))
                chained = not computed.isdisjoint(map(program.definition, names))
                if chained and (kind := _declared_type(program.value_of(variable))):
                    edits.append(replace(script, given, _input(program, run, kind)))
        others = [each for each in program.functions if each is not function]
        # Only with those runs gone is the script any smaller.
        earlier = [r for each in others for r in each.runs if edits and _is_before(r, function)]
        own = set(program.with_users(program.statement_of(run.call) for run in function.runs))
        gone = program.with_users(program.statement_of(run.call) for run in earlier)
        if edits:
            yield (*edits, *(drop(script, each) for each in gone if each not in own))


def shorten_names(script: Script) -> Iterator[Change]:
    """`x` for `v_17_k3j9q2`, in the name that TVM is given too."""
    program = Program(script)
    taken = {*script.loads, *map(bound_name, script.nodes), *dir(builtins)}
    values = {name for function in program.functions for name in function.values.values()}
    for statement in reversed(script.statements):
        binding = assigned(statement)
        if not binding or binding[0] not in taken or not _GENERATED.fullmatch(binding[0]):
            continue
        old, value = binding
        is_variable = callee(value) == "Var"
        plain, stem = ("xyzw", "x") if is_variable else ("", "v" if old in values else "t")
        names = itertools.chain(plain, (f"{stem}{n}" for n in itertools.count(1)))
        new = next(name for name in names if name not in taken)
        taken ^= {old, new}
        edits = [replace(script, node, new) for node in script.all(ast.Name) if node.id == old]
        hints = arguments(value)[:1] if is_variable and isinstance(value, ast.Call) else []
        yield (*edits, *(replace(script, hint, f'"{new}"') for hint in hints))


def _line(statement: ast.stmt) -> int:
    return statement.lineno


def _value(statement: ast.stmt) -> ast.Call:
    binding = assigned(statement)
    assert binding and isinstance(binding[1], ast.Call)
    return binding[1]


def _is_before(run: Run, function: Function) -> bool:
    return run.call.lineno < function.runs[-1].call.lineno


def _without_chunks(places: Sequence[int]) -> Iterator[list[int]]:
    """What is left without each half, then each quarter, down to each one. Never nothing."""
    size = len(places)
    while size > 1:
        size = (size + 1) // 2
        for start in range(0, len(places), size):
            yield [*places[:start], *places[start + size :]]


def _keeping(script: Script, listed: Items, kept: Sequence[int]) -> Edit:
    spans = [script.span(item) for item in listed.items]
    between = script.data[spans[0].end : spans[1].start].decode() if spans[1:] else ""
    comma = between if between.strip() == "," and len(kept) > _SHORT_LIST else ", "
    parts: list[str | Span] = [part for place in kept for part in (comma, spans[place])][1:]
    trailing = re.compile(rb"\s*,").match(script.data, spans[-1].end)
    if len(kept) == 1 and isinstance(listed.holder, ast.Tuple):
        parts.append(",")
    start, end = spans[0].start, trailing.end() if trailing else spans[-1].end
    whole = script.span(listed.holder)
    if len(kept) <= _SHORT_LIST and script.data[whole.start : start].strip() in (b"[", b"("):
        start, end = whole.start + 1, whole.end - 1
    return Edit(Span(start, end), tuple(parts))


def _appending(script: Script, listed: Items, text: str) -> Edit:
    if listed.items:
        end = script.span(listed.items[-1]).end
        return Edit(Span(end, end), (f", {text}",))
    end = script.span(listed.holder).end - 1
    return Edit(Span(end, end), (text + "," * isinstance(listed.holder, ast.Tuple),))


def _result_uses(program: Program, function: Function) -> Iterator[ast.AST]:
    """What takes the tuple that a run returns, by whatever names it has gone."""
    holders: list[ast.AST] = [run.call for run in function.runs]
    for holder in holders:
        parent = program.script.parent[holder]
        if isinstance(parent, ast.Assign) and assigned(parent):
            holders += program.reads(parent)
        elif isinstance(parent, ast.IfExp):
            holders.append(parent)
        elif isinstance(parent, ast.comprehension):
            holders.append(program.script.parent[parent])
        else:
            yield parent


def _following(
    program: Program, use: ast.AST, kept: Sequence[int], count: int
) -> list[Edit] | None:
    """`result[7]`, `a, b, c = result` or `zip(result, [a, b, c])` for fewer outputs; else None."""
    script = program.script

    def dropping(nodes: Iterable[ast.AST]) -> list[Edit]:
        return [drop(script, each) for each in program.with_users(map(program.statement_of, nodes))]

    if isinstance(use, ast.Subscript) and (index := _whole_number(use.slice)) is not None:
        if index % count not in kept:
            return dropping([use])
        return [replace(script, use.slice, str(kept.index(index % count)))]
    if isinstance(use, ast.Assign) and (names := program.listed(use.targets[0])):
        lost = (x for n, item in enumerate(names.items) if n not in kept for x in bound_names(item))
        reads = (read for name in lost for read in program.usage.reads_of(use, name))
        whole = len(names.items) == count
        return [_keeping(script, names, kept), *dropping(reads)] if whole else None
    if isinstance(use, ast.Call) and callee(use) == "zip":
        lists = filter(None, map(program.listed, use.args))
        return [_keeping(script, each, kept) for each in lists if len(each.items) == count] or None
    return None


def _whole_number(node: ast.expr) -> int | None:
    text = ast.unparse(node)
    return int(text) if text.removeprefix("-").isdecimal() else None


def _spelling_of_variables(script: Script) -> tuple[str, str] | None:
    """As `relax.Var` and `relax.TensorType`, whose name depends on the release."""
    for call in script.all(ast.Call):
        kind = arguments(call)[-1] if callee(call) == "Var" and arguments(call) else None
        if isinstance(kind, ast.Call) and callee(kind).startswith("Tensor"):
            return script.text_of(call.func), script.text_of(kind.func)
    return None


def _declared_type(variable: ast.expr) -> TensorType | None:
    parts = list(ast.walk(variable))
    shapes = [each.elts for each in parts if isinstance(each, ast.List | ast.Tuple)]
    texts = [str(each.value) for each in parts if isinstance(each, ast.Constant)]
    dtypes = list(filter(_DTYPE.fullmatch, texts))
    sizes = [n for n in map(_whole_number, shapes[0] if shapes else ()) if n is not None]
    known = shapes and dtypes and len(sizes) == len(shapes[0])
    return TensorType(sizes, dtypes[-1]) if known else None


def _input(program: Program, run: Run, kind: TensorType) -> str:
    """Seeded data, put on the device as the run's other arguments are."""
    draw = "uniform(0, 1" if "float" in kind.dtype else "randint(0, 2"
    data = f'np.random.RandomState(0).{draw}, {kind.shape}).astype("{kind.dtype}")'
    for other in map(program.value_of, run.arguments.items if run.arguments else ()):
        if isinstance(other, ast.Call) and callee(other) in ("tensor", "array") and other.args:
            script = program.script
            if script.path(other.func):
                rest = script.data[script.span(other.args[0]).end : script.span(other).end]
                return f"{script.text_of(other.func)}({data}{rest.decode()}"
    return data

"""Whether a script that had no card left anything unbuilt."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from tvmrepro.source.script import Script, parse
from tvmrepro.verdict.model import StackFrame

_BUILDERS = frozenset({"build", "compile", "jit"})
_REPEATING = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LEAVING = (ast.Return, ast.Continue, ast.Break, ast.Raise)


def may_build_again(source: str, stack: Sequence[StackFrame]) -> bool:
    """Doubt means yes."""
    script, own = parse(source), [each for each in stack if each.origin == "script"]
    if script is None or not own:
        return True
    functions = list(script.all(ast.FunctionDef))
    builders = _builders(script)
    if builders.isdisjoint(_names(script.tree)):
        return True  # It builds through code that is not here to be read.
    called = {each.func for each in script.all(ast.Call)}
    if any(each.id in builders - _BUILDERS and each not in called for each in script.all(ast.Name)):
        return True  # A function that builds is handed on, as in a table of cases.
    for frame in own:
        around = [f for f in functions if f.name == frame.function and _spans(f, frame.line)]
        body = around[-1] if around else script.tree
        calls = [x for x in _run_by(body) if isinstance(x, ast.Call) and x.lineno == frame.line]
        if sum(_name(each.func) in builders for each in calls) > 1:
            return True
        for node in _run_by(body):
            later = getattr(node, "lineno", 0) > frame.line and isinstance(node, ast.expr)
            again = isinstance(node, _REPEATING) and _spans(node, frame.line)
            if (later or again) and not builders.isdisjoint(_names(node)):
                return True
    return False


def asks_for_card(source: str) -> bool:
    """Whether what it does depends on a device's being there."""
    script = parse(source)
    return bool(script and _guards(script))


def chooses_cuda(source: str) -> bool:
    """Whether it names CUDA as a target, and asks whether there is a device."""
    script = parse(source)
    if script is None or not _guards(script):
        return False
    words = (each.value for each in script.all(ast.Constant) if isinstance(each.value, str))
    return any(word.partition(" -")[0] == "cuda" for word in words)


def may_guard_a_build(source: str) -> bool:
    """Whether it builds something only if that device is there. Doubt means yes."""
    if (script := parse(source)) is None:
        return True
    builders = _builders(script) | {"exit", "quit"}
    return any(
        isinstance(guard, ast.IfExp)
        or not builders.isdisjoint(_names(guard))
        or any(isinstance(each, _LEAVING) for each in ast.walk(guard))
        for guard in _guards(script)
    )


def _guards(script: Script) -> list[ast.If | ast.IfExp]:
    answers = {"exist", "enabled", "device_enabled"}
    for each in script.all(ast.Assign):
        if not answers.isdisjoint(_names(each.value)):
            answers.update(name for target in each.targets for name in _names(target))
    choices: list[ast.If | ast.IfExp] = [*script.all(ast.If), *script.all(ast.IfExp)]
    return [each for each in choices if not answers.isdisjoint(_names(each.test))]


def _builders(script: Script) -> set[str]:
    """TVM's, by any name, and the script's functions that lead to one."""
    builders = set(_BUILDERS)
    builders |= {x.asname for x in script.all(ast.alias) if x.asname and x.name in _BUILDERS}
    functions = list(script.all(ast.FunctionDef))
    while more := {f.name for f in functions if builders & set(_names(f))} - builders:
        builders |= more
    return builders


def _run_by(body: ast.AST) -> Iterator[ast.AST]:
    """Without the functions that it only defines."""
    for child in ast.iter_child_nodes(body):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from _run_by(child)


def _names(tree: ast.AST) -> Iterator[str]:
    return filter(None, map(_name, ast.walk(tree)))


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)

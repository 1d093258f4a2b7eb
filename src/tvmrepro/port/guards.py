"""Find the code with which a script copes with TVM's versions by itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache

from tvmrepro.port import table
from tvmrepro.source.script import Script

_MISSING_API = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_CONDITIONALS = (ast.If, ast.IfExp, ast.BoolOp)


def guarded_nodes(script: Script) -> set[ast.AST]:
    """Every node under a feature test. Porting there could change which branch is taken."""
    regions: list[ast.AST] = [node for node in script.all(ast.Try) if _has_fallback(script, node)]
    tests: list[ast.AST] = [call for call in script.all(ast.Call) if _tests_a_feature(call)]
    tests += [
        n for n in script.all(ast.Attribute) if n.attr == "__version__" and script.reference(n)
    ]
    flags = {flag for test in tests for flag in _flags_holding(script, test)}
    tests += [
        use for flag in flags for use in script.loads.get(flag, ()) if not script.call_of(use)
    ]
    regions += [region for test in tests for region in _decided_by(script, test)]
    for block in script.all(ast.With):
        # pytest.raises(AttributeError), contextlib.suppress(ImportError)
        if any(_words(item.context_expr) & _MISSING_API for item in block.items):
            regions.append(block)
    guarded = set(regions)
    for node, parent in script.parent.items() if regions else ():
        if parent in guarded:
            guarded.add(node)
    return guarded


@cache
def _renamed_words() -> frozenset[str]:
    rows = [*table.NAMES, *table.ONE_WAY, *table.ONE_WAY.values(), *table.CONSTRUCTORS]
    rows += [*table.SHIMS, *table.SCALARS, *(member.spellings for member in table.MEMBERS)]
    return frozenset(re.findall(r"\w+", " ".join(rows)))


def _words(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def _tests_a_feature(call: ast.Call) -> bool:
    function = call.func.id if isinstance(call.func, ast.Name) else ""
    if (function, len(call.args)) not in (("hasattr", 2), ("getattr", 3)):
        return False
    name = call.args[1]
    return isinstance(name, ast.Constant) and name.value in _renamed_words()


def _flags_holding(script: Script, test: ast.AST) -> list[str]:
    statement = next(node for node in script.ancestors(test) if isinstance(node, ast.stmt))
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _decided_by(script: Script, test: ast.AST) -> Iterator[ast.AST]:
    """The conditionals that `test` steers."""
    child = test
    for node in script.ancestors(test):
        if isinstance(node, _CONDITIONALS) and getattr(node, "test", child) is child:
            yield node
        if isinstance(node, ast.stmt):
            break
        child = node


def _has_fallback(script: Script, attempt: ast.Try) -> bool:
    """A handler that only reports or exits is no fallback: unported, it would hide the bug."""
    for handler in attempt.handlers:
        nodes = [node for statement in handler.body for node in ast.walk(statement)]
        uses_tvm = any(
            isinstance(node, (ast.Import, ast.ImportFrom)) or script.reference(node)
            for node in nodes
        )
        if handler.type is not None and _words(handler.type) & _MISSING_API:
            carries_on = (ast.Assign, ast.Return, ast.FunctionDef, ast.Pass)
            if uses_tvm or any(isinstance(node, carries_on) for node in nodes):
                return True
        elif uses_tvm and list(map(type, attempt.body)) == list(map(type, handler.body)):
            # `except Exception`, and then the same steps spelled another way.
            return True
    return False

"""The rule for the `target` and `dev` fixtures, which TVM's pytest plugin no longer supplies."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from tvmrepro.port import table
from tvmrepro.port.plan import EditPlan
from tvmrepro.source.script import Script, parse
from tvmrepro.source.tree import callee

_RUNNERS = ("pytest", "tvm.testing")


def supply_fixtures(plan: EditPlan, conftests: Iterable[str]) -> None:
    """A fixture in the test's own module would hide the user's, so theirs is looked for first."""
    script, anchor = plan.script, plan.last_leading_import
    if anchor is None or not (any(map(plan.imports, _RUNNERS)) or plan.uses("tvm.testing")):
        return
    lacking: set[str] | None = None
    for test in script.all(ast.FunctionDef):
        if not test.name.startswith("test") or test.name in script.loads:
            continue
        wanted = {parameter.arg for parameter in test.args.args} & table.FIXTURES.keys()
        if not wanted or not plan.dialect.lacks("tvm.testing.parametrize_targets"):
            continue
        if lacking is None:
            lacking = _lacking(script, conftests)
        marks = " ".join(map(ast.unparse, test.decorator_list))
        for name in sorted((wanted | {"target"}) & lacking):
            shim = table.FIXTURES[name]
            marked = re.search(rf"parametrize\(.[\w, ']*\b{name}\b", marks)
            if not marked and plan.dialect.has(shim.needs) and anchor.lineno < test.lineno:
                plan.define(f"{name}_fixture", shim, test, anchor)


def _lacking(script: Script, conftests: Iterable[str]) -> set[str]:
    lacking = set(table.FIXTURES) - _provided(script)
    for conftest in map(parse, conftests):
        if conftest is None or _is_open_ended(conftest):
            return set()
        lacking -= _provided(conftest)
    return lacking


def _provided(script: Script) -> set[str]:
    names = {name for scope, name in script.variables if scope is script.tree}
    hooks = [f for f in script.all(ast.FunctionDef) if f.name == "pytest_generate_tests"]
    texts = [node for hook in hooks for node in ast.walk(hook)]
    for call in script.all(ast.Call):
        if callee(call) == "fixture":
            texts += [keyword.value for keyword in call.keywords if keyword.arg == "name"]
    for text in texts:
        if isinstance(text, ast.Constant):
            names.update(str(text.value).replace(",", " ").split())
    return names


def _is_open_ended(conftest: Script) -> bool:
    """Whether it brings in fixtures that its own text does not name."""
    plugins = [b.value for b in conftest.bindings("pytest_plugins", conftest.tree) if b.value]
    return any(name.endswith(".*") for name in conftest.imported_names()) or any(
        isinstance(node, ast.Constant) and not str(node.value).startswith("tvm.")
        for value in plugins
        for node in ast.walk(value)
    )

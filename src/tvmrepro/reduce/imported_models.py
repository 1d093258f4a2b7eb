"""A script that gives TVM a model. Edits to its text could leave a model that is not valid."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from tvmrepro.reduce.expressions import without_item
from tvmrepro.reduce.statements import drop
from tvmrepro.reduce.variant import failing_statement
from tvmrepro.source.editing import Change, Edit, substitute
from tvmrepro.source.script import Script
from tvmrepro.source.tree import assigned

_FRONTEND = re.compile(r"tvm\.rela[xy]\.frontend\.(?!nn\b|detach_params)")
_PASS = re.compile(r"\.transform\.|pipeline$")


def imports_a_model(script: Script) -> bool:
    return any(_FRONTEND.match(reference.path) for _, reference in script.references())


def drop_passes(script: Script) -> Iterator[Change]:
    """Those up to the failure. A module means the same without one."""
    failing = failing_statement(script)
    last = (failing.end_lineno or 0) if failing else len(script.lines)
    for node in script.nodes:
        if getattr(node, "lineno", 0) > last:
            continue
        if isinstance(node, ast.List) and node.elts[1:]:
            places = (n for n, item in enumerate(node.elts) if _is_pass(script, item))
            yield from ((without_item(script, node.elts, place),) for place in places)
        elif isinstance(node, ast.Call) and len(node.args) == 1 and _is_pass(script, node.func):
            yield (_unapplied(script, node),)


def _is_pass(script: Script, node: ast.expr) -> bool:
    values = [b.value for b in script.bindings(node.id, node)] if isinstance(node, ast.Name) else []
    made = (each for each in (node, *values) if isinstance(each, ast.Call))
    return any(_PASS.search(script.path(each.func)) for each in made)


def _unapplied(script: Script, call: ast.Call) -> Edit:
    parent, module = script.parent[call], call.args[0]
    if isinstance(parent, ast.Assign):
        binding = assigned(parent)
        if binding and binding[0] == script.text_of(module):
            return drop(script, parent)
    return substitute(script, call, module)

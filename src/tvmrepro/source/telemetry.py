"""onnxruntime reports each session to its maker, unless a variable is set before it is imported."""

from __future__ import annotations

import ast
import re
import sys

from tvmrepro.source.editing import Edit, edited
from tvmrepro.source.script import ImportStatement, Script, imported, parse
from tvmrepro.source.tree import Span

_VARIABLE = "ORT_DISABLE_TELEMETRY"
_SETTING = f'os.environ["{_VARIABLE}"] = "1"'
_ALREADY_SET = re.compile(
    rf"(?:os\.)?environ(?:\['{_VARIABLE}'\] = '1'|\.setdefault\('{_VARIABLE}', '1'\))"
)
_PACKAGE = re.compile(r"onnxruntime(?:_\w+)?(?:\.[\w.*]+)?")


def without_telemetry(source: str) -> str:
    """For a script that others will run. Never for a recipe, whose text keys what is stored."""
    script = parse(source) if "onnxruntime" in source else None
    uses = _uses(script) if script else []
    if script is None or not uses:
        return source
    if _is_set_before(script, min(script.span(node).start for node in uses)):
        return source
    body = script.tree.body
    # Any other package may import onnxruntime itself.
    at = next(at for at, node in enumerate(body) if not _is_preamble(node, at))
    statements = [_SETTING] if _imports_os(body[:at]) else ["import os", _SETTING]
    ending = "; " if body[at].col_offset else "\r\n" if "\r\n" in source else "\n"
    start = script.span(body[at]).start
    return edited(script, [Edit(Span(start, start), tuple(each + ending for each in statements))])


def _is_set_before(script: Script, offset: int) -> bool:
    before = (node for node in script.tree.body if script.span(node).end <= offset)
    settings = (node for node in before if isinstance(node, ast.Assign | ast.Expr))
    return any(_ALREADY_SET.fullmatch(ast.unparse(node)) for node in settings)


def _imports_os(statements: list[ast.stmt]) -> bool:
    imports = (node for node in statements if isinstance(node, ast.Import))
    return any(alias.name == "os" and not alias.asname for node in imports for alias in node.names)


def _uses(script: Script) -> list[ast.stmt | ast.expr]:
    """Its imports, and calls such as `pytest.importorskip("onnxruntime")`."""
    found: list[ast.stmt | ast.expr] = [
        node
        for node in script.imports()
        if any(_PACKAGE.fullmatch(imported(node, alias)) for alias in node.names)
    ]
    for call in script.all(ast.Call):
        name = getattr(call.args[0], "value", None) if call.args else None
        if (
            isinstance(name, str)
            and _PACKAGE.fullmatch(name)
            and "import" in ast.unparse(call.func)
        ):
            found.append(call)
    return found


def _is_preamble(node: ast.stmt, at: int) -> bool:
    """The docstring, or an import from the standard library."""
    if isinstance(node, ImportStatement):
        roots = (imported(node, alias).partition(".")[0] for alias in node.names)
        return sys.stdlib_module_names.issuperset(roots)
    return at == 0 and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

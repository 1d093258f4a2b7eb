"""A script that needs only TVM: the guest API and a move to a device become plain calls."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tvmrepro.execute.moving import GUEST_FUNCTIONS, guest_uses, is_ours
from tvmrepro.recipe.marking import without_header
from tvmrepro.report.moved_script import move_edits
from tvmrepro.report.plain_calls import GuestValues, PlainCalls
from tvmrepro.source.editing import Edit, edited, replace
from tvmrepro.source.script import ImportStatement, Script, imported, parse
from tvmrepro.source.telemetry import without_telemetry
from tvmrepro.source.tree import Span


@dataclass(frozen=True)
class Standalone:
    text: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """What it reads from the environment, because the values are private."""
    needs_tvmrepro: bool = False
    """Whether it uses tvmrepro in a way that has no plain form."""


def standalone(source: str, setting: GuestValues) -> Standalone:
    source = without_telemetry(without_header(source))
    moved = setting.moved_builds or setting.moved_runs
    script = parse(source) if moved or "tvmrepro" in source else None
    if script is None:
        return Standalone(source)
    imports = [node for node in script.imports() if _from_tvmrepro(node)]
    uses = list(guest_uses(script))
    if any(function not in GUEST_FUNCTIONS for _, function in uses):
        return Standalone(source, needs_tvmrepro=True)
    plain = PlainCalls(setting, script)
    moves = move_edits(script, plain, {node for node, name in uses if name == "load"})
    if not imports and not moves:
        return Standalone(source)
    edits = [*moves, *(_replace(script, node, function, plain) for node, function in uses)]
    names_tvm = bool(moves or {function for _, function in uses} & {"target", "device"})
    anchor, set_up = _set_up(script, plain.set_up(), imports, edits, names_tvm=names_tvm)
    # No edit comes before the anchor.
    at = len(script.data[: script.span(anchor).start].decode())
    text = edited(script, [*edits, *(_drop_import(script, node) for node in imports)])
    text = text[:at] + set_up + text[at:]
    if plain.remote and script.all(ast.Try):
        text += f"{plain.remote}.cpu().sync()  # Raises if the server has died.\n"
    return Standalone(text, plain.variables)


def _set_up(
    script: Script, code: str, imports: list[ImportStatement], edits: list[Edit], *, names_tvm: bool
) -> tuple[ast.stmt, str]:
    """The statement that `code` goes before, and `code` with any import of TVM that is due."""
    first_use = min((script.line_at(edit.span.start) for edit in edits), default=len(script.lines))
    anchor = _anchor(script, imports, first_use)
    first_user = next((n for n in script.tree.body if (n.end_lineno or 0) >= first_use), anchor)
    if (code or names_tvm) and not _imports_tvm(script, (anchor if code else first_user).lineno):
        code = "import tvm\n" + code
    return anchor, code


def _anchor(script: Script, imports: list[ImportStatement], first_use: int) -> ast.stmt:
    """The statement that the set-up goes before: our import, or else the end of the script's."""
    ours = min((node.lineno for node in imports), default=len(script.lines) + 1)
    opening = True
    for statement in script.tree.body:
        is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
        if (statement.end_lineno or 0) >= min(ours, first_use):
            return statement
        if not (imports or opening or is_import):
            return statement
        # What comes before TVM's import may set it up.
        opening = opening and not (is_import and "tvm" in script.text_of(statement))
    return script.tree.body[-1]


def _from_tvmrepro(node: ImportStatement) -> bool:
    return any(is_ours(imported(node, alias)) for alias in node.names)


def _replace(script: Script, node: ast.expr, function: str, plain: PlainCalls) -> Edit:
    call = script.call_of(node)
    if function != "load":
        value = plain.value_at(function, node)
        return replace(script, call or node, value if call else f"(lambda: {value})")
    if plain.remote:
        return replace(script, node, plain.function("upload"))
    if call is None or len(call.args) != 1 or isinstance(call.args[0], ast.Starred):
        return replace(script, node, "(lambda executable: executable)")
    if isinstance(call.args[0], (ast.Name, ast.Call)) and call.lineno == call.end_lineno:
        return replace(script, call, script.span(call.args[0]))
    return replace(script, call, "(", script.span(call.args[0]), ")")


def _drop_import(script: Script, node: ImportStatement) -> Edit:
    if others := [alias for alias in node.names if not is_ours(imported(node, alias))]:
        return replace(script, node, ast.unparse(ast.Import(others)))
    span = script.span(node)
    rest = re.match(rb"[ \t]*(#.*)?\n", script.data[span.end :])
    if node.col_offset or rest is None:
        return replace(script, node, "pass")
    end = span.end + rest.end()
    alone = script.data[: span.start].endswith(b"\n\n") and script.data[end : end + 1] == b"\n"
    return Edit(Span(span.start, end + alone), ())


def _imports_tvm(script: Script, before: int) -> bool:
    return any(
        binding.path == "tvm" and binding.node in script.tree.body and binding.node.lineno < before
        for binding in script.bindings("tvm", script.tree)
        if isinstance(binding.node, ast.Import)
    )

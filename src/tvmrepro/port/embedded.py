"""TVMScript in strings: each that reaches TVM's parser is ported as a script of its own."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from tvmrepro.port.guards import guarded_nodes
from tvmrepro.port.model import Ported, Rewrite
from tvmrepro.port.origin import Origins
from tvmrepro.source import editing
from tvmrepro.source.script import Script, parse
from tvmrepro.source.tree import callee

PortText = Callable[[Script], Ported]

_PARSERS = ("from_source", "parse")
# The names that the parser knows with no import. Edits to this line are thrown away.
_PRELUDE = "import tvm; from tvm.script import ir, ir as I, relax, relax as R, {0} as T, {0} as tir"
_OLD = re.compile(r"\bimport tir\b|\.(block|allocate)\(|[\"']tir\.")
_NEW = re.compile(r"\b(tirx|s_tir|sblock\w*|T\.let)\b")
_LITERAL = re.compile(r"""(\w*("{3}|'{3})(?:\\\r?\n)?)(.*)\2""", re.DOTALL)
_FIELD = re.compile(r"%(\(\w+\))?[dfirs]\b")
_MASK = re.compile(r"_field(25(?:[0-9a-f]{2})+)_")
_TEXT_FUNCTIONS = ("dedent", "cleandoc")
_TEXT_METHODS = ("format", "replace", "strip", "lstrip", "rstrip")


def port_embedded(script: Script, port: PortText) -> Ported:
    edits, rewrites = [], list[Rewrite]()
    names = " ".join(script.imported_names() + [found.path for _, found in script.references()])
    old_outside = re.search(r"\btvm\.(script\.tir|tir|nd)\b", names) is not None
    for node in _parsed_by_tvm(script):
        literal = script.text_of(node)
        written = _LITERAL.fullmatch(literal)
        # As it is written, if that can be read: so the fields of an f-string stay as they are.
        whole = written and written[2] not in written[3]
        if written and whole and (ported := _ported(written[3], port, old_outside)):
            new, skipped = written[1] + ported.text + written[2], written[1].count("\n")
            rewrites += [
                replace(r, line=node.lineno + skipped + r.line - 1) for r in ported.rewrites
            ]
        elif isinstance(node, ast.Constant) and (
            ported := _ported(str(node.value), port, old_outside)
        ):
            breaks = "\n" * literal.count("\n")
            new = f"({ported.text!r}{breaks})" if breaks else repr(ported.text)
            rewrites += [replace(rewrite, line=node.lineno) for rewrite in ported.rewrites]
        else:
            continue
        if ported.rewrites:
            edits.append(editing.replace(script, node, new))
    return Ported(editing.edited(script, edits), tuple(rewrites))


def _parsed_by_tvm(script: Script) -> Iterator[ast.Constant | ast.JoinedStr]:
    origins, guarded = Origins(script), guarded_nodes(script)
    pending = [
        argument
        for call in script.all(ast.Call)
        if call not in guarded and _is_parser(script.path(call.func))
        for argument in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "program"))
    ]
    seen = set(guarded)
    while pending:
        values, pending = list(origins.values(*pending)), []
        for node in values:
            if node not in seen:
                seen.add(node)
                pending += _made_from(script, node)
                if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", 0), str):
                    yield node  # type: ignore[misc]


def _is_parser(path: str) -> bool:
    return path.startswith("tvm.script.") and path.rpartition(".")[2] in _PARSERS


def _made_from(script: Script, node: ast.expr) -> list[ast.expr]:
    """The texts of which `node` is a trimmed, filled-in or joined copy."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right] if isinstance(node.op, ast.Add) else [node.left]
    if not isinstance(node, ast.Call):
        return []
    if callee(node) in _TEXT_FUNCTIONS:
        return node.args[:1]
    if isinstance(node.func, ast.Attribute):
        return [node.func.value] if node.func.attr in _TEXT_METHODS else []
    functions = [binding.node for binding in script.bindings(callee(node), node)]
    inside = (each for function in functions for each in ast.walk(function))
    return [each.value for each in inside if isinstance(each, ast.Return) and each.value]


def _ported(text: str, port: PortText, old_outside: bool) -> Ported | None:
    """None when `text` is not Python."""
    is_old = not _NEW.search(text) and (old_outside or _OLD.search(text))
    prelude = _PRELUDE.format("tir" if is_old else "tirx")
    # A field for `%` is not Python, and a name can hold its place.
    masked = _FIELD.sub(lambda field: f"_field{field[0].encode().hex()}_", text)
    # Indented text needs a block to stand in.
    for body, opening in product(dict.fromkeys([text, masked]), ("", "if True:")):
        if script := parse(f"{prelude}\n{opening}\n{body}"):
            ported = port(script)
            new = _MASK.sub(lambda mask: bytes.fromhex(mask[1]).decode(), ported.text)
            rewrites = (replace(r, line=r.line - 2) for r in ported.rewrites if r.line > 2)
            return Ported(new.split("\n", 2)[2], tuple(rewrites))
    return None

"""Carry out edits with LibCST, so that every other character and every line number stays."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import libcst as cst
from libcst import matchers
from libcst.metadata import MetadataWrapper, PositionProvider

from tvmrepro.port.model import Ported, Rewrite
from tvmrepro.port.plan import ITSELF, RECEIVER, Action, NodeEdit, Span
from tvmrepro.source.script import Script, parse

_EXPRESSIONS = (cst.Name, cst.Attribute, cst.Call, cst.SimpleString, cst.Integer)
_IMPORTS = (cst.Import, cst.ImportFrom)
_EDITABLE: dict[Action, tuple[type[cst.CSTNode], ...]] = {
    "replace": _EXPRESSIONS,
    "rename": (cst.Attribute,),
    "keyword": (cst.Call,),
    "argument": (cst.Call,),
    "extend": (cst.Call,),
    "parameter": (cst.Param,),
    "uncall": (cst.Call,),
    "annotate": (cst.Assign, cst.AnnAssign),
    "import": _IMPORTS,
    "append": _IMPORTS,
}
_RELAX_TUPLE = matchers.Call(matchers.Attribute(attr=matchers.Name("tuple")))
_PIECE_LINES = 100
_TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def apply(script: Script, edits: Sequence[NodeEdit]) -> Ported:
    """The edited script; the same text where the syntax is beyond LibCST or an edit."""
    lines, stand_ins = _lines(script.source), _untouched(script, edits)
    starts = _piece_starts(script)
    by_piece = defaultdict(list)
    for edit in edits:
        by_piece[bisect_right(starts, edit.span[0]) - 1].append(edit)
    done: list[Rewrite] = []
    try:
        for piece, its_edits in sorted(by_piece.items()):
            numbers = range(starts[piece], min(starts[piece + 1], len(lines) + 1))
            module = cst.parse_module("".join(stand_ins.get(n, lines[n - 1]) for n in numbers))
            editor = _Editor(module, its_edits, numbers[0] - 1)
            changed = MetadataWrapper(module, unsafe_skip_copy=True).visit(editor).code
            for number, line in zip(numbers, _lines(changed), strict=True):
                if number not in stand_ins:
                    lines[number - 1] = line
            done += editor.done
    except (cst.ParserSyntaxError, cst.CSTValidationError, ValueError):
        return Ported(script.source)
    if parse(text := "".join(lines)) is None:
        return Ported(script.source)
    return Ported(text, tuple(sorted(done, key=lambda rewrite: rewrite.line)))


def _lines(text: str) -> list[str]:
    return list(io.StringIO(text, newline=""))


def _piece_starts(script: Script) -> list[int]:
    """Lines at which to cut the script, and its end: LibCST slows down as its tree grows."""
    starts = [1]
    for node in script.tree.body:
        line = script.line_at(script.span(node).start)
        if node.col_offset == 0 and line - starts[-1] >= _PIECE_LINES:
            starts.append(line)
    return [*starts, len(script.lines) + 1]


def _untouched(script: Script, edits: Sequence[NodeEdit]) -> dict[int, str]:
    """Stand-ins for the lines of statements with no edit, because LibCST is slow for each node."""
    touched = {line for edit in edits for line in range(edit.span[0], edit.span[2] + 1)}
    stand_ins: dict[int, str] = {}
    for block in script.blocks:
        for node in block if block[0].lineno not in stand_ins else ():
            span = script.span(node)
            lines = range(script.line_at(span.start), script.line_at(span.end - 1) + 1)
            indent = script.data[script.line_start(lines[0]) : span.start].decode()
            rest = script.data[span.end : script.line_end(lines[-1])].partition(b"#")[0]
            if not (indent.strip() or rest.strip()) and touched.isdisjoint(lines):
                stand_ins |= dict.fromkeys(lines, "\n")
                stand_ins[lines[0]] = f"{indent}pass\n" if node is block[0] else "\n"
    return stand_ins


class _Editor(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, module: cst.Module, edits: Sequence[NodeEdit], above: int) -> None:
        """`above` is the number of the script's lines that come before `module`."""
        self._above = above
        self.done: list[Rewrite] = []
        self._module = module
        self._quotes: list[str] = []
        self._edits: dict[Span, list[NodeEdit]] = defaultdict(list)
        # What wraps a node, or follows it, comes after what changes it.
        for edit in sorted(edits, key=lambda e: e.action == "append" or ITSELF in str(e.arguments)):
            self._edits[edit.span].append(edit)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.FormattedString):
            self._quotes.append(node.quote)
        return not isinstance(node, cst.BaseParenthesizableWhitespace)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, cst.FormattedString):
            self._quotes.pop()
        if not isinstance(original_node, (cst.BaseExpression, cst.BaseSmallStatement, cst.Param)):
            return updated_node
        span = self._span(original_node)
        edits = [
            e for e in self._edits.get(span, ()) if isinstance(original_node, _EDITABLE[e.action])
        ]
        if edits and isinstance(updated_node, _IMPORTS):
            self.done += [edit.rewrite for edit in edits]
            return cst.FlattenSentinel(self._edit_import(updated_node, edits))
        for edit in edits:
            updated_node = self._edit(updated_node, edit)
            self.done.append(edit.rewrite)
        return updated_node

    def _span(self, node: cst.CSTNode) -> Span:
        first = last = node
        if isinstance(node, cst.Param):
            # LibCST counts a parameter's comma in, and `ast` does not.
            first, last = node.name, node.annotation.annotation if node.annotation else node.name
        start = self.get_metadata(PositionProvider, first).start
        end = self.get_metadata(PositionProvider, last).end
        return start.line + self._above, start.column, end.line + self._above, end.column

    def _edit(self, node: Any, edit: NodeEdit) -> cst.CSTNode:
        if edit.action == "rename":
            return cst.ensure_type(node, cst.Attribute).with_changes(
                attr=cst.Name(edit.arguments[0])
            )
        if edit.action == "uncall":
            return cst.ensure_type(node, cst.Call).func
        if edit.action == "keyword":
            old, new = edit.arguments
            return _rekey(node, old, new) if new else self._drop_keyword(node, old)
        if edit.action == "extend":
            return _extend(node, int(edit.arguments[0]), edit.arguments[1:])
        if edit.action == "parameter":
            return _replace_parameter(node, edit.arguments[0])
        if edit.action == "argument":
            return _add_argument(node, edit.arguments[0])
        if edit.action == "annotate":
            return self._annotate(node, edit.arguments[0])
        return self._replace(node, edit.arguments[0])

    def _replace(self, node: cst.BaseExpression, code: str) -> cst.BaseExpression:
        if '"' in self._quotes:
            code = code.replace('"', "'")
        bare = node.with_changes(lpar=(), rpar=())
        code = code.replace(ITSELF, self._code(bare))
        if isinstance(node, cst.Attribute):
            code = code.replace(RECEIVER, self._code(node.value))
        if padding := self._padding(bare, code):
            code = f"({code}{padding})"
        # The brackets let the code span lines, as it did inside the brackets around `node`.
        new = self._parse(f"({code})")
        return new.with_changes(lpar=(*node.lpar, *new.lpar[1:]), rpar=(*new.rpar[:-1], *node.rpar))

    def _annotate(self, node: cst.Assign | cst.AnnAssign, code: str) -> cst.AnnAssign:
        if isinstance(node, cst.AnnAssign):
            annotation = self._replace(node.annotation.annotation, code)
            return node.with_deep_changes(node.annotation, annotation=annotation)
        marker = cst.Annotation(cst.parse_expression(code))
        return cst.AnnAssign(node.targets[0].target, marker, node.value, semicolon=node.semicolon)

    def _drop_keyword(self, call: cst.Call, keyword: str) -> cst.Call:
        code = self._code(call.whitespace_before_args)
        for argument in call.args:
            if argument.keyword and argument.keyword.value == keyword:
                padding = self._padding(argument, "")
                indent = self._code(argument).rpartition("\n")[2]
                code = code.rstrip(" ") + padding + indent if padding else code
            else:
                code += self._code(argument)
        code = code if "\n" in code else code.rstrip(", ")
        new = cst.ensure_type(self._parse(f"f({code})"), cst.Call)
        return call.with_changes(args=new.args, whitespace_before_args=new.whitespace_before_args)

    def _edit_import(
        self, node: cst.Import | cst.ImportFrom, edits: list[NodeEdit]
    ) -> list[cst.BaseSmallStatement]:
        bare = node.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
        statements: list[cst.BaseSmallStatement] = [bare]
        for edit in edits:
            if edit.action == "append":
                statements += _parse_line(edit.arguments[0])
                continue
            statements = _parse_line("; ".join(edit.arguments) or "pass")
            if in_place := _with_layout_of(bare, statements):
                statements = [in_place]
            elif padding := self._padding(bare, ""):
                statements += _parse_line(f"({padding})")
        return statements

    def _padding(self, old: cst.CSTNode, new: str) -> str:
        """The line breaks and comments of `old` that `new` would lose."""
        lost = self._code(old).count("\n") - new.count("\n")
        if lost <= 0:
            return ""
        comments = [self._code(node) for node in matchers.findall(old, matchers.Comment())]
        comments = [f"  {comment}" for comment in comments if comment not in new]
        return "".join(f"{line}\n" for line in (comments + [""] * lost)[:lost])

    def _parse(self, code: str) -> cst.BaseExpression:
        return cst.parse_expression(code, self._module.config_for_parsing)

    def _code(self, node: cst.CSTNode) -> str:
        return self._module.code_for_node(node)


def _parse_line(code: str) -> list[cst.BaseSmallStatement]:
    return list(cst.ensure_type(cst.parse_statement(code), cst.SimpleStatementLine).body)


def _with_layout_of(
    old: cst.Import | cst.ImportFrom, statements: list[cst.BaseSmallStatement]
) -> cst.ImportFrom | None:
    """The one new `from` import, with the old one's brackets, line breaks and comments."""
    new = statements[0]
    if len(statements) > 1 or not isinstance(old, cst.ImportFrom):
        return None
    if not isinstance(new, cst.ImportFrom) or not isinstance(new.names, Sequence):
        return None
    if not isinstance(old.names, Sequence) or len(old.names) != len(new.names):
        return None
    names = [a.with_changes(comma=b.comma) for a, b in zip(new.names, old.names, strict=True)]
    return old.with_changes(module=new.module, names=names)


def _rekey(call: cst.Call, old: str, new: str) -> cst.Call:
    arguments = list(call.args)
    for position, argument in enumerate(arguments):
        if old == (argument.keyword.value if argument.keyword else str(position)):
            equal = argument.equal if argument.keyword else _TIGHT_EQUALS
            arguments[position] = argument.with_changes(keyword=cst.Name(new), equal=equal)
    return call.with_changes(args=arguments)


def _extend(call: cst.Call, position: int, items: Sequence[str]) -> cst.Call:
    value = call.args[position].value
    if matchers.matches(value, _RELAX_TUPLE):
        value = cst.Tuple(
            [cst.Element(each.value) for each in cst.ensure_type(value, cst.Call).args]
        )
    if not isinstance(value, (cst.Tuple, cst.List)):
        value = cst.Tuple([cst.Element(value)])
    elements = list(value.elements)
    if (
        elements
        and isinstance(comma := elements[-1].comma, cst.Comma)
        and comma.whitespace_after.empty
    ):
        elements[-1] = elements[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    elements += [cst.Element(cst.parse_expression(item)) for item in items]
    value = value.with_changes(elements=elements)
    return call.with_deep_changes(call.args[position], value=value)


def _replace_parameter(parameter: cst.Param, code: str) -> cst.Param:
    function = cst.ensure_type(cst.parse_statement(f"def f({code}): ..."), cst.FunctionDef)
    [new] = function.params.params
    return parameter.with_changes(name=new.name, annotation=new.annotation)


def _add_argument(call: cst.Call, code: str) -> cst.Call:
    [argument] = cst.ensure_type(cst.parse_expression(f"f({code})"), cst.Call).args
    return call.with_changes(args=[*call.args, argument])

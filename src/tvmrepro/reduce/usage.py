"""Who uses what in a script, indexed so that no move reads all of it for each statement."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from tvmrepro.source.script import Script
from tvmrepro.source.tree import Definition, bound_name, bound_names, callee


def mentions(root: ast.AST) -> set[str]:
    """Names, attributes and strings: a TVMScript function can be called by any of them."""
    return set(filter(None, map(mention, ast.walk(root))))


def mention(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Store) else node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def observes(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) or callee(node).startswith(("print", "assert", "show"))


def checks_in(script: Script) -> list[ast.stmt]:
    """The statements that assert or print a variable, or do so on a condition."""
    variables = set(map(bound_name, script.nodes)) - set(map(bound_name, script.all(ast.alias)))

    def is_check(node: ast.stmt) -> bool:
        parent = script.parent[node]
        guarded = isinstance(parent, ast.If) and "__name__" not in mentions(parent.test)
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return guarded or isinstance(parent, ast.ExceptHandler) or bool(names & variables)

    return [node for node in script.statements if observes(node) and is_check(node)]


class Usage:
    def __init__(self, script: Script) -> None:
        self.script = script

    @cached_property
    def assigned(self) -> set[str]:
        """Any of these may hold a compiled function."""
        targets = (target for node in self.script.all(ast.Assign) for target in node.targets)
        return {name for target in targets for name in bound_names(target)}

    def scopes(self, node: ast.AST) -> list[ast.AST]:
        """The definitions round `node`, innermost first, and then the module."""
        outer = (each for each in self.script.ancestors(node) if isinstance(each, Definition))
        return [*outer, self.script.tree]

    def is_bound_once(self, statement: ast.stmt, name: str) -> bool:
        return self._bindings[self.scopes(statement)[0], name] == 1

    def mentioning(self, word: str) -> list[ast.stmt]:
        """Simple statements only."""
        return self._mentioning.get(word, [])

    def reads_within(self, statement: ast.stmt, name: str) -> list[ast.Name]:
        span = self.script.span(statement)
        return _reads(list(self._between(name, span.start, span.end)))

    def reads_of(self, statement: ast.stmt, name: str) -> list[ast.Name]:
        """The reads of `name` that get the value which `statement` gives it."""
        script, holders = self.script, [statement]
        # A `with` block, such as R.dataflow(), always runs on into what follows it.
        while isinstance(outer := script.parent[holders[-1]], ast.With):
            holders.append(outer)
        parents = {script.parent[holder] for holder in holders}

        def later_statement(node: ast.AST) -> ast.AST:
            return next(n for n in (node, *script.ancestors(node)) if script.parent[n] in parents)

        found: list[ast.Name] = []
        end = script.span(self._last_of_block[holders[-1]]).end
        following = self._between(name, script.span(statement).end, end)
        for later, group in groupby(following, later_statement):
            nodes = list(group)
            rebinds = any(map(bound_name, nodes))
            if not (rebinds and isinstance(later, Definition)):
                found += _reads(nodes)
                if rebinds:
                    break
        return found

    def _between(self, name: str, start: int, end: int) -> Iterator[ast.AST]:
        places = self._places.get(name, [])
        first, last = (bisect_left(places, at, key=lambda place: place[0]) for at in (start, end))
        return (places[index][1] for index in range(first, last))

    @cached_property
    def _places(self) -> dict[str, list[tuple[int, ast.AST]]]:
        """Where each name is read or bound, in the order of the text."""
        found = defaultdict(list)
        for node in self.script.nodes:
            if name := node.id if isinstance(node, ast.Name) else bound_name(node):
                start = self.script.line_start(node.lineno) + node.col_offset  # type: ignore[attr-defined]
                found[name].append((start, node))
        return {name: sorted(places, key=lambda place: place[0]) for name, places in found.items()}

    @cached_property
    def _last_of_block(self) -> dict[ast.stmt, ast.stmt]:
        return {node: block[-1] for block in self.script.blocks for node in block}

    @cached_property
    def _bindings(self) -> Counter[tuple[ast.AST, str]]:
        """Those of inner scopes count too."""
        binding = ((node, name) for node in self.script.nodes if (name := bound_name(node)))
        return Counter((scope, name) for node, name in binding for scope in self.scopes(node))

    @cached_property
    def _mentioning(self) -> dict[str, list[ast.stmt]]:
        found = defaultdict(list)
        for node in self.script.statements:
            for word in () if hasattr(node, "body") else mentions(node):
                found[word].append(node)
        return found


def _reads(nodes: list[ast.AST]) -> list[ast.Name]:
    return [node for node in nodes if isinstance(node, ast.Name) and not bound_name(node)]

"""The checks that a script makes of its own results, read from its text."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from tvmrepro.source.tree import syntax_tree
from tvmrepro.verdict.blame import AWAITS_THE_BUG
from tvmrepro.verdict.labels import words_in
from tvmrepro.verdict.model import Sign, Slight
from tvmrepro.verdict.readings import Reading, Side, bounds_for, readings_in

_HEADER = re.compile(r"(?mi)^#\s*///\s*script\s*\n(?:#.*\n)*?#\s*///\s*$")
_COMPARES = re.compile(
    r"allclose|isclose|equal|assert_close|well_formed|\.(?:numpy|tolist|item|all|any)\(|isnan"
    r"|isfinite|\babs\(|==|!=|\bdiff"
)
_ALLOWS_ROUNDING = re.compile(r"allclose|isclose|assert_close|approx|abs\(")
_DENIED = r"(?i:\b(?:no|not|without)\b(?: \w+){0,2} )"
_BAD = (
    r"\b(?:MISMATCH|FAIL(?:ED)?|WRONG|BUG|DIFFER(?:S|ENT)?|DIVERGE\w*|INCONSISTENT|REPRODUCED)\b"
    r"|(?i:\b(?:mismatch(?:es)?|inconsistent|wrong results?|differs?"
    r"|bug (?:reproduced|confirmed))\b)"
)
_GOOD = (
    r"\b(?:MATCH|PASS(?:ED)?|OK|CONSISTENT)\b|(?i:\b(?:results?|outputs?) (?:are )?"
    r"(?:match|agree|consistent|equal|the same))"
)


class Checks:
    def __init__(self, source: str) -> None:
        self.code = _HEADER.sub(lambda found: "\n" * found[0].count("\n"), source, count=1)

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        with suppress(SyntaxError, ValueError, RecursionError):
            return list(ast.walk(syntax_tree(self.code)))
        return []

    @cached_property
    def _statements(self) -> dict[ast.stmt | ast.Call, str]:
        """Those that fail the script unless something holds."""
        found: dict[ast.stmt | ast.Call, str] = {}
        for node in self._nodes:
            if isinstance(node, ast.Assert):
                found[node] = f"assert {ast.unparse(node.test)}"
            elif isinstance(node, ast.Call) and "assert" in _called(node):
                found[node] = f"{_called(node)}(equal)"
            elif isinstance(node, ast.If) and not _is_main_guard(node):
                branches = (*node.body, *node.orelse)
                if any(isinstance(each, ast.Raise) or _exits(each) for each in branches):
                    found[node] = f"if {ast.unparse(node.test)}"
        return found

    @property
    def can_fail(self) -> bool:
        """Whether it has any check, or leaves the checking to a test runner or a helper."""
        delegated = re.search(r"\b(?:raise|raises|check\w*|verify\w*)\b", self.code)
        return bool(self._statements or delegated or not self._nodes)

    def held(self, exact: Sequence[Slight]) -> Sign | None:
        """For a script that ran to its end with no failed assertion."""
        if not any(map(_COMPARES.search, self._of_results(exact))) or self.awaits_the_bug:
            return None
        return Sign(False, "The script's own checks held")

    @property
    def sets_a_tolerance(self) -> bool:
        """Whether it fails by itself if its values are further off than it allows."""
        bounds = (
            _COMPARES.search(each) or "<" in each or ">" in each for each in self._of_results()
        )
        return any(bounds) and not self.awaits_the_bug

    def found_them_close(self, log: str) -> bool:
        """Whether a check that allows for rounding held, in a script that failed none."""
        if any(map(_ALLOWS_ROUNDING.search, self._of_results())):
            return not self.awaits_the_bug
        concluded = self.announced(log, log) if _ALLOWS_ROUNDING.search(self.code) else None
        return concluded is not None and not concluded.wrong

    def _of_results(self, exact: Sequence[Slight] = ()) -> list[str]:
        beside = [r"\blen\(|version|None|returncode|argv"]
        beside += [r"\.shape\b"] * ("ranks" not in exact) + [r"\.dtype\b"] * ("dtypes" not in exact)
        return [each for each in self._statements.values() if not re.search("|".join(beside), each)]

    @cached_property
    def _strings(self) -> list[str]:
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return [each for each in constants if isinstance(each, str)]

    @property
    def own_words(self) -> frozenset[str]:
        """Those that it could print as labels."""
        return frozenset(words_in(" ".join(self._strings)))

    @property
    def _prints(self) -> list[ast.Call]:
        calls = (n for n in self._nodes if isinstance(n, ast.Call) and _called(n) == "print")
        return sorted(calls, key=lambda node: node.lineno)

    @property
    def prints_past_them(self) -> bool:
        """Whether it prints last, after all its checks, something that none of them mentions."""
        if not self._prints or any(n.lineno > self._prints[-1].lineno for n in self._statements):
            return False
        checked = "\n".join(map(ast.unparse, self._statements))
        shown = (
            v.partition(".numpy()")[0].removesuffix(".tolist()")
            for _, v in _shown_by(self._prints[-1])
        )
        return not any(re.search(rf"(?<!\w){re.escape(each)}(?!\w)", checked) for each in shown)

    @property
    def compares_values(self) -> bool:
        return any(re.search(r"allclose|equal", each) for each in self._statements.values())

    @property
    def awaits_the_bug(self) -> bool:
        """Whether it asserts that two results differ, so that it fails once the bug is fixed."""
        return any(AWAITS_THE_BUG.match(each) for each in self._statements.values())

    def announced(self, whole: str, ending: str) -> Sign | None:
        """Its own conclusion: words such as MISMATCH, which it prints only on a condition."""
        spoken = {text: _means_wrong(text) for text in self._conditional_texts()}
        signs = []
        for text, wrong in spoken.items():
            # A heading may hold the same word.
            others = (each for each in self._strings if each.strip() not in spoken)
            if wrong is None or any(text in each for each in others):
                continue
            word = rf"(?<!\w){re.escape(text)}" + (r"(?!\w)" if text[-1].isalnum() else "")
            log = whole if wrong else ending
            if found := re.search(word, log):
                start = max(log.rfind("\n", 0, found.start()) + 1, found.start() - 100)
                line = log[start : found.end() + 100].partition("\n")[0].strip()
                if not text.endswith((":", "=")) or wrong:
                    signs.append(Sign(wrong, f"It printed `{line}`"))
        can_object = any(spoken.values())
        return max(signs, key=lambda sign: sign.wrong) if signs and can_object else None

    def _conditional_texts(self) -> Iterator[str]:
        for node in self._nodes:
            branches: list[ast.AST] = []
            if isinstance(node, ast.IfExp):
                branches = [node.body, node.orelse]
            elif isinstance(node, ast.If) and not _is_main_guard(node):
                simple = (ast.Expr, ast.Assign, ast.Return)
                branches = [each for each in (*node.body, *node.orelse) if isinstance(each, simple)]
            for part in (part for branch in branches for part in ast.walk(branch)):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    yield from filter(None, [part.value.strip()])

    def line_to_add(self, right: tuple[str, ...], readings: Sequence[Reading]) -> str:
        """An assertion on what the script prints last, or prints for TVM."""
        printed = self._prints
        shown = [(side, value, call) for call in printed for side, value in _shown_by(call)]
        theirs = [value for side, value, _ in shown if side is Side.REFERENCE]
        ours = [each for each in shown if each[0] is Side.TVM] or [e for e in shown if not e[0]]
        stated = next((each for each in right if each.startswith("[")), "EXPECTED")
        stated = re.sub(r"(?i)\b(nan|inf)\b", lambda n: f"np.{n[1].lower()}", stated)
        wanted = theirs[-1] if theirs else stated
        got, where = ("RESULT", "at the end")
        if ours:
            got, where = ours[-1][1], f"after line {printed[-1].end_lineno}"
        if "dtype" in got:
            return f"add {where}: assert {got} == {wanted}"
        bounds = bounds_for([each for each in readings if each.bracketed][-1:])
        return f"add {where}: np.testing.assert_allclose({got}, {wanted}, {bounds})"


def _shown_by(call: ast.Call) -> Iterator[tuple[Side | None, str]]:
    label = ""
    for argument in call.args:
        for part in argument.values if isinstance(argument, ast.JoinedStr) else [argument]:
            if isinstance(part, ast.Constant):
                label = str(part.value)
            else:
                value = part.value if isinstance(part, ast.FormattedValue) else part
                labelled = readings_in(f"{label} 0")
                if labelled and not labelled[-1].incidental:
                    yield labelled[-1].side, ast.unparse(value)


def _means_wrong(text: str) -> bool | None:
    if re.search(r"(?i)skip|import|install|compil|export|build|load", text):
        return None  # About a step, not about a result.
    if re.search(rf"{_DENIED}(?:{_BAD}|(?i:bug|reproduc))", text):
        return False
    if re.search(rf"{_BAD}|{_DENIED}(?i:match|equal|close|agree|consistent)", text):
        return True
    return False if re.search(_GOOD, text) else None


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _exits(node: ast.stmt) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and _called(call) == "exit"


def _is_main_guard(node: ast.If) -> bool:
    return any(getattr(part, "id", "") == "__name__" for part in ast.walk(node.test))

"""The IR that a script prints, beside the IR that its report quotes."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

import msgspec

from tvmrepro.verdict.messages import modern, nameless
from tvmrepro.verdict.model import Sign
from tvmrepro.verdict.readings import output_lines
from tvmrepro.verdict.signature import ReportedResult

_MARK = re.compile(r"(?<![\w.])[RTI]\.[A-Za-z]|\w\[[^\]\n]+\] = .*\w\[|\bfor \w+ in range\(")
_STATEMENT = re.compile(
    r"\s*(?:(?:def|class|for|with|if|else)\b.*[:(]$|return\b|\.\.\.$|\w+\[.*\] = |\w+ = [A-Za-z])"
)
OF_THE_INPUT = re.compile(r"(?i)^(?!.*\bafter\b).*\b(?:before|original|input|initial)\b")
"""A label over the IR that TVM was given."""
_TOKEN = re.compile(r'"[^"]*"|\.\.\.|-?\d+\.?\d*(?:e[-+]?\d+)?|[A-Za-z_][\w.]*|[=!<>]=|\S')
# What releases, and reporters, print in more than one way.
_SPELLINGS = (
    (r"(?:^|\s)(?:#|<-+ |\u2190).*", ""),
    (r"'", '"'),
    (r"\u2026", "..."),
    (r'"(\w+)"(?<!"void")', r"\1"),
    (r"^\s*\w+ = (?:T\.int\d+\(\)|TypeVar\(.*)$", ""),
    (r"(?<=out_)Type\b|\bType(?=_args)", "ty"),
    (r"\bT\.int(?:32|64)\((-?\d+)\)", r"\1"),
    (r"(\d)\.0\b", r"\1"),
    (r', *\w+=(?:None|"void"|"")|\bdtype=', ""),
    (r"\bblock_alloc_buffer", "alloc_buffer"),
    (r",\s*(?=[)\]])", ""),
)
_ROUTINE = ("cls", "T.func_attr", "R.func_attr", "T.reads", "T.writes")
_GAP = ("...",)
_MOST_STATEMENTS = 3000
_MOST_STARTS = 50


class _Statement(NamedTuple):
    tokens: tuple[str, ...]
    text: str

    @property
    def bare(self) -> tuple[str, ...]:
        """Without the type of the name that it binds."""
        typed = self._equals and self.tokens[1] == ":"
        return (self.tokens[0], *self.tokens[self._equals :]) if typed else self.tokens

    def like(self, other: _Statement) -> tuple[str, ...]:
        """With that type only if the other has one."""
        return self.bare if other.bare == other.tokens else self.tokens

    @property
    def target(self) -> tuple[str, ...]:
        """What it defines or stores to. Empty for an expression."""
        if self.tokens[0] in ("def", "for", "with", "if", "return", *_ROUTINE):
            return self.tokens[: 2 if self.tokens[0] in ("def", "for") else 1]
        return self.tokens[:1] if self._equals else ()

    @property
    def _equals(self) -> int:
        depth = 0
        for index, token in enumerate(self.tokens):
            depth += (token in ("(", "[")) - (token in (")", "]"))
            if token == "=" and not depth:
                return index
        return 0


def is_ir(text: str) -> bool:
    return _MARK.search("\n".join(output_lines(text))) is not None


def without_ir(reported: ReportedResult) -> ReportedResult:
    """The numbers in IR are no results, and to meet them again says nothing of the rest."""
    kept = (
        "\n".join(line for line, in_ir in _lines(text) if not in_ir) if is_ir(text) else text
        for text in reported.output
    )
    return msgspec.structs.replace(reported, output=tuple(filter(str.strip, kept)))


def printed_ir(log: str, code: str, reported: ReportedResult) -> Sign | None:
    wrong, right = (
        [found for text in texts if is_ir(text) and (found := _statements(text))]
        for texts in (reported.output, reported.right_ir)
    )
    if not (wrong or right):
        return None
    whole = _statements(log)
    own = _past_the_first(whole)
    shown = [_shows(own if _past_the_first(each) == each else whole, each) for each in wrong]
    wanted = bool(right) and all(_shows(own, block) for block in right)
    mended = Sign(False, "It printed the IR that the report wants")
    if wrong and all(shown):
        if wanted:  # The right IR may be the wrong IR and a line more.
            return mended if all(any(_shows(r, block) for r in right) for block in wrong) else None
        lines = f"`{wrong[-1][0].text[:200]}`" if len(wrong[-1]) == 1 else "its wrong IR"
        return Sign(True, f"It printed what the report shows: {lines}")
    gone = [block for block, there in zip(wrong, shown, strict=True) if not there]
    if log.count("\n") >= _MOST_STATEMENTS or any(_shows(whole, block) for block in gone):
        return None
    if right:
        return mended if wanted else None
    words = {word.lower() for word in reported.mentions}
    return _mended(gone[-1], own, _statements(code), words)


def _mended(
    quoted: list[_Statement], own: list[_Statement], written: list[_Statement], words: set[str]
) -> Sign | None:
    """Printers change too, so the change must be one that the report or its script calls for."""
    options = {option for each in written for option in _options(each.tokens)}
    printed, recited = ({x for each in some for x in each.tokens} for some in (own, written))
    same = {_GAP, *(each.tokens for each in own)}
    for then in quoted[:200] if own else ():
        if then.tokens in same or any(_same(then, now, {}) for now in own):
            continue
        calls = (x for x in then.tokens if _MARK.match(x) and x in recited - printed)
        if gone := next((x for x in calls if _word(x) in words), None):
            return Sign(False, f"It printed IR without the report's `{gone}`")
        if (now := _successor(then, own)) is None:
            continue
        new = set(_options(now.tokens)) - set(_options(then.tokens))
        if any(name in dict(options) for name, _ in new - options):
            return None
        if words & _changed_words(then, now) or new & options or _is_restored(then, now, written):
            return Sign(False, f"It printed `{now.text[:200]}`, and not the report's wrong IR")
    return None


def _successor(then: _Statement, own: list[_Statement]) -> _Statement | None:
    """What is printed in its place."""
    if {"T.handle", "T.match_buffer"}.intersection(then.tokens):
        return None  # From 0.26 these are printed as parameters.
    alike = [each for each in own if each.bare[:2] == then.bare[:2]]
    if not alike and not then.target and _MARK.match(then.tokens[0]):
        alike = [each for each in own if then.tokens[0] in each.tokens]
    return max(
        alike[:50], key=lambda x: SequenceMatcher(None, then.tokens, x.tokens).ratio(), default=None
    )


def _changed_words(then: _Statement, now: _Statement) -> set[str]:
    if "T.handle" in now.tokens:
        return set()
    before, after = (Counter(map(nameless, each)) for each in (then.tokens, now.like(then)))
    return set(map(_word, (before - after) + (after - before)))


def _is_restored(then: _Statement, now: _Statement, written: list[_Statement]) -> bool:
    return now.bare != then.bare and any(now.bare == each.bare for each in written)


def _shows(own: Sequence[_Statement], quoted: Sequence[_Statement]) -> bool:
    """Statement for statement, up to the names that it binds, and what it leaves out by `...`."""
    left_out = set(_ROUTINE) - {each.tokens[0] for each in quoted}
    own = [each for each in own if each.tokens[0] not in left_out]
    quoted = quoted[quoted[0].tokens == _GAP :]
    starts = (i for i, each in enumerate(own) if _same(quoted[0], each, {}, len(quoted) > 1))
    for start in islice(starts if quoted else (), _MOST_STARTS):
        names, place, skips = dict[str, str](), start, False
        for then in quoted:
            if then.tokens == _GAP:
                skips = True
                continue
            places = range(place, len(own) if skips else min(place + 1, len(own)))
            may_rename = len(quoted) > 1
            found = next((i for i in places if _same(then, own[i], names, may_rename)), None)
            if found is None:
                break
            place, skips = found + 1, False
        else:
            return True
    return False


def _same(then: _Statement, now: _Statement, names: dict[str, str], renames: bool = False) -> bool:
    first, second = then.tokens, now.like(then)
    if not then.target:
        return f" {' '.join(first)} " in f" {' '.join(now.tokens)} "
    if _word(first[0]).rstrip("_0123456789") != _word(second[0]).rstrip("_0123456789"):
        return False
    renamed = names | {first[0]: second[0]} if renames else names
    parts = " ".join(renamed.get(each, each) for each in first).split("...")
    if not fnmatchcase(" ".join(second), "*".join(glob.escape(x.strip()) for x in parts)):
        return False
    names.update(renamed)
    return True


def _word(token: str) -> str:
    return (token.rpartition(".")[2] if token[0].isalpha() else token.strip('"')).lower()


def _options(tokens: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each keyword argument, with the start of its value."""
    for before, name, equals, value in zip(
        tokens, tokens[1:], tokens[2:], tokens[3:], strict=False
    ):
        if before in ("(", ",") and equals == "=":
            yield name, value


def _past_the_first(statements: list[_Statement]) -> list[_Statement]:
    """Where a function is printed twice, the first may be the script's input."""
    heads = [(i, each.target) for i, each in enumerate(statements) if each.tokens[0] == "def"]
    return next((statements[i:] for i, head in heads[1:] if head == heads[0][1]), statements)


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is IR. A statement that was wrapped is one line."""
    held: list[str] = []
    for line in output_lines(text):
        in_ir = bool(held or _MARK.search(line) or _STATEMENT.match(line))
        whole = " ".join([*held, line])
        if in_ir and whole.count("(") > whole.count(")") and len(held) < 40:
            held.append(line)
        else:
            held = []
            yield whole, in_ir


def _statements(text: str) -> list[_Statement]:
    found, of_input = [], False
    for line, in_ir in list(_lines(text))[-_MOST_STATEMENTS:]:
        if not in_ir and re.match(r"(?!# from |# with )\W*[A-Za-z]", line):
            of_input = bool(OF_THE_INPUT.match(line[:200]))
        if of_input or not in_ir:
            continue
        plain = modern(line[:4000])
        for old, new in _SPELLINGS:
            plain = re.sub(old, new, plain)
        if (tokens := tuple(_TOKEN.findall(plain))) and tokens[0] not in ("@", "class"):
            found.append(_Statement(tokens, " ".join(line.split())))
    return found

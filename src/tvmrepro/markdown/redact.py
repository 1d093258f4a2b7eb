"""Take what is private out of text that is about to be published."""

from __future__ import annotations

import io
import keyword
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

from tvmrepro.markdown.secrets import Secrets, Span
from tvmrepro.markdown.shapes import SHAPES, Rule
from tvmrepro.text import DIRECTION_CONTROLS, HIDDEN, printable

_KNOWN = Rule("token", HIDDEN, "")
# As a user's or a host's name, these identify nobody, and logs use them in other senses.
_ORDINARY = (
    "admin app arch build builder centos client code core cpu cuda data debian default dev device "
    "docker error fedora file gpu guest home host lib line linux llvm local localhost main module "
    "nvidia python relax relay root rpc runner runtime server src test tvm ubuntu unknown user "
    "work worker"
)


@dataclass(frozen=True)
class Private:
    """What is private on one machine, beyond what has a telling shape."""

    secrets: tuple[str, ...] = ()
    paths: Mapping[str, str] = field(default_factory=dict)
    """Each path, and what stands in for it."""
    users: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class Redactor:
    """Remembers what it removed. `vocabulary` is words that must not be taken for names."""

    def __init__(self, private: Private, vocabulary: Iterable[str] = ()) -> None:
        ordinary = {word.lower() for word in (*_ORDINARY.split(), *vocabulary, *keyword.kwlist)}
        self._secrets = Secrets(each for each in private.secrets if each.lower() not in ordinary)
        self._rules = [*_known_rules(private, ordinary), *SHAPES]
        self._removed: dict[str, set[str]] = defaultdict(set)

    @property
    def removed(self) -> dict[str, int]:
        """How many different things of each kind. The things themselves are not repeated."""
        return {kind: len(values) for kind, values in sorted(self._removed.items())}

    def text(self, text: str) -> str:
        # First, because a colour code in the middle of a token would hide it.
        text = printable(re.sub("[\ud800-\udfff]", "", re.sub(r"\r\n?", "\n", text)))
        return self._apply(text, b"")

    def script(self, source: str) -> str:
        """Changes strings and comments only, so that the code stays code."""
        redacted = self._apply(source, _code_mask(source))
        # As an escape it misleads nobody, and a string keeps its value.
        controls = f"[\x1b\x80-\x9f{DIRECTION_CONTROLS}]"
        return re.sub(controls, lambda control: ascii(control[0])[1:-1], redacted)

    def _apply(self, text: str, code: bytes) -> str:
        # All rules read the original, so that none hides part of a secret from another.
        found = [(span, _KNOWN) for span in _outside_code(self._secrets, text, code)]
        # The letter of an escape such as \n would join the word after it, and hide its start.
        readings = dict.fromkeys((text, re.sub(r"\\[nrt]", r"\\\\", text)))
        for rule, reading in product(self._rules, readings):
            for match in re.finditer(rule.pattern, reading):
                start, end = match.span(match.lastindex or 0)
                value = text[start:end]
                done = re.fullmatch(r"/?<[a-z -]+>[,;.)]?", value)
                if (
                    not done
                    and 1 not in code[start:end]
                    and rule.applies(value)
                    and rule.context(match)
                ):
                    found.append(((start, end), rule))
        return _replaced(text, found, self._removed)


def script_without(source: str, secrets: Secrets) -> str:
    """With only these secrets hidden, in its strings and comments."""
    spans = _outside_code(secrets, source, _code_mask(source))
    return _replaced(source, [(span, _KNOWN) for span in spans], defaultdict(set))


def _replaced(text: str, found: list[tuple[Span, Rule]], removed: dict[str, set[str]]) -> str:
    parts, position = [], 0
    for (start, end), rule in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
        if start >= position:
            parts += [text[position:start], rule.stand_in]
            removed[rule.kind].add(text[start:end])
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _code_mask(source: str) -> bytes:
    """1 for each character of a name, a number or an operator."""
    mask = bytearray(len(source))
    for start, word in code_tokens(source):
        mask[start : start + len(word)] = b"\1" * len(word)
    return bytes(mask)


def _outside_code(secrets: Secrets, text: str, code: bytes) -> Iterator[Span]:
    """A secret that is spread over several strings goes word by word, and their quotes stay."""
    for start, end in secrets.spans(text):
        if code and (1 in code[start:end] or "\n" in text[start:end]):
            words = re.compile(r"\\.|(\w+)").finditer(text, start, end)
            yield from (word.span() for word in words if word[1] and not code[word.start()])
        else:
            yield start, end


def _known_rules(private: Private, ordinary: set[str]) -> Iterator[Rule]:
    for path, stand_in in private.paths.items():
        kind = {"~": "home path", "<cache>": "cache path"}.get(stand_in, "local path")
        if path.strip("/"):
            # A path as short as /root can also be the middle of another.
            start = r"(?<![\w.~>-])" if path.count("/") == 1 else ""
            yield Rule(kind, stand_in, rf"{start}{re.escape(path)}(?![\w-])")
    for kind, names in (("user", private.users), ("host", private.hosts)):
        for name in filter(None, names):
            word = re.escape(name)
            if len(name) > 2 and name.lower() not in ordinary:
                domain = r"(?:\.[a-z][\w-]*)*" if kind == "host" else ""
                pattern = rf"(?i)(?<![a-z0-9]){word}(?![a-z0-9]){domain}"
            elif name == "localhost":
                continue
            else:
                beside = rf"\b({word})@(?=\w)" if kind == "user" else rf"(?:\w@|://)({word})\b"
                pattern = rf"(?i){beside}|\b{kind}(?:name)?['\"]?[:= ] ?['\"]?({word})(?![\w.])"
            yield Rule(f"{kind} name", f"<{kind}>", pattern)


def code_tokens(source: str) -> Iterator[tuple[int, str]]:
    """The offset and text of each name, number and operator, as far as the script can be read."""
    starts = [0, *(newline.end() for newline in re.finditer("\n", source))]
    with suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type in (tokenize.NAME, tokenize.NUMBER, tokenize.OP):
                yield starts[token.start[0] - 1] + token.start[1], token.string

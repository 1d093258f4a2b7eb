"""Take what is private out of text that is about to be published."""

from __future__ import annotations

import io
import ipaddress
import keyword
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

_INVISIBLE = re.compile(
    r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# As a user's or a host's name, these identify nobody, and logs use them in other senses.
_ORDINARY = (
    "admin app arch build builder centos client code core cpu cuda data debian default dev device "
    "docker error fedora file gpu guest home host lib line linux llvm local localhost main module "
    "nvidia python relax relay root rpc runner runtime server src test tvm ubuntu unknown user "
    "work worker"
)
_IN_PATH = r"[^\s/\\:'\"`<>,;()\[\]]"


@dataclass(frozen=True)
class Private:
    """What is private on one machine, beyond what has a telling shape."""

    secrets: tuple[str, ...] = ()
    paths: Mapping[str, str] = field(default_factory=dict)
    """Each path, and what stands in for it."""
    users: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Rule:
    """Replaces the pattern's last matching group, or else its whole match."""

    kind: str
    stand_in: str
    pattern: str
    applies: Callable[[str], bool] = bool


def _is_private_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_global or address.is_loopback or address.is_unspecified)


_SHAPES = (
    _Rule(
        "token",
        "<token>",
        r"(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|pypi-AgE)[\w-]{8,}|\bhf_[A-Za-z0-9]{30,}"
        r"|\bsk-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}"
        r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
    ),
    _Rule(
        "private key",
        "<private key>",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!--))*(?:-----END [A-Z ]+-----)?",
    ),
    _Rule(
        "token",
        "<token>",
        r"(?i)authorization['\"]?[:=] *['\"]?(?:(?:bearer|basic|token) +)?([\w+/=.~-]{8,})",
    ),
    _Rule("token", "<token>", r"(?i)\bbearer +([\w+/=.~-]{16,})"),
    _Rule(
        "token",
        "<token>",
        r"(?i)(?:token|(?:api|access|secret)[_-]?key)['\"]? ?[:=] ?['\"]?([\w+/=.~-]{12,})",
        lambda value: any(map(str.isdigit, value)),
    ),
    _Rule(
        "password",
        "<password>",
        r"(?i)(?:password|passwd|secret)['\"]? ?[:=] ?"
        r"(?:\"([^\"\n]{1,200})\"|'([^'\n]{1,200})'|([^\s'\"]+))",
    ),
    _Rule("URL's credentials", "<credentials>", r"://([^\s/'\"]{1,2000})@"),
    _Rule("URL's credentials", "<credentials>", r"://([\w.%+-]+:(?!\d+/)[^\s@'\"]{1,200})@"),
    _Rule(
        "URL's credentials",
        "<credentials>",
        r"(?i)[?&][\w-]{0,30}(?:token|key|sig|signature|credential|auth)=([^\s&'\"#]+)",
    ),
    _Rule(
        "e-mail address",
        "<e-mail>",
        r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@[A-Za-z][\w.-]{0,200}\.(?:com|org|net|edu|gov|io|ai"
        r"|dev|cn|de|fr|in|jp|kr|uk)\b",
    ),
    # After `==` it is a package's version.
    _Rule(
        "private address",
        "<address>",
        r"(?<![\d.])(?<!\w==)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
        _is_private_address,
    ),
    _Rule(
        "private address",
        "<address>",
        r"(?i)(?<![0-9a-z])f[cde][0-9a-f]{2}(?::{1,2}[0-9a-f]{1,4}){1,7}",
        _is_private_address,
    ),
    _Rule(
        "host name",
        "<host>",
        r"(?i)(?:://|(?<=\w)@)([\w.-]{1,200}\.(?:local|internal|intranet|lan|corp|home\.arpa))\b",
    ),
    _Rule(
        "host name",
        "<host>",
        r"(?i)(?<![\w.-])[\w.-]{1,200}\.(?:local|internal|intranet|lan|corp)(?=:\d{2,5}\b)",
    ),
    _Rule("home path", "~", rf"(?<![\w.~>-])(?:/(?:home|Users)/{_IN_PATH}+|/root(?![\w.-]))"),
    _Rule("home path", "~", rf"\b[A-Z]:\\+Users\\+{_IN_PATH}+"),
    _Rule("user name", "<user>", rf"(?<=[\w.~>-])/(?:home|Users)/({_IN_PATH}+)"),
    _Rule(
        "install path",
        "<site-packages>",
        rf"(?<![\w./~-])(?:/{_IN_PATH}{{1,255}}){{1,30}}/(?:site|dist)-packages(?=/)",
    ),
    _Rule(
        "temporary path",
        "<scratch>",
        rf"(?<![\w./~-])(?:/{_IN_PATH}{{1,255}}){{1,30}}/tvmrepro-\w{{8}}(?=/(?:tmp|work)\b)",
    ),
)


class Redactor:
    """Remembers what it removed. `vocabulary` is words that must not be taken for names."""

    def __init__(self, private: Private, vocabulary: Iterable[str] = ()) -> None:
        ordinary = {word.lower() for word in (*_ORDINARY.split(), *vocabulary, *keyword.kwlist)}
        self._rules = [*_known_rules(private, ordinary), *_SHAPES]
        self._removed: dict[str, set[str]] = defaultdict(set)

    @property
    def removed(self) -> dict[str, int]:
        """How many different things of each kind. The things themselves are not repeated."""
        return {kind: len(values) for kind, values in sorted(self._removed.items())}

    def text(self, text: str) -> str:
        # First, because a colour code in the middle of a token would hide it.
        return self._apply(_INVISIBLE.sub("", re.sub(r"\r\n?", "\n", text)), set())

    def script(self, source: str) -> str:
        """Changes strings and comments only, so that the code stays code."""
        code = {
            offset
            for start, word in code_tokens(source)
            for offset in range(start, start + len(word))
        }
        return self._apply(source, code)

    def _apply(self, text: str, protected: set[int]) -> str:
        # All rules read the original, so that none hides part of a secret from another.
        spans = []
        for rank, rule in enumerate(self._rules):
            for match in re.finditer(rule.pattern, text):
                start, end = match.span(match.lastindex or 0)
                found = text[start:end]
                done = re.fullmatch(r"<[a-z -]+>", found)
                if rule.applies(found) and not done and not {start, end - 1} & protected:
                    spans.append((start, -end, rank))
        parts, position = [], 0
        for start, negated_end, rank in sorted(spans):
            if start >= position:
                rule = self._rules[rank]
                parts += [text[position:start], rule.stand_in]
                self._removed[rule.kind].add(text[start:-negated_end])
            position = max(position, -negated_end)
        return "".join([*parts, text[position:]])


def _known_rules(private: Private, ordinary: set[str]) -> Iterator[_Rule]:
    for secret in map(str.strip, private.secrets):
        if len(secret) >= 8 and secret.lower() not in ordinary:
            yield _Rule("token", "<token>", re.escape(secret))
        if re.fullmatch(r"[\w-]{20,}", secret):
            # A long message may have been cut in the middle of it.
            yield _Rule("token", "<token>", rf"{re.escape(secret[:12])}[\w-]*")
    for path, stand_in in private.paths.items():
        kind = {"~": "home path", "<cache>": "cache path"}.get(stand_in, "local path")
        if path.strip("/"):
            # A path as short as /root can also be the middle of another.
            start = r"(?<![\w.~>-])" if path.count("/") == 1 else ""
            yield _Rule(kind, stand_in, rf"{start}{re.escape(path)}(?![\w-])")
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
            yield _Rule(f"{kind} name", f"<{kind}>", pattern)


def code_tokens(source: str) -> Iterator[tuple[int, str]]:
    """The offset and text of each name, number and operator, as far as the script can be read."""
    starts = [0, *(newline.end() for newline in re.finditer("\n", source))]
    with suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type in (tokenize.NAME, tokenize.NUMBER, tokenize.OP):
                yield starts[token.start[0] - 1] + token.start[1], token.string

"""What is private by its shape alone. No pattern may take more than linear time."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass

from tvmrepro.markdown.secret_names import is_secret

_IN_PATH = r"[^\s/\\:'\"`<>,;()\[\]]"


@dataclass(frozen=True)
class Rule:
    """Replaces the pattern's last matching group, or else its whole match."""

    kind: str
    stand_in: str
    pattern: str
    applies: Callable[[str], bool] = bool
    """Given what would be replaced."""
    context: Callable[[re.Match[str]], bool] = bool


def _is_private_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_global or address.is_loopback or address.is_unspecified)


def _is_value(text: str) -> bool:
    """Not a placeholder, another flag, or the next word of a sentence about the flag."""
    return not re.fullmatch(
        r"\$\{?[A-Z_]+\}?;?|\{[\w.]*\}|%s|\*+|--?[a-z][\w-]*|is|was|and|or|to|must|option|flag",
        text,
    )


def _is_named_secret(match: re.Match[str]) -> bool:
    return is_secret(match[1], match[match.lastindex or 0])


def _is_webhook(match: re.Match[str]) -> bool:
    host, path = match[1].lower(), match[2]
    if re.search(r"(?:^|\.)(?:hooks|webhook)\.", host) or re.match(
        r"/api/webhooks/\d|/bot\d+:", path
    ):
        return True
    after = re.split(r"(?i)/(?:incoming)?(?:web)?hooks?(?:b2)?/", path, maxsplit=1)[1:]
    return any(
        not word.islower() or re.search(r"\d", word)
        for word in re.findall(r"[\w-]{16,}", "".join(after))
    )


_QUOTED = r"\"([^\"\n]{1,2000})\"|'([^'\n]{1,2000})'"
_VALUE = rf"(?:{_QUOTED}|([^\s'\"]+))"
# A flag's value, on a command line or in the list that `subprocess` takes and prints.
_ARGUMENT = rf"(?:['\"], ?(?=['\"])|=| {{1,4}}){_VALUE}"

_COMMANDS_AND_HEADERS = (
    Rule(
        "secret variable",
        "<token>",
        r"(?<![\w-])(?=[A-Z0-9_]{0,60}(?:PASS|PW|PIN|TOKEN|SECRET|CRED|COOKIE|HOOK|KEY|AUTH|PAT|JWT|DSN))"
        r"([A-Z_][A-Z0-9_]{1,80})(?<!\bPASS(?=:))"
        rf"(?:['\"]\]? ?[:=] ?(?=['\"])| = (?=['\"])|=|: ){_VALUE}",
        _is_value,
        _is_named_secret,
    ),
    Rule(
        "password",
        "<password>",
        r"(?i)(?<![a-z])(?:db|mysql|pg|redis|smtp|mail|ssh|ftp|proxy|admin|user|login)[_-]?(?:pass|pwd)"
        rf"['\"]?(?: ?[:=] ?(?=['\"])|=|: ){_VALUE}",
        _is_value,
    ),
    Rule(
        "password",
        "<password>",
        r"(?<![\w-])--?((?:[a-z]{1,20}[_-]){0,4}(?:password|passwd|passphrase|pass|pwd|token|secret"
        rf"|(?:api|access|secret|private)[_-]?key|auth|cookie|credentials|webhook(?:-url)?)){_ARGUMENT}",
        _is_value,
        _is_named_secret,
    ),
    Rule(
        "password",
        "<credentials>",
        r"(?<![^\s'\"])(?:(?:-[a-zA-Z]{0,4}[uU]|--user|--proxy-user)(?:['\"], ?|=| {1,4})|-u)"
        r"(?:\"([\w.@+-]{1,100}:[^\"\n]{1,500})\"|'([\w.@+-]{1,100}:[^'\n]{1,500})'"
        r"|([\w.@+-]{1,100}:[^\s'\"]+))",
        lambda login: not re.match(r"\d+:\d+;?$|[^:]+:(?::|//|\\)", login),
    ),
    Rule("password", "<password>", rf"\bsshpass -p ?{_VALUE}", _is_value),
    Rule(
        "password", "<password>", rf"\b(?:mysql\w{{0,8}}|mariadb)(?: \S{{1,80}}){{0,8}}? -p{_VALUE}"
    ),
    Rule(
        "password", "<password>", rf"\b(?:docker|podman) login(?: \S{{1,80}}){{0,8}}? -p {_VALUE}"
    ),
    Rule("password", "<password>", r"\blogin \S{1,100}\s{1,9}password ([^\s'\"]+)"),
    Rule(
        "password",
        "<password>",
        rf"(?:\bauth ?= ?|(?:Basic|Digest)Auth)\(['\"][^'\"\n]{{1,100}}['\"], ?(?:{_QUOTED})",
    ),
    Rule(
        "cookie",
        "<cookie>",
        rf"(?i)(?<![a-z])cookies?['\"]? ?[:=] ?(?:{_QUOTED}"
        rf"|([\w.-]{{1,100}}=(?:\"[^\s\"]{{1,2000}}\"|[^\n'\"])+))",
        lambda value: "=" in value or len(value) >= 16,
    ),
    Rule("cookie", "<cookie>", r"(?i)\bcookies['\"]? ?[:=] ?\{['\"]([^{}\n]{1,2000})['\"]\}"),
    Rule("cookie", "<cookie>", r"<Cookie [\w.-]{1,100}=(\S+)"),
    Rule(
        "cookie",
        "<cookie>",
        rf"\bcurl(?: \S{{1,200}}){{0,8}}? -b {_VALUE}",
        lambda value: "=" in value,
    ),
    Rule(
        "cookie",
        "<cookie>",
        r"(?i)(?:sess(?:ion)?_?id|_session)['\"]?[:=] ?['\"]?([\w%+/=.~-]{16,})",
        lambda value: any(map(str.isdigit, value)),
    ),
    Rule(
        "webhook",
        "/<webhook>",
        r"https?://([^\s/'\"<>]{1,255})(/[^\s'\"<>]+)",
        context=_is_webhook,
    ),
)

SHAPES = (
    Rule(
        "token",
        "<token>",
        r"(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|pypi-AgE)[\w-]{8,}|\bhf_[A-Za-z0-9]{30,}"
        r"|\bnpm_[A-Za-z0-9]{30,}"
        r"|\bsk-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}"
        r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
    ),
    Rule(
        "private key",
        "<private key>",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!--))*(?:-----END [A-Z ]+-----)?",
    ),
    Rule(
        "token",
        "<token>",
        r"(?i)authorization['\"]?[:=] *['\"]?(?:(?:bearer|basic|token) +)?([\w+/=.~-]{8,})",
    ),
    Rule("token", "<token>", r"(?i)\bbearer +([\w+/=.~-]{16,})"),
    Rule(
        "token",
        "<token>",
        r"(?i)(?:token|(?:api|access|secret)[_-]?key)['\"]? ?[:=] ?['\"]?([\w+/=.~-]{12,})",
        lambda value: any(map(str.isdigit, value)),
    ),
    Rule(
        "password",
        "<password>",
        r"(?i)(?:password|passwd|passphrase|secret)['\"]? ?[:=] ?"
        r"(?:\"([^\"\n]{1,200})\"|'([^'\n]{1,200})'|([^\s'\"]+))",
    ),
    Rule("URL's credentials", "<credentials>", r"://([^\s/'\"]{1,2000})@"),
    Rule("URL's credentials", "<credentials>", r"://([\w.%+-]+:(?!\d+/)[^\s@'\"]{1,200})@"),
    Rule(
        "URL's credentials",
        "<credentials>",
        r"(?i)[?&][\w-]{0,30}(?:token|key|sig|signature|credential|auth)=([^\s&'\"#]+)",
    ),
    *_COMMANDS_AND_HEADERS,
    Rule(
        "e-mail address",
        "<e-mail>",
        r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@[A-Za-z][\w.-]{0,200}\.(?:com|org|net|edu|gov|io|ai"
        r"|dev|cn|de|fr|in|jp|kr|uk)\b",
    ),
    # After `==` it is a package's version.
    Rule(
        "private address",
        "<address>",
        r"(?<![\d.])(?<!\w==)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
        _is_private_address,
    ),
    Rule(
        "private address",
        "<address>",
        r"(?i)(?<![0-9a-z])f[cde][0-9a-f]{2}(?::{1,2}[0-9a-f]{1,4}){1,7}",
        _is_private_address,
    ),
    Rule(
        "host name",
        "<host>",
        r"(?i)(?:://|(?<=\w)@)([\w.-]{1,200}\.(?:local|internal|intranet|lan|corp|home\.arpa))\b",
    ),
    Rule(
        "host name",
        "<host>",
        r"(?i)(?<![\w.-])[\w.-]{1,200}\.(?:local|internal|intranet|lan|corp)(?=:\d{2,5}\b)",
    ),
    Rule("home path", "~", rf"(?<![\w.~>-])(?:/(?:home|Users)/{_IN_PATH}+|/root(?![\w.-]))"),
    Rule("home path", "~", rf"\b[A-Z]:\\+Users\\+{_IN_PATH}+"),
    Rule("user name", "<user>", rf"(?<=[\w.~>-])/(?:home|Users)/({_IN_PATH}+)"),
    Rule(
        "install path",
        "<site-packages>",
        rf"(?<![\w./~-])(?:/{_IN_PATH}{{1,255}}){{1,30}}/(?:site|dist)-packages(?=/)",
    ),
    Rule(
        "temporary path",
        "<scratch>",
        rf"(?<![\w./~-])(?:/{_IN_PATH}{{1,255}}){{1,30}}/tvmrepro-\w{{8}}(?=/(?:tmp|work)\b)",
    ),
)

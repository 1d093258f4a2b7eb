"""Which variables and arguments hold secrets, judged by their names and their values."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

# Each is searched for in a name whose words are in capitals and joined by underscores.
_PASSWORD = r"PASSW|PASSPHRASE|PASS_PHRASE|PASSCODE|(?:PWD|(?:^|_)PW|_PIN)(?:_?\d+)?$"
_PASS = r"(?<!BY)(?<!COM)(?<!ASK)(?<!SUR)(?<!OVER)(?<!LOW)(?<!HIGH)(?<!MULTI)PASS(?:_?\d+)?$"
_TOKEN = (
    r"TOKEN(?!IZ)|SECRET|CREDENTIAL|COOKIE|WEB_?HOOK|HOOK_URL|(?:API|ACCESS|PRIVATE)_?KEY"
    r"|(?:^|_)(?:O?AUTH|AUTHORIZATION|CREDS?|JWT|BEARER|DSN)(?:_|$)|(?:^|_)KEY$|_PAT$"
    r"|CONNECTION_STRING"
)
_ABOUT_ONE = (
    r"_(?:FILE|PATH|DIR|SOCK|SOCKET|TYPE|METHOD|MODE|SCHEME|PROVIDER|BACKEND|NAME|USER|USERNAME"
    r"|HOST|PORT|DOMAIN|LENGTH|LEN|SIZE|LIMIT|COUNT|TIMEOUT|TTL|ENABLED|REQUIRED|STDIN|ENV)$"
)
_OF_A_COMPILER = (
    r"(?:^|_)(?:TVM|TIRX?|RELAX|RELAY|LLVM|MLIR|IR|OPT|COMPILER?|DISABLED?|ENABLED?|REQUIRED|SKIP"
    r"|ONLY|FIRST|LAST|DUMP|PRINT|TRACE|DEBUG|BEFORE|AFTER|FORWARD|BACKWARD)_"
)
_IDENTIFIERS = r"[A-Za-z_.]+(?:\d{1,2}[A-Z][A-Za-z]*)?(?:[, ]+[A-Za-z_.]+)*"
_PASS_NAMES = (
    r"(?:(?:tvm|s_tir|tirx?|relax|relay|transform)\.[A-Za-z_]"
    r"|(?:Alter|Annotate|Attach|Bind|Call|Canonicalize|Combine|Common|Compact|Convert|Dead|Decompose"
    r"|Eliminate|Flatten|Fold|Fuse|Infer|Inject|Inline|Kill|Lambda|Legalize|Lift|Loop|Lower|Make"
    r"|Merge|Narrow|Remove|Rewrite|Split|Static|Storage|To|Unroll|VM|Vectorize)[A-Z]"
    r"|Simplif|Normaliz)[A-Za-z_., ]+"
)
_SWITCHES = ("0", "1", "true", "false", "yes", "no", "on", "off", "none", "null")
_SHORTEST_TOKEN = 8


def is_secret(name: str, value: str) -> bool:
    """Whether a variable or a flag of this name holds a secret, when this is its value."""
    name, value = re.sub(r"[\W_]+", "_", name.upper()).strip("_"), value.strip()
    if not re.search(f"{_PASSWORD}|{_PASS}|{_TOKEN}", name) or re.search(_ABOUT_ONE, name):
        return False
    if not value or value.lower() in _SWITCHES:
        return False
    if value.startswith("/") and (name in ("PWD", "OLDPWD") or os.path.lexists(value)):
        return False
    if re.search(_PASSWORD, name):
        return True
    if re.search(_PASS, name):
        of_a_compiler = re.search(_OF_A_COMPILER, name) and re.fullmatch(_IDENTIFIERS, value)
        return not (of_a_compiler or re.fullmatch(_PASS_NAMES, value))
    return len(value) >= _SHORTEST_TOKEN


def secrets_among(
    variables: Iterable[tuple[str, str]], arguments: Sequence[str] = ()
) -> tuple[str, ...]:
    """The secret values, and the parts of them that a program may print alone."""
    found: list[str] = []
    for name, value in (*variables, *_named(arguments)):
        if is_secret(name, value):
            found += [value.strip(), *_parts(value.strip())]
        if "://" in value:
            for user, password in re.findall(r"://([^\s/:@]*)(?::([^\s/]+))?@", value):
                secret = password or (user if len(user) >= 16 else "")
                found += [secret, unquote(secret)]
    return tuple(dict.fromkeys(filter(None, found)))


def _named(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each argument, with the name that it or the flag before it gives."""
    for flag, word in zip(("", *arguments), arguments, strict=False):
        name, value = (flag if flag.startswith("-") and "=" not in flag else ""), word
        if word.startswith("--") or not name:
            name, equals, value = word.partition("=")
            name, value = (name, value) if equals and "://" not in name else ("", word)
        elif own := re.fullmatch(r"([\w-]+)(?:=|: )(.+)", word):  # -e NAME=VALUE, -H 'Name: value'
            yield own[1], own[2]
        if name in ("-u", "--user", "--proxy-user") and not re.fullmatch(r"\d+:\d+", value):
            yield "password", value.partition(":")[2]
        yield name, value


def _parts(value: str) -> Iterator[str]:
    """Of `user:password`, `Bearer TOKEN`, a cookie, a webhook's URL or a JSON document."""
    if login := re.fullmatch(r"[\w.@-]+:(?!//)(\S+)", value):
        yield login[1]
    if "\n" not in value:
        for part in re.split(r"[\s:;,=&?/'\"]+", value):
            if len(part) >= 12 and part != value and re.search(r"\d[A-Za-z]|[a-z][A-Z]", part):
                yield part

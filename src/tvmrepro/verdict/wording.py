"""Whether a message is the one that a report quotes, when releases print it differently."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

DISTINCTIVE = 6
"""So many words single a message out, whatever raised it."""
_MOST_WORDS = 30
_MOST_CHARACTERS = 6000
_RENAMED = (
    (r"NDArray", "Tensor"),
    (r"(?i)struct[ _]?info|sinfo", "Type"),
    (r"\b(?:tirx|s_tir)\b", "tir"),
    (r"(?i)sblock", "block"),
    (r"relax_vm", "vm"),
)
_CHECK = re.compile(r"Check failed:.{0,300}?(?: is false| vs\. [^()]{0,200}\))[ :]*")
_BRACKETED = re.compile(r"\([^()]*\)|\{[^{}]*\}")
_QUOTED = re.compile(r"""(?<!\w)['"`]([A-Za-z_][\w.:]*)['"`]""")
_LAST_NAME = re.compile(r"(?:: +|\b[Oo]perator )([A-Za-z_][\w.]*\w)\.?$")
_TVMS_OWN = re.compile(r"(?:\w+::)+|^(?:tvm|ffi|runtime|relax|tir)\.")


def modern(text: str) -> str:
    """With the names that TVM has changed throughout spelt one way."""
    for old, new in _RENAMED:
        text = re.sub(old, new, text)
    return text


def words_of(message: str) -> list[str]:
    """Without numbers, paths, and the IR that is printed between brackets."""
    text = re.sub(r"\S*/\S+\.\w+\S*|\b0x\w+", " ", modern(message[:_MOST_CHARACTERS]))
    text = _CHECK.sub(" ", text)
    for _ in range(4):
        text = _BRACKETED.sub(" ", text)
    return re.findall(r"\b[a-z_]\w*", text.lower())


def likeness(quoted: str, message: str) -> float:
    """The share of the quotation's words that the message has, in their order.

    It is 0 if the message is about another operator, primitive or key than the quotation names.
    """
    wanted, found = words_of(quoted)[:_MOST_WORDS], words_of(message)
    names = _names(quoted)
    if not wanted or (names and not any(_has_name(message, name) for name in names)):
        return 0.0
    blocks = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
    # Single words turn up anywhere in a long message.
    least = 1 if len(wanted) == 1 or len(found) <= 3 * len(wanted) else 2
    return sum(block.size for block in blocks if block.size >= least) / len(wanted)


def reworded(quoted: str, message: str, thrower: str) -> bool:
    """Whether both start alike, by naming the class that threw `message`."""
    start = words_of(quoted)[:2]
    owners = [part.lower() for part in thrower.split("::")[:-1] if part[:1].isupper()]
    return len(start) == 2 and start == words_of(message)[:2] and start[0] in owners


def same_function(first: str, second: str) -> bool:
    """Namespaces move, and a converter's name ends in the opset that it was last changed for."""
    return _short(first) == _short(second)


def share_a_place(reported: Sequence[str], seen: Sequence[str]) -> bool:
    """A build that inlines or strips a method may still show another of its class."""
    places = {_short(name) for name in reported} | {_short(name)[:-1] for name in reported}
    return any(_short(n) in places or (_short(n)[:-1] or None) in places for n in seen)


def _short(function: str) -> tuple[str, ...]:
    *owners, name = modern(function).split("::")
    return (*(each for each in owners[-1:] if each[:1].isupper()), name.rstrip("0123456789"))


def _names(quoted: str) -> list[str]:
    headline = quoted.strip().partition("\n")[0]
    for _ in range(4):
        headline = _BRACKETED.sub(" ", headline)
    return _QUOTED.findall(headline) or _LAST_NAME.findall(headline.strip())


def _has_name(message: str, name: str) -> bool:
    own = re.escape(_TVMS_OWN.sub("", modern(name)))
    return re.search(rf"(?i)(?<![a-z0-9]){own}(?!\w)", modern(message)) is not None

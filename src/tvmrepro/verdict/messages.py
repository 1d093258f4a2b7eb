"""The words of a message, and whether two messages say the same when releases print differently."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from tvmrepro.text import HIDDEN

ALIKE = 0.8
"""The share of their words that two messages have in common when they are one."""
_DISTINCTIVE_WORDS = 6
_MOST_WORDS = 30
_MOST_CHARACTERS = 6000
_RENAMED = (
    (r"NDArray", "Tensor"),
    (r"(?i)struct[ _]?info|sinfo", "Type"),
    (r"\b(?:tirx|s_tir)\b", "tir"),
    (r"(?i)sblock", "block"),
    (r"relax_vm", "vm"),
)
_FOLDERS = r"(?<![\w./~+@-])(?:[\w.~+@-]*/)+(?=[\w+-]+\.\w)"
_PATH = r"\S*/\S+\.\w+\S*"
_CHECK = r"Check failed:.{0,300}?(?: is false| vs\. [^()]{0,200}\))[ :]*"
_BRACKETED = (r"\([^()]*\)|\{[^{}]*\}",) * 4
_QUOTED = r"""(?<!\w)['"`]([A-Za-z_][\w.:]*)['"`]"""
_LAST_NAME = r"(?:: +|\b[Oo]perator )([A-Za-z_][\w.]*\w)\.?$"
_TVMS_OWN = r"(?:\w+::)+|^(?:tvm|ffi|runtime|relax|tir)\."
_VARIABLE = r"(?<![\w.])(?:[A-Za-z]|[a-z]v|alloc|storage)[\d_]*(?![\w.])"


class Word(NamedTuple):
    text: str
    is_prose: bool
    """False in a file's name, in a check's condition, and in the IR between brackets."""


@lru_cache(maxsize=1024)
def tokenise(message: str) -> tuple[Word, ...]:
    """Numbers and folders are no words: they vary from run to run."""
    prose = _blanked(message[:_MOST_CHARACTERS], _PATH, _CHECK, *_BRACKETED)
    found = re.finditer(r"\b[A-Za-z_]\w*", _blanked(message, _FOLDERS))
    return tuple(Word(each[0], bool(prose[each.start() : each.end()].strip())) for each in found)


def words_of(message: str) -> list[str]:
    """Its prose alone, spelt as any release would."""
    prose = " ".join(word.text for word in tokenise(message) if word.is_prose)
    return modern(prose).lower().split()


def is_distinctive(message: str) -> bool:
    """Whether it has enough words to be singled out, whatever raised it."""
    return len(words_of(message)) >= _DISTINCTIVE_WORDS


def every_word(message: str) -> list[str]:
    """As they are spelt, after the exception's class."""
    return [word.text for word in tokenise(re.sub(r"^[\w.]+Error: ", "", message))]


def normalise(text: str) -> str:
    """`text` without time stamps, folders, line numbers, addresses or layout."""
    text = re.sub(r"\[\d\d:\d\d:\d\d\]", "", text)
    text = re.sub(_FOLDERS, "", text)
    text = re.sub(r"(\.(?:cc|h|cpp|cu|py|pxi))(?::\d+)+", r"\1", text)
    text = re.sub(r"\bline \d+", "line", text)
    text = re.sub(r"\b0x[0-9a-fA-F]+", "0x", text)
    return " ".join(text.split())


def modern(text: str) -> str:
    """With the names that TVM has changed throughout spelt one way."""
    for old, new in _RENAMED:
        text = re.sub(old, new, text)
    return text


def nameless(text: str) -> str:
    """Each script has its own names for its variables."""
    return re.sub(_VARIABLE, "v", modern(text))


def same_words(first: str, second: str) -> bool:
    """Where a stored run's secret was hidden, the other may say anything."""
    if HIDDEN not in first:
        first, second = second, first
    one, other = (" ".join(every_word(x.replace(HIDDEN, "_HIDDEN_"))) for x in (first, second))
    return fnmatchcase(other, re.sub(" ?_HIDDEN_ ?", "*", one)) if HIDDEN in first else one == other


def same_headline(first: str, second: str) -> bool:
    return same_words(first.partition("\n")[0], second.partition("\n")[0])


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


def alike(first: str, second: str) -> bool:
    """Whether each has most of the other's prose, whatever its variables are called."""
    first, second = nameless(first), nameless(second)
    return min(likeness(first, second), likeness(second, first)) >= ALIKE


def both_name_thrower(quoted: str, message: str, thrower: str) -> bool:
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


def _blanked(text: str, *patterns: str) -> str:
    """All else stays where it was."""
    for pattern in patterns:
        text = re.sub(pattern, lambda found: " " * len(found[0]), text)
    return text


def _short(function: str) -> tuple[str, ...]:
    *owners, name = modern(function).split("::")
    return (*(each for each in owners[-1:] if each[:1].isupper()), name.rstrip("0123456789"))


def _names(quoted: str) -> list[str]:
    headline = _blanked(quoted.strip().partition("\n")[0], *_BRACKETED)
    return re.findall(_QUOTED, headline) or re.findall(_LAST_NAME, " ".join(headline.split()))


def _has_name(message: str, name: str) -> bool:
    own = re.escape(re.sub(_TVMS_OWN, "", modern(name)))
    return re.search(rf"(?i)(?<![a-z0-9]){own}(?!\w)", modern(message)) is not None

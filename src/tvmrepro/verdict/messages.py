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
    (r"S(?=Block)|s(?=block)", ""),
    (r"relax_vm", "vm"),
)
_FOLDERS = r"(?<![\w./~+@-])(?:[\w.~+@-]*/)+(?=[\w+-]+\.\w)"
_PATH = r"\S*/\S+\.\w+\S*"
_CHECK = r"Check failed:.{0,300}?(?: is false| vs\. [^()]{0,200}\))[ :]*"
_BRACKETED = (r"\([^()]*\)|\{[^{}]*\}",) * 4
_QUOTED = r"""(?<!\w)['"`]([A-Za-z_][\w.:]*)['"`]"""
_LAST_NAME = r"(?:: +|\b[Oo]perator )([A-Za-z_][\w.]*\w)\.?$"
_TVMS_OWN = r"(?:\w+::)+|^(?:tvm|ffi|runtime|relax|tir|R)\.(?:op\.)?"
# An operator prints as `Op(relax.sum)` or, in recent releases, with all of its fields.
_OP = (
    r"(?:ir\.)?\bOp\((?:([\w.]+)\)"
    r'|[^"]{0,200}?name="([\w.]+)"(?:.{0,2000}?support_level=\d+\)|[^()]*\))?)'
)
_OPERATOR = (
    r"\b(?:relax|relay|topi|R)\.(?:op\.)?(?:[a-z]+\.)*([a-z_][a-z\d_]*)\b(?!\.\w)"
    r"|(?:^|: +|\bOnly constant |\bDynamic )(?:ONNX )?([A-Z][a-z]+[A-Z\d]\w*)(?![\w.(])"
    r"|(?:^|: +)([A-Za-z]\w+)(?= (?:op|operator|expects|requires|only (?:supports|accepts))\b)"
    r"|\b(?:[Oo]perator|Only constant|Dynamic) ([A-Z][a-z]\w*)"
    r"|(?:^|: +)In (\w+),"
)
_NO_OPERATOR = (
    r"(?:the|this|it|an?|we|tvm|relax|unsupported|unknown|invalid|cannot|only|expect\w*)$"
    r"|codegen|\w*(?:error|type|info|expr|node|var|func|imm)$"
)
_MISSING = (
    r"(?i)(?:not supported for frontend \w+:|operators are not implemented:"
    r"|frontend does not support|unsupported (?:function|module) types?:?)"
    r" +\[?((?:['\"]?[\w.:]+['\"]?, *)*['\"]?[\w.:]*\w)"
)
# What a check is about. Neighbouring checks of one operator often differ in nothing else.
_ASPECTS = {
    word: line.split()[0]
    for line in (
        *("dtype dtypes", "rank ranks ndim", "shape shapes", "axis axes", "index indices", "k"),
        *("stride strides step steps", "padding pads", "dilation dilations", "layout", "device"),
        *("begin starts", "end ends", "weight weights", "bias", "kernel", "scale scales"),
        *("min_value", "max_value", "repeats", "groups"),
    )
    for word in line.split()
}
_FILLER = (
    "a an the of to be is are was in on for as at by and or but however it its that this with "
    "have has must should need needs expect expects expected require requires required only "
    "support supports supported currently now yet got given found relax op operator"
)
_BEFORE_A_REMARK = ("in", "on", "for", "with", "from", "at", "by", "using", "under", "inside")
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
    quoted, message = with_plain_operators(quoted), with_plain_operators(message)
    if missing := missing_operators(quoted):
        # They are added one by one, and the bug stays until the last.
        return float(any(same_operator(a, b) for a in missing for b in missing_operators(message)))
    wanted, found = words_of(quoted)[:_MOST_WORDS], words_of(message)
    if not wanted or _about_another(quoted, message):
        return 0.0
    if 3 <= len(found) < len(wanted) and wanted[: len(found)] == found:
        # A title goes on from the message to say where it was met.
        return 1.0 if wanted[len(found)] in _BEFORE_A_REMARK else len(found) / len(wanted)
    blocks = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
    # Single words turn up anywhere in a long message.
    least = 1 if len(wanted) == 1 or len(found) <= 3 * len(wanted) else 2
    share = sum(block.size for block in blocks if block.size >= least) / len(wanted)
    # Small words alone make "Position must be a constant" look like "k must be a constant".
    facts = [x for x in wanted if x not in _FILLER.split() and not re.match(_VARIABLE, x)]
    kept = sum(word in found for word in facts) / len(facts) if 0 < len(facts) <= 3 else 1.0
    return min(share, kept)


def alike(first: str, second: str) -> bool:
    """Whether each has most of the other's prose, whatever its variables are called."""
    first, second = nameless(first), nameless(second)
    return min(likeness(first, second), likeness(second, first)) >= ALIKE


def says_the_same(quoted: str, message: str) -> bool:
    """Whether both open with the same operator and the same facts, in whatever grammar."""
    texts = [with_plain_operators(each) for each in (quoted, message)]
    if not all(map(operators_in, texts)) or _about_another(*texts):
        return False
    facts, others = (
        {_ASPECTS.get(word, word).rstrip("s") for word in words if word not in _FILLER.split()}
        for words in (words_of(re.split(r"\. |\n|,? (?:but|got) ", each)[0]) for each in texts)
    )
    return len(facts & others) >= max(3, ALIKE * min(len(facts), len(others)))


def with_plain_operators(message: str) -> str:
    """With each spelt by its name alone, as `relax.sum`."""
    return re.sub(_OP, lambda found: found[1] or found[2], message[:_MOST_CHARACTERS])


def operators_in(message: str) -> list[str]:
    """Those that its first line complains of, and not those in the IR that it quotes."""
    headline = with_plain_operators(message).replace(":\n", ": ").strip().partition("\n")[0]
    found = map("".join, re.findall(_OPERATOR, _blanked(headline, _PATH, *_BRACKETED)))
    return missing_operators(message) or [x for x in found if not re.match(_NO_OPERATOR, x, re.I)]


def missing_operators(message: str) -> list[str]:
    """Those that a frontend says that it does not have."""
    found = re.search(_MISSING, message)
    return re.findall(r"[\w.:]+", found[1]) if found else []


def converted_operators(log: str) -> list[str]:
    """Those at which the ONNX frontend says that it failed."""
    return re.findall(r"Error converting operator (\w+)", log)


def same_operator(first: str, second: str) -> bool:
    """`PermuteDims` is `permute_dims`, and `aten::mm` is `mm.default`, which is not `mm.out`."""
    one, other = (
        re.sub(r"^(?:(?:torch|ops|aten|nn|functional|f)(?:\.|::))+|_", "", x.lower()).split(".")
        for x in (first, second)
    )
    return all(a == b for a, b in zip(one, other, strict=False))


def other_operator(first: str, second: str) -> bool:
    """Whether each complains of an operator, and the first's is none of the second's."""
    ours, theirs = operators_in(first), operators_in(second)
    ours = ours if missing_operators(first) else ours[:1]
    if ours and theirs:
        return not any(same_operator(a, b) for a in ours for b in theirs)
    # Two that are alike until each has another capitalised name, and alike again after it.
    pairs = list(zip(*(every_word(nameless(each[:300])) for each in (first, second)), strict=False))
    place = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
    names = [x for pair in pairs[place : place + 1] for x in pair if re.match(r"[A-Z][a-z]", x)]
    proper = [each for each in names if not re.match(_NO_OPERATOR, each, re.I)]
    return len(proper) == 2 and all(a == b for a, b in pairs[place + 1 : place + 3])


def aspects_of(message: str) -> set[str]:
    return {_ASPECTS[word] for word in words_of(message)[:_MOST_WORDS] if word in _ASPECTS}


def both_name_thrower(quoted: str, message: str, thrower: str) -> bool:
    """Whether both start alike, by naming the class that threw `message`."""
    if other_operator(quoted, message):
        return False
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


def _about_another(quoted: str, message: str) -> bool:
    names, ours, theirs = _names(quoted), aspects_of(quoted), aspects_of(message)
    if names and not any(_has_name(message, name) for name in names):
        return True
    return other_operator(quoted, message) or bool(ours - theirs and theirs - ours)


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

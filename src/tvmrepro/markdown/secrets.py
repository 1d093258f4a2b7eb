"""Finding known secrets in text, however a program quoted, encoded, folded or cut them."""

from __future__ import annotations

import binascii
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from urllib.parse import quote, quote_plus

from tvmrepro.text import COLOUR_CODE, HIDDEN

Span = tuple[int, int]

# Replacing these would hide nothing, and would tell what the secret is.
_EVERYDAY = (
    "password passwd passphrase secret default required optional enabled disabled unknown "
    "localhost runtime float16 float32 float64 int16 int32 int64 python nvidia ubuntu docker"
)
_ALONE_BELOW = 8
"""A shorter secret counts only as a word of its own."""
_TELLING = 10
"""So many of a secret's letters and digits in a row are no coincidence."""
_MOST_SEEDS = 32
# These hold letters too: a colour code, a line end in a repr, and the b of folded bytes.
_FILLING = rf"{COLOUR_CODE}|\\[nrt]|(?<= )b(?=['\"])"


class Secrets:
    """Time is linear in the text, and grows with the number of secrets."""

    def __init__(self, values: Iterable[str]) -> None:
        stripped = dict.fromkeys(value.strip() for value in values)
        self._values = [value for value in stripped if _is_distinctive(value)]

    def hide(self, text: str) -> str:
        parts, position = [], 0
        for start, end in sorted(self.spans(text)):
            if start >= position:
                parts += [text[position:start], HIDDEN]
            position = max(position, end)
        return "".join([*parts, text[position:]])

    def held_by(self, text: str) -> list[str]:
        """What `text` shows of them, as it spells it."""
        return list(dict.fromkeys(text[start:end] for start, end in self.spans(text)))

    def spans(self, text: str) -> Iterator[Span]:
        """Where they are. Spans may overlap."""
        if not (text and self._values):
            return
        letters = _Letters(text)
        for form, (core, seeds) in self._forms.items():
            for start in _places(text, form):
                if len(form) >= _ALONE_BELOW or _stands_alone(text, start, start + len(form)):
                    yield start, start + len(form)
            for first, last in _stretches(letters.text, core, seeds):
                start, end = letters.offset(first), letters.offset(last - 1) + 1
                if len(core) >= _TELLING or _is_folded(form, text, start, end):
                    yield start, end

    @cached_property
    def _forms(self) -> dict[str, tuple[str, list[Span]]]:
        """Each spelling, its letters and digits, and the stretches of them to look for."""
        forms = dict.fromkeys(form for value in self._values for form in _spellings(value))
        cores = {form: _Letters(form).text for form in forms}
        return {form: (core, _seeds(core)) for form, core in cores.items()}


class _Letters:
    """A text's letters and digits, which quoting, folding and colouring leave as they were."""

    def __init__(self, original: str) -> None:
        self._original = original
        self.text = re.sub(rf"[^\w\x1b\\]+|{_FILLING}|[_\x1b\\]", "", original)

    @cached_property
    def _words(self) -> tuple[list[int], list[int]]:
        found = re.finditer(rf"{_FILLING}|([^\W_]+)", self._original)
        spans = [word.span() for word in found if word[1]]
        return [a for a, _ in spans], list(accumulate((b - a for a, b in spans), initial=0))

    def offset(self, index: int) -> int:
        """Where a letter is in the original."""
        starts, counts = self._words
        word = bisect_right(counts, index) - 1
        return starts[word] + index - counts[word]


def _is_distinctive(value: str) -> bool:
    """`1234` and `test` are in logs for other reasons. They go only where their name is beside."""
    plain = value.isdigit() or value.isalpha()
    return len(value) >= (6 if plain else 5) and value.lower() not in _EVERYDAY.split()


def _spellings(value: str) -> Iterator[str]:
    data = value.encode(errors="backslashreplace")
    yield from (value, repr(value)[1:-1], repr(data)[2:-1], json.dumps(value)[1:-1])
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
    yield value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    for skipped in range(3) if len(data) >= _TELLING else ():
        # Base64 spells a secret in three ways, by how much comes before it.
        whole = data[skipped : len(data) - (len(data) - skipped) % 3]
        yield binascii.b2a_base64(whole, newline=False).decode()


def _seeds(core: str) -> list[Span]:
    """All of it, and the pieces that look random, by which a part of it is known."""
    last = len(core) - _TELLING
    starts = [*range(0, last, max(_TELLING // 2, last // _MOST_SEEDS)), last] if last > 0 else []
    distinct = {core[at : at + _TELLING]: at for at in reversed(starts)}
    pieces = [(at, at + _TELLING) for piece, at in distinct.items() if _looks_random(piece)]
    return [(0, len(core)), *pieces] if len(core) >= 4 else []


def _looks_random(piece: str) -> bool:
    """Words change between capitals, small letters and digits less often."""
    return len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", piece)) >= 4


def _places(text: str, wanted: str) -> Iterator[int]:
    at = text.find(wanted)
    while at >= 0:
        yield at
        at = text.find(wanted, at + len(wanted))


def _stretches(text: str, core: str, seeds: list[Span]) -> Iterator[Span]:
    """Each seed's places in `text`, grown for as long as `text` goes on as `core` does."""
    grown: dict[int, Span] = {}
    for first, last in seeds:
        reached = 0
        for at in _places(text, core[first:last]):
            shift = at - first
            start, end = grown.get(shift, (0, 0))
            if start <= at < end or at + last - first <= reached:
                continue
            start, end = at, at + last - first
            while start > max(shift, reached) and text[start - 1] == core[start - 1 - shift]:
                start -= 1
            while end < min(len(text), shift + len(core)) and text[end] == core[end - shift]:
                end += 1
            grown[shift], reached = (start, end), end
            yield start, end


def _stands_alone(text: str, start: int, end: int) -> bool:
    # After `\n` in a repr, or after a colour code, a letter is no part of the word.
    before = re.search(
        rf"(?:\\[nrt]|%[0-9A-F]{{2}}|{COLOUR_CODE}|^|[\W_])\Z", text[max(0, start - 12) : start]
    )
    return bool(before) and not text[end : end + 1].isalnum()


def _is_folded(form: str, text: str, start: int, end: int) -> bool:
    """A few letters are a secret only with its own punctuation between them."""
    skipped = rf"{_FILLING}|[\s\\'\"]"
    wanted = re.sub(r"^[\W_]+|[\W_]+$", "", re.sub(skipped, "", form))
    return re.sub(skipped, "", text[start:end]) == wanted and _stands_alone(text, start, end)

"""The values in printed text, each with its label: `TVM: [5. 6.]`, `max diff = 0.3`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice

from tvmrepro.guest.equality import UNMEASURED, USUAL_OF_ZEROS, Tolerance, close, coarser
from tvmrepro.verdict.labels import OURS, THEIRS, vocabulary, words_in

_MOST_CHARACTERS = 400_000
_MOST_READINGS = 2000

_VALUE = (
    r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w|\.\d)"
    r"|(?<![\w.])[-+]?(?i:nan|inf(?:inity)?|true|false)(?!\w)"
)
_DTYPE = r"(?:u?int|b?float|complex)\d+|bool"
_TOKEN = re.compile(
    r"(?P<skip><tvm\.[^<>\n]{0,200}>|\b(?:grad_fn=<\w+>|device='[^'\n]{0,20}'|requires_grad=\w+))"
    rf"|(?P<open>(?:\b(?:array|[Tt]ensor|Size|Shape(?:Tuple)?|np\.\w+))?\(|\[)|(?P<close>[)\]])"
    rf"|(?P<dtype>(?:dtype[=:] ?)?(?:torch\.)?\b(?:{_DTYPE})\b)"
    rf"|(?P<value>{_VALUE})|(?P<gap>\.\.\.|\u2026)|(?P<line>\n)"
    r"|(?P<word>\w[\w.]*|[^\s,])"
)
# Numbers that belong to a label: `TVM (opt_level=3):`, `out[0] =`, `case 2:`, `within 1e-5:`.
_IN_LABEL = re.compile(
    r"\([^()\n]{0,80}\)(?= ?[:=])|(?<=\w)\[[\d:, ]{1,20}\](?= ?[:=])"
    r"|(?<=[A-Za-z] )\d+(?= ?:)|(?<=within )[\d.e-]+(?= ?:)|(?i:opt[_ ]?level|opset) ?[=:]? ?\d+"
)
_NAN_IN_LABEL = re.compile(r"(?i)(?<=[a-z] )(?:nan|inf)(?=(?: count| mask| in \w+)?\?? ?[:=])")
_NOT_OUTPUT = re.compile(
    r'(?m)^(?:\[\d\d:\d\d:\d\d\].*|\d{4}-\d\d-\d\d .*|\s*File ".*'
    r"|.*(?:Warning: |[a-z]Error\b|Check failed).*)$"
)


_FILLER = vocabulary(
    "output outputs out result results res value values y is are was be of the a an i it we "
    "runtime returns returned return gives produces prints printed but while where whereas and "
    "vs from by cpu llvm frontend evaluator array tensor"
)
_INCIDENTAL = vocabulary(
    "time times ms seconds elapsed took latency speedup version versions seed input inputs x "
    "python pid commit"
)


class Side(Enum):
    TVM = auto()
    REFERENCE = auto()


@dataclass(frozen=True)
class Reading:
    label: tuple[str, ...]
    """Its words, in lower case."""
    side: Side | None
    values: tuple[str, ...]
    text: str
    """The label and the values as they were printed, on one line."""
    line: int = 0
    dtype: str = ""
    bracketed: bool = False
    abridged: bool = False

    @cached_property
    def topic(self) -> frozenset[str]:
        """What it measures, apart from who measured it."""
        return frozenset(self.label) - OURS - THEIRS - _FILLER

    @cached_property
    def numbers(self) -> tuple[float, ...]:
        return tuple(float({"true": "1", "false": "0"}.get(each, each)) for each in self.values)

    @property
    def usual(self) -> float:
        """The median size of its values."""
        sizes = sorted(abs(each) for each in self.numbers if each and math.isfinite(each))
        return sizes[len(sizes) // 2] if sizes else USUAL_OF_ZEROS

    @property
    def incidental(self) -> bool:
        return is_incidental(self.label, self.side)

    @property
    def is_truth(self) -> bool:
        return self.values in (("true",), ("false",))

    def equals(self, other: Reading) -> bool:
        """To the digits that the shorter of the two shows."""
        return len(self.values) == len(other.values) and not self._unequal(other, "", 0.0)

    def apart(self, other: Reading) -> set[int]:
        """The places where two readings of one length differ."""
        dtype = coarser(*(each.dtype or "float32" for each in (self, other)))
        return self._unequal(other, dtype, UNMEASURED * other.usual)

    def resembles(self, other: Reading) -> bool:
        """Allowing, too, for another order of summing. `other` is the reference."""
        return len(self.values) == len(other.values) and not self.apart(other)

    def _unequal(self, other: Reading, dtype: str, slack: float) -> set[int]:
        def same(ours: str, theirs: str, got: float, wanted: float) -> bool:
            if (ours + theirs).replace("-", "").isdigit():
                return int(ours) == int(theirs) if len(ours + theirs) < 99 else ours == theirs
            lost = max(_rounding(ours), _rounding(theirs))
            # float32's shortest spelling may be off by its last bit.
            return close(got, wanted, dtype, max(slack, lost and max(lost, 2e-7 * abs(wanted))))

        pairs = zip(self.values, other.values, self.numbers, other.numbers, strict=True)
        return {place for place, pair in enumerate(pairs) if not same(*pair)}


def bounds_for(readings: Sequence[Reading]) -> str:
    """The arguments with which `assert_allclose` allows such values what `resembles` does."""
    values = [value for each in readings for value in each.values]
    if values and all(value.lstrip("-").isdigit() for value in values):
        return "rtol=0, atol=0"
    dtype = coarser(*(each.dtype or "float32" for each in readings)) if readings else "float32"
    wanted = [each for each in readings if each.side is not Side.TVM] or readings
    usual = max((each.usual for each in wanted), default=1.0)
    rtol, atol = Tolerance().bounds(dtype, usual)
    return f"rtol={rtol:g}, atol={atol + UNMEASURED * usual:.2g}"


def is_incidental(label: Sequence[str], side: Side | None = None) -> bool:
    """An input, a time or a version: no result."""
    words = set(label) & _INCIDENTAL
    return bool(words - {"x", "input", "inputs"} if side else words)


def _rounding(value: str) -> float:
    """Half of the last digit. `5.`, `0.5` and `0.25` are taken to be exact."""
    mantissa, _, exponent = value.partition("e")
    decimals = len(mantissa.partition(".")[2])
    if decimals <= 2 and not exponent:
        return 0.0
    scale = max(-300, min(300, int(exponent[:6] or 0))) if value[-1].isdigit() else 0
    return float(0.51 * 10.0 ** (scale - decimals))


def output_lines(text: str) -> list[str]:
    """Without colours, and with logs and errors left blank. `Reading.line` counts these."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text[-_MOST_CHARACTERS:]).replace("\u2212", "-")
    return _NOT_OUTPUT.sub("", text).split("\n")


def wording_of(line: str) -> list[str]:
    """The words and the arithmetic round its values."""
    words = (each[0] for each in _TOKEN.finditer(line) if each.lastgroup == "word")
    return [word.lower() for word in words if word[0].isalnum() or word in "+*/%"]


def readings_in(text: str) -> list[Reading]:
    return list(islice(_scan("\n".join(output_lines(text))), _MOST_READINGS))


def _scan(text: str) -> Iterator[Reading]:
    masked = _IN_LABEL.sub(lambda found: re.sub(r"[^A-Za-z]", "_", found[0]), text)
    masked = _NAN_IN_LABEL.sub("___", masked)
    label: list[str] = []
    above: list[str] = []
    values: list[str] = []
    side: Side | None = None
    depth = line = start = end = above_start = 0
    dtype, bracketed, abridged = "", False, False
    for token in _TOKEN.finditer(masked + "\n."):
        kind = token.lastgroup
        ends = kind == "word" or (kind == "line" and depth == 0)
        if ends and (values or (bracketed and depth == 0)):
            if not label and above:
                label, start = above, above_start
            side = side_of(label) or side
            shown = " ".join(text[start:end].split()).lstrip(",;|) ")
            yield Reading(
                tuple(label), side, tuple(values), shown, line, dtype, bracketed, abridged
            )
            label, above, values, start = [], [], [], end
        if ends:
            depth, dtype, bracketed, abridged = 0, "", False, False
        if kind == "line":
            line += 1
            if depth == 0:
                above, above_start = (label, start) if label else (above, above_start)
                label, side, start = [], None, token.end()
        elif kind == "word":
            label += words_in(token[0])
        elif kind == "value":
            values.append(token[0].lower())
        elif kind == "open":
            depth += 1
            bracketed = bracketed or token[0].endswith("[")
        elif kind == "close":
            depth = max(0, depth - 1)
        elif kind == "dtype":
            dtype = re.findall(_DTYPE, token[0])[0]
        elif kind == "gap":
            abridged = bool(values)
        if kind != "line" and not (kind == "open" and token[0] == "("):
            end = token.end()


def side_of(label: list[str]) -> Side | None:
    """`ONNX Relu in TVM` is TVM's, and `TVM should give` the reference's."""
    cues = [word for word in label if word in OURS or word in THEIRS]
    if not cues:
        return None
    ours = cues[-1] in OURS or (cues[0] in OURS and cues[-1] in ("onnx", "torch", "np", "numpy"))
    return Side.TVM if ours else Side.REFERENCE

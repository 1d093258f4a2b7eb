"""What a script's own output says of its result, alone and beside the report's."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

from tvmrepro.verdict.labels import vocabulary, words_in
from tvmrepro.verdict.model import Sign
from tvmrepro.verdict.printed_measures import contradictions, excused, is_bad, is_measure
from tvmrepro.verdict.readings import Reading, Side, output_lines, readings_in, wording_of
from tvmrepro.verdict.signature import ReportedResult

_SHAPE = frozenset({"shape", "shapes", "ndim", "size", "len"})
_OF_NO_RESULT = vocabulary(
    "nodes ops params parameters functions kernels count num number bytes memory threads flops "
    "gflops structural structurally object enabled delta pass"
)
_REMARK = re.compile(r"(?m)[ \t]+(?:<-+|<=+|\u2190|#|//)[ \t].*$")
_OF_TVM = re.compile(r"(?i)(?:\W*(?:tvm|relax)\b|.*\s(?:tvm|relax) ?[:=]).*\w")


def pairs_in(readings: Sequence[Reading]) -> tuple[list[tuple[Reading, list[Reading]]], int]:
    """Each of TVM's readings with its references', and the number of TVM's that have none."""
    results = [r for r in readings if r.side and not r.incidental and not is_measure(r)]
    partners = dict(_on_one_topic(results))
    taken = {id(each) for found in partners.values() for each in found}
    for first, second in pairwise(results):
        mine, other = (first, second) if first.side is Side.TVM else (second, first)
        if id(mine) not in partners and id(other) not in taken and _are_a_pair(mine, other):
            partners[id(mine)] = [other]
            taken.add(id(other))
    own = [reading for reading in results if reading.side is Side.TVM]
    return [(r, partners[id(r)]) for r in own if id(r) in partners], len(own) - len(partners)


def _on_one_topic(results: Sequence[Reading]) -> Iterator[tuple[int, list[Reading]]]:
    """The `id` of each of TVM's readings, and its share of the references' on its topic."""
    topics: dict[frozenset[str], list[Reading]] = defaultdict(list)
    for reading in results:
        topics[reading.topic].append(reading)
    for both in topics.values():
        ours, theirs = ([r for r in both if r.side is side] for side in (Side.TVM, Side.REFERENCE))
        if ours and theirs and len(theirs) % len(ours) == 0:
            each = len(theirs) // len(ours)
            yield from ((id(r), theirs[i * each : (i + 1) * each]) for i, r in enumerate(ours))
        elif ours and theirs and len(ours) % len(theirs) == 0:
            each = len(ours) // len(theirs)
            # One label printed more often than the reference's may be of another case.
            if len({r.label for r in ours}) >= each:
                yield from ((id(r), [theirs[i // each]]) for i, r in enumerate(ours))


def _are_a_pair(mine: Reading, other: Reading) -> bool:
    """For neighbours whose labels differ."""
    related = mine.line == other.line or mine.topic >= other.topic or other.topic >= mine.topic
    alike = bool(mine.topic & _SHAPE) == bool(other.topic & _SHAPE)
    return (
        mine.side is not other.side and related and alike and len(mine.values) == len(other.values)
    )


def shows_a_mismatch(text: str) -> bool:
    pairs = pairs_in(readings_in(text))[0]
    return any(not any(map(ours.resembles, theirs)) for ours, theirs in pairs)


def differs_slightly(text: str) -> bool:
    """Whether its only differences are in the last digits."""
    pairs = pairs_in(readings_in(text))[0]
    unequal = any(not any(map(ours.equals, theirs)) for ours, theirs in pairs)
    return unequal and not shows_a_mismatch(text)


@dataclass(frozen=True)
class Printed:
    log: str
    code: str
    """The script, without its header."""
    reported: ReportedResult
    own_words: frozenset[str] | None = None
    """Those of the script's strings, where nothing says that its output is about a result."""
    tolerance_held: bool = False
    """Whether something other than its output shows that the values are close."""

    @cached_property
    def readings(self) -> list[Reading]:
        """A value that the script only recites says nothing of this TVM."""
        code = " ".join(re.sub(r"(?m)(^|\s)#.*", "", self.code).split())
        found = [
            each
            for each in readings_in(self.log)
            if not each.incidental
            and (each.side is Side.REFERENCE or not each.label or each.text not in code)
        ]
        return found if self.own_words is None else self._surely_results(found, self.own_words)

    def _surely_results(self, found: list[Reading], own_words: frozenset[str]) -> list[Reading]:
        """A healthy script prints IR, counts and timings too, and knows its own tolerance."""
        timed = any(word.startswith(("time", "perf", "bench")) for word in words_in(self.code))
        kept: list[Reading] = []
        yielded = excused(found, tolerance_held=self.tolerance_held)
        for each in (each for each in found if each not in yielded):
            measure = is_measure(each)
            if not own_words.issuperset(each.label) or each.topic & _OF_NO_RESULT:
                continue
            if measure and each.is_truth and is_bad(each, ()) is False:
                kept = [earlier for earlier in kept if earlier.is_truth and is_measure(earlier)]
            if measure or each.bracketed or each.is_truth or not timed:
                kept.append(each)
        return kept

    @cached_property
    def _contradicted(self) -> dict[Reading, Reading]:
        """Where a wrong result is claimed, one comparison that fails is enough."""
        return {} if self.own_words is None else contradictions(self.readings)

    def contradiction(self) -> str:
        both = next(iter(self._contradicted.items()), None)
        return f"It printed {_quote(both[0])} and {_quote(both[1])}" if both else ""

    @property
    def last_words(self) -> str:
        """The output from its last value on."""
        return "\n".join(output_lines(self.log)[self.readings[-1].line if self.readings else 0 :])

    @cached_property
    def _by_label(self) -> dict[tuple[str, ...], list[Reading]]:
        return _by_label(self.readings)

    @cached_property
    def quoted(self) -> list[list[Reading]]:
        """The report's blocks that are this script's output."""
        blocks = (readings_in(_REMARK.sub("", text)) for text in self.reported.output)
        results = ([each for each in block if not each.incidental] for block in blocks)
        return [
            block
            for block in results
            if any(r.label in self._by_label and r.side is not Side.REFERENCE for r in block)
        ]

    @cached_property
    def loose_end(self) -> Reading | None:
        """An array that is printed last, with nothing to set it beside."""
        last = self.readings[-1] if self.readings else None
        if last is None or not last.bracketed or last.side is Side.REFERENCE:
            return None
        paired = any(ours is last for ours, _ in pairs_in(self.readings)[0])
        return None if paired or last.topic & _SHAPE else last

    @property
    def ending(self) -> str:
        """The output from there on. An earlier "OK" may be about another case."""
        start = self.loose_end.line if self.loose_end else 0
        return "\n".join(output_lines(self.log)[start:])

    def side_by_side(self) -> Sign | None:
        """Lines for TVM against lines for a reference."""
        pairs, unpaired = pairs_in(self.readings)
        # Rows that NumPy left out, or a slice of one side, are no difference.
        pairs = [(r, [t for t in theirs if t.abridged == r.abridged]) for r, theirs in pairs]
        for ours, theirs in pairs:
            if theirs and not any(map(ours.resembles, theirs)):
                return Sign(True, f"It printed {_quote(ours)} and {_quote(theirs[0])}")
        whole = not unpaired and all(
            theirs
            and all(ours.resembles(each) and _same_dtype(ours, each) for each in theirs)
            and not ours.abridged
            for ours, theirs in pairs
        )
        if not (whole and pairs and self._would_show_the_bug(pairs)):
            return None
        ours, theirs = pairs[-1]
        return Sign(False, f"It printed {_quote(ours)} and {_quote(theirs[0])}")

    def _would_show_the_bug(self, pairs: list[tuple[Reading, list[Reading]]]) -> bool:
        quoted = [pair for block in self.quoted for pair in pairs_in(block)[0]]
        if any(not any(map(ours.resembles, theirs)) for ours, theirs in quoted):
            return True
        # Otherwise the bug may lie in the last digits, or in values of which only shapes are shown.
        exact = all(_replays(ours, each) for ours, theirs in pairs for each in theirs)
        return exact and not quoted and any(not ours.topic & _SHAPE for ours, _ in pairs)

    def measures(self, *, only_truths: bool = False) -> Sign | None:
        """Lines such as `match: False` and `max diff: 3.0`."""
        quoted = _by_label([each for block in self.quoted for each in block])
        signs = [
            (None if each in self._contradicted else is_bad(each, quoted.get(each.label, [])), each)
            for each in self.readings
            if is_measure(each) and (each.is_truth or not only_truths)
        ]
        for bad, reading in signs:
            if bad:
                return Sign(True, f"It printed {_quote(reading)}")
        if signs and all(bad is False for bad, _ in signs) and not self.loose_end:
            return Sign(False, f"It printed {_quote(signs[-1][1])}")
        return None

    def replay(self) -> Sign | None:
        """The report's own output, value for value."""
        if not self.quoted:
            return self._same_words()
        shown = None
        for block in self.quoted:
            for label, quoted in _by_label(block).items():
                own = self._by_label.get(label, [])
                if not own and quoted[0].side is Side.REFERENCE:
                    continue
                same = len(own) == len(quoted) and all(map(_repeats, own, quoted))
                if not same:
                    return None
                if own[-1].side is not Side.REFERENCE and (shown is None or not shown.side):
                    shown = own[-1]
        if shown is None or not self._quotes_the_result(shown) or self._goes_on_otherwise():
            return None
        return Sign(True, f"It printed what the report shows: {_quote(shown)}")

    def _goes_on_otherwise(self) -> bool:
        """Whether a quoted line has the same values, and other words after or between them."""
        lines = output_lines(self.log)
        for text in self.reported.output:
            text = _REMARK.sub("", text)
            quoted = output_lines(text)
            for then in readings_in(text):
                said = wording_of(quoted[then.line])
                own = [wording_of(lines[now.line]) for now in self._by_label.get(then.label, ())]
                differ = (any(a != b for a, b in zip(said, each, strict=False)) for each in own)
                if own and then.side is not Side.REFERENCE and all(differ):
                    return True
        return False

    def _quotes_the_result(self, shown: Reading) -> bool:
        """A report may quote only an input, or the case that works."""
        quoted = [each for block in self.quoted for each in block]
        last = next(each for each in reversed(self.readings) if each.side is not Side.REFERENCE)
        contrast = any(
            len(first.values) == len(second.values) and not first.resembles(second)
            for first, second in pairwise(quoted)
        )
        return bool(shown.side or contrast) or any(each.label == last.label for each in quoted)

    def _same_words(self) -> Sign | None:
        """For output with no values, such as `TVM: accepted`."""
        own = {" ".join(line.split()) for line in _REMARK.sub("", self.log).splitlines()}
        for block in self.reported.output:
            quoted = _REMARK.sub("", block).splitlines()
            lines = [" ".join(line.split()) for line in quoted if line.strip(" .")]
            ours = [line for line in lines if _OF_TVM.match(line)]
            whole = ours[-1:] == lines[-1:] or own.issuperset(lines)
            if ours and whole and own.issuperset(ours) and not any(map(readings_in, lines[-1:])):
                return Sign(True, f"It printed what the report shows: `{ours[-1][:140]}`")
        return None

    def convergence(self) -> Sign | None:
        """Two lines that differ in the report and no longer do, whatever their labels."""
        for block in self.quoted:
            lines = [
                (quoted, own)
                for label, allquoted in _by_label(block).items()
                if len(allquoted) == len(self._by_label.get(label, ()))
                for quoted, own in zip(allquoted, self._by_label[label], strict=True)
            ]
            if len(block) == len(lines) == 2 and not any(own.abridged for _, own in lines):
                (first, own), (second, other) = lines
                if not first.resembles(second) and own.equals(other):
                    return Sign(False, f"It printed {_quote(own)} and {_quote(other)}")
        return None

    def wrong_elsewhere(self) -> list[Reading]:
        """TVM's wrong results, if each is right at every place where the report's was wrong."""
        wrong, right = (list(_values(t)) for t in (self.reported.wrong, self.reported.right))
        told = [(r, t) for block in self.quoted for r, theirs in pairs_in(block)[0] for t in theirs]
        told += product(wrong, right)
        own = [(ours, theirs[0]) for ours, theirs in pairs_in(self.readings)[0]]
        if not own and len(right) == 1:
            own = [(each, right[0]) for each in self.readings[-1:]]
        mismatches = [(ours, wanted) for ours, wanted in own if not ours.resembles(wanted)]
        for ours, wanted in mismatches:
            places = {
                place
                for then, its in told
                if its.equals(wanted) and len(then.values) == len(its.values) == len(ours.values)
                for place in then.apart(its)
            }
            if not places or places & ours.apart(wanted):
                return []
        return [ours for ours, _ in mismatches]

    def stated(self) -> Sign | None:
        """The values that the report's prose, or the script's comments, call wrong and right."""
        wrong, right = (list(_values(t)) for t in (self.reported.wrong, self.reported.right))
        own = [r for r in self.readings if r.side is not Side.REFERENCE and not is_measure(r)]
        own = [r for r in own if r.side is Side.TVM] or own
        if not own:
            return None
        for reading in own:
            # A lone number is too easily met by chance.
            telling = len(reading.values) > 1 or len(own) == 1
            if telling and any(map(reading.equals, wrong)) and not any(map(reading.equals, right)):
                return Sign(True, f"It printed the report's wrong value: {_quote(reading)}")
        last = own[-1]
        counted = own if last.side is Side.TVM else [last]
        if all(any(_replays(each, wanted) for wanted in right) for each in counted):
            return Sign(False, f"It printed the value that the report wants: {_quote(last)}")
        if len(own) == len(right) == 1 and self._contradicts(last, right[0]):
            return Sign(True, f"It printed {_quote(last)}; the report wants {right[0].text}")
        return None

    def _contradicts(self, own: Reading, wanted: Reading) -> bool:
        fixed_inputs = not re.search(r"\brand", self.code) or "seed" in self.code
        comparable = len(own.values) == len(wanted.values) > 1 and not own.topic & _SHAPE
        return fixed_inputs and comparable and not own.resembles(wanted)


def _values(texts: Sequence[str]) -> Iterator[Reading]:
    return (each for text in texts for each in readings_in(text) if each.values)


def _by_label(readings: Sequence[Reading]) -> dict[tuple[str, ...], list[Reading]]:
    found: dict[tuple[str, ...], list[Reading]] = {}
    for reading in readings:
        found.setdefault(reading.label, []).append(reading)
    return found


def _same_dtype(first: Reading, second: Reading) -> bool:
    return not (first.dtype and second.dtype) or first.dtype == second.dtype


def _replays(own: Reading, quoted: Reading) -> bool:
    zeros = zip(own.numbers, quoted.numbers, strict=False)
    signs = all(math.copysign(1, a) == math.copysign(1, b) for a, b in zeros if a == b == 0)
    return own.equals(quoted) and _same_dtype(own, quoted) and signs


def _repeats(own: Reading, quoted: Reading) -> bool:
    """`0.0000` could be any tiny number rounded, but the same script rounds the same way."""
    zeros = ((a == 0) == (b == 0) for a, b in zip(own.numbers, quoted.numbers, strict=False))
    return _replays(own, quoted) and all(zeros)


def _quote(reading: Reading) -> str:
    return f"`{reading.text if len(reading.text) <= 140 else reading.text[:136] + ' ...'}`"

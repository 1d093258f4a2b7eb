"""The errors that did not end a script, and which of them count."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tvmrepro.verdict.blame import is_clean_refusal
from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.failure_rules import judge_failure
from tvmrepro.verdict.model import Category, Caught, Judgement, Outcome, Raised, Verdict
from tvmrepro.verdict.printed_errors import children_speak_for, printed_tracebacks
from tvmrepro.verdict.probes import did_without

_OF_SPELLING = {"AttributeError", "ImportError", "TypeError"}
_HOW = {"thread": "It killed a thread", "child": "A traceback in the output shows it"}


@dataclass(frozen=True)
class Swallowed:
    caught: Caught
    judgement: Judgement
    """The one that it would have had, had it ended the script."""
    outcome: Outcome
    bug: Bug

    @property
    def is_the_bug(self) -> bool:
        failure, bug = self.judgement.failure, self.bug
        if failure is None or self.judgement.verdict is not Verdict.REPRODUCED:
            return False
        if any(each.spells_message and each.matches(failure) for each in bug.signatures):
            return self.caught.fate != "expected" or not bug.is_wrong_result
        return not self._is_meant

    @property
    def was_done_without(self) -> bool:
        """A script with no bug to show may well probe for what this TVM lacks, and go on."""
        lacks = self.judgement.verdict is Verdict.NOT_APPLICABLE and self.caught.fate == "handled"
        if self.bug.is_described or not (lacks and self._may_matter):
            return False
        return did_without(self.caught.raised, self.outcome)

    @property
    def stood_in_the_way(self) -> bool:
        return self._may_matter and not self.was_done_without

    @property
    def _may_matter(self) -> bool:
        """Whether it is another failure, or may have kept the script from the step that matters."""
        judgement, fate = self.judgement, self.caught.fate
        if judgement.verdict is Verdict.PASSED or self._is_meant:
            return False
        if judgement.category is Category.ANOTHER_BUG or fate in ("thread", "child"):
            return True
        if fate != "handled":
            return False
        if judgement.verdict is Verdict.NOT_APPLICABLE and self._reached_tvm:
            return not self._is_a(_OF_SPELLING) or self._was_printed
        if self.caught.foreseen and not self.bug.is_described:
            return False
        # A reference that refuses the model is often the very point of a report.
        last = "".join(frame.file for frame in self.caught.raised.stack[-1:])
        of_reference = ("onnx" in last or "torch" in last) and not self._reached_tvm
        if of_reference and (self.bug.is_wrong_result or not self.bug.signatures):
            return self._is_a({"FileNotFoundError"})
        return self._is_a({"FileNotFoundError", "NameError"}) or self._was_printed

    @property
    def _is_meant(self) -> bool:
        """Whether a healthy script could meet it: it awaits it, or asks TVM what it has."""
        caught, failure = self.caught, self.judgement.failure
        inside = [frame.function for frame in caught.raised.stack if frame.origin == "tvm"]
        looked_up = bool(inside) and inside[0] in ("__getitem__", "__getattr__")
        if caught.fate == "expected" or (caught.foreseen and looked_up):
            return True
        if caught.fate == "retried":
            own_check = failure is not None and failure.kind == "wrong-result"
            return own_check or self._is_a(_OF_SPELLING) or is_clean_refusal(caught.raised)
        return caught.fate == "ignored" and caught.foreseen and is_clean_refusal(caught.raised)

    @property
    def _reached_tvm(self) -> bool:
        return any(frame.origin in ("tvm", "native") for frame in self.caught.raised.stack)

    @property
    def _was_printed(self) -> bool:
        raised, log = self.caught.raised, self.outcome.log
        return bool(raised.opening and raised.opening in log) or raised.type in log

    def _is_a(self, classes: set[str]) -> bool:
        return not classes.isdisjoint(self.caught.raised.bases)


def swallowed_errors(outcome: Outcome, bug: Bug) -> list[Swallowed]:
    seen = outcome.caught
    final = [each for i, each in enumerate(seen) if not _rose_again(each.raised, seen[i + 1 :])]
    if not seen and children_speak_for(outcome):
        printed = printed_tracebacks(outcome)
        final = [Caught(e, "child") for e in printed if any(f.origin == "tvm" for f in e.stack)]
    return [Swallowed(each, _as_if_uncaught(each, outcome, bug), outcome, bug) for each in final]


def _rose_again(error: Raised, later: tuple[Caught, ...]) -> bool:
    """The last handler that an error meets says what the script makes of it."""

    def is_same(other: Raised) -> bool:
        same = (other.type, other.message, other.line) == (error.type, error.message, error.line)
        return same or bool(other.wraps and other.cause and is_same(other.cause))

    return any(is_same(each.raised) for each in later)


def _as_if_uncaught(caught: Caught, outcome: Outcome, bug: Bug) -> Judgement:
    alone = Outcome(1, source=outcome.source, raised=caught.raised, device=outcome.device)
    failure = describe(alone)
    assert failure is not None
    judgement = judge_failure(replace(alone, log=outcome.log), failure, bug)
    how = _HOW.get(caught.fate, "The script caught it and went on")
    return replace(judgement, reason=f"{judgement.reason}\n{how}.")

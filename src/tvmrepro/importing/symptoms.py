"""What a report says goes wrong: its signatures, and what it shows of a wrong result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec.structs import replace as replace_in

from tvmrepro.importing import names
from tvmrepro.importing.choice import Candidate, code_in
from tvmrepro.importing.errors import MISMATCH, TELLS_A_STORY, Quoted, quoted_errors
from tvmrepro.importing.evidence import Passage, Role, is_wished, passages, whole_passages
from tvmrepro.importing.markdown import Block
from tvmrepro.importing.prose_errors import (
    announced_errors,
    error_in_title,
    errors_in_comments,
    message_in_title,
)
from tvmrepro.importing.reported_result import MOST_OUTPUT, reported_result
from tvmrepro.importing.requests import clear_errors, operators_named
from tvmrepro.importing.thread import Post, Thread
from tvmrepro.recipe.model import header_lines
from tvmrepro.verdict import frames
from tvmrepro.verdict.labels import vocabulary, words_in
from tvmrepro.verdict.messages import missing_operators
from tvmrepro.verdict.printed_ir import is_ir
from tvmrepro.verdict.printed_values import shows_a_mismatch
from tvmrepro.verdict.refusals import REQUEST
from tvmrepro.verdict.rules import decide
from tvmrepro.verdict.signature import ReportedResult, Signature

_SIGNALS = {
    "SIGSEGV": r"segmentation fault|seg ?fault|SIGSEGV",
    "SIGFPE": r"floating point exception|SIGFPE",
    "SIGBUS": r"bus error|SIGBUS",
    "SIGILL": r"illegal instruction|SIGILL",
    "SIGABRT": r"aborted \(core dumped\)|abort trap|SIGABRT",
}
_DENIED = r"(?i)\b(?:no|not|never|without|n't|instead of|rather than)\b(?: \w+){0,3} $"
_RESULTS = r"(?:results?|outputs?|values?|answers?|shapes?|dtypes?|ind(?:ex|ices)|numerics?)"
_WRONG_RESULT = re.compile(
    rf"(?i)\b(?:wrong|incorrect|inconsistent|different|unexpected|bad)(?: \w+){{0,2}} {_RESULTS}\b"
    rf"|\b{_RESULTS} (?:is |are )?(?:wrong|incorrect|differ|mismatch|inconsisten)"
    r"|\bmiscompil|\bwrong[- ]code|\bsilently|\bmishandl|\bgarbage\b(?! collect)"
    r"|\b(?:numerical|precision|rounding|accuracy|relative|absolute) errors?\b"
)
# The bug is that it ends well.
_NOT_REFUSED = re.compile(
    r"(?i)(?:\bno|(?<!should )\bnot|(?<!should)n't|\bmissing|\bwithout|\bshould|\bfails to)"
    r"(?: an?| any| be)? (?:error|exception|rais|throw|reject|refus)"
)
_WRONG = re.compile(
    r"(?i)\b(?:wrong\w*|incorrect\w*|inconsisten\w*|differ\w*|corrupt\w*|mismatch\w*|garbage"
    r"|instead of|diverg\w*|ignor\w*|loses|drops|swallows|accepts|returns|produces|gives|get)\b"
)
_FAILS = re.compile(r"(?i)\b(?:crash|fail|rais|throw|abort|reject|refus|cannot|unsupported|error)")
_CRASHES = re.compile(r"(?i)crash|\brais|\bthrow|abort|error|exception|unsupported|not supported")
_SEEN_TO_FAIL = re.compile(r"(?i)\b(?:fails?|crash(?:es)?) (?:with|during)\b")
_STEP_FAILS = re.compile(
    r"(?i)\b(?:import\w*|build|compil\w+|conver\w+|frontend|pass|pipeline|from_\w+)`?"
    r"(?: (?:can|may|will|then))? (?:fail|crash|abort)(?:e?s|ed)?\b(?! to)"
)
_LACKED = re.compile(r"(?i)unsupported|not (?:\w+ )?(?:support|implement)|\bmissing\b")
_SLOW = re.compile(r"(?i)\bslow|performance|\bleak")
_RUNAWAY = re.compile(
    r"(?i)\bhangs?\b|infinite loop|never (?:finishes|ends|returns)|unbounded memory|\bOOM\b"
)
_OF_ANY_REPORT = vocabulary(
    "a an the to this it is see below above here run bug report issue script code steps reproduce "
    "repro example minimal python py tvm"
)
_CONFIRMS = re.compile(r"(?i)\bsame\b|\bconfirm|\breproduce[sd]\b|\bcan repro")
_MET_LATER = re.compile(
    r"(?i)\b(?:now|instead|different|another|new|patch\w*|fix\w*|workaround|if I|similar)\b"
    r"|(?:not|n't) repro"
)
_ANY_ERROR = Signature(kind="exception")
_LIMITS = (Signature(kind="timeout"), Signature(kind="memory"))


@dataclass(frozen=True)
class Symptoms:
    signatures: tuple[Signature, ...] = ()
    result: ReportedResult | None = None
    rule: str = ""
    healthy: tuple[Signature, ...] = ()


class _Report:
    def __init__(self, title: str, blocks: Sequence[Block], chosen: Candidate) -> None:
        span, lines = header_lines(chosen.code), chosen.code.split("\n")
        self.script = script = "\n".join(lines[: span.start] + lines[span.stop :])
        self.title, self.tree = title, chosen.tree
        self.told = told = passages(blocks, chosen.code)
        self.said = [each for each in told if each.role in (Role.SEEN, Role.OTHER)]
        self.seen = [each for each in self.said if each.role is Role.SEEN]
        self.hoped = [each for each in told if each.role is Role.HOPED]
        self.text = "\n".join([title, *(each.text for each in self.said)])
        self.result = reported_result(title, told, script, list(whole_passages(blocks)))
        mismatch = bool(MISMATCH.search(self.text)) or any(
            shows_a_mismatch(each.text[:MOST_OUTPUT]) for each in self.seen or self.said
        )
        in_title = bool(_WRONG_RESULT.search(title))
        quoted = quoted_errors(self.seen, title)
        # Elsewhere, the report of a wrong result quotes errors only to explain itself.
        if not quoted and not (self.seen and (mismatch or in_title)):
            quoted = quoted_errors(self.said, title)
        self._quoted = [each for each in quoted if not each.is_scripts_check(script)]
        self.shows_wrong_result = mismatch or len(self._quoted) < len(quoted)
        self.tells_of_wrong_result = self.shows_wrong_result or in_title

    @cached_property
    def _errors(self) -> tuple[Signature, ...]:
        errors = self.spelt_out or self._in_title or self._quoted
        return tuple(dict.fromkeys(signature for e in errors for signature in e.signatures()))

    @cached_property
    def spelt_out(self) -> list[Quoted]:
        """The errors whose own words the post has, from the surest place that has any."""
        quoted = [_with_operator(each, self.title) for each in self._quoted]
        spelt = any(each.message or each.stack for each in quoted)
        retold = all(not each.stack and TELLS_A_STORY.search(each.message) for each in quoted)
        if self.tells_of_wrong_result or (spelt and not retold):
            return quoted if spelt else []
        fails = self.is_mute or bool(_CRASHES.search(self.title))
        told = announced_errors(self.said, self.title, self.script, fails=fails)
        told = [*(_with_operator(each, self.title) for each in told), *(quoted if spelt else ())]
        told = told or errors_in_comments(self.script) or _misplaced(self.hoped, self.title)
        return [each for each in told if not each.is_scripts_check(self.script)]

    @cached_property
    def _in_title(self) -> list[Quoted]:
        title, wrong = self.title, self.tells_of_wrong_result
        titled = error_in_title(title, [] if wrong else self.said)
        if titled and titled.message:
            return [titled]
        named = operators_named(title, self.script, self.tree, in_frontend=True)
        other_symptom = wrong or _NOT_REFUSED.search(title) or _RUNAWAY.search(self.text)
        if other_symptom or any(_signals(title, self.said, remarks=True)):
            return [titled] if titled and not self._quoted else []
        lacked = named and (_LACKED.search(title) or REQUEST.search(title))
        bare = None if titled else message_in_title(title, can_only_fail=not self._shows_values)
        # "Resize with these scales is not supported" is more often said by a reporter than by TVM.
        if bare and (not lacked or missing_operators(bare.message)):
            return [bare]
        if self._quoted or not (titled or lacked or _FAILS.search(title)):
            return []
        known = titled or Quoted(None, "")
        return [replace(known, operator=each) for each in named] or [known]

    @cached_property
    def failures(self) -> tuple[Signature, ...]:
        """The errors and the signals that it tells of."""
        remarks = not self._errors and not self.tells_of_wrong_result
        signals = tuple(_signals(self.title, self.said, remarks=remarks))
        if any(_outweighs_errors(each, self.title, self.said) for each in signals):
            return signals
        return (*self._errors, *signals)

    @property
    def _shows_values(self) -> bool:
        return names.prints_values(self.tree) or names.asserts(self.tree)

    @cached_property
    def is_mute(self) -> bool:
        """Failing is the only way in which such a script can show anything."""
        tree = self.tree
        return not (names.prints(tree) or names.asserts(tree) or names.swallows_errors(tree))

    @cached_property
    def shows_the_failure(self) -> bool:
        """Whether the post itself does, and not only the title."""
        return bool(self.spelt_out) or any(_signals("", self.said, remarks=False))

    @cached_property
    def symptoms(self) -> Symptoms:
        return decide(_RULES, self)

    def wrong_result(self, *others: Signature) -> Symptoms:
        # A script that only asserts says all that is needed by how it ends.
        tree = self.tree
        plain = names.asserts(tree) and not (names.prints(tree) or names.swallows_errors(tree))
        return Symptoms((*others, Signature(kind="wrong-result")), None if plain else self.result)


def symptoms_of(thread: Thread, chosen: Candidate) -> Symptoms:
    """Loose enough to survive TVM's renames, and tight enough to refuse another failure."""
    posts = dict.fromkeys([chosen.post, thread.posts[0]])
    reports = [_Report(thread.title, each.blocks, chosen) for each in posts]
    best = min(reports, key=_vagueness)
    if not (best.shows_the_failure or best.tells_of_wrong_result):
        comments = (x for x in thread.posts[1:30] if x not in posts and _adds_to(x, posts))
        later = ((_Report(thread.title, each.blocks, chosen), each) for each in comments)
        best = next((each for each, post in later if _shows_what_tvm_did(each, post)), best)
    found = best.symptoms
    # Unless the failure is known, a clear error could be the very one that was reported.
    vague = [s.about or replace_in(_ANY_ERROR, operator=s.operator) == s for s in found.signatures]
    told = [passage for each in reports for passage in each.told]
    healthy = (
        () if any(vague) or not vague else clear_errors(thread.title, told, best.script, best.tree)
    )
    return replace(found, healthy=healthy)


def _vagueness(report: _Report) -> tuple[bool, ...]:
    """Signatures say the most, and a result alone says more than nothing."""
    found = report.symptoms
    from_title = not (report.shows_the_failure or report.shows_wrong_result)
    return not found.signatures, from_title, found.result is None


def _adds_to(comment: Post, posts: Iterable[Post]) -> bool:
    """Whether it is about the reported failure, and not about one that was met later."""
    prose = " ".join(x for each in comment.blocks if not each.fenced for x in each.lines[:20])
    prose = re.sub(r"`[^`]*`|\w+Error: .*", "", prose)
    is_reporters = any(comment.author == each.author for each in posts)
    return not _MET_LATER.search(prose) and bool(is_reporters or _CONFIRMS.search(prose))


def _shows_what_tvm_did(report: _Report, comment: Post) -> bool:
    """What a comment's own code asserts or raises, the chosen script never will."""
    own = (each.is_scripts_check(code_in(comment)) for each in report.spelt_out)
    return report.shows_the_failure and not any(own)


def _failure_in_title(report: _Report) -> Symptoms | None:
    """Words such as "wrong shape" beside it then tell of its cause."""
    checked = report.shows_wrong_result or names.asserts(report.tree)
    if not report.failures or checked or not _FAILS.search(report.title):
        return None
    return Symptoms(report.failures)


def _wrong_result(report: _Report) -> Symptoms | None:
    return report.wrong_result(*report.failures) if report.tells_of_wrong_result else None


def _wrong_result_that_may_crash(report: _Report) -> Symptoms | None:
    """A crash that the prose only mentions may be one face of a wrong result."""
    only_signals = report.failures and all(each.signal for each in report.failures)
    if not only_signals or _CRASHES.search(report.title) or not _WRONG_RESULT.search(report.text):
        return None
    shown = any(_signals(report.title, report.said, remarks=False))
    return None if shown else report.wrong_result(*report.failures)


def _failure(report: _Report) -> Symptoms | None:
    return Symptoms(report.failures) if report.failures else None


def _wrong_ir(report: _Report) -> Symptoms | None:
    quoted = any(map(is_ir, report.result.output)) or report.result.right_ir
    failing = _CRASHES.search(report.title)
    return report.wrong_result() if quoted and names.prints(report.tree) and not failing else None


def _missing_refusal(report: _Report) -> Symptoms | None:
    return report.wrong_result() if _NOT_REFUSED.search(report.title) else None


def _runaway(report: _Report) -> Symptoms | None:
    return Symptoms(_LIMITS) if _RUNAWAY.search(report.text) else None


def _slow(report: _Report) -> Symptoms | None:
    """To finish is not to be fast."""
    return report.wrong_result(*_LIMITS) if _SLOW.search(report.title) else None


def _unnamed_failure(report: _Report) -> Symptoms | None:
    """With no signature, any failure out of TVM counts."""
    seen = "\n".join(each.text for each in report.seen)
    fails = report.is_mute and (_SEEN_TO_FAIL.search(seen) or _STEP_FAILS.search(seen))
    return Symptoms() if fails or _CRASHES.search(report.title) else None


def _hint_of_wrong_result(report: _Report) -> Symptoms | None:
    if not (_WRONG_RESULT.search(report.text) or _WRONG.search(report.text)):
        return None
    symptoms = report.wrong_result()
    return Symptoms((), symptoms.result) if _FAILS.search(report.title) else symptoms


def _unread_complaint(report: _Report) -> Symptoms | None:
    """Its author saw something wrong in what the script prints, so exit 0 says little."""
    told = " ".join([report.text, *(each.text for each in report.hoped)])
    says_something = report.seen or len(set(words_in(told)) - _OF_ANY_REPORT) >= 3
    return (
        Symptoms((), report.result) if says_something and names.prints_values(report.tree) else None
    )


def _no_symptom(report: _Report) -> Symptoms:
    """The script is then judged as it would be alone."""
    return Symptoms()


_RULES = (
    _failure_in_title,
    _wrong_result,
    _wrong_result_that_may_crash,
    _failure,
    _missing_refusal,
    _runaway,
    _slow,
    _wrong_ir,
    _unnamed_failure,
    _hint_of_wrong_result,
    _unread_complaint,
    _no_symptom,
)


def _with_operator(error: Quoted, title: str) -> Quoted:
    """A quotation that leaves out the message's opening leaves out its operator."""
    named = set(re.findall(r"\b(?:relax(?:\.op)?|R)\.((?:nn\.)?[a-z]\w*)\b(?!\.\w)", title))
    shortened = error.message.startswith(("...", "\u2026", "the "))
    if not shortened or error.operator or len(named - {"build"}) != 1:
        return error
    return replace(error, operator=f"relax.{(named - {'build'}).pop()}")


def _misplaced(hoped: Sequence[Passage], title: str) -> list[Quoted]:
    """Some tell the whole story under "Expected behavior"."""
    logs = (x for x in hoped if x.fenced and _SEEN_TO_FAIL.search(x.lead) and not is_wished(x.lead))
    return quoted_errors([each for each in logs if "should" not in each.lead], title)


def _signals(title: str, said: Sequence[Passage], *, remarks: bool) -> Iterator[Signature]:
    text = "\n".join(each.text for each in said)
    for name, pattern in _SIGNALS.items():
        # Beside another symptom, only the title and a shell's or a debugger's own words count.
        printed = re.search(
            rf"(?im)^[\W\d]*(?:TVM (?:FFI )?encountered a |Fatal Python error: )?(?:{pattern})"
            rf"|received signal {name}|(?:{pattern}) +\(core dumped",
            text,
        )
        prose = f"{title}\n{text}" if remarks else title
        mentions = re.finditer(pattern, prose, re.I)
        if printed or any(
            not re.search(_DENIED, prose[max(0, each.start() - 40) : each.start()])
            for each in mentions
        ):
            yield Signature(signal=name, stack=_crash_stack(said) if name == "SIGSEGV" else ())


def _outweighs_errors(crash: Signature, title: str, said: Sequence[Passage]) -> bool:
    """Whether the signal is the bug, and an error beside it is what a sound TVM says too.

    An abort is not: it is how an error ends a process when nothing can catch it.
    """
    pattern = _SIGNALS[crash.signal or ""]
    if crash.signal == "SIGABRT" or error_in_title(title, []):
        return False
    logs = [each.text.strip() for each in said if each.fenced and quoted_errors([each], title)]
    ended = logs and all(re.search(pattern, log.rpartition("\n")[2], re.I) for log in logs)
    return bool(ended or re.search(pattern, title, re.I))


def _crash_stack(said: Sequence[Passage]) -> tuple[str, ...]:
    stacks = (
        frames.frames_after_banner(each.text) or frames.frames_of_debugger(each.text)
        for each in said
    )
    return next(filter(None, stacks), ())[:6]

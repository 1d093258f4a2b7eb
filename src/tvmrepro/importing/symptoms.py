"""What a report says goes wrong: its signatures, and what it shows of a wrong result."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tvmrepro.importing import names
from tvmrepro.importing.errors import MISMATCH, error_in_title, quoted_errors
from tvmrepro.importing.evidence import Passage, Role
from tvmrepro.verdict import frames
from tvmrepro.verdict.model import Slight
from tvmrepro.verdict.printed_values import differs_slightly, shows_a_mismatch
from tvmrepro.verdict.readings import Side, readings_in, vocabulary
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
_SLOW = re.compile(r"(?i)\bslow|performance|\bleak")
_RUNAWAY = re.compile(
    r"(?i)\bhangs?\b|infinite loop|never (?:finishes|ends|returns)|unbounded memory|\bOOM\b"
)
_SLIGHT: dict[Slight, str] = {
    "dtypes": r"\bd?types?\b|\bint(?:32|64)\b.*\bint(?:32|64)\b",
    "ranks": r"\bshapes?\b|\brank|\bdim|scalar|squeez",
    "zeros": r"(?<![\w.])-0(?:\.0?)?(?![\w.])|(?:signed|negative) zero|sign (?:bit|of)",
    "rounding": r"precis|accura|\bulps?\b|round|toleran|underflow|subnormal|denormal|cancellation"
    r"|\b(?:small|tiny|numerical)\b",
}
_SAYS_WRONG = vocabulary(
    "returns returned gives gave produces produced prints printed outputs yields back"
)
_NAME = r"""(?:`"?[A-Za-z]\w*"?`|\b(?:u?int|b?float)\d+\b)"""
_CHANGES = (
    re.compile(rf"(?P<wrong>{_NAME}),?\s+(?:instead of|rather than)\s+(?P<right>{_NAME})"),
    re.compile(rf"\bfrom\s+(?P<right>{_NAME})\s+to\s+(?P<wrong>{_NAME})"),
    re.compile(rf"(?P<right>{_NAME}) (?:->|\u2192) (?P<wrong>{_NAME})"),
)
_CHANGED = re.compile(r"(?i)\b(?:chang|becom|turn|goes|regress|drop)")
_CAST = re.compile(r"(?i)\bcast|astype|quantiz")
_MOST_OUTPUT = 6000
_LIMITS = (Signature(kind="timeout"), Signature(kind="memory"))


@dataclass(frozen=True)
class Symptoms:
    signatures: tuple[Signature, ...] = ()
    result: ReportedResult | None = None
    rule: str = ""


class _Report:
    def __init__(self, title: str, told: Sequence[Passage], script: str, tree: ast.Module) -> None:
        self.title, self.tree = title, tree
        self.said = [each for each in told if each.role in (Role.SEEN, Role.OTHER)]
        self.seen = [each for each in self.said if each.role is Role.SEEN]
        self.text = "\n".join([title, *(each.text for each in self.said)])
        self.result = _result(title, told, script)
        mismatch = bool(MISMATCH.search(self.text)) or any(
            shows_a_mismatch(each.text[:_MOST_OUTPUT]) for each in self.seen or self.said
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
        errors = self._quoted
        if not any(each.message or each.stack for each in errors):
            titled = error_in_title(self.title, [] if self.tells_of_wrong_result else self.said)
            errors = [titled] if titled and (titled.message or not errors) else errors
        return tuple(dict.fromkeys(signature for e in errors for signature in e.signatures()))

    @cached_property
    def failures(self) -> tuple[Signature, ...]:
        """The errors and the signals that it tells of."""
        remarks = not self._errors and not self.tells_of_wrong_result
        signals = tuple(_signals(self.title, self.said, remarks=remarks))
        if any(_outweighs_errors(each, self.title, self.said) for each in signals):
            return signals
        return (*self._errors, *signals)

    def wrong_result(self, *others: Signature) -> Symptoms:
        # A script that only asserts says all that is needed by how it ends.
        tree = self.tree
        plain = names.asserts(tree) and not (names.prints(tree) or names.swallows_errors(tree))
        return Symptoms((*others, Signature(kind="wrong-result")), None if plain else self.result)


def symptoms_of(title: str, told: Sequence[Passage], script: str, tree: ast.Module) -> Symptoms:
    """Loose enough to survive TVM's renames, and tight enough to refuse another failure."""
    return decide(_RULES, _Report(title, told, script, tree))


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


def _missing_refusal(report: _Report) -> Symptoms | None:
    return report.wrong_result() if _NOT_REFUSED.search(report.title) else None


def _runaway(report: _Report) -> Symptoms | None:
    return Symptoms(_LIMITS) if _RUNAWAY.search(report.text) else None


def _slow(report: _Report) -> Symptoms | None:
    """To finish is not to be fast."""
    return report.wrong_result(*_LIMITS) if _SLOW.search(report.title) else None


def _unspecific(report: _Report) -> Symptoms:
    title, text, tree, result = report.title, report.text, report.tree, report.result
    if not (report.said or title or (result.wrong and result.right)):
        return Symptoms()
    hinted = _WRONG_RESULT.search(text) or _WRONG.search(text)
    wrong = bool(names.prints(tree) or hinted) and not _CRASHES.search(title)
    mute = not (names.prints(tree) or names.asserts(tree) or names.swallows_errors(tree))
    if mute and any(_SEEN_TO_FAIL.search(each.text) for each in report.seen):
        wrong = False  # Failing is the only way in which this script can show anything.
    fails = _FAILS.search(text if not hinted else title) and (wrong or names.swallows_errors(tree))
    found = (Signature(kind="exception"), Signature(kind="signal")) if fails else ()
    return report.wrong_result(*found) if wrong else Symptoms(found)


_RULES = (
    _failure_in_title,
    _wrong_result,
    _wrong_result_that_may_crash,
    _failure,
    _missing_refusal,
    _runaway,
    _slow,
    _unspecific,
)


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


def _result(title: str, told: Sequence[Passage], script: str) -> ReportedResult:
    output, wrong, right = list[str](), list[str](), list[str]()
    comments = re.findall(r"(?m)(?:^|\s)# (.{1,300})$", script[:200_000])
    prose = [Passage(tuple(comments), False, Role.OTHER)]
    for each in sorted(told, key=lambda each: each.role is Role.OTHER)[:60]:
        if each.role in (Role.SETTING, Role.BESIDE):
            continue
        labelled = [x for x in each.lines if re.match(r"[\w ()-]{1,40}[:=] *\S*[\[\d]", x)]
        text = (each.text if each.fenced else "\n".join(labelled)).strip("\n")
        is_code = re.search(r"(?m)^\s*(?:def |class |import |return |@\w|File \"|//)|;$", text)
        is_output = each.role is not Role.HOPED and not is_code and len(text) <= _MOST_OUTPUT
        if is_output and text and (each.role is Role.SEEN or (each.fenced and readings_in(text))):
            output.append(text)
        if not (each.fenced and is_code):
            prose.append(each)
    for each in prose:
        for is_wrong, value in _stated(each):
            (wrong if is_wrong else right).append(value)
    about = " ".join([title, *(each.text[:2000] for each in told if each.role is Role.SEEN)])
    # A cast changes a type on purpose.
    for pattern in _CHANGES if _CHANGED.search(about) and not _CAST.search(title) else _CHANGES[:1]:
        for change in pattern.finditer(about):
            wrong.append(change["wrong"].strip('`"'))
            right.append(change["right"].strip('`"'))
    about = re.sub(r"dtype=\w+", "", about)
    exact = tuple(kind for kind, pattern in _SLIGHT.items() if re.search(pattern, about, re.I))
    if "rounding" not in exact and any(map(differs_slightly, output)):
        exact = (*exact, "rounding")
    return ReportedResult(
        tuple(output[:8]), tuple(dict.fromkeys(wrong))[:12], tuple(dict.fromkeys(right))[:12], exact
    )


def _stated(passage: Passage) -> Iterator[tuple[bool, str]]:
    """Values that it calls wrong, and those that it calls right."""
    text = passage.text[:_MOST_OUTPUT].replace("`", " ").replace("**", "")
    readings = readings_in(re.sub(r"[.;] +(?=[A-Za-z])", "\n", text))
    for reading in readings:
        near = set(reading.label[-4:])
        if near & {"input", "inputs", "shape", "for", "with", "on", "at", "axis", "axes", "if"}:
            continue
        if not 0 < len(reading.values) <= 64 or reading.abridged:
            continue
        cued = reading.side is not None or bool(near & _SAYS_WRONG)
        verb = "".join(reading.label[-1:])
        of_result = reading.side is not None or bool({"result", "output"} & set(reading.label))
        announced = verb in {*_SAYS_WRONG, "be", "of", "expected", "got", "get"} or (
            verb in ("is", "was") and of_result and passage.role is not Role.OTHER
        )
        if not (announced or (reading.bracketed and (cued or passage.fenced))):
            continue
        hoped = passage.role is Role.HOPED
        if hoped and {"not", "instead"} & near:
            continue
        is_right = reading.side is Side.REFERENCE or hoped
        # Under a label of the script's own, a quoted value may be an input.
        alone = len(readings) == 1 and not (passage.fenced and reading.topic)
        if is_right or cued or (passage.role is Role.SEEN and alone):
            yield not is_right, f"[{', '.join(reading.values)}]"

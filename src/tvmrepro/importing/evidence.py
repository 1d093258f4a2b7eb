"""What a report says of its failure, and of the TVM that it was seen on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tvmrepro.importing.markdown import blocks_of
from tvmrepro.verdict.signature import Signature

_SIGNALS = {
    "SIGSEGV": r"segmentation fault|seg ?fault|SIGSEGV",
    "SIGFPE": r"floating point exception|SIGFPE",
    "SIGBUS": r"bus error|SIGBUS",
    "SIGILL": r"illegal instruction|SIGILL",
    "SIGABRT": r"aborted \(core dumped\)|abort trap|SIGABRT",
}
_CHECK = re.compile(r"Check failed: *(.*)")
_CHECK_PARTS = re.compile(r"(.*?)(?: is false| \([^()]* vs\. [^()]*\)|$)[ :]*(.*)")
_ERROR = re.compile(r"^\W*(?:\w+\.)*(\w*Error): *(.*)")
_MISSING_NAME = re.compile(r"(?:Attribute|Import|ModuleNotFound|Name)Error|TypeError: \S+\(\) ")
_PLAIN_WORDS = re.compile(r"(?<![\w.:])(?:[A-Za-z]+,? ){2,}[A-Za-z]{2,}(?!\w|[.(]\w)")
# A signature made of these words would turn any renamed API or slip into `reproduced`.
_PYTHONS_OWN = (
    "name is not defined; object has no attribute; got an unexpected keyword argument; "
    "No module named; cannot import name; object is not callable; No such file or directory"
)
_MISMATCH = re.compile(r"AssertionError|Mismatched elements|Not equal to tolerance")
_WRONG = re.compile(
    r"(?i)\b(?:wrong|incorrect|inconsistent|different|corrupt\w*|mismatch\w*|garbage)\b"
)
_RUNAWAY = re.compile(
    r"(?i)\bhangs?\b|infinite loop|never (?:finishes|ends|returns)|unbounded memory|\bOOM\b"
)
_COMMIT = re.compile(
    r"(?i)(?:\btvm\b|\bcommit\b|\bgit\b|\bmain\b|^on\b).{0,60}?"
    r"(?<![\w.-])((?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{7,40})(?![\w-])"
)
_VERSION = re.compile(
    r"(?i)\btvm\b[\W_]{0,6}(?:(?:version|release|source|package|tag|is)[\W_]{0,6}){0,3}v?"
    r"(0\.\d+(?:\.\d+)?)(?:[.-]?((?:dev|rc|post)\d*))?"
)
_OTHER_PROJECT = re.compile(r"(?i)\b(?:llvm|mxnet|torch|pytorch|onnx|mlc)\b")


def described(text: str, script: str) -> list[str]:
    """A post's lines, less its script and what its author hoped for."""
    code = {line.strip() for line in script.split("\n")}
    return [
        line[:1000]
        for block in blocks_of(text)
        if not block.heading.startswith("expected")
        for whole in block.lines
        if (line := whole.strip()) and line not in code
    ]


def signatures(title: str, lines: Sequence[str], *, asserts: bool) -> tuple[Signature, ...]:
    """Loose enough to survive TVM's renames, and tight enough to refuse another failure."""
    text = "\n".join([title, *lines])
    # What follows a check in a title is the author's own wording.
    body = [line for line in lines if not (title and line.endswith(title))]
    found = _from_check(body) or _from_error(body) or _from_check([title])[:1]
    for name, pattern in _SIGNALS.items():
        # Beside an error, only the shell's or a debugger's own words count, not a remark.
        printed = re.search(rf"(?im)^\W*(?:\d+ +)?(?:{pattern})|received signal {name}", text)
        if printed or (not found and re.search(pattern, text, re.I)):
            found.append(Signature(signal=name))
    says_wrong = asserts and _WRONG.search(title if found else text)
    if says_wrong or _MISMATCH.search(text):
        found.append(Signature(kind="wrong-result"))
    if not found and (_RUNAWAY.search(text) or re.search(r"(?i)\bslow", title)):
        found += [Signature(kind="timeout"), Signature(kind="memory")]
    return tuple(found)


def reported_version(lines: Sequence[str]) -> str:
    """A commit if the report names one, because a development version spans months."""
    for line in lines:
        commit = None if line.startswith('File "') else _COMMIT.search(line)
        if commit and not _OTHER_PROJECT.search(line, commit.start() - 10, commit.end()):
            return commit[1].lower()
    for line in lines:
        if version := _VERSION.search(line):
            return ".".join(filter(None, version.groups())).lower()
    return ""


def _from_check(lines: Sequence[str]) -> list[Signature]:
    """The condition and the explanation, separately: a refactoring seldom changes both."""
    checks = [check[1] for line in lines if (check := _CHECK.search(line))]
    parts = _CHECK_PARTS.match(max(checks, key=_completeness).rstrip('`"* ')) if checks else None
    if parts is None:
        return []
    condition = re.sub(r"^\((.*)\)$", r"\1", parts[1].strip(" :"))
    # Every failure inside a compiled kernel once passed through the same check.
    found = [] if condition in ("ret == 0", "false", "0", "") else [_of_condition(condition)]
    return found + [Signature(message=words) for words in [_wording(parts[2])] if words]


def _of_condition(condition: str) -> Signature:
    # As plain text, `op` or `n == 1` would be found in nearly any message.
    if len(condition) < 8 or condition.isidentifier():
        return Signature(pattern=rf"Check failed: *\(?{re.escape(condition)}(?![\w.>-])")
    return Signature(message=condition[:120])


def _completeness(check: str) -> bool:
    """A log has the whole line. Prose often has a part of it, or goes on after it."""
    return (" is false" in check or " vs. " in check) and "`" not in check


def _from_error(lines: Sequence[str]) -> list[Signature]:
    for line in reversed(lines):
        error = _ERROR.match(line)
        # A few of these words would also match any API that has been renamed since.
        if error and _MISSING_NAME.search(line) and error[2].strip("` "):
            return [Signature(message=error[2].strip("` ")[:200])]
        if error and error[1] != "AssertionError" and (words := _wording(error[2])):
            return [Signature(message=words)]
    return []


def _wording(message: str) -> str:
    """Its first run of plain words, which names, shapes and values do not change."""
    runs = (run for run in _PLAIN_WORDS.findall(message) if not run.startswith(("Trace", "most r")))
    wordings = (" ".join(run.split()[:8]) for run in runs)
    return next((words for words in wordings if words not in _PYTHONS_OWN), "")

"""The errors that a report quotes, as signatures."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace as replace_in

from tvmrepro.importing.evidence import Passage, is_wished, sentences
from tvmrepro.verdict import frames, messages
from tvmrepro.verdict.failure import BOILERPLATE, RPC_WRAPPER
from tvmrepro.verdict.labels import vocabulary
from tvmrepro.verdict.messages import is_distinctive, words_of
from tvmrepro.verdict.signature import Signature

_CLASS = (
    r"(?<![\w.])(?:[a-z_]\w*\.)*"
    r"([A-Z]\w*(?:Error|Exception)|Exception|OpNotImplemented|OpAttribute\w+)"
)
ERROR = re.compile(rf"""{_CLASS}(?:`?:[ \t]*|\((?=['"])|$)(.*)""")
_SPACED = re.compile(rf"(?<=[ \[]){_CLASS}\]? +(?:[-|] +)?(?!Traceback|as \w+:)(\S.*)")
NAMED = re.compile(rf"{_CLASS}\b")
_CHECK = re.compile(r"Check failed: *(.*?)(?: is false| \([^()]* vs\. [^()]*\)|$)[ :]*(.*)")
# What a script prints before an error that it caught, and what TVMScript's parser does.
_LABELLED = re.compile(
    r"(?i)^[^:]{0,40}?(?:error|fail|crash|exception|rais|reject)\w*[^:]{0,30}: +(.+)"
)
_BARE = re.compile(
    r"(?i)(?:tvm\W+)?((?=[^:=]*\b(?:unsupported|not supported|cannot|must be)\b)"
    r"[A-Za-z][\w ,'.`-]+)$"
)
PROGRESS = re.compile(r"Error converting operator|.*\bWarning\b|\s*(?:raise|except|print|#)")
OF_REFERENCE = re.compile(
    r"(?i)\W*(?:ort|onnx ?runtime|onnx\.|(?:py)?torch|numpy)(?!.*tvm)|.*\[ONNXRuntimeError"
)
_REFERENCE = r"\b(?:ort|onnx ?runtime|onnx[. ]checker|(?:py)?torch|numpy|eager(?: mode)?)\b"
_RAISED_BY_REFERENCE = re.compile(
    rf"(?i)(?:(?<![-\[/.]){_REFERENCE}(?:'s|(?: itself)?,?(?: which| that)?(?: \w+ly| also)?"
    r" (?:rais|thr[oe]w|give|report|reject|refus|fail)\w*(?: (?:it|this|with|an?|the))*)"
    rf"|(?<=\s){_REFERENCE} ?=)[\s:`\"']*$"
)
_THEN_REFERENCE = re.compile(rf"(?i)`?,? (?:as|like)(?: in)?(?: native)? {_REFERENCE}")
QUOTATION = re.compile(r'`([^`]+)`|"([^"]+)"|\u201c([^\u201d]+)\u201d|(?<!\w)\'(.+)\'(?!\w)')
# TVM's messages state a rule. A reporter's own words tell what happened.
TELLS_A_STORY = re.compile(
    r"(?i)\b(?:I|my|we|tvm|(?<!for )frontend|importer|importing|converter|crash\w*|fail(?:s|ing)"
    r"|breaks|dies|rejects|refuses|raises|throws|bug|wrong(?:ly)?|incorrectly|should(?! be)"
    r"|valid (?:\w+ )?model|(?:cannot|can't) (?:be )?(?:import|compil|buil|run|load)\w*|from_\w+"
    r"|does ?n[o']t (?:take|handle|work))\b"
)
_FRAME = re.compile(r'File "([^"]*)"(?:, line \d+)?, in (.+)')
MISMATCH = re.compile(
    r"Mismatched elements|Not equal to tolerance|Arrays are not|nan location mismatch"
    r"|Tensor-likes are not"
)
_IN_ANY_CHECK = vocabulary(
    "it iter end map map_ find count ptr nullptr null op node obj defined has_value size empty i n"
)
_MOST = 6


@dataclass(frozen=True)
class Quoted:
    exception: str | None
    message: str
    stack: tuple[str, ...] = ()
    """TVM's functions, innermost first."""
    in_tvm: bool | None = None
    """Whether its traceback ends in TVM, if it has one."""
    operator: str | None = None
    """The one that a frontend was converting."""
    about: tuple[str, ...] = ()
    """Where the message may be a paraphrase, the words that the real failure could have."""

    def is_scripts_check(self, script: str) -> bool:
        """Whether it is the script finding a wrong value, and not TVM failing."""
        if MISMATCH.search(self.message):
            return True
        start = re.match(r"[A-Za-z][A-Za-z ,'-]{11,}", self.message)
        recited = start is not None and re.search(
            rf"\b(?:assert|raise)\b.*\n?.*{re.escape(start[0].strip())}", script
        )
        if self.in_tvm is None and self.exception == "AssertionError":
            return bool(recited or ("assert" in script and len(words_of(self.message)) < 3))
        return not self.in_tvm and (self.exception == "AssertionError" or bool(recited))

    def signatures(self) -> Iterator[Signature]:
        return (replace_in(each, operator=self.operator) for each in self._signatures())

    def _signatures(self) -> Iterator[Signature]:
        text = messages.with_plain_operators(self.message)
        check = _CHECK.search(text.partition("\n")[0])
        if check:
            text = "\n".join([check[2], *text.split("\n")[1:]]).strip()
            condition = re.sub(r"^\((.*)\)$", r"\1", check[1].strip(" :"))
            # Every failure inside a compiled kernel once passed through the same check.
            telling = len(condition) >= 8 and not condition.isidentifier()
            telling = telling and bool(set(words_of(re.sub(r"\W", " ", condition))) - _IN_ANY_CHECK)
            if condition not in ("ret == 0", "false", "0", "") and (telling or not words_of(text)):
                # A refactoring seldom changes both the condition and the explanation.
                yield _of_condition(condition, telling, messages.operators_in(text)[:1])
        if self.about:
            yield Signature(kind="exception", about=self.about)
        if words_of(text):
            yield Signature(exception=self.exception, wording=text[:400], stack=self.stack)
        elif not check and (self.exception or self.operator):
            yield Signature(kind="exception", exception=self.exception, stack=self.stack)


def _of_condition(condition: str, telling: bool, operators: list[str]) -> Signature:
    # As plain text, `op` or `n == 1` would be found in nearly any message.
    if telling:
        # Operators share their checks.
        named = "".join(f"(?i){'_?'.join(name.split('_'))}" for name in operators)
        return Signature(message=condition[:120], pattern=named or None)
    return Signature(pattern=rf"Check failed: *\(?{re.escape(condition)}(?![\w.>-])")


def quoted_errors(told: Sequence[Passage], title: str) -> list[Quoted]:
    """Those in logs, and on lines of their own, win over what the prose says of them."""
    classes: list[Quoted] = []
    for strict in (True, False):
        found = [error for passage in told for error in _in_passage(passage, title, strict)]
        if spelt := [each for each in found if each.message or each.stack]:
            return list(dict.fromkeys(spelt))[-_MOST:]
        classes = classes or found
    return list(dict.fromkeys(classes))[-_MOST:]


def _in_passage(passage: Passage, title: str, strict: bool) -> Iterator[Quoted]:
    lines = [line.strip().lstrip("> ") for line in passage.lines]
    done = 0
    for index, line in enumerate(lines):
        if index < done or PROGRESS.match(line) or OF_REFERENCE.match(line):
            continue
        if not passage.fenced and is_the_title(line, title):
            continue
        exception, message = _split(line, passage.fenced, strict)
        if message is None:
            continue
        more, stop = _rest(lines, index + 1, message, passage.fenced)
        message = _bare("\n".join([message, *more]))
        if inner := ERROR.match(message.partition("\n")[0]):
            message = "\n".join([inner[2], *message.split("\n")[1:]]).strip()
        stack, in_tvm = _stack(passage.lines[done:stop])
        converted = messages.converted_operators("\n".join(lines[done:stop]))
        done = stop
        yield Quoted(exception, message, stack, in_tvm, converted[-1] if converted else None)


def is_not_tvms(before: str, after: str = "") -> bool:
    """Whether the error between these words is only wished for, or is a reference's own."""
    return is_wished(before) or _is_a_references(before) or bool(_THEN_REFERENCE.match(after))


def _is_a_references(before: str) -> bool:
    """In "a model from PyTorch raises", it is still TVM that does."""
    found = _RAISED_BY_REFERENCE.search(before[-200:])
    lead = before[-200:][: found.start()] if found else ""
    return bool(found) and not re.search(r"(?i)\b(?:from|by|of|with|for|to|via|importing) $", lead)


def is_the_title(line: str, title: str) -> bool:
    return bool(title) and line.endswith(title) and not NAMED.search(line.removesuffix(title))


def _split(line: str, fenced: bool, strict: bool) -> tuple[str | None, str | None]:
    """The class and the start of the message, if the line has an error."""
    # `print("TVM:", type(e).__name__, e)` leaves the colon out.
    error = ERROR.search(line) or (_SPACED.search(line) if fenced else None)
    check = line.find("Check failed:")
    start = error.start() if error else check
    if start < 0:
        return None, _classless(line, strict) if fenced else None
    alone = not re.search(r"[A-Za-z]{2}", line[:start])
    if not (fenced or alone) and (strict or (error and not error[2])):
        return None, None
    if (_is_a_references if fenced else is_not_tvms)(line[:start]):
        return None, None
    message = error[2] if error else line[check:]
    if error and line[error.end(1) :].startswith("("):
        message = message[1:].removesuffix(f"{message[0]})")
    if not fenced:
        message = _out_of_prose(message, line, start, alone=alone)
    return error[1] if error else None, message.strip("* ")


def _out_of_prose(message: str, line: str, start: int, *, alone: bool) -> str:
    """Up to where its quotation ends. Empty if it is the reporter's own account."""
    before = line[:start]
    if before.count("`") % 2 and "`:" not in line[start : start + 40]:
        return message.rpartition("`")[0] if alone else message.partition("`")[0]
    if before.endswith(('"', "\u201c")):
        return re.split(r'["\u201d](?!\w)', message)[0]
    if (quotation := QUOTATION.match(message)) and " " in quotation[0]:
        return quotation[0][1:-1]
    retold = "Check failed:" not in line and words_of(before)
    return "" if retold and TELLS_A_STORY.search(sentences(message)[0]) else message


def _classless(line: str, strict: bool) -> str | None:
    """The message in a line of a log that names no class."""
    if line.startswith("error: "):
        return line.removeprefix("error: ")
    labelled = None if strict else _LABELLED.match(line) or _BARE.match(line)
    return labelled[1] if labelled and len(re.findall(r"[A-Za-z]{2,} ", labelled[1])) >= 3 else None


def _rest(lines: Sequence[str], start: int, begun: str, fenced: bool) -> tuple[list[str], int]:
    """The later lines of a message that its first line leaves unsaid."""
    if "schedule primitive" in begun:
        for index in range(start, len(lines)):
            if lines[index].startswith("Error message:"):
                return [lines[index]], index + 1
    explained = _CHECK.sub(r"\2", _bare(begun))
    if explained and not explained.startswith("Traceback"):
        unfinished = fenced and not is_distinctive(explained) and begun.endswith(":")
        names_operator = start < len(lines) and lines[start].startswith(("Op(", "ir.Op("))
        if not (unfinished or names_operator):
            return [], start
    for index in range(start, min(len(lines), start + 200)):
        line = lines[index]
        if not line and (not fenced or "Check failed" in begun):
            break
        noise = frames.is_trace_line(f"  {line}") or line.startswith(BOILERPLATE)
        only_a_class = ERROR.fullmatch(line) and not ERROR.sub(r"\2", line)
        if _bare(line.strip("^")) and not (noise or only_a_class):
            return [line], index + 1
    return [], start


def _bare(message: str) -> str:
    """Without RPC's wrapper, a log line's time and place, or an old message's own traceback."""
    message = RPC_WRAPPER.sub("", message).replace("Traceback (most recent call last):", "")
    return re.sub(r"\[\d\d:\d\d:\d\d\] \S+:\d+: *", "", message).strip()


def _stack(lines: Sequence[str]) -> tuple[tuple[str, ...], bool | None]:
    listed = [found for line in lines if (found := _FRAME.search(line))]
    native = frames.meaningful(found[2] for found in reversed(listed))
    native = native or frames.frames_in_message("\n".join(lines))
    if native:
        return native[:3], True
    # A frame of NumPy's or of Python's own says nothing of who called it.
    own = [each for each in listed if not re.search(r"numpy/|/lib/python[\d.]+/\w+\.py", each[1])]
    if not own:
        return (), None
    path = own[-1][1].replace("\\", "/")
    in_tvm = bool(re.search(r"(?:^|/)(?:tvm|tvm_ffi)/(?:\w+/)*\w+\.p", path))
    in_tvm = in_tvm and "testing/" not in path and own[-1][2] not in ("<module>", "main")
    named = in_tvm and path.endswith(".py") and own[-1][2].isidentifier() and "_ffi" not in path
    return (own[-1][2],) if named else (), in_tvm

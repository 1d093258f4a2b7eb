"""What a failure and its script are about, in the words that TVM's developers would use."""

from __future__ import annotations

import ast
import re

from tvmrepro.report.evidence import Evidence
from tvmrepro.source.script import parse
from tvmrepro.verdict.messages import normalise
from tvmrepro.verdict.model import Failure

FEW = 3
"""A script with no more operators or passes than this is about them."""

_OPERATOR = re.compile(r"tvm\.(?:script\.relax|relax\.op|topi)\.((?:\w+\.)?[a-z]\w*)")
_PLUMBING = re.compile(
    r"function|dataflow|output|const|shape|tuple|prim_value|str|dtype|match_cast|emit\w*|func_\w+"
    r"|call_\w+|ones|zeros|print|assert_op"
)
_PASS = re.compile(r"(tvm\.\w+)\.(?:\w+\.)?transform\.([A-Z]\w+)")
_NO_PASS = ("Sequential", "PassContext")
# The headlines of NumPy's, PyTorch's and pytest's comparisons fit every wrong result.
_BOILERPLATE = re.compile(
    r"Not equal to tolerance|Arrays are not|Items are not|Mismatched elements|Tensor-likes are not"
    r"|Max (?:absolute|relative)|assert\b"
)
_WHOLE_OPERATOR = re.compile(r'ir\.Op\(.*?name="([\w.]+)".*?(?:support_level=\d+\)|$)')
_ERROR_TYPE = re.compile(
    r"^(?:\w+\.)*(?:Internal|TVM|Assertion|Diagnostic)Error(?:: (?:error: )?|$)"
    r"|^(?:\w+\.)+(?=\w+: )"
)


def place_of(failure: Failure) -> str:
    """The innermost function of TVM's, with its class."""
    return "::".join(failure.frames[0].split("::")[-2:]) if failure.frames else ""


def briefly(message: str) -> str:
    """Since 0.27, an error spells out all the fields of its operator, where a name would do."""
    return _WHOLE_OPERATOR.sub(r"\1", message)


def brief_message(failure: Failure) -> str:
    """Those fields can fill all that is kept of a message. Its detail then has the rest."""
    kind, _, said = failure.message.partition(": ")
    rest = failure.detail.partition(said)[2].partition("\n")[0] if said else ""
    was_cut = rest and briefly(said + rest) != said + rest
    return briefly(f"{kind}: {said}{rest}" if was_cut else failure.message)


def own_words(failure: Failure) -> str:
    """The message, without what any failure of its kind would say."""
    message = normalise(_ERROR_TYPE.sub("", brief_message(failure))).rstrip(" :")
    if failure.kind != "wrong-result":
        return re.sub(r"^Check failed: .*? is false:[ :]*(?=\w)", "", message) or failure.message
    by_the_script = failure.exception is not None and not _BOILERPLATE.match(message)
    return message if by_the_script and " " in message else ""


def blamed(evidence: Evidence, source: str) -> list[str]:
    """The diagnosed operator, rule and passes. For a wrong result, its script's stand in."""
    found, failure = evidence.diagnosis, evidence.run.failure
    names: list[str | None] = []
    if found:
        operator = found.operator.type if found.operator else None
        names = [operator, found.rule.name if found.rule else None, found.culprit, *found.suspects]
    if not any(names) and failure and failure.kind == "wrong-result":
        own = (list(passes_in(source)), operators_of(evidence, source))
        names = [name for each in own if len(each) <= FEW for name in each]
    return list(dict.fromkeys(name.rpartition(".")[2] for name in names if name))


def operators_of(evidence: Evidence, source: str) -> list[str]:
    """A reduced model's, or else those that the script calls."""
    nodes = evidence.reduction.operators if evidence.reduction else ()
    return list(dict.fromkeys(nodes)) or _operators_in(source)


def _operators_in(source: str) -> list[str]:
    """Those of Relax, TOPI and ONNX that the script calls, in order."""
    script = parse(source)
    if script is None:
        return []
    names = []
    for call in script.all(ast.Call):
        if found := _OPERATOR.fullmatch(script.path(call.func)):
            names.append(found[1])
        elif ast.unparse(call.func).endswith("make_node") and call.args:
            names.append(str(getattr(call.args[0], "value", "")))
    plain = (name for name in names if re.fullmatch(r"[\w.]+", name))
    return [name for name in dict.fromkeys(plain) if not _PLUMBING.fullmatch(name)]


def passes_in(source: str) -> dict[str, str]:
    """Those that the script applies by name, each with its package, such as `tvm.relax`."""
    script = parse(source)
    found = (_PASS.fullmatch(r.path) for _, r in script.references()) if script else ()
    return {each[2]: each[1] for each in found if each and each[2] not in _NO_PASS}

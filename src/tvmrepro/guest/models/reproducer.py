"""A script that does what the check did, and needs nothing of tvmrepro."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Optional, Tuple

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import on_vm, samples
from tvmrepro.guest.models.code import BLANK, Code, joined
from tvmrepro.guest.models.network import Answer, Network, Results
from tvmrepro.guest.models.reply import Finding

_PACKAGES = ("ml_dtypes", "onnx", "onnxruntime", "torch", "transformers")
_SAME_FORM = "(got.dtype, got.shape) == (wanted.dtype, wanted.shape)"
_SCREEN = 38
"""Lines. Two more turn onnxruntime's telemetry off."""
Judged = Optional[Tuple[Finding, Results]]
"""The judge's finding, and the results of TVM's that it is about."""


def script(network: Network, tolerance: Tolerance, file: str = "", judged: Judged = None) -> str:
    """Once it is `judged`, its assertions fail only for a result that was found wrong."""
    code, answer = joined(network.code(file), on_vm.code(network)), network.answer()
    if answer is not None:
        code = joined(code, BLANK, comparison(network, answer, tolerance, judged))
    return text_of(code)


def short_script(network: Network, tolerance: Tolerance, is_wrong: bool) -> str:
    """One that fits on a screen: with several nodes to a line, or else with no comparison."""
    texts = [script(network, tolerance)]
    texts += [] if is_wrong else [text_of(joined(network.code(""), on_vm.code(network)))]
    fitting = (_packed(text, width) for text in texts for width in (0, 100, 200))
    return next((x for x in fitting if x.count("\n") <= _SCREEN), _packed(texts[-1], 400))


def _packed(text: str, width: int) -> str:
    """Only a model's nodes and its inputs are indented, and neither minds where a line ends."""
    lines = [""]
    for line in text.split("\n"):
        both = f"{lines[-1]}  {line.strip()}"
        if line[:1] == lines[-1][:1] == " " and len(both) <= width:
            lines[-1] = both
        else:
            lines.append(line)
    return "\n".join(lines[1:])


def comparison(network: Network, answer: Answer, tolerance: Tolerance, judged: Judged) -> Code:
    """From `result` on."""
    if network.given is not None:
        expected = Code([f"expected = [{', '.join(map(samples.literal, answer.results))}]"])
    else:
        expected = network.reference_code(answer.reference)
    return joined(expected, assertions(network, answer, tolerance, judged))


def text_of(code: Code) -> str:
    imports = code.all_imports()
    packages = [name for name in _PACKAGES if f"import {name}" in imports]
    header = ["# /// script", f"# dependencies = {json.dumps(packages)}", "# ///"]
    return "\n".join([*header, *imports, "", *code.lines, ""])


def assertions(network: Network, answer: Answer, tolerance: Tolerance, judged: Judged) -> Code:
    """That `result` is as `expected`: at the output that was found wrong, or else at each."""
    lines, random = [], network.random_outputs()
    places: Iterable[int] = range(len(answer.results))
    if judged and judged[0].kind == "wrong":
        if judged[0].output is None:
            return Code([f"assert len(result) == {len(answer.results)}, len(result)"])
        places, judged = [judged[0].output], None
    for place in places:
        wanted = answer.results[place]
        allowed: Tolerance | None = tolerance
        found = judged and compare.mismatch(judged[1][place], wanted, tolerance)
        if found and found.form:
            lines.append(f"# The references cannot decide output {place}.")
            continue
        if place in random:
            allowed = None
            lines.append(f"# The values of output {place} are random.")
        elif judged and found:
            allowed = _widened(judged[0], judged[1][place], wanted)
            cause = "Rounding alone moves" if allowed else "The references cannot decide"
            lines.append(f"# {cause} the values of output {place}.")
        result = f"result[{place}]" if network.returns_tuple else "result"
        lines += _lines(result, f"expected[{place}]", wanted, allowed)
    return Code(lines)


def _widened(finding: Finding, got: Any, wanted: Any) -> Tolerance | None:
    """One that takes in values which the judge put down to rounding."""
    wider = Tolerance(atol=float(f"{2 * compare.gap(got, wanted):.2g}"))
    return wider if finding.kind == "right" and not compare.mismatch(got, wanted, wider) else None


def _lines(got: str, expected: str, wanted: Any, tolerance: Tolerance | None) -> list[str]:
    """With no `tolerance`, the values are not compared."""
    if isinstance(wanted, list):
        parts = (
            _lines(f"{got}[{i}]", f"{expected}[{i}]", w, tolerance) for i, w in enumerate(wanted)
        )
        return [f"assert len({got}) == {len(wanted)}", *(line for part in parts for line in part)]
    lines = [
        f"got, wanted = {got}.numpy(), {expected}",
        f'assert {_SAME_FORM}, f"{{got.dtype}}{{got.shape}}"',
    ]
    # A shape or a number can come back in place of a short tensor.
    if wanted.ndim <= 1 and (wanted.dtype.name == "int64" or wanted.size == 1):
        other = "np.array(got, wanted.dtype).reshape(wanted.shape)"
        lines[:1] = [
            f"got, wanted = {got}, {expected}",
            f'got = got.numpy() if hasattr(got, "numpy") else {other}',
        ]
    if tolerance is None:
        return lines
    if not (compare.is_float(wanted) or tolerance.given):
        return [*lines, "np.testing.assert_array_equal(got, wanted)"]
    rtol, atol = compare.bounds(wanted, tolerance)
    # NumPy would subtract, and scale the tolerance, in a narrow type itself.
    narrow = wanted.itemsize < 4 or not compare.is_float(wanted)
    pair = "got.astype(float), wanted.astype(float)" if narrow else "got, wanted"
    return [*lines, f"np.testing.assert_allclose({pair}, rtol={rtol!r}, atol={atol!r})"]


def borrowed(network: Network) -> tuple[str, ...]:
    """Each tensor whose values are not ours, as its name and size."""
    arrays = {**network.inputs, **network.constants(), **network.literals()}
    return tuple(
        f"{name} ({array.size} value{'s' * (array.size != 1)})"
        for name, array in arrays.items()
        if array.size and samples.expression_of(array) is None
    )

"""A script that does what the check did, and needs nothing of tvmrepro."""

from __future__ import annotations

import json
import re
from typing import Any

from tvmrepro.guest.compare import bounds, is_float, is_standard
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import samples
from tvmrepro.guest.models.network import Network, Source
from tvmrepro.guest.models.on_vm import tensor_maker

_PACKAGES = ("ml_dtypes", "onnx", "onnxruntime", "torch")


def script(
    network: Network, tolerance: Tolerance, file: str = "", output: int | None = None
) -> str:
    """It compares the one `output`, or else each."""
    made, answer = network.source(file), network.answer()
    imports, lines = ["import tvm", "from tvm import relax", *made.imports], list(made.lines)
    lines += [
        'vm = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())',
        f'result = vm["main"](*[{tensor_maker()}(array) for array in {made.arguments}])',
    ]
    if answer is not None:
        if network.given is not None:
            expected = Source(
                [], [f"expected = [{', '.join(map(samples.literal, answer.results))}]"]
            )
        else:
            expected = network.reference_source(answer.reference)
        imports += expected.imports
        lines += ["", *expected.lines]
        for index in range(len(answer.results)) if output is None else [output]:
            got = f"result[{index}]" if network.returns_tuple else "result"
            lines += _check(got, f"expected[{index}]", answer.results[index], tolerance)
    body = "\n".join(lines)
    imports += ["import ml_dtypes"] * ("ml_dtypes." in body) + ["import numpy as np"] * (
        "np." in body
    )
    ordered = sorted(set(imports), key=lambda line: (line.startswith("from"), line))
    packages = [
        name for name in _PACKAGES if re.search(rf"(?m)^import {name}$", "\n".join(ordered))
    ]
    header = ["# /// script", f"# dependencies = {json.dumps(packages)}", "# ///"]
    return "\n".join([*header, *ordered, "", body, ""])


def _check(got: str, expected: str, wanted: Any, tolerance: Tolerance) -> list[str]:
    if isinstance(wanted, list):
        pairs = (
            _check(f"{got}[{i}]", f"{expected}[{i}]", w, tolerance) for i, w in enumerate(wanted)
        )
        return [f"assert len({got}) == {len(wanted)}", *(line for pair in pairs for line in pair)]
    # A shape or a number comes back in place of a short tensor of integers.
    short = wanted.ndim <= 1 and wanted.dtype.name == "int64"
    array = (
        f'{got}.numpy() if hasattr({got}, "numpy") else np.array({got})'
        if short
        else f"{got}.numpy()"
    )
    lines = [
        f"got, wanted = {array}, {expected}",
        'assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{got.dtype}{got.shape}"',
    ]
    if not (is_float(wanted) or tolerance.given):
        return [*lines, "np.testing.assert_array_equal(got, wanted)"]
    rtol, atol = bounds(wanted, tolerance)
    pair = "got, wanted" if is_standard(wanted.dtype) else "got.astype(float), wanted.astype(float)"
    return [*lines, f"np.testing.assert_allclose({pair}, rtol={rtol:g}, atol={atol:.1g})"]


def borrowed(network: Network) -> tuple[str, ...]:
    """Each tensor whose values are not ours, as its name and size."""
    arrays = {**network.inputs, **network.constants(), **network.literals()}
    return tuple(
        f"{name} ({array.size} value{'s' * (array.size != 1)})"
        for name, array in arrays.items()
        if array.size and samples.expression_of(array) is None
    )

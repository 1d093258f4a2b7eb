"""The words with which scripts label what they print."""

from __future__ import annotations

import re


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


OURS = vocabulary("tvm relax relay vm got get gets actual observed compiled")
THEIRS = vocabulary(
    "ort onnx onnxruntime torch pytorch eager numpy np expected expect expects ref reference "
    "referenceevaluator want wanted correct golden desired should instead spec truth oracle "
    "scipy tflite tensorflow baseline"
)
DISTANCE = vocabulary(
    "diff diffs difference differences err error delta mae mse maxdiff mismatched mismatches"
)
GOOD = vocabulary(
    "match matches matched allclose equal same correct ok close pass passed consistent agree "
    "agrees identical formed"
)
BAD = vocabulary("mismatch differ differs bug wrong reproduced inconsistent diverges")
_CONCLUSIONS = vocabulary("fail failed different diverge diverged divergence")
STATES_A_VALUE = re.compile(r"(?i)# .*(?:should|expect|instead|want|correct)")


def words_in(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def may_compare(log: str, source: str) -> bool:
    """A quick look, which spares most runs the reading of their output."""
    cues = (THEIRS | DISTANCE | GOOD | BAD | _CONCLUSIONS).intersection(words_in(source[:400_000]))
    return bool(
        cues.intersection(words_in(log[-400_000:])) or (log and STATES_A_VALUE.search(source))
    )

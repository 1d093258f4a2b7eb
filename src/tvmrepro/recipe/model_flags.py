"""What `--input`, `--shape`, `--rtol` and `--atol` say about a model."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tvmrepro.errors import UsageError

_ONNX = ("onnx", "onnxruntime")
MODEL_PACKAGES = {".onnx": _ONNX, ".onnxtxt": _ONNX, ".onnxtext": _ONNX, ".pt2": ("torch",)}


class BadModel(UsageError):
    """A model's own files are not as they must be. Among other models, it costs only its cells."""


def names_model(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in MODEL_PACKAGES


def names_onnx(path: Path | None) -> bool:
    return path is not None and "onnx" in MODEL_PACKAGES.get(path.suffix.lower(), ())


def with_sizes_fixed(stored: dict[str, Any]) -> dict[str, Any]:
    """A run or a search from before `--fixed-shapes`, when every ONNX model was imported so."""
    path, extras = stored.get("path"), stored.get("extras", {})
    if isinstance(path, str) and isinstance(extras, dict) and names_onnx(Path(path)):
        return stored | {"extras": extras | {"fixed_shapes": True}}
    return stored


@dataclass(frozen=True)
class ModelFlags:
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The `.npy` file for each input that is given."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For an input, or for a dynamic size that has a name."""
    rtol: float | None = None
    atol: float | None = None

    @classmethod
    def parse(
        cls, inputs: Iterable[str], shapes: Iterable[str], rtol: float | None, atol: float | None
    ) -> ModelFlags:
        for flag, value in (("--rtol", rtol), ("--atol", atol)):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"{flag} {value:g} is not a tolerance.", "give 0 or more")
        sizes = {
            name: _sizes(name, text)
            for name, text in _pairs("--shape", shapes, "NAME=1,3,8,8").items()
        }
        return cls(_pairs("--input", inputs, "NAME=FILE.npy"), sizes, rtol, atol)


def _pairs(flag: str, texts: Iterable[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise UsageError(f"{flag} {text!r} does not name an input.", f"write {form}")
        if pairs.setdefault(name, value) != value:
            raise UsageError(f"{flag} gives {name!r} twice.", "keep one of them")
    return pairs


def _sizes(name: str, text: str) -> tuple[int, ...]:
    words = [word for word in re.split(r"[\s,xX]+", text.strip("[]() ")) if word]
    if not all(re.fullmatch(r"[0-9]{1,12}", word) for word in words):
        raise UsageError(
            f"--shape {name}={text} is not a list of sizes.", f"write it as {name}=1,3,8,8"
        )
    return tuple(map(int, words))

"""The packages that a report's script needs, at the versions that the report names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tvmrepro.importing.evidence import Passage, Role
from tvmrepro.recipe.packages import known_packages

# How people write the name, and the oldest release that works beside the NumPy 2 of TVM's wheels.
_PINNED = {
    "torch": (r"(?:py)?torch", (2, 3)),
    "torchvision": (r"torchvision", (0, 18)),
    "onnx": (r"onnx", (1, 16)),
    "onnxruntime": (r"onnx[ _-]?runtime(?:-gpu)?|ort", (1, 19)),
}
_VERSION = (
    r"(?i)(?<![\w.-])(?:{name})(?:\.__version__| version)?[ :=*`|(-]{{1,8}}v?"
    r"(\d\.\d{{1,2}})(\.\d{{1,2}})?(a\d|rc\d|\.dev)?(?![\de]|\.\d)"
)
# onnx stamps a model with its own IR version, which an older onnxruntime refuses.
_FIRST_ONNX_TOO_NEW = {19: 18, 20: 18, 21: 18, 22: 18, 23: 19}


@dataclass(frozen=True)
class Needed:
    requirements: tuple[str, ...]
    warnings: tuple[str, ...]


def packages_for(imported: set[str], script: str, told: Sequence[Passage]) -> Needed:
    wanted = dict.fromkeys(known_packages(imported, script), "")
    warnings, minors = [], {}
    for name in sorted(wanted.keys() & _PINNED.keys()):
        spelling, oldest = _PINNED[name]
        found = _named(spelling, told)
        if found is None:
            continue
        major, minor = map(int, found[1].split("."))
        if (major, minor) >= oldest and major == oldest[0]:
            wanted[name] = f"=={found[1]}{found[2] if found[2] and not found[3] else '.*'}"
            minors[name] = minor
        else:
            warnings.append(
                f"The report names {name} {found[1]}, which does not work beside TVM's wheels, so "
                "the newest is taken. For an old commit, pin it in `dependencies`."
            )
    if "onnxruntime" in minors and wanted.get("onnx") == "":
        runtime = minors["onnxruntime"]
        wanted["onnx"] = f"<1.{_FIRST_ONNX_TOO_NEW.get(runtime, min(runtime - 3, 22))}"
    requirements = tuple(name + version for name, version in sorted(wanted.items()))
    return Needed(requirements, tuple(warnings))


def _named(spelling: str, told: Sequence[Passage]) -> re.Match[str] | None:
    """Outside "Environment", `ORT: 1.25` is more likely a result."""
    pattern = re.compile(_VERSION.format(name=spelling))
    for passage in sorted(told, key=lambda each: each.role is not Role.SETTING):
        for found in pattern.finditer(passage.text):
            if passage.role is Role.SETTING or found[2] or "vers" in found[0].lower():
                return found
    return None

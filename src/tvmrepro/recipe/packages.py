"""The packages that a script's imports stand for."""

from __future__ import annotations

import re

# Only these become dependencies: anybody can publish a package under some other import's name.
PACKAGES = {
    "matplotlib": "matplotlib",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "onnxscript": "onnxscript",
    "PIL": "pillow",
    "scipy": "scipy",
    "torch": "torch",
    "torchvision": "torchvision",
}


def known_packages(imported: set[str], script: str) -> list[str]:
    # TVM's importers need them, though the script may never say so.
    implied = set(re.findall(r"frontend\.(onnx|torch)\b", script))
    return sorted(PACKAGES[name] for name in (imported | implied) & set(PACKAGES))

"""The Python and the packages that each era of TVM can be imported with."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

FFI_SUBMODULE = "3rdparty/tvm-ffi"
_ALWAYS = ("pip", "setuptools", "pytest", "psutil", "tornado", "cloudpickle", "typing_extensions")
_BEFORE_2025 = ("attrs", "decorator", "scipy", "packaging", "wheel")
_TUNER = "python/tvm/auto_scheduler"
_ONNX_IMPORTERS = ("relay/frontend/onnx.py", "relax/frontend/onnx/onnx_frontend.py")


@dataclass(frozen=True)
class Era:
    name: str
    pythons: tuple[str, ...]
    """Best first. Empty means any."""
    requirements: tuple[str, ...]

    @property
    def bounds(self) -> tuple[str, ...]:
        """The requirements that a script's own packages must not override by accident."""
        return tuple(line for line in self.requirements if re.search("[<=>]", line))


def era_of(paths: Collection[str], read: Callable[[str], str]) -> Era:
    """Told by what the tree holds, because forks and release branches make dates unreliable."""
    if FFI_SUBMODULE in paths or "ffi/pyproject.toml" in paths:
        # tvm.topi.testing still imports SciPy, which the tree no longer declares.
        packages = ("numpy", "ml_dtypes", "packaging", "scipy")
        return Era("tvm-ffi", ("3.11", "3.12", "3.10", "3.13"), (*_ALWAYS, *packages))
    if "python/setup.py" not in paths or "include/tvm/runtime/module.h" not in paths:
        return Era("unknown", (), ("pip", "numpy"))
    declared = read("python/gen_requirements.py") + read("python/setup.py")
    synr = [_synr(declared, paths)] if "synr" in declared else []
    if "python/tvm/relax/__init__.py" in paths:
        # Relax grew up in a fork, on the TVM of 2021 and 2022.
        extras = ["numpy<1.23" if synr else _numpy_since_2023(read), "ml_dtypes", "cython", *synr]
        return Era("relax", ("3.10", "3.9", "3.11"), (*_ALWAYS, *_BEFORE_2025, *extras))
    # NumPy 1.20 deprecated names such as np.float, which TVM used until 2021.
    extras = ["numpy<1.23" if "python/gen_requirements.py" in paths else "numpy<1.20", "cython<3"]
    extras += ["ml_dtypes"] if "ml_dtypes" in declared else []
    extras += synr
    if "python/tvm/relay/grammar/Relay.g4" in paths:
        extras += ["antlr4-python3-runtime==4.8", "typed_ast"]
    elif "python/tvm/hybrid/parser.py" in paths or "typed_ast" in declared:
        extras.append("typed_ast")
    if (
        f"{_TUNER}/cost_model/xgb_model.py" in paths
        and f"{_TUNER}/relay_integration.py" not in paths
    ):
        # For ten weeks, importing the tuner imported XGBoost, and private names of it.
        extras.append("xgboost<1.3")
    name = "topi" if "topi/python/setup.py" in paths else "relay"
    return Era(name, ("3.8", "3.7"), (*_ALWAYS, *_BEFORE_2025, *extras))


def _numpy_since_2023(read: Callable[[str], str]) -> str:
    """NumPy 1.24 removed `np.int`, which the PyTorch importer went on using for a year."""
    uses_alias = re.search(r"\bnp\.int\b", read("python/tvm/relay/frontend/pytorch.py"))
    return "numpy<1.24" if uses_alias else "numpy<2"


def _synr(declared: str, paths: Collection[str]) -> str:
    bound = re.search(r'"synr(?:", ")?[=>]=([\d.]+)"', declared)
    if bound and bound[1] == "0.2.1" and "python/tvm/script/node.py" in paths:
        # The parser of TensorIR needs it, and said so only five months later.
        return "synr==0.3.0"
    return f"synr=={bound[1]}" if bound else "synr"


def importer_bounds(package: Path) -> tuple[str, ...]:
    """Bounds on the frameworks that the `tvm` package in this folder can import models from."""
    for name in _ONNX_IMPORTERS:
        with suppress(OSError):
            if re.search(rb"\bonnx(\.| import .*\b)mapping\b", (package / name).read_bytes()):
                return ("onnx<1.19",)
    return ()


def ffi_requirement(tags: Collection[str]) -> str | None:
    """The tvm-ffi wheel that matches a submodule with these tags. No other wheel is safe."""
    for tag in sorted(tags):
        if found := re.fullmatch(r"v(\d+(?:\.\d+)+)(?:[-.]?((?:post|rc)\d+))?", tag):
            return f"apache-tvm-ffi=={'.'.join(filter(None, found.groups()))}"
    return None

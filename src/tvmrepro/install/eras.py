"""The Python and the packages that each era of TVM can be imported with."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

FFI_SUBMODULE = "3rdparty/tvm-ffi"
_ALWAYS = ("pip", "setuptools", "pytest", "psutil", "tornado", "cloudpickle", "typing_extensions")
_BEFORE_2025 = ("attrs", "decorator", "scipy", "packaging", "wheel")


@dataclass(frozen=True)
class Era:
    name: str
    pythons: tuple[str, ...]
    """Best first. Empty means any."""
    requirements: tuple[str, ...]


def era_of(paths: Collection[str], read: Callable[[str], str]) -> Era:
    """Told by what the tree holds, because forks and release branches make dates unreliable."""
    if FFI_SUBMODULE in paths or "ffi/pyproject.toml" in paths:
        scipy = ("scipy",) if '"scipy"' in read("pyproject.toml") else ()
        packages = ("numpy", "ml_dtypes", "packaging", *scipy)
        return Era("tvm-ffi", ("3.11", "3.12", "3.10", "3.13"), (*_ALWAYS, *packages))
    if "python/setup.py" not in paths or "include/tvm/runtime/module.h" not in paths:
        return Era("unknown", (), ("pip", "numpy"))
    if "python/tvm/relax/__init__.py" in paths:
        packages = ("numpy<2", "ml_dtypes", "cython")
        return Era("relax", ("3.10", "3.9", "3.11"), (*_ALWAYS, *_BEFORE_2025, *packages))
    declared = read("python/gen_requirements.py") + read("python/setup.py")
    # NumPy 1.20 deprecated names such as np.float, which TVM used until 2021.
    extras = ["numpy<1.23" if "python/gen_requirements.py" in paths else "numpy<1.20", "cython<3"]
    if "ml_dtypes" in declared:
        extras.append("ml_dtypes")
    if "synr" in declared:
        bound = re.search(r'"synr(?:", ")?([=>]=)([\d.]+)"', declared)
        extras.append(f"synr=={bound[2]}" if bound else "synr")
    if "python/tvm/relay/grammar/Relay.g4" in paths:
        extras += ["antlr4-python3-runtime==4.8", "typed_ast"]
    name = "topi" if "topi/python/setup.py" in paths else "relay"
    return Era(name, ("3.8", "3.7"), (*_ALWAYS, *_BEFORE_2025, *extras))


def ffi_requirement(tags: Collection[str]) -> str | None:
    """The tvm-ffi wheel that matches a submodule with these tags. No other wheel is safe."""
    for tag in sorted(tags):
        if found := re.fullmatch(r"v(\d+(?:\.\d+)+)(?:[-.](post\d+))?", tag):
            return f"apache-tvm-ffi=={'.'.join(filter(None, found.groups()))}"
    return None

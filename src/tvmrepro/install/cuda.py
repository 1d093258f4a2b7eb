"""What a TVM wheel needs for CUDA beyond a driver, from NVIDIA's wheels, laid over the install."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.guest.gpu_loading import CUDA_DRIVER
from tvmrepro.install.model import Facts, Install
from tvmrepro.install.packages import lay_over
from tvmrepro.install.probe import ask_afresh
from tvmrepro.progress import Notice
from tvmrepro.settings import Context
from tvmrepro.store import cache, files
from tvmrepro.store.locks import Lock

# `cuda-bindings` is all of TVM's `cuda` extra. NVIDIA has named the rest so since CUDA 13.
_PACKAGES = (
    "cuda-bindings",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-runtime",
    "nvidia-cuda-cccl",
    "nvidia-cuda-crt",
)
_FIRST_MAJOR = 13


@dataclass(frozen=True)
class CudaLibrary:
    """What TVM's own CUDA library was linked against."""

    major: int
    links_driver: bool


@dataclass(frozen=True)
class Compiler:
    """NVRTC and the headers alone. With no runtime on its path, TVM finds no more cards by it."""

    site: Path
    root: Path
    holds: tuple[Lock, ...]

    @property
    def folders(self) -> list[Path]:
        return [lock.subject for lock in self.holds]


def compiler_for(install: Install, context: Context) -> Compiler:
    """One copy serves every TVM on this Python."""
    laid = with_toolkit(_bare(install), _major(install), context)
    site = laid.variables["PYTHONPATH"].rpartition(os.pathsep)[2]
    return Compiler(Path(site), Path(laid.variables["CUDA_PATH"]), laid.holds)


def has_compiler(install: Install) -> bool:
    return not _is_unfetched(_bare(install), _major(install))


def _bare(install: Install) -> Install:
    facts = Facts(python=install.identity.facts.python)
    return replace(install.with_facts(facts), variables={}, holds=(), bounds=())


def _major(install: Install) -> int:
    library = cuda_library(install)
    return library.major if library else _FIRST_MAJOR


def with_cuda(install: Install, own_variables: Mapping[str, str], context: Context) -> Install:
    """Unchanged for a TVM that was built here, and where no driver could use the download."""
    library = cuda_library(install)
    if library is None or not _has_driver(install, library, own_variables):
        return install
    install = with_toolkit(install, library.major, context)
    variables = dict(install.variables)
    if not library.links_driver:
        # 0.25.0 calls the driver without naming it, and so loads only after it.
        variables["LD_PRELOAD"] = _before(install, "LD_PRELOAD", CUDA_DRIVER)
    mode = {**install.environment(), **own_variables}.get("TVM_CUDA_COMPILE_MODE", "")
    if "CUDA_PATH" in own_variables or mode.lower() == "nvcc":
        del variables["CUDA_PATH"]
    return replace(install, variables=variables)


def with_toolkit(install: Install, major: int, context: Context) -> Install:
    """With NVRTC, the runtime and the headers, whether or not there is a driver."""
    if _is_unfetched(install, major):
        context.notify(Notice(f"Downloading CUDA {major}'s compiler and runtime, about 180 MB"))
    wanted = [f"{name}=={major}.*" for name in _PACKAGES]
    laid = lay_over(install, wanted, context)
    nvidia = _nvidia_folders(laid, major)

    def make(folder: Path) -> list[str]:
        # TVM wants one `include` folder, and does not look into the wheels' `include/cccl`.
        _link_into(folder / "include", nvidia, "include/*", "include/cccl/*")
        _link_into(folder / "lib", nvidia, "lib/libnvrtc*")
        # With no nvcc to ask, TVM reads the version from here.
        version = laid.identity.facts.packages["nvidia-cuda-nvrtc"]
        (folder / "version.txt").write_text(f"CUDA Version {version}\n")
        return list(map(str, nvidia))

    def sound(_: Path, linked: list[str]) -> bool:
        return linked == list(map(str, nvidia))

    held = cache.obtain(_root(install, major), "CUDA headers", list[str], make, sound)
    libraries = os.pathsep.join(str(each / "lib") for each in nvidia)
    variables = {
        "CUDA_PATH": str(held.folder),
        "LD_LIBRARY_PATH": _before(laid, "LD_LIBRARY_PATH", libraries),
    }
    return replace(laid, variables=laid.variables | variables, holds=(*laid.holds, held.lock))


def _link_into(folder: Path, roots: list[Path], *patterns: str) -> None:
    """The first file of each name wins."""
    folder.mkdir()
    for pattern in patterns:
        for path in (path for root in roots for path in root.glob(pattern)):
            if not (link := folder / path.name).is_symlink():
                link.symlink_to(path)


def is_yet_to_fetch(install: Install) -> bool:
    """Whether `with_cuda` would download something."""
    library = cuda_library(install)
    unfetched = library and _is_unfetched(install, library.major)
    return bool(library and unfetched and _has_driver(install, library, {}))


def cuda_library(install: Install) -> CudaLibrary | None:
    """None unless TVM came as a wheel: a build uses the toolkit that it was built with."""
    facts = install.identity.facts
    if install.identity.kind in ("commit", "checkout") or not facts.file:
        return None
    try:
        content = (Path(facts.file).parent / "lib" / "libtvm_runtime_cuda.so").read_bytes()
    except OSError:
        return None
    found = re.search(rb"\0libcudart\.so\.(\d+)\0", content)
    if found is None or int(found[1]) < _FIRST_MAJOR:
        return None
    return CudaLibrary(int(found[1]), f"\0{CUDA_DRIVER}\0".encode() in content)


def _has_driver(install: Install, library: CudaLibrary, own_variables: Mapping[str, str]) -> bool:
    as_run = replace(install, variables=install.variables | dict(own_variables))
    driver = ask_afresh(as_run, "gpu_loading", {})
    return bool(driver["present"]) and not 0 < driver["supports"] < library.major * 1000


def _is_unfetched(install: Install, major: int) -> bool:
    installed = install.identity.facts.packages.keys() >= set(_PACKAGES)
    return not installed and cache.peek(_root(install, major), list[str]) is None


def _root(install: Install, major: int) -> Path:
    facts = install.identity.facts
    name = files.digest("cuda", major, facts.python, facts.file, facts.packages)
    return cache.folder("packages", name)


def _nvidia_folders(install: Install, major: int) -> list[Path]:
    """In what was laid over the install, or in the install, if the user has put them there."""
    sites = [*filter(None, install.variables.get("PYTHONPATH", "").split(os.pathsep))]
    if file := install.identity.facts.file:
        sites.append(str(Path(file).parents[1]))
    folders = (Path(site, "nvidia", f"cu{major}") for site in sites)
    return [folder.resolve() for folder in folders if folder.is_dir()]


def _before(install: Install, name: str, value: str) -> str:
    return os.pathsep.join(filter(None, (value, install.environment().get(name))))

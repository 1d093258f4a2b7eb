"""Which commits can share a build: those that differ only in files known to be inert."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from tvmrepro.git.model import SUBMODULE_MODE, File

PACKAGE = "python/tvm/"

_UNUSED_FOLDERS = (
    *("tests/", "docs/", "gallery/", "tutorials/", "licenses/"),
    *(".github/", "ci/", "docker/", "conda/"),
    *("jvm/", "web/", "golang/"),
)
_UNUSED_FILES = ("Jenkinsfile", "KEYS", "LICENSE", "NOTICE", ".asf.yaml", ".pre-commit-config.yaml")
# Python that a build runs to make the Cython module, or installs as the tvm_ffi package.
_BUILD_INPUTS = ("python/setup.py", "ffi/python/")


def is_unused(path: str) -> bool:
    """Whether the file is neither compiled nor imported."""
    return (
        path.startswith(_UNUSED_FOLDERS) or path.endswith((".md", ".rst")) or path in _UNUSED_FILES
    )


def is_in_package(path: str) -> bool:
    """Whether an installed `tvm` has the file as the tree does, so that it can be replaced."""
    return path.startswith(PACKAGE) and "/_cython/" not in path and not path.endswith(".pyx")


def is_beside_tvm(path: str) -> bool:
    """Whether no change to the file could alter what an installed TVM does."""
    other_python = path.endswith(".py") and not path.startswith(("python/", "topi/", "ffi/"))
    return other_python or (is_unused(path) and not path.startswith(PACKAGE))


def is_inert(file: File) -> bool:
    imported = file.path.endswith(".py") and not file.path.startswith(_BUILD_INPUTS)
    return file.mode != SUBMODULE_MODE and (imported or is_unused(file.path))


def fingerprint(files: Iterable[File]) -> int:
    """Equal for trees that build alike.

    It is an XOR over files, so a child's is its parent's XOR that of both sides of their diff:
    thousands of commits cost one listing and one pass over their diffs.
    """
    value = 0
    for file in files:
        if not is_inert(file):
            name = " ".join(file).encode(errors="surrogateescape")
            value ^= int.from_bytes(hashlib.sha256(name).digest()[:12], "big")
    return value

"""A TVM that is ready to run, and what is known about it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tvmrepro.errors import InstallError
from tvmrepro.install.revision import Patch, with_labels
from tvmrepro.process.launcher import inherited_variables
from tvmrepro.recipe.model import Recipe
from tvmrepro.store.locks import Lock

PACKAGE = "apache-tvm"
FFI = "apache-tvm-ffi"
# --tvm chooses these. `tvm` on the index is an unrelated package.
SUPPLIED = (PACKAGE, FFI, "tvm", "tvmrepro")

InstallKind = Literal["release", "wheel", "environment", "checkout", "commit", "none"]

# Each of these could make Python or TVM load something other than the install.
_REDIRECTING = (
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
    "TVM_LIBRARY_PATH",
    "TVM_HOME",
    "TVM_USE_RUNTIME_LIB",
)
# All that a confined process inherits: what steers Python, TVM, its compilers and its devices.
_NEEDED = (
    r"(?!.*(TOKEN|SECRET|PASS|PWD|KEY|AUTH|CRED|COOKIE|URL))(PATH|LANG|LANGUAGE|TZ|CC|CXX"
    r"|LD_LIBRARY_PATH|LD_PRELOAD|PYTHON(PATH|HOME|HASHSEED|UTF8|WARNINGS|NOUSERSITE|USERBASE)"
    r"|(LC|TVM|OMP|MKL|OPENBLAS|CUDA|HIP|HSA|ROCM|ROCR|POCL|OCL|VK)_\w+)"
)


@dataclass(frozen=True)
class Facts:
    """What the probe found. None, or a missing key, means unknown."""

    python: str | None = None
    version: str | None = None
    commit: str | None = None
    llvm: str | None = None
    file: str | None = None
    runtime_only: bool | None = None
    libraries: tuple[str, ...] = ()
    features: dict[str, bool] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    build_options: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Needs:
    """What a run asks of an install that is yet to be chosen."""

    python: str = ""
    """A script's `requires-python`."""
    met_by_wheels: bool = True
    """Whether a release's wheel has the device, and so can stand for that release's commit."""

    @classmethod
    def of(cls, recipe: Recipe, device_kind: str) -> Needs:
        return cls(recipe.requires_python, device_kind in ("cpu", "cuda"))


NO_NEEDS = Needs()


class UnsuitablePython(InstallError):
    """No Python suits both the script and this TVM."""


@dataclass(frozen=True)
class BuildSettings:
    """The settings under which a commit's build can be found again."""

    repo: str | None
    build_cmd: str | None
    build_key: str
    python: str | None
    submodules: tuple[str, ...] | None


@dataclass(frozen=True)
class Edits:
    """What its owner changed in a checkout or an environment."""

    files: tuple[str, ...]
    mark: str
    """Differs when their contents do."""


@dataclass(frozen=True)
class Distribution:
    """What pip installed to give a `tvm`."""

    name: str
    version: str
    mark: str
    """Differs when its Python or its libraries do."""
    file: str | None = None
    """The wheel's file name; empty for a folder or a repository; None if it was found by name."""
    is_release: bool = False
    """Whether these are the index's own files of `apache-tvm`."""


@dataclass(frozen=True)
class Identity:
    kind: InstallKind
    spec: str
    """A `--tvm` value that names this install again."""
    key: str = ""
    """Changes whenever the install does."""
    version: str | None = None
    """What it calls itself, as any wheel may. `release` says whether that is so."""
    commit: str | None = None
    """What it says it was built from. `revision` says whether that is all there is to it."""
    facts: Facts = field(default_factory=Facts)
    resolved_as_of: str | None = None
    """The date at which a wheel's dependencies were resolved."""
    modified: bool = False
    """Whether a checkout differs from its commit, or an environment's package from its wheel."""
    built_with: BuildSettings | None = None
    patches: tuple[Patch, ...] = ()
    """Each as it fits this very TVM."""
    edits: Edits | None = None
    distribution: Distribution | None = None
    """Of a wheel file or an environment, where it is known."""

    @property
    def is_stock(self) -> bool:
        """Whether it is as it was installed or checked out."""
        return not (self.modified or self.patches)

    @property
    def release(self) -> str | None:
        """The release that this is: the index's own files, unchanged."""
        return self.base_release if self.is_stock else None

    @property
    def base_release(self) -> str | None:
        """The release that it was before any patches and edits."""
        packaged = self.distribution is not None and self.distribution.is_release
        return self.version if self.kind == "release" or packaged else None

    @property
    def is_from_source(self) -> bool:
        """Also an environment that imports from a checkout."""
        in_tree = self.kind == "environment" and "/python/tvm/" in (self.facts.file or "")
        return self.kind in ("commit", "checkout") or (in_tree and self.distribution is None)

    @property
    def revision(self) -> str | None:
        """The commit that this is. A wheel that is no release may hold anything besides."""
        return self.commit if self.release or (self.is_stock and self.is_from_source) else None

    @property
    def label(self) -> str:
        """Only a release is named by a bare version."""
        name = self._base_label
        if self.modified:
            name += f"+changes@{self.edits.mark[:6]}" if self.edits else "+changes"
        return with_labels(name, self.patches)

    @property
    def former_label(self) -> str:
        """As old findings and the ledger have it: any wheel or environment by its version."""
        return (
            self.label
            if self.kind in ("commit", "checkout") and self.commit
            else replace(self, kind="release").label
        )

    @property
    def _base_label(self) -> str:
        if self.is_from_source and self.commit:
            return self.commit[:10]
        if self.kind == "release" or self.base_release:
            return self.version or self.spec
        if (found := self.distribution) is None:
            what = "env" if self.kind == "environment" else self.kind
            mark = f"@{self.key[:6]}" if self.key else ""
            return f"{self.version}+{what}{mark}" if self.version else self.spec
        if found.name == PACKAGE:
            return f"{found.version}+wheel@{found.mark[:6]}"
        mark = "" if found.file is None else f"+wheel@{found.mark[:6]}"
        return f"{found.name} {found.version}{mark}"


@dataclass(frozen=True)
class Install:
    python: str
    identity: Identity
    variables: dict[str, str] = field(default_factory=dict)
    holds: tuple[Lock, ...] = field(default=(), compare=False, repr=False)
    """Locks that keep its cache entries from being pruned."""
    bounds: tuple[str, ...] = ()
    """Those of its era, such as `numpy<2`."""
    unpatched: Install | None = field(default=None, compare=False, repr=False)
    """What lies under its Python patches. A script is ported to that, so both run one text."""
    visible: tuple[Path, ...] | None = field(default=None, compare=False, repr=False)
    """The host's paths that it needs in a sandbox. None unless it is confined to one."""

    @property
    def confined(self) -> bool:
        return self.visible is not None

    def constraints(self) -> tuple[str, ...]:
        """The versions that it works with, for packages that are laid over it."""
        from tvmrepro.install.eras import importer_bounds

        file = self.identity.facts.file
        return self.bounds + (importer_bounds(Path(file).parent) if file else ())

    def environment(self) -> dict[str, str]:
        """The variables to run it with. Only the user's own environment keeps its redirections."""
        # Under PYTHONOPTIMIZE no `assert` runs, and every wrong result would pass.
        dropped = {"PYTHONOPTIMIZE", "PYTHONINSPECT"}
        if self.identity.kind != "environment":
            dropped.update(_REDIRECTING)
        inherited = {
            name: value
            for name, value in inherited_variables().items()
            if name not in dropped and (not self.confined or re.fullmatch(_NEEDED, name))
        }
        return inherited | self.variables

    def with_facts(self, facts: Facts, **identity: object) -> Install:
        changed = replace(self.identity, facts=facts, **identity)  # type: ignore[arg-type]
        return replace(self, identity=changed)

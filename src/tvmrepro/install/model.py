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
class Identity:
    kind: InstallKind
    spec: str
    """A `--tvm` value that names this install again."""
    key: str = ""
    """Changes whenever the install does."""
    version: str | None = None
    commit: str | None = None
    facts: Facts = field(default_factory=Facts)
    resolved_as_of: str | None = None
    """The date at which a wheel's dependencies were resolved."""
    modified: bool = False
    """Whether a checkout differs from its commit, or an environment's package from its wheel."""
    built_with: BuildSettings | None = None
    patches: tuple[Patch, ...] = ()
    """Each as it fits this very TVM."""
    edits: Edits | None = None

    @property
    def is_stock(self) -> bool:
        """Whether its version or its commit says all."""
        return not (self.modified or self.patches)

    @property
    def label(self) -> str:
        name = "none" if self.kind == "none" else self.version or self.spec
        if self.kind in ("commit", "checkout") and self.commit:
            name = self.commit[:10]
        if self.modified:
            name += f"+changes@{self.edits.mark[:6]}" if self.edits else "+changes"
        return with_labels(name, self.patches)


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

"""A TVM that is ready to run, and what is known about it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from tvmrepro.process.launcher import inherited_variables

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
class BuildSettings:
    """The settings under which a commit's build can be found again."""

    repo: str | None
    build_cmd: str | None
    build_key: str
    python: str | None
    submodules: tuple[str, ...] | None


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
    """Whether a checkout differs from its commit."""
    built_with: BuildSettings | None = None

    @property
    def label(self) -> str:
        if self.kind in ("commit", "checkout") and self.commit:
            return self.commit[:10] + ("+changes" if self.modified else "")
        return "none" if self.kind == "none" else self.version or self.spec


@dataclass(frozen=True)
class Install:
    python: str
    identity: Identity
    variables: dict[str, str] = field(default_factory=dict)
    holds: tuple[object, ...] = field(default=(), compare=False, repr=False)
    """Locks that keep its cache entries from being pruned."""

    def environment(self) -> dict[str, str]:
        """The variables to run it with. Only the user's own environment keeps its redirections."""
        # Under PYTHONOPTIMIZE no `assert` runs, and every wrong result would pass.
        dropped = {"PYTHONOPTIMIZE", "PYTHONINSPECT"}
        if self.identity.kind != "environment":
            dropped.update(_REDIRECTING)
        inherited = {
            name: value for name, value in inherited_variables().items() if name not in dropped
        }
        return inherited | self.variables

    def with_facts(self, facts: Facts, **identity: object) -> Install:
        changed = replace(self.identity, facts=facts, **identity)  # type: ignore[arg-type]
        return replace(self, identity=changed)

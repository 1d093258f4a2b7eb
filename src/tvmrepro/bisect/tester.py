"""The seam between a search and whatever builds and runs for it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from tvmrepro.errors import InstallError
from tvmrepro.install.revision import Revision
from tvmrepro.verdict.model import Failure, Verdict


class OutOfBuilds(Exception):
    """The next step needs a build, and the budget is spent."""


class RigBroke(InstallError):
    """Trouble that is no revision's own. The search stops, and can be resumed."""


def stopped_at(revision: Revision, cause: str, cure: str, run_id: str | None) -> RigBroke:
    log = f" (`tvmrepro history {run_id} --log` shows the log)" if run_id else ""
    return RigBroke(
        f"The search stopped at {revision.label}: {cause}",
        f"{cure}; then the same command goes on{log}",
    )


@dataclass(frozen=True)
class Observation:
    """The verdict of the subject's runs at one revision, on one occasion."""

    verdict: Verdict
    reason: str = ""
    failure: Failure | None = None
    runs: int = 1
    reproduced_runs: int = 0
    seconds: float = 0.0
    run_id: str | None = None
    started: bool = True
    """False when the set-up failed before the script could start."""
    machine: str = ""
    """The cluster's worker that made it. Empty for this machine."""


@dataclass(frozen=True)
class Untestable:
    """The revision does not build, or what it builds cannot start."""

    reason: str


@dataclass(frozen=True)
class Cost:
    """What stands between a revision and a run of it."""

    build: Literal["ready", "needed", "broken"]
    seconds: float = 0.0
    """How long its build took, if it has had one."""


class Tester(Protocol):
    """Tests one subject on one device. Any method may raise `RigBroke`."""

    @property
    def built(self) -> Sequence[Revision]:
        """The revision that each build so far was spent on."""

    def can_build(self) -> bool: ...

    def require_builds(self) -> None:
        """Raise the `UsageError` that says why commits cannot be tested, if they cannot."""

    def costs(self, revisions: Sequence[Revision], builds: Sequence[Hashable]) -> list[Cost]:
        """For each revision, given the name of the build that it needs. It builds nothing."""

    def is_ready(self, revision: Revision) -> bool:
        """Whether `test` would need no build."""

    def remembered(self) -> Sequence[Revision]:
        """The revisions for which `recall` may have something."""

    def recall(self, revision: Revision) -> Sequence[Observation]:
        """Earlier observations that still hold, oldest first. It builds nothing."""

    def forget(self, observations: Sequence[Observation]) -> None:
        """These came from a broken rig, and must never be recalled."""

    def test(self, revision: Revision, reference: Failure | None) -> Observation | Untestable:
        """One fresh run, which looks for `reference` if given. Raises `OutOfBuilds`."""

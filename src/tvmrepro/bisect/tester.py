"""The seam between a search and whatever builds and runs for it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from tvmrepro.errors import HasReason, InstallError
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.verdict.model import Failure, Verdict

Reached = dict[str, dict[str, float]]
"""For each file that was imported, and each text of a line: the share of its copies that lie in
a function that ran. Line numbers would not hold at other commits."""


class OutOfBuilds(Exception):
    """The next step needs a build, and the budget is spent."""


class SetupBroken(InstallError):
    """Trouble that is no revision's own. The search stops, and can be resumed."""


def stopped_at(revision: Revision, cause: str, cure: str, run_id: str | None) -> SetupBroken:
    log = f" (`tvmrepro history {run_id} --log` shows the log)" if run_id else ""
    return SetupBroken(
        f"The search stopped at {revision.label}: {cause}",
        f"{cure}; then the same command goes on{log}",
    )


@dataclass(frozen=True)
class Observation(HasReason):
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
    hint: str = ""
    rule: str = ""
    kernels_not_run: bool = False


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


class Farm(Protocol):
    """Machines that build ahead of a search, at once. A build is run where it was made."""

    @property
    def building(self) -> Set[Hashable]: ...

    def free_slots(self) -> int:
        """How many builds can begin now."""

    def start(self, revisions: Sequence[Revision]) -> None: ...

    def start_on(self, machine: str, revision: Revision) -> None: ...

    def stop(self, keep: Set[Hashable] = ...) -> None:
        """Every build that is under way, but these."""

    def collect(self) -> Sequence[Revision]:
        """Those whose builds have ended, in any way, since it was last asked."""

    def wait(self) -> Sequence[Revision]:
        """The same, when there is one, or a new machine."""

    def machines_with(self, revision: Revision) -> Sequence[str]: ...

    def pin(self, revisions: Sequence[Revision]) -> None:
        """From now on, these are all tested on one machine."""

    def only_on(self, machine: str, revision: Revision) -> AbstractContextManager[None]: ...


class Tester(Protocol):
    """Tests one subject on one device. Any method may raise `SetupBroken`."""

    @property
    def farm(self) -> Farm | None:
        """None if it makes one build at a time, when a test needs it."""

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
        """These came from a broken set-up, and must never be recalled."""

    def test(self, revision: Revision, reference: Failure | None) -> Observation | Untestable:
        """One fresh run, which looks for `reference` if given. Raises `OutOfBuilds`."""

    def reached(self, release: Revision) -> Reached:
        """The wheel's Python that a run reaches."""

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        """Those that go on the wheel, one after the other."""

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None:
        """What gives the wheel the folders that this changes, as its parent had them."""

"""The small parts that show a model's blockers, on the diagnosed TVM and on other releases."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tvmrepro.errors import DiskFull, TvmreproError
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.guest.models.request import File, Saved
from tvmrepro.process.scratch import read_left
from tvmrepro.progress import Notice
from tvmrepro.recipe.model_script import MOST_BYTES
from tvmrepro.settings import Context
from tvmrepro.subgraphs.trials import Trial


@dataclass(frozen=True)
class Server:
    """Forks of one TVM."""

    baseline: Baseline
    parts: Sequence[File | Saved]
    """One for each trial, where these forks can read it."""


@dataclass
class Parts:
    baseline: Baseline
    trials: Sequence[Trial]
    """How each part failed, one for each blocker. More may be added until `on` is first used."""
    context: Context
    options: RunOptions
    stack: ExitStack
    warnings: list[str] = field(default_factory=list)
    _servers: dict[str, Server | None] = field(default_factory=dict)

    def on(self, release: str = "") -> Server | None:
        """By default on the diagnosed TVM. None, with a warning, if it cannot be installed."""
        if release in ("", self.baseline.case.install.identity.release):
            return Server(self.baseline, [each.model for each in self.trials])
        if release not in self._servers:
            try:
                self._servers[release] = self._start(release)
            except DiskFull:
                raise
            except TvmreproError as error:
                self._servers[release] = None
                self.warnings.append(f"TVM {release} was not tried. {error.message}")
        return self._servers[release]

    def _start(self, release: str) -> Server:
        def notify(text: str) -> None:
            if type(text) is not Notice:  # Those were given for the diagnosed TVM.
                self.context.notify(text)

        own, options = self.baseline.case, replace(self.options, patches=())
        context = self.context.with_notify(notify)
        case = find_case(own.subject, release, own.device.name, context, options)
        forks = self.stack.enter_context(fork_server(case))

        def copied(part: File | Saved) -> File | Saved:
            if isinstance(part, File):
                return part
            copy = forks.new_path()
            with suppress(OSError):  # Its trials will then say that it is not there.
                copy.write_bytes(read_left(Path(part.path), MOST_BYTES))
            return Saved(str(copy))

        parts = [copied(each.model) for each in self.trials]
        return Server(replace(self.baseline, case=case, forks=forks), parts)

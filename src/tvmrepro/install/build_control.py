"""Telling a commit that does not build from a build command that has stopped working.

A control is the commit that the command last built, really built again. What is known is stored,
since a cluster's worker makes each build in a task of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tvmrepro.errors import BuildFailed, InstallError
from tvmrepro.install.build_cache import Build, BuildPlan
from tvmrepro.store import cache, files

_MOST_ALIKE = 4
"""Failures in a row that need no control, because a commit is known to fail in those words."""
_MOST_WITH_NO_SUCCESS = 3
_VARYING = re.compile(r"\b[0-9a-f]{7,}\b|\d+")
_GO_ON = "then the same command goes on, and tries those commits again"


@dataclass
class _Record:
    built: dict[str, str] = field(default_factory=dict)
    """The latest commit, for each era. Another era's would take a cold build."""
    blamed: dict[str, str] = field(default_factory=dict)
    """The builds that failed through their commit's own fault, each with its error."""
    since: list[str] = field(default_factory=list)
    """The builds that have failed since the command last worked."""


class BuildControl:
    def __init__(self, name: str, build_again: Callable[[str], BuildFailed | bool]) -> None:
        """`build_again` gives False for a commit that it cannot try."""
        self._path = cache.folder("answers", "controls") / f"{name}.json"
        self._build_again = build_again

    def _read(self) -> _Record:
        return files.read_cached(self._path, _Record) or _Record()

    def blames(self, folder: Path) -> bool:
        """Whether this build's failure was shown to be its commit's own."""
        return folder.name in self._read().blamed

    def worked(self, plan: BuildPlan, *, just_now: bool) -> None:
        record = self._read()
        if just_now or plan.era.name not in record.built:
            record.built[plan.era.name] = plan.commit
            files.write_json(self._path, _Record(record.built, record.blamed))

    def failed(self, plan: BuildPlan, error: BuildFailed, log: Path) -> None:
        """Raises if the command is at fault, and forgets the failures that it may be behind."""
        record, words = self._read(), _VARYING.sub("", error.message)
        record.since = list(dict.fromkeys([*record.since, plan.folder.name]))
        known = words in record.blamed.values() and len(record.since) <= _MOST_ALIKE
        control = record.built.get(plan.era.name)
        try:
            if known:
                record.blamed[plan.folder.name] = words
            elif control and (result := self._build_again(control)):
                if isinstance(result, BuildFailed):
                    raise _stopped_working(control, plan, result, log)
                record.blamed[plan.folder.name], record.since = words, []
            elif not record.built and len(record.since) >= _MOST_WITH_NO_SUCCESS:
                raise _never_worked(len(record.since), error, log)
        except BaseException:
            for name in record.since:
                record.blamed.pop(name, None)
                for place, _ in cache.finished(cache.folder("builds", name), Build):
                    cache.invalidate(place)
            record.since = []
            raise
        finally:
            files.write_json(self._path, record)


def _stopped_working(control: str, plan: BuildPlan, error: BuildFailed, log: Path) -> InstallError:
    return InstallError(
        f"The build command has stopped working: after it failed on {plan.label}, it failed on "
        f"{control[:10]} too, which it built before. {error.message}",
        f"mend the command, its script or the machine (the log is {log}); {_GO_ON}",
    )


def _never_worked(failures: int, error: BuildFailed, log: Path) -> InstallError:
    return InstallError(
        f"The build command has failed on {failures} commits, and built none. {error.message}",
        f"mend it (the log is {log}), or give an end that it builds; {_GO_ON}",
    )

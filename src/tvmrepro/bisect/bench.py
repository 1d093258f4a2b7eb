"""What can be learnt about patches from a wheel's files, and from the code that a run reaches."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from tvmrepro.execute.case import Case
from tvmrepro.execute.execution import execute
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import PACKAGE
from tvmrepro.install.model import Install
from tvmrepro.install.patched import package_of
from tvmrepro.install.patching import DoesNotFit, fitting, parent_folders
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.progress import Notify

_SPAN = re.compile(r"(?m)^(\d{1,5}) (\d{1,5}) ((?:[\w-]+/)*[\w-]+\.py)\n")

Reached = dict[str, dict[str, float]]
"""For each file that was imported, and each text of a line: the share of its copies that lie in
a function that ran. Line numbers would not hold at other commits."""


class Bench(Protocol):
    def reached(self, release: Revision) -> Reached: ...

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        """Those that go on, one after the other."""

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None: ...


@dataclass
class LocalBench:
    case_on: Callable[[Revision], Case]
    repository: Callable[[], Repository]
    notify: Notify
    _cases: dict[Revision, Case] = field(default_factory=dict)

    def _stock(self, release: Revision) -> Install:
        if release not in self._cases:
            self._cases[release] = self.case_on(release)
        return self._cases[release].install

    def reached(self, release: Revision) -> Reached:
        self.notify(f"Noting the code that it runs on {release.label}")
        package = package_of(self._stock(release))
        spans: dict[str, set[int]] = defaultdict(set)
        with scratch_folder() as outer, scratch_folder(outer) as scratch:
            (log := scratch / "executed").touch()
            hook = {"hook": "executed", "executed": str(log), "package": str(package)}
            execute(self._cases[release].sharing(scratch), hook, within=outer)
            # The script could have written anything there.
            for first, last, path in set(_SPAN.findall(read_left(log).decode(errors="replace"))):
                spans[path].update(range(int(first), int(last) + 1))
        reached = {}
        for path, numbers in spans.items():
            if not (package / path).is_file():
                continue
            text = (package / path).read_text(errors="replace") if numbers else ""
            lines = [line.strip() for line in text.split("\n")]
            every, ran = Counter(lines), Counter(lines[n - 1] for n in numbers if n <= len(lines))
            reached[PACKAGE + path] = {line: count / every[line] for line, count in ran.items()}
        return reached

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        fit = []
        with fitting(package_of(self._stock(release)), release.label, self.repository()) as wheel:
            for patch in patches:
                with suppress(DoesNotFit):
                    wheel.add(patch)
                    fit.append(patch)
        return tuple(fit)

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None:
        return parent_folders(package_of(self._stock(release)), patch, self.repository())

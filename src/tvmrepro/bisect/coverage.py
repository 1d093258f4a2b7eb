"""Which of a wheel's Python a run reaches."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from tvmrepro.bisect.tester import Reached
from tvmrepro.execute.case import Case
from tvmrepro.execute.execution import execute
from tvmrepro.install.build_inputs import PACKAGE
from tvmrepro.install.patched import package_of
from tvmrepro.process.scratch import read_left, scratch_folder

_SPAN = re.compile(r"(?m)^(\d{1,5}) (\d{1,5}) ((?:[\w-]+/)*[\w-]+\.py)\n")


def reached_by(case: Case) -> Reached:
    package = package_of(case.install)
    spans: dict[str, set[int]] = defaultdict(set)
    with scratch_folder() as outer, scratch_folder(outer) as scratch:
        (log := scratch / "executed").touch()
        hook = {"hook": "executed", "executed": str(log), "package": str(package)}
        execute(case.sharing(scratch), hook, within=outer)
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

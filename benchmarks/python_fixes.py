"""`bisect` and `verify`, with no compiler, on the real fixes between two releases.

    python benchmarks/upstream_tests.py TVM_CLONE && python benchmarks/python_fixes.py TVM_CLONE

The first finds each commit that adds a test which fails on the older wheel and passes on the newer.
For those that change only Python, `bisect` is given one such test and must name the commit, and
`verify` is given the commit alone and must answer `fixes`. Results are kept, so it can be resumed.

    python benchmarks/python_fixes.py TVM_CLONE --main

takes the commits on main since 0.26 that change any Python, and add a test which is `reproduced` on
0.26 and passes on 0.27. `bisect` goes from 0.26 to main, so it has only the wheel that fails.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs
from upstream_tests import ELSEWHERE, PACKAGES, RELEASES, AddedTests, added_tests, run

from tvmrepro import api
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import PACKAGE
from tvmrepro.install.patch_sources import change_at

FAILING = ("reproduced", "other-failure", "not-applicable")
ON_MAIN = "68ba2b31c2..5d4dc87213"
AROUND_MAIN = ("0.26.0", "0.27.0.post1")


class Fix(NamedTuple):
    commit: str
    added: AddedTests
    test: str
    before: str
    ends: tuple[str, str] = RELEASES


def fixes(folder: Path) -> Iterator[Fix]:
    """One for each commit: its first such test, and of those one that is `reproduced`."""
    verdicts = json.loads((folder / "verdicts.json").read_text())
    found: dict[str, list[Fix]] = {}
    for added in (AddedTests(*each) for each in json.loads((folder / "added.json").read_text())):
        old, new = (verdicts[f"{release} {added.commit} {added.path}"] for release in RELEASES)
        for test, (verdict, _) in new.items():
            before = old.get(test, old.get(test.partition("[")[0], ["absent"]))[0]
            if verdict == "passed" and before in FAILING:
                found.setdefault(added.commit, []).append(Fix(added.commit, added, test, before))
    for each in found.values():
        yield min(each, key=lambda fix: FAILING.index(fix.before))


def fixes_on_main(clone: Path, folder: Path) -> Iterator[Fix]:
    # dlight's tests have `gpu` in their names, and need none.
    elsewhere = re.compile(ELSEWHERE.pattern.replace("gpu|", ""))
    repository, done = Repository(str(clone)), set[str]()
    for added in added_tests(clone, ON_MAIN, elsewhere):
        if (
            added.commit in done
            or not change_at(repository, repository.resolve(added.commit), PACKAGE).files
        ):
            continue
        store = folder / f"main {added.commit} {Path(added.path).stem}.json"
        if not store.exists():
            store.write_text(json.dumps([run(added, added.names, x, folder) for x in AROUND_MAIN]))
        old, new = json.loads(store.read_text())
        for test, (verdict, _) in old.items():
            if (verdict, new.get(test, [""])[0]) == ("reproduced", "passed"):
                done.add(added.commit)
                yield Fix(added.commit, added, test, verdict, (AROUND_MAIN[0], "git:main"))
                break


def bisect(fix: Fix, settings: api.Settings) -> tuple[str, str]:
    packages = tuple(name for name in PACKAGES if re.search(rf"\b{name}\b", fix.added.text))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        file = Path(Path(fix.added.path).name)
        file.write_text(fix.added.text)
        found = api.bisect(
            f"{file}::{fix.test}",
            old=fix.ends[0],
            new=fix.ends[1],
            reset=True,
            extras=api.Extras(packages=packages),
            settings=settings,
        )
        os.chdir("/")
    if found.likely is None:
        return "missed", f"{len(found.trials)} trials. {found.reason}"
    right = found.likely.commit.id.startswith(fix.commit)
    said = f"{len(found.trials)} trials. {found.likely.commit.id[:10]}: {found.likely.shown}"
    return "right" if right else "WRONG", said


def verify(fix: Fix, settings: api.Settings) -> tuple[str, str]:
    found = api.verify(patch=fix.commit, settings=settings)
    score = {"fixes": "right", "undecided": "missed"}.get(found.outcome, "WRONG")
    return score, f"{found.outcome}, {found.way}: {found.reason}"


def cpu_seconds() -> float:
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usage)


def only_python(every: list[Fix], repository: Repository) -> list[Fix]:
    patches = (change_at(repository, repository.resolve(f.commit)).patch("applied") for f in every)
    chosen = [
        fix for fix, patch in zip(every, patches, strict=True) if patch.diff and not patch.compiled
    ]
    print(f"{len(every)} commits add such a test, and {len(chosen)} of them change only Python.")
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clone", type=Path)
    parser.add_argument(
        "--folder", type=Path, default=platformdirs.user_cache_path("tvmrepro-upstream-tests")
    )
    parser.add_argument("--again", action="append", default=[], help="rerun right, missed or WRONG")
    parser.add_argument("--only", default="", help="run only where 'COMMAND COMMIT' matches")
    parser.add_argument("--main", action="store_true", help="the fixes since the 0.26 release")
    given = parser.parse_args()
    folder, clone = given.folder.resolve(), str(given.clone.resolve())
    settings = api.Settings(repo=clone)
    if given.main:
        folder.mkdir(parents=True, exist_ok=True)
        chosen = list(fixes_on_main(given.clone, folder))
    else:
        chosen = only_python(list(fixes(folder)), Repository(clone))
    for command in (bisect,) if given.main else (verify, bisect):
        results = []
        for fix in chosen:
            key = f"{command.__name__} {fix.commit}"
            store = folder / f"{key}.json"
            result = json.loads(store.read_text()) if store.exists() else None
            if (result is None or result[0] in given.again) and re.search(given.only, key):
                started = cpu_seconds()
                result = [*command(fix, settings), cpu_seconds() - started]
                store.write_text(json.dumps(result))
            if result:
                results.append(result)
                print(
                    f"{key} {fix.before} {result[0]} ({result[2]:.0f} s): {result[1]}", flush=True
                )
        if seconds := sorted(each[2] for each in results):
            tally = dict(Counter(each[0] for each in results))
            middle = seconds[len(seconds) // 2]
            print(
                f"{command.__name__}: {tally}; CPU: median {middle:.0f} s, most {seconds[-1]:.0f} s"
            )


if __name__ == "__main__":
    main()

"""Run the tests that TVM's commits between two releases add, on both releases' wheels.

    python benchmarks/upstream_tests.py TVM_CLONE [--folder F] [--again VERDICT] [--list VERDICT]

Each file is taken as of the commit that added the test, so it is spelled for neither wheel. Tests
for GPUs, torch or TFLite are left out. Every `reproduced` is listed with its message: on the older
release it should be the bug that the commit fixed, and on the newer one it is suspect.

Verdicts are kept in the folder, so a run that was stopped goes on where it was.
"""

from __future__ import annotations

import argparse
import ast
import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tvmrepro import api

RANGE = "b172d5ea32..68ba2b31c2"
RELEASES = ("0.25.0", "0.26.0")
ELSEWHERE = re.compile(
    r"cuda|gpu|adreno|hexagon|nnapi|tensorrt|cutlass|cublas|vulkan|metal|opencl|rocm|nccl|coreml"
    r"|iket|/trn/|torch|tflite|tensorflow"
)
MAIN_GUARD = re.compile(r"(?m)^if __name__ == .*\n(?:[ \t].*\n?|\n)*")
# A few tests compile for minutes. They are listed as timeouts, and not waited for.
SECONDS = 90
PACKAGES = ("onnx", "onnxruntime", "scipy", "hypothesis")


class AddedTests(NamedTuple):
    commit: str
    path: str
    text: str
    names: list[str]


def git(clone: Path, *arguments: str, check: bool = True) -> str:
    command = ["git", "-C", str(clone), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=check).stdout


def tests_in(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each test's node id, and the words that say what it needs."""
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            yield from tests_in(node.body, f"{prefix}{node.name}::")
        elif isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            imports = [n for n in ast.walk(node) if isinstance(n, ast.Import | ast.ImportFrom)]
            marks = [m for m in map(ast.unparse, node.decorator_list) if "llvm" not in m]
            yield prefix + node.name, " ".join([node.name, *marks, *map(ast.unparse, imports)])


def added_tests(
    clone: Path, commits: str = RANGE, elsewhere: re.Pattern[str] = ELSEWHERE
) -> Iterator[AddedTests]:
    options = ["--first-parent", "--reverse", "--no-renames", r"-G^\s*def test", "--name-only"]
    log = git(clone, "log", *options, "--format=%x00%H", commits, "--", "tests/python")
    for commit, *paths in map(str.split, log.split("\0")[1:]):
        for path in paths:
            if elsewhere.search(path) or not Path(path).match("test_*.py"):
                continue
            text, before = (
                git(clone, "show", f"{at}:{path}", check=False) for at in (commit, f"{commit}^")
            )
            if re.search(r"(?m)^(import|from) (torch|tflite|tensorflow)\b", text):
                continue
            known = set(re.findall(r"def (test\w*)", before))
            names = [
                name
                for name, needs in tests_in(ast.parse(text).body)
                if name.rpartition("::")[2] not in known and not elsewhere.search(needs)
            ]
            if names:
                yield AddedTests(commit[:10], path, text, names)


def run(added: AddedTests, names: list[str], release: str, folder: Path) -> dict[str, list[str]]:
    """The verdict and reason of each case of these tests. They share one process, for speed."""
    file = folder / added.commit / Path(added.path).name
    file.parent.mkdir(exist_ok=True)
    # As under a node id, pytest is to import the file, and Python is not to run it first.
    file.write_text(MAIN_GUARD.sub("", added.text))
    chosen = " or ".join(name.rpartition("::")[2] for name in names)
    packages = tuple(name for name in PACKAGES if re.search(rf"\b{name}\b", added.text))
    extras = api.Extras(("-k", chosen, "--runxfail"), packages=packages)
    [result] = api.run_matrix(file, tvms=[release], timeout=SECONDS, extras=extras).document()[
        "results"
    ]
    cases = {test["id"].partition("::")[2]: test for test in result.get("tests", ())}
    found = {
        case: [test["verdict"], test["reason"]]
        for case, test in cases.items()
        if function_of(case) in names
    }
    unseen = set(names) - set(map(function_of, found))
    whole = "error" if found else result["verdict"]
    return found | {name: [whole, result["reason"]] for name in unseen}


def function_of(case: str) -> str:
    return case.partition("[")[0]


def summarise(verdicts: dict[str, dict[str, list[str]]], listed: list[str]) -> None:
    for release in RELEASES:
        tally = Counter[str]()
        for key, cases in verdicts.items():
            reasons = defaultdict(list)
            for case, (verdict, reason) in cases.items() if key.startswith(release) else ():
                tally[verdict] += 1
                if verdict in listed:
                    reasons[verdict, " ".join(reason.split())[:300]].append(case)
            for (verdict, reason), alike in reasons.items():
                more = f" and {len(alike) - 1} more" if alike[1:] else ""
                print(f"{key}::{alike[0]}{more}\n    {verdict}: {reason}")
        print(
            f"TVM {release}: " + ", ".join(f"{n} {verdict}" for verdict, n in tally.most_common())
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clone", type=Path)
    parser.add_argument(
        "--folder", type=Path, default=platformdirs.user_cache_path("tvmrepro-upstream-tests")
    )
    parser.add_argument(
        "--again", action="append", default=[], help="rerun tests with this verdict"
    )
    parser.add_argument("--only", default="", help="run only where 'RELEASE COMMIT FILE' matches")
    parser.add_argument("--list", action="append", help="list this verdict, and not `reproduced`")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    store = given.folder / "verdicts.json"
    verdicts = json.loads(store.read_text()) if store.exists() else {}
    index = given.folder / "added.json"
    if not index.exists():
        index.write_text(json.dumps(list(added_tests(given.clone))))
    every = [AddedTests(*fields) for fields in json.loads(index.read_text())]
    for release in reversed(RELEASES):
        for added in every:
            key = f"{release} {added.commit} {added.path}"
            cases = verdicts.get(key, {})
            again = {function_of(case) for case, found in cases.items() if found[0] in given.again}
            names = sorted(again) if cases else added.names
            if names and re.search(given.only, key):
                kept = {
                    case: found for case, found in cases.items() if function_of(case) not in names
                }
                verdicts[key] = kept | run(added, names, release, given.folder)
                store.with_suffix(".new").write_text(json.dumps(verdicts, indent=1))
                store.with_suffix(".new").replace(store)
    summarise(verdicts, given.list or ["reproduced"])


if __name__ == "__main__":
    main()

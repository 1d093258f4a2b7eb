"""`tvmrepro triage` against its steps as separate commands, and on ten times the reports.

Usage: triage_speed.py [speed] [scale] [--repo TVM_CLONE]
       triage_speed.py against --source OTHER_CHECKOUT/src

Both sides are confined, start with no records, and have the wheels installed. No report is a
duplicate, which would favour triage. It goes first, so a cache that it fills helps the other side.
`against` times the one call of triage, in turns with another version of tvmrepro.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tvmrepro.install.releases import list_releases
from tvmrepro.install.spec import find_install
from tvmrepro.records.next_runs import landmarks
from tvmrepro.settings import Context, Settings
from tvmrepro.store import home

CASES = Path(__file__).parents[1] / "tests" / "cases"
# Two crashes, an error, a wrong result that has been fixed, and a script that passes.
BUGS = (
    "if_reshape_chain_segv",
    "floor_divide_sigfpe",
    "lambda_lift_closure_call",
    "match_cast_alias_wrong",
    "alloc_in_dataflow_ice",
)
OPERATORS = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "power",
    "mod",
    "floor_mod",
    "minimum",
    "maximum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "left_shift",
]
SCRIPT = """import tvm
from tvm import relax

x = relax.Var("x", relax.TensorType((4,), "int32"))
y = relax.Var("y", relax.TensorType(({size},), "int32"))
relax.BlockBuilder().normalize(relax.op.{operator}(x, y))
"""
TIMES = 10


class Inbox:
    """A folder to work in, with records of its own and the user's cache."""

    def __init__(self, folder: Path, scripts: dict[str, str], source: Path | None = None) -> None:
        self.folder = folder
        self.variables = {"PYTHONPATH": str(source.resolve())} if source else {}
        for name in ("inbox", "home"):
            (folder / name).mkdir(parents=True)
        (folder / "home" / "cache").symlink_to(home.cache())
        for name, text in scripts.items():
            report = f"# {name}\n\n### Steps to reproduce\n\n```python\n{text}```\n"
            (folder / "inbox" / f"{name}.md").write_text(report)

    def timed(self, *arguments: str) -> tuple[float, dict]:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "tvmrepro", *arguments, "--json"],
            cwd=self.folder,
            env=os.environ | self.variables | {"TVMREPRO_HOME": str(self.folder / "home")},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{' '.join(arguments)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started, json.loads(done.stdout)

    def triage(self, *flags: str) -> tuple[float, list[dict]]:
        seconds, found = self.timed("triage", "inbox", "-o", "out", *flags)
        return seconds, found["cases"]

    def by_hand(self, case: dict, releases: tuple[str, ...], repo: list[str]) -> dict[str, float]:
        """The seconds of each command. Like triage, it bisects only where releases differ."""
        script, spent = Path(case["source"]).stem + ".py", {}

        def step(name: str, *arguments: str) -> dict:
            spent[name], document = self.timed(name, *arguments)
            return document

        step("import", case["source"], "-o", script)
        results = step("run", script, "--sandbox", *(f"--tvm={v}" for v in releases))["results"]
        failed = [each for each in results if each["verdict"] == "reproduced"]
        if failed:
            tvm = ("--sandbox", "--tvm", failed[-1]["tvm"]["version"])
            step("diagnose", script, *tvm)
            if case["status"] in ("fixed", "regressed"):
                step("bisect", script, "--sandbox", *(repo or ["--releases-only"]))
            step("reduce", script, *tvm, "-o", f"small_{script}")
        step("report", (failed or results)[-1]["id"], "--reply")
        return spent


def speed(scratch: Path, releases: tuple[str, ...], repo: list[str]) -> None:
    scripts = {name: (CASES / f"{name}.py").read_text() for name in BUGS}
    ours, theirs = (Inbox(scratch / name, scripts) for name in ("triage", "by-hand"))
    seconds, cases = ours.triage(*repo)
    assert all(case["reduce"] or case["status"] == "not-seen" for case in cases), (
        "triage left a step out"
    )
    again = ours.triage(*repo)[0]
    steps = [theirs.by_hand(case, releases, repo) for case in cases]
    names = dict.fromkeys(name for each in steps for name in each)
    totals = {name: sum(each.get(name, 0) for each in steps) for name in names}
    total = sum(totals.values())
    print(
        f"{len(cases)} reports: triage {seconds:.0f} s, separate commands {total:.0f} s "
        f"({', '.join(f'{name} {each:.0f}' for name, each in totals.items())}), "
        f"ratio {seconds / total:.2f}; a second call {again:.1f} s",
        flush=True,
    )


def against(scratch: Path, source: Path) -> None:
    """The better of two calls each, since the first may fill a cache."""
    scripts = {name: (CASES / f"{name}.py").read_text() for name in BUGS}
    times = [
        Inbox(scratch / f"call-{number}", scripts, each).triage()[0]
        for number, each in enumerate((source, None, source, None))
    ]
    theirs, ours = min(times[::2]), min(times[1::2])
    print(f"{len(BUGS)} reports: {ours:.0f} s, {source} {theirs:.0f} s, ratio {ours / theirs:.2f}")


def scale(scratch: Path) -> None:
    """Half of the reports pass. The other half fail, each in an operator of its own."""
    times = []
    for count in (len(OPERATORS) // TIMES, len(OPERATORS)):
        scripts = {
            f"{operator}-{size}": SCRIPT.format(operator=operator, size=size)
            for operator in OPERATORS[:count]
            for size in (4, 5)
        }
        seconds, cases = Inbox(scratch / str(count), scripts).triage()
        reduced = sum(bool(case["reduce"]) for case in cases)
        print(f"{len(cases)} reports, {reduced} reduced: {seconds:.0f} s", flush=True)
        times.append(seconds)
    print(f"{TIMES} times the reports: ratio {times[1] / times[0]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--repo", type=Path)
    parser.add_argument("--source", type=Path)
    given = parser.parse_args()
    if not set(given.parts) <= ({"against"} if given.source else {"speed", "scale"}):
        sys.exit(__doc__)
    print(f"The times are wall times, so keep the machine idle. Load: {os.getloadavg()[0]:.1f}")
    final = [release.version for release in list_releases(Settings()) if release.final]
    installs = [find_install(version, Context(Settings())) for version in final]
    with tempfile.TemporaryDirectory() as folder:
        parts = given.parts or (["against"] if given.source else ["speed", "scale"])
        if "against" in parts:
            against(Path(folder), given.source)
        if "speed" in parts:
            flags = ["--repo", str(given.repo.resolve())] if given.repo else []
            speed(Path(folder), landmarks(final), flags)
        if "scale" in parts:
            scale(Path(folder))

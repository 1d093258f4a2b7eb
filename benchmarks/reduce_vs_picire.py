"""`tvmrepro reduce` beside picire on one script, with one failure test and the same cores.

    pip install -e '.[benchmark]'
    python benchmarks/reduce_vs_picire.py [--tvm SPEC] [--jobs N]

The failure is SIGSEGV with `--frame` as TVM's innermost frame. tvmrepro derives that from the
script; picire gets it as a shell test, by which both results are then checked.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tvmrepro.install.spec import find_install
from tvmrepro.parallel import core_count
from tvmrepro.settings import Context, load_settings

SCRIPT = Path(__file__).parents[1] / "tests" / "cases" / "bloated_if_branch.py"
TEST = """#!/bin/sh
echo >> {tally}
ulimit -c 0
log=$({python} "$1" 2>&1)
[ $? -eq 139 ] && printf '%s\\n' "$log" | grep -m 1 ', in tvm::' | grep -qF {frame}
"""


def timed(command: list[object], variables: dict[str, str]) -> tuple[float, str]:
    started = time.monotonic()
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return time.monotonic() - started, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tvm", default="0.27.0.post1")
    parser.add_argument("--script", type=Path, default=SCRIPT)
    parser.add_argument("--frame", default="StorageObj::AllocTensor")
    parser.add_argument("--jobs", type=int, default=core_count())
    given = parser.parse_args()
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    picire = shutil.which("picire", path=places)
    if picire is None:
        sys.exit("picire is not installed: pip install -e '.[benchmark]'")
    install = find_install(given.tvm, Context(load_settings()))
    variables = install.environment()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        test, tally, ours = folder / "test.sh", folder / "tally", folder / "ours.py"
        words = {"tally": str(tally), "python": install.python, "frame": given.frame}
        test.write_text(TEST.format(**{key: shlex.quote(word) for key, word in words.items()}))
        test.chmod(0o755)

        def fails(script: Path) -> bool:
            return (
                subprocess.run([test, script], env=variables, capture_output=True).returncode == 0
            )

        # This also compiles TVM's bytecode, so that neither tool pays for it.
        if not fails(given.script):
            sys.exit(f"{given.script} does not die in {given.frame} on TVM {given.tvm}")
        tally.unlink()
        command = [sys.executable, "-m", "tvmrepro", "reduce", given.script, "-o", ours]
        command += ["--tvm", given.tvm, "--jobs", given.jobs, "--json"]
        our_seconds, answer = timed(command, dict(os.environ))
        command = [picire, "--input", given.script, "--test", test, "--out", folder / "picire"]
        command += ["--parallel", "--jobs", given.jobs, "--cache", "content", "--quiet"]
        their_seconds, _ = timed(command, variables)
        theirs = folder / "picire" / given.script.name
        rows = [
            ("tvmrepro", our_seconds, json.loads(answer)["tests"], ours),
            ("picire", their_seconds, len(tally.read_bytes()), theirs),
        ]
        lines = [len(path.read_text().splitlines()) for path in (ours, theirs)]
        holds = [fails(path) for path in (ours, theirs)]

    print(f"{given.script.name} on TVM {install.identity.label}, {given.jobs} jobs")
    print(f"{'':10}{'seconds':>9}{'tests':>7}{'lines':>7}  still fails")
    for (tool, seconds, tests, _), count, held in zip(rows, lines, holds, strict=True):
        print(f"{tool:10}{seconds:9.1f}{tests:7}{count:7}  {'yes' if held else 'NO'}")
    print(f"tvmrepro is {their_seconds / our_seconds:.1f} times as fast")
    return 0 if holds[0] and their_seconds >= 5 * our_seconds and lines[0] <= lines[1] else 1


if __name__ == "__main__":
    sys.exit(main())

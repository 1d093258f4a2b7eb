"""CPU time to reduce a crash that is buried in 500 lines and in 5,000: `[TVM]`.

First the search alone, for several kinds of padding, with a test that costs nothing. Then the whole
command on a real TVM, with its children's time, and once more with a short `--time-limit`.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tvmrepro.reduce.search import moves_for, shrink
from tvmrepro.reduce.variant import first_variant
from tvmrepro.source.script import Script

LINES, TIMES, LIMIT, ROUNDS, TIME_LIMIT = 500, 10, 12, 3, 3
CRASH = (Path(__file__).parents[1] / "tests" / "cases" / "floor_divide_sigfpe.py").read_text()
KINDS = {
    "unused variables": "unused{n} = [{n}, 2]\n",
    "a chain": "link{n} = link{before} + 1\n",
    "unused functions": "def spare{n}(a):\n    return spare{before}(a)\n",
    "calls": "seen.append({n})\n",
}


def padded(piece: str, lines: int) -> str:
    count = lines // piece.count("\n")
    padding = "".join(piece.format(n=n + 1, before=n) for n in range(count))
    return f"link0 = spare0 = 0\nseen = []\n{padding}{CRASH}"


def search_seconds(source: str) -> float:
    needed = [line for line in CRASH.splitlines() if line.strip() and "#" not in line]
    started = time.process_time()
    best = first_variant(Script(source), source.count("\n"))
    moves = moves_for(best.script)
    for better in shrink(
        best, moves, lambda batch: [all(x in v.text for x in needed) for v in batch], 2
    ):
        best = better
    assert best.text.count("\n") <= CRASH.count("\n") + 2
    return time.process_time() - started


def command(source: str, *flags: str) -> tuple[float, dict]:
    tvm = sys.argv[1] if sys.argv[1:] else "0.27.0.post1"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "long.py").write_text(source)
        words = ["reduce", "long.py", "-o", "short.py", "--tvm", tvm, "--json", *flags]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(
            [sys.executable, "-m", "tvmrepro", *words], cwd=folder, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(done.stdout)


def compare(label: str, small: float, large: float) -> float:
    print(f"{label:22}{small:6.2f} s{large:7.2f} s   ratio {large / small:.1f}", flush=True)
    return large / small


def main() -> int:
    sizes, ratios = (LINES, LINES * TIMES), []
    for kind, piece in KINDS.items():
        rounds = [[search_seconds(padded(piece, lines)) for lines in sizes] for _ in range(ROUNDS)]
        ratios.append(compare(kind, *map(min, zip(*rounds, strict=True))))
    sources = [padded(KINDS["a chain"], lines) for lines in sizes]
    (small, _), (large, whole) = map(command, sources)
    ratios.append(compare("the command", small, large))
    _, hurried = command(sources[1], "--time-limit", str(TIME_LIMIT))
    for label, result in (("no limit", whole), (f"--time-limit {TIME_LIMIT}", hurried)):
        print(
            f"{label}: {result['original_lines']} lines to {result['lines']}, "
            f"{result['tests']} candidates, {result['seconds']} s with the first and last runs"
        )
    return max(ratios) > LIMIT or not hurried["tests"]


if __name__ == "__main__":
    sys.exit(main())

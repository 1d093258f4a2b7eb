"""`tvmrepro run` beside bare Python: one warm run, and a 20-cell matrix against a shell loop."""

from __future__ import annotations

import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tvmrepro.install.spec import find_install
from tvmrepro.settings import Context, Settings

CASES = Path(__file__).parents[1] / "tests" / "cases"
TVMREPRO = str(Path(sys.executable).with_name("tvmrepro"))
RELEASES = ["0.26.0", "0.27.0.post1"]
SCRIPTS = [
    str(CASES / f"{name}.py")
    for name in (
        "if_reshape_chain_segv",
        "match_cast_alias_wrong",
        "alloc_in_dataflow_ice",
        "builtin_reshape_alias_wrong",
        "floor_divide_sigfpe",
        "kill_twice_compiled_ice",
        "lambda_lift_closure_call",
        "zero_extent_3d_error_changes",
        "zero_extent_transpose_ice",
        "zero_k_matmul_uninit",
    )
]


def seconds(command: list[str], *, must_succeed: bool = False) -> float:
    started = time.perf_counter()
    subprocess.run(command, capture_output=True, check=must_succeed)
    return time.perf_counter() - started


def compare(title: str, ours: list[str], peer: list[str], rounds: int) -> None:
    """The two take turns, so that a busy moment slows both."""
    seconds(ours, must_succeed=True)
    pairs = [(seconds(ours, must_succeed=True), seconds(peer)) for _ in range(rounds)]
    mine, theirs = map(median, zip(*pairs, strict=True))
    print(f"{title}: {mine:.2f} s against {theirs:.2f} s, ratio {mine / theirs:.2f}")


if __name__ == "__main__":
    pythons = [find_install(version, Context(Settings())).python for version in RELEASES]
    for script in SCRIPTS[:2]:
        ours = [TVMREPRO, "run", script, "--tvm", RELEASES[-1]]
        compare(f"warm run of {Path(script).name}", ours, [pythons[-1], script], rounds=15)
    loop = "; ".join(shlex.join([python, script]) for script in SCRIPTS for python in pythons)
    matrix = [TVMREPRO, "run", *SCRIPTS, *(f"--tvm={version}" for version in RELEASES), "--jobs=2"]
    compare("20-cell matrix", matrix, ["sh", "-c", f"ulimit -c 0; {loop}"], rounds=3)

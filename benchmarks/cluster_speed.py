"""One machine against four Dask workers, with a build that sleeps: `cluster_speed.py [CULPRIT...]`.

Both search the same 256 generated commits through the command line, from empty homes. The workers
are real `dask worker` processes on 127.0.0.1.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from dask_cluster import LocalCluster
from history import SCRIPT, History

COMMITS, BUILD_SECONDS, WORKERS = 256, 20, 4


def bisect(folder: Path, history: History, commits: list[str], *flags: str) -> tuple[float, dict]:
    folder.mkdir()
    (folder / "case.py").write_text(SCRIPT)
    words = [sys.executable, "-m", "tvmrepro", "bisect", "case.py", "--json", *flags]
    words += ["--old", commits[0], "--new", commits[-1], "--repo", str(history.path)]
    words += ["--build-cmd", f"sleep {BUILD_SECONDS}\n{history.command}"]
    variables, began = os.environ | {"TVMREPRO_HOME": str(folder / "home")}, time.monotonic()
    done = subprocess.run(words, cwd=folder, env=variables, stdout=subprocess.PIPE, check=True)
    return time.monotonic() - began, json.loads(done.stdout)


def compare(folder: Path, culprit: int) -> None:
    history = History(folder / "tvm")
    commits = history.line("." * culprit + "B" * (COMMITS + 1 - culprit))
    alone, serial = bisect(folder / "alone", history, commits)
    with LocalCluster(folder / "cluster") as cluster:
        cluster.add(*(f"w{i}" for i in range(WORKERS)))
        shared, spread = bisect(folder / "shared", history, commits, "--cluster", cluster.address)
    assert serial["culprit"] == spread["culprit"] == commits[culprit]
    print(
        f"culprit {culprit}: one machine {alone:.0f} s, {serial['builds']} builds; "
        f"{WORKERS} workers {shared:.0f} s, {spread['builds']} builds; ratio {shared / alone:.2f}",
        flush=True,
    )


if __name__ == "__main__":
    for each in map(int, sys.argv[1:] or ["157"]):
        with tempfile.TemporaryDirectory() as name:
            compare(Path(name), each)

"""Time `list` and `check` on the catalogue, and on ten copies of it: `[list|check]`.

`check` really runs every copy on the newest release, which takes minutes.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tvmrepro.recipe.catalogue import bundled_folder

TIMES = 10


def project(folder: Path, times: int) -> Path:
    """A folder whose settings add enough copies of the bundled recipes."""
    (folder / "copies").mkdir(parents=True)
    (folder / ".tvmrepro.toml").write_text('recipes = ["copies"]\n')
    for path in bundled_folder().glob("*.py"):
        for copy in range(1, times):
            # Each has its own text, so that no cache can answer for another.
            target = shutil.copy(path, folder / "copies" / f"{path.stem}-{copy}.py")
            with open(target, "a") as file:
                file.write(f"# Copy {copy}.\n")
    return folder


def timed(folder: Path, *arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "tvmrepro", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started, done.stdout


def time_list(folders: list[Path]) -> list[float]:
    rounds = [[timed(folder, "list")[0] for folder in folders] for _ in range(15)]
    return [median(column) for column in zip(*rounds, strict=True)]


def time_check(folders: list[Path]) -> list[float]:
    timed(folders[0], "check", "--tvm", "latest")  # Installs TVM and the recipes' packages.
    return [timed(folder, "check", "--tvm", "latest")[0] for folder in folders]


if __name__ == "__main__":
    measures = {"list": time_list, "check": time_check}
    if not set(sys.argv[1:]) <= set(measures):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [project(Path(scratch, str(times)), times) for times in (1, TIMES)]
        few, many = (len(json.loads(timed(f, "list", "--json")[1])["recipes"]) for f in folders)
        for name in sys.argv[1:] or measures:
            small, large = measures[name](folders)
            print(
                f"{name}: {few} recipes {small:.2f} s, {many} recipes {large:.2f} s, "
                f"ratio {large / small:.2f}",
                flush=True,
            )

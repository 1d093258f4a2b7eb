"""First runs on three releases at once, and how many end in an internal error.

Each has a new home, with the list of releases and uv's downloads, and no install. The threads then
start their first work together. `python cold_starts.py [N]` makes N of them, by default 50.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from tvmrepro.install.releases import list_releases
from tvmrepro.install.spec import find_install
from tvmrepro.settings import Context, Settings
from tvmrepro.store import cache

RELEASES = ["0.25.0", "0.26.0", "0.27.0.post1"]
CASE = Path(__file__).parents[1] / "tests" / "cases" / "zero_extent_transpose_ice.py"
INTERNAL = "internal error"


def cold_start() -> str:
    """How it ended."""
    downloads = cache.folder("uv", "").resolve()
    # Beside the downloads, so that uv can link its files as it does for a user.
    with tempfile.TemporaryDirectory(prefix="cold-start-", dir=downloads.parent) as home:
        own = Path(home, "cache")
        shutil.copytree(cache.folder("answers", "releases"), own / "answers" / "releases")
        (own / "uv").symlink_to(downloads)
        command = [sys.executable, "-m", "tvmrepro", "run", str(CASE), "--json", "--jobs=3"]
        done = subprocess.run(
            [*command, *(f"--tvm={version}" for version in RELEASES)],
            capture_output=True,
            text=True,
            cwd=home,
            env=os.environ | {"TVMREPRO_HOME": home},
        )
    said = done.stdout + done.stderr
    if not done.stdout or "tvmrepro has a bug" in said or "Exception in thread" in said:
        print(f"exit status {done.returncode}\n{said}", file=sys.stderr)
        return INTERNAL
    document = json.loads(done.stdout)
    return document.get("error") or ", ".join(each["verdict"] for each in document["results"])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    list_releases(Settings())
    for release in RELEASES:
        find_install(release, Context(Settings()))
    endings, seconds = Counter[str](), []
    for _ in range(count):
        started = time.perf_counter()
        endings[cold_start()] += 1
        seconds.append(time.perf_counter() - started)
    for ending, times in endings.most_common():
        print(f"{times:4}  {ending}")
    print(f"{endings[INTERNAL]} of {count} had an internal error; median {median(seconds):.1f} s")
    sys.exit(bool(endings[INTERNAL]))

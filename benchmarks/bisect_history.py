"""Replay known fixes on TVM's real history beside `git bisect`: `bisect_history.py TVM_CLONE`.

Nothing is built. Each commit's verdict follows from the known fix, and the failure that the
ranking reads comes from a real run on a release that has the bug.
"""

from __future__ import annotations

import resource
import subprocess
import sys
import time
from pathlib import Path

from simulation import simulate

from tvmrepro import api
from tvmrepro.bisect import suspects
from tvmrepro.bisect.line import line_of_commits, problem_of
from tvmrepro.git.repository import Repository
from tvmrepro.install.revision import Revision

CASES = Path(__file__).parents[1] / "tests" / "cases"
# Script, a release that shows its failure, old, new, and the fix.
FIXES = [
    ("relay-opt-level-0-segfault", None, "a713356e78", "4a135431b8", "221329f880"),
    (CASES / "zero_extent_transpose_ice.py", "0.25.0", "b172d5ea32", "68ba2b31c2", "82fa8bf8f6"),
    (CASES / "zero_k_matmul_uninit.py", "0.25.0", "b172d5ea32", "68ba2b31c2", "bddfcadcfb"),
    (CASES / "builtin_reshape_alias_wrong.py", "0.26.0", "68ba2b31c2", "5d4dc87213", "cec83d1bad"),
]


def git_bisect_builds(repository: Repository, path: list[str], fix: int) -> int:
    """Steps that git's own choice of midpoints takes."""
    low, high, builds = 0, len(path) - 1, 0
    while high - low > 1:
        command = ["git", "rev-list", "--bisect", "--first-parent", path[high], f"^{path[low]}"]
        middle = path.index(
            subprocess.check_output(command, cwd=repository.tree, text=True).strip()
        )
        low, high = (low, middle) if middle >= fix else (middle, high)
        builds += 1
    return builds


def replay(repository: Repository, script, release, old, new, fix) -> tuple[int, int]:
    recipe = api.find_recipe(str(script), api.Settings())
    failure = api.run(script, tvms=[release])[0].failure if release else None
    ends = (Revision("commit", repository.resolve(end)) for end in (old, new))
    line = line_of_commits(repository, *ends)
    path = [revision.name for revision in line.revisions]
    index = path.index(repository.resolve(fix))
    problem = problem_of(line, suspects.clues(recipe, failure), fix=True)
    gap = len(path) - index
    done, builds, _ = simulate(problem, lambda position: position >= gap)
    assert done.affected == gap
    rank = sum(weight >= problem.prior[gap] for weight in problem.prior)
    peer = git_bisect_builds(repository, path, index)
    print(
        f"{recipe.name}: {len(path) - 1} commits, rank {rank}, {builds} builds; git bisect {peer}"
    )
    return builds, peer


def time_planning(clone: str, commits: int = 5000) -> None:
    ends = ["--old", f"5d4dc87213~{commits}", "--new", "5d4dc87213"]
    command = ["bisect", "if-branch-segfault", "--dry-run", "--repo", clone, *ends]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tvmrepro", *command], check=True, capture_output=True)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"planning {commits} commits: {seconds:.1f} s, {peak:.0f} MB in the largest process")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tvm = Repository(sys.argv[1])
    time_planning(sys.argv[1])
    ours, theirs = map(sum, zip(*(replay(tvm, *fix) for fix in FIXES), strict=True))
    print(f"builds between the ends: {ours}; git bisect {theirs}; ratio {ours / theirs:.2f}")

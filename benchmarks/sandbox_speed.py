"""The whole catalogue, confined and not: the same verdicts, in at most 1.15 times the time."""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.settings import Settings

TVMREPRO = str(Path(sys.executable).with_name("tvmrepro"))
RELEASE = "0.27.0.post1"
FLAGS = ("--no-sandbox", "--sandbox")
MOST = 1.15


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(recipe: str, flag: str) -> tuple[str, float, float]:
    """Its verdict, and the CPU and wall seconds of the whole command.

    The kernel tells nobody the CPU time of a sandbox that is killed, so none counts at a limit.
    """
    command = [TVMREPRO, "run", recipe, "--tvm", RELEASE, flag, "--json"]
    cpu, wall = cpu_seconds(), time.perf_counter()
    (result,) = json.loads(subprocess.run(command, capture_output=True).stdout)["results"]
    assert result["confined"] == (flag == "--sandbox")
    stopped = (result["failure"] or {}).get("kind") in ("timeout", "memory")
    return result["verdict"], 0 if stopped else cpu_seconds() - cpu, time.perf_counter() - wall


if __name__ == "__main__":
    verdicts: dict[str, dict[str, str]] = {flag: {} for flag in FLAGS}
    cpu, wall = dict.fromkeys(FLAGS, 0.0), dict.fromkeys(FLAGS, 0.0)
    for number, recipe in enumerate(all_recipes(Settings())):
        if number == 0 or recipe.dependencies:
            run(recipe.name, "--sandbox")  # Installs are not timed.
        # The two take turns to go first, so that a busy moment or a cold cache slows both.
        for flag in FLAGS[:: 1 if number % 2 else -1]:
            verdicts[flag][recipe.name], used, passed = run(recipe.name, flag)
            cpu[flag] += used
            wall[flag] += passed
            print(f"{recipe.name} {flag}: {verdicts[flag][recipe.name]}, {used:.2f} s of CPU")
    plain, confined = verdicts.values()
    differing = [name for name in plain if plain[name] != confined[name]]
    print(f"{len(plain)} recipes; verdicts that differ: {', '.join(differing) or 'none'}")
    ratios = []
    for title, seconds in (("CPU", cpu), ("wall", wall)):
        without, within = seconds.values()
        ratios.append(within / without)
        print(f"{title}: {within:.1f} s against {without:.1f} s, ratio {ratios[-1]:.2f}")
    sys.exit(bool(differing) or max(ratios) > MOST)

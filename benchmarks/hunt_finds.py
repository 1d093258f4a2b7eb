"""What a hunt finds, what a case costs, and whether each script fails under plain Python.

    python benchmarks/hunt_finds.py FOLDER [--time-limit S] [--seed N] [--tvm SPEC]

The peer is the bare forked loop of many_models.py, on ONNX's cases as they are. The hunt's time is
all of it: making each model, two references, chains, and reducing and drafting what it finds.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from many_models import BARE_LOOP, count_orphans, measured, pool, write_models
from model_tools import onnx_case, variables

_PEER_MODELS = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--time-limit", default="600")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--tvm", default="latest")
    flags = parser.parse_args()
    count_orphans()
    case = onnx_case(flags.tvm)
    words = ["-o", flags.folder, "--time-limit", flags.time_limit, "--seed", flags.seed]
    command = [sys.executable, "-m", "tvmrepro", "hunt", *words, "--tvm", flags.tvm, "--json"]
    seconds, memory, found = measured(command, os.environ)
    bugs, cases = found["bugs"], found["cases"]
    print(f"{len(bugs)} bugs in {cases} cases: {dict(Counter(bug['kind'] for bug in bugs))}")
    print("MB after each quarter:", *(memory[len(memory) * n // 4 - 1] >> 20 for n in range(1, 5)))
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch, "models")
        write_models(models, pool(Path(scratch, "cases"), case, False), _PEER_MODELS)
        bare = measured([case.install.python, "-c", BARE_LOOP, models], variables(case))[0]
    each, peer = seconds / cases, bare / _PEER_MODELS
    print(f"{each:.3f} s a case, and {peer:.3f} s in the loop: {each / peer:.2f} times", flush=True)
    scripts = [Path(bug["script"]) for bug in bugs]
    passing = [path.parent.name for path in scripts if not fails_plainly(path, case)]
    longest = max(len(path.read_text().splitlines()) for path in scripts)
    print(f"The longest script has {longest} lines. Under plain Python these pass: {passing}")


def fails_plainly(script, case):
    command = [case.install.python, script]
    return subprocess.run(command, env=variables(case), capture_output=True).returncode


if __name__ == "__main__":
    main()

"""`tvmrepro reduce` beside a person and a fuzzer's own reducer, on that fuzzer's programs.

    git clone https://github.com/XYZboom/AIFuzzerData
    python benchmarks/reduce_fuzzer_programs.py AIFuzzerData [--only 20047] [--keep FOLDER]

The clone, which may be bare, is only read. Each `before_reduction/source.py` is reduced, and set
beside the script in its issue (`main.py`) and the fuzzer's result (`auto_reduction/`). A line of
code is a logical line, however it is wrapped; comments and docstrings are none. Under plain Python,
the result must raise what the program did, from the same line of TVM.
"""

from __future__ import annotations

import argparse
import ast
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tvmrepro import api
from tvmrepro.install.model import Install
from tvmrepro.install.spec import find_install
from tvmrepro.settings import Context, load_settings
from tvmrepro.source.tree import syntax_tree

PROGRAM = "/before_reduction/source.py"
ENOUGH = 5
MOST_TIMES = 1.5


def lines_of_code(source: str) -> int:
    """Statements, and each `else`, `except` and `finally`."""
    tree = syntax_tree(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Name("")
    return sum(bool(line.strip()) for line in ast.unparse(tree).splitlines())


def ending(install: Install, script: Path) -> tuple[int, list[str], list[str]]:
    """Its exit code, the innermost frame of its traceback, and the exception's type."""
    command = [install.python, script]
    done = subprocess.run(command, env=install.environment(), capture_output=True, text=True)
    frames = re.findall(r'(?m)^  File (".*", line \d+)', done.stderr)
    return done.returncode, frames[-1:], re.findall(r"(?m)^[\w.]+Error\b", done.stderr)[:1]


def cpu_seconds() -> float:
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(each)[:2]) for each in whose)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clone", type=Path)
    parser.add_argument("--tvm", default="0.25.0")
    parser.add_argument("--only", nargs="+", default=[], help="such as 20047 or 20047/variant")
    parser.add_argument("--keep", type=Path, help="a folder for the reduced scripts")
    given = parser.parse_args()

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", "-C", given.clone, *arguments], capture_output=True)
        if done.returncode:
            sys.exit(f"{given.clone} cannot be read: {done.stderr.decode().strip()}")
        return done.stdout.decode()

    files = git("ls-tree", "-r", "--name-only", "HEAD:tvm").splitlines()
    names = [each.removesuffix(PROGRAM) for each in files if each.endswith(PROGRAM)]
    install = find_install(given.tvm, Context(load_settings()))
    print(f"Lines of code, on TVM {install.identity.label}")
    print(f"{'':14} before  issue fuzzer reduce  ratio  tests  CPU s  fails alike")
    met = []
    for name in filter(lambda name: name in (given.only or names), names):
        source = git("show", f"HEAD:tvm/{name}{PROGRAM}")
        persons = lines_of_code(git("show", f"HEAD:tvm/{name}/main.py"))
        own = [f for f in files if re.fullmatch(rf"{name}/auto_reduction/\w*source\.py", f)]
        fuzzers = lines_of_code(git("show", f"HEAD:tvm/{own[0]}")) if own else None
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "source.py")
            program.write_text(source, encoding="utf-8")
            small = (given.keep or Path(folder)) / f"{name.replace('/', '_')}.py"
            small.parent.mkdir(parents=True, exist_ok=True)
            started = cpu_seconds()
            try:
                reduced = api.reduce(program, small, tvm=given.tvm, force=True)
            except api.TvmreproError as error:
                print(f"{name:14} not reduced: {error.message}")
                continue
            seconds = cpu_seconds() - started
            alike = ending(install, small) == ending(install, program)
        ours = lines_of_code(reduced.reduction.script)
        met.append(alike and ours <= MOST_TIMES * persons and (not fuzzers or ours < fuzzers))
        print(
            f"{name:14}{lines_of_code(source):7}{persons:7}{fuzzers or '-':>7}{ours:7}"
            f"{ours / persons:7.2f}{reduced.tests:7}{seconds:7.0f}  {'yes' if alike else 'NO'}",
            flush=True,
        )
    print(f"{sum(met)} of {len(met)} are within {MOST_TIMES} of the issue's and below the fuzzer's")
    return 0 if all(met) and len(met) >= (len(given.only) or ENOUGH) else 1


if __name__ == "__main__":
    sys.exit(main())

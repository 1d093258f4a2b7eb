"""Our verdict with no GPU beside nvcc's on the same source, for Relax's elementwise operators.

    python benchmarks/cuda_vs_nvcc.py [--tvm SPEC] [--arch ARCH] [--jobs N]

nvcc comes from NVIDIA's wheels, and needs a C++ compiler. It is called with no help from TVM.
"""

import argparse
import itertools
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.execution import execute
from tvmrepro.execute.forks import fork_server
from tvmrepro.install.packages import lay_over
from tvmrepro.parallel import core_count, parallel_map
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, Subject
from tvmrepro.settings import Context, Settings

TYPES = ("float16", "bfloat16", "float32", "float64")
NVCC = [f"nvidia-cuda-{name}==13.*" for name in ("nvcc", "runtime", "cccl", "crt")]
LIST = """
import inspect
from tvm.relax.op import binary, unary

for count, module in enumerate((unary, binary), 1):
    for name, function in inspect.getmembers(module, inspect.isfunction):
        own = function.__module__ == module.__name__
        if own and len(inspect.signature(function).parameters) == count:
            print(name, count)
"""
BUILD = """
import tvm
from tvm import relax
from tvm.script import relax as R

@tvm.register_global_func("tvm_callback_cuda_postproc")
def keep(source, target):
    open({path!r}, "w").write(source)
    return source

builder = relax.BlockBuilder()
values = [relax.Var(name, R.Tensor((64,), {dtype!r})) for name in "ab"[:{count}]]
with builder.function("main", values):
    builder.emit_func_output(builder.emit(relax.op.{operator}(*values)))
tvm.compile(builder.get(), "cuda")
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", default="latest")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--jobs", type=int, default=core_count())
    flags, context = parser.parse_args(), Context(Settings())
    subject = Subject(parse_recipe(BUILD, "elementwise"), Extras(arch=flags.arch))
    case = find_case(subject, flags.tvm, None, context, RunOptions(port=False, timeout=600))
    site = Path(lay_over(case.install, NVCC, context).variables["PYTHONPATH"].split(":")[-1])
    nvcc = [site / "nvidia/cu13/bin/nvcc", "--cubin", f"-arch={flags.arch}", "-o", "/dev/null"]
    operators = [line.split() for line in execute(replace(case, source=LIST)).log.splitlines()]

    with fork_server(case) as forks:

        def both(pair: tuple[list[str], str]) -> tuple[str, str]:
            (operator, count), dtype = pair
            path = forks.new_path().with_suffix(".cu")
            text = BUILD.format(path=str(path), dtype=dtype, count=count, operator=operator)
            one = replace(case, source=text).sharing(forks.shared)
            ours = one.judge(forks.execute(one))
            if not path.exists():
                return ours.verdict.value, "is given no source"
            done = subprocess.run([*nvcc, path], capture_output=True, text=True)
            if done.returncode or ours.verdict.value != "passed":
                said = next((x for x in done.stderr.splitlines() if "error" in x), "compiles")
                print(f"{operator} {dtype}\n  we:   {ours.reason[:150]}\n  nvcc: {said[-100:]}")
            return ours.verdict.value, "refuses it" if done.returncode else "compiles it"

        counts = Counter(parallel_map(both, list(itertools.product(operators, TYPES)), flags.jobs))
    print(f"{len(operators)} operators and {len(TYPES)} types on {case.install.identity.label}")
    for (ours, theirs), count in counts.most_common():
        print(f"{count:4}  {ours}, and nvcc {theirs}")
    agreed = {("passed", "compiles it"), ("reproduced", "refuses it")}
    return any(each not in agreed and each[1] != "is given no source" for each in counts)


if __name__ == "__main__":
    sys.exit(main())

"""CPU time for many one-node ONNX models, as a ratio to a bare forked loop.

    python benchmarks/many_models.py [--count N] [--working] [--tvm SPEC] [--keep FOLDER] [JOB...]

The models are ONNX's node cases that have one node and that onnxruntime runs, up to six for each
operator, with every input but the first made a constant. TVM fails on some, and tvmrepro confirms
each failure in a fresh process, which the loop does not. `--working` takes only those that TVM
gets right.

The loop imports TVM once, and for each model forks, runs onnxruntime and TVM, and compares. Times
are of every process that a side starts. Memory is that of tvmrepro's own process.
"""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil
from model_tools import beside_tvm, onnx_case, variables

WRITE_CASES = """
import collections, sys
import numpy as np, onnx, onnxruntime
from onnx.backend.test.case.node import collect_testcases

onnxruntime.set_default_logger_severity(4)
np.seterr(all="ignore")
taken = collections.Counter()
for case in collect_testcases(None):
    model, values = case.model, case.data_sets[0][0]
    graph, plain = model.graph, all(isinstance(x, (np.ndarray, np.generic)) for x in values)
    if len(graph.node) > 1 or not (plain and values) or values[0].dtype.kind != "f":
        continue
    for end, value in zip(graph.input[1:], values[1:]):
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), end.name))
    del graph.input[1:]
    model.ir_version = min(max(model.ir_version, 4), 10)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        session.run(None, {graph.input[0].name: np.asarray(values[0])})
    except Exception:
        continue
    taken[graph.node[0].op_type] += 1
    if taken[graph.node[0].op_type] <= 6:
        onnx.save(model, f"{sys.argv[1]}/{case.name.removeprefix('test_')}.onnx")
"""

BARE_LOOP = """
import glob, json, os, sys
import numpy as np, onnx, onnxruntime, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

def is_right(path):
    model = onnx.load(path)
    (end,) = model.graph.input
    kind, shape = end.type.tensor_type.elem_type, end.type.tensor_type.shape
    array = np.random.default_rng(0).random([each.dim_value for each in shape.dim])
    array = np.asarray(array).astype(onnx.helper.tensor_dtype_to_np_dtype(kind))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    expected = session.run(None, {end.name: array})
    vm = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())
    result = vm["main"](tvm.runtime.tensor(array))
    results = [each.numpy() for each in (result if len(expected) > 1 else [result])]
    return all(
        got.shape == wanted.shape and np.allclose(got, wanted, 1e-3, 1e-4, equal_nan=True)
        for got, wanted in zip(results, expected)
    )

right = []
for path in sorted(glob.glob(sys.argv[1] + "/*.onnx")):
    if os.fork() == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            os._exit(not is_right(path))
        finally:
            os._exit(1)
    right += [path] * (os.wait()[1] == 0)
print(json.dumps(right))
"""

_SET_CHILD_SUBREAPER = 36


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["run", "check"], metavar="JOB")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--working", action="store_true")
    parser.add_argument("--tvm", default="latest")
    parser.add_argument("--keep", type=Path, help="a folder for ONNX's cases, to write them once")
    flags = parser.parse_args()
    count_orphans()
    case = onnx_case(flags.tvm)
    with tempfile.TemporaryDirectory() as scratch:
        cases = (flags.keep or Path(scratch)).absolute() / "cases"
        models = Path(scratch) / "models"
        write_models(models, pool(cases, case, flags.working), flags.count)
        loop = [case.install.python, "-c", BARE_LOOP, models]
        bare, _, right = measured(loop, variables(case))
        print(f"bare loop: {bare:.1f} s; {len(right)} of {flags.count} are right", flush=True)
        for job in flags.jobs:
            command = [sys.executable, "-m", "tvmrepro", job, models, "--tvm", flags.tvm, "--json"]
            seconds, memory, printed = measured(command, os.environ)
            verdicts = Counter(each["verdict"] for each in printed["results"])
            print(f"{job}: {seconds:.1f} s, {seconds / bare:.2f} times the loop; {dict(verdicts)}")
            quarters = (memory[len(memory) * n // 4 - 1] for n in range(1, 5))
            print("  MB after each quarter:", *(size >> 20 for size in quarters), flush=True)


def count_orphans():
    """A process that outlives its parent then becomes this one's child."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def pool(folder, case, working):
    if not folder.exists():
        folder.mkdir(parents=True)
        beside_tvm(WRITE_CASES, folder, case=case)
    if not working:
        return sorted(folder.glob("*.onnx"))
    listed = folder / f"right on {case.install.identity.label}.json"
    if not listed.exists():
        listed.write_text(beside_tvm(BARE_LOOP, folder, case=case))
    return list(map(Path, json.loads(listed.read_text())))


def write_models(folder, paths, count):
    """Spread evenly over `paths`. One that is taken twice differs by its `doc_string`."""
    folder.mkdir()
    spread = paths if count > len(paths) else [paths[n * len(paths) // count] for n in range(count)]
    for number, path in zip(range(count), cycle(spread)):
        note = b"\x32\x06%06d" % number
        (folder / f"{path.stem}_{number}.onnx").write_bytes(path.read_bytes() + note)


def measured(command, environment):
    """Its CPU time, samples of its first process's memory, and the JSON that it prints."""
    before, memory = cpu_of_children(), []
    with tempfile.TemporaryFile() as out:
        child = subprocess.Popen(command, env=environment, stdout=out, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            memory.append(psutil.Process(child.pid).memory_info().rss)
            time.sleep(0.2)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        out.seek(0)
        return cpu_of_children() - before, list(filter(None, memory)), json.load(out)


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    main()

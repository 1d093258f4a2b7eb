"""Runs ONNX's node cases as models, and sets each verdict beside the case's expected outputs.

    python benchmarks/onnx_cases.py [--tvm SPEC] [--every N] [--only REGEX] [--keep FOLDER]

The cases come from the installed onnx package. The second opinion is a plain script that knows
nothing of tvmrepro: it runs the case on TVM, and compares as ONNX's own test runner does.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from model_tools import beside_tvm, onnx_case

from tvmrepro.execute.forks import fork_server
from tvmrepro.parallel import core_count, parallel_map
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, Subject
from tvmrepro.settings import Settings

WRITE_CASES = """
import json, os, sys
import numpy as np, onnx
from onnx.backend.test.case.node import collect_testcases

def tensor(value, name):
    if isinstance(value, onnx.TensorProto):
        return value
    return onnx.numpy_helper.from_array(np.asarray(value), name)

for case in collect_testcases(None):
    graph = case.model.graph
    kinds = [end.type.tensor_type.elem_type for end in (*graph.input, *graph.output)]
    if {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(kinds):
        continue
    folder = os.path.join(sys.argv[1], case.name)
    os.makedirs(os.path.join(folder, "test_data_set_0"), exist_ok=True)
    onnx.save(case.model, os.path.join(folder, "model.onnx"))
    inputs, outputs = case.data_sets[0]
    for role, ends, values in (("input", graph.input, inputs), ("output", graph.output, outputs)):
        for number, (end, value) in enumerate(zip(ends, values)):
            path = os.path.join(folder, "test_data_set_0", f"{role}_{number}.pb")
            onnx.save_tensor(tensor(value, end.name), path)
    with open(os.path.join(folder, "tolerance.json"), "w") as file:
        json.dump({"rtol": case.rtol, "atol": case.atol}, file)
"""

SECOND_OPINION = """
import json, sys
import numpy as np, onnx, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

folder = sys.argv[1]
model = onnx.load(f"{folder}/model.onnx")

def read(role, ends):
    paths = [f"{folder}/test_data_set_0/{role}_{n}.pb" for n in range(len(ends))]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

inputs, expected = read("input", model.graph.input), read("output", model.graph.output)
shapes = {end.name: list(array.shape) for end, array in zip(model.graph.input, inputs)}
vm = relax.VirtualMachine(relax.build(from_onnx(model, shapes), "llvm"), tvm.cpu())
result = vm["main"](*map(tvm.runtime.tensor, inputs))
results = list(result) if len(expected) > 1 else [result]
right = len(results) == len(expected)
for got, wanted in zip(results, expected):
    if hasattr(got, "numpy"):
        got = got.numpy()
    else:  # A shape, or a number.
        got = np.array(got if np.isscalar(got) else list(got), wanted.dtype)
    tolerance = json.load(open(f"{folder}/tolerance.json"))
    if wanted.dtype.name == "bfloat16":
        tolerance["rtol"] = max(tolerance["rtol"], 2**-6)
    right = right and (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    got, wanted = got.astype(complex), wanted.astype(complex)
    right = right and np.allclose(got, wanted, equal_nan=True, **tolerance)
print("RIGHT" if right else "WRONG")
"""

AGREES = {
    ("right", "passed"),
    ("wrong", "wrong result"),
    ("fails", "error or crash"),
    ("fails", "not-applicable"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", default="latest")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--only", default="")
    parser.add_argument("--keep", type=Path, help="a folder for the cases and the results")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.keep or Path(scratch)).absolute()
        rows = measure(folder, flags)
        (folder / "results.json").write_text(json.dumps(rows, indent=1))
    print(file=sys.stderr)
    counts = Counter((row["expected"], row["verdict"]) for row in rows)
    for (expected, verdict), count in sorted(counts.items()):
        print(f"{count:5}  TVM {expected:6} {verdict}")
    for row in rows:
        if (row["expected"], row["verdict"]) not in AGREES:
            print(f"{row['case']}: TVM {row['expected']}, {row['verdict']}: {row['reason'][:200]}")


def measure(folder, flags):
    def script(case, text, *arguments):
        subject = Subject(parse_recipe(text, "script"), Extras(arguments))
        return replace(case, subject=subject, source=text)

    base = onnx_case(flags.tvm)
    if not any(folder.glob("test_*")):
        beside_tvm(WRITE_CASES, folder, case=base)
    paths = [path for path in sorted(folder.glob("test_*")) if re.search(flags.only, path.name)]
    cases = [
        replace(base, subject=subject, source=subject.recipe.source)
        for subject in (find_subject(path, Settings()) for path in paths[:: flags.every])
    ]
    with fork_server(cases[0]) as forks:

        def row(case):
            judgement = case.judge(forks.execute(case))
            verdict, failure = judgement.verdict.value, judgement.failure
            if verdict == "reproduced":
                verdict = "wrong result" if failure.kind == "wrong-result" else "error or crash"
            log = forks.execute(script(case, SECOND_OPINION, str(case.subject.model.parent))).log
            word = re.search(r"(?m)^(RIGHT|WRONG)$", log)
            print(".", end="", file=sys.stderr, flush=True)
            return {
                "case": case.recipe.name,
                "expected": word[1].lower() if word else "fails",
                "verdict": verdict,
                "reason": judgement.reason,
                "warnings": judgement.warnings,
            }

        return parallel_map(row, cases, core_count())


if __name__ == "__main__":
    main()

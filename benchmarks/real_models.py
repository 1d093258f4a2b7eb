"""Real networks: no false alarm on any, and the cost of finding one faulty node in MiniLM.

    python benchmarks/real_models.py [minilm] [light]

`minilm` downloads Xenova/all-MiniLM-L6-v2 with huggingface_hub, and splices into its middle a
Resize that TVM gets wrong. `light` runs the light models that come with onnx.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from model_tools import beside_tvm

SPLICE = """
import sys
import numpy as np, onnx
from onnx import helper, numpy_helper

model = onnx.load(sys.argv[1])
nodes = list(model.graph.node)
place = next(i for i in range(len(nodes) // 2, len(nodes)) if "LayerNorm/Add_1" in nodes[i].name)
name = nodes[place].output[0]
nodes[place].output[0] = "before"
# TVM is wrong where size times scale is not whole. The Slice restores the size, and is healthy.
constants = {"scales": np.float32([1, 1, 1.3]), "start": [0], "end": [384], "axis": [2]}
constants["roi"] = np.float32([])
for key, value in constants.items():
    model.graph.initializer.append(numpy_helper.from_array(np.array(value), key))
fault = helper.make_node("Resize", ["before", "roi", "scales"], ["wide"], "spliced", mode="linear")
model.graph.node.insert(place + 1, fault)
back = helper.make_node("Slice", ["wide", "start", "end", "axis"], [name])
model.graph.node.insert(place + 2, back)
onnx.save(model, sys.argv[2])
"""
LIGHT = """
import os, onnx
print(os.path.join(os.path.dirname(onnx.__file__), "backend", "test", "data", "light"))
"""


def measured(*words):
    """Its JSON, its seconds, and the most memory that all of its processes held at once."""
    started, peak = time.monotonic(), [0]
    command = [sys.executable, "-m", "tvmrepro", *map(str, words), "--json", "--timeout", "900"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def watch():
        while process.returncode is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(each.memory_info().rss for each in family))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    document = json.loads(process.communicate()[0])
    process.wait()
    return document, time.monotonic() - started, peak[0] / 2**20


def minilm(folder):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    beside_tvm(SPLICE, model, folder / "spliced.onnx")
    measured("run", model)
    run, plain, memory = measured("run", model)
    print(f"run       {run['results'][0]['verdict']:24} {plain:5.1f} s {memory:6.0f} MB")
    found, seconds, memory = measured("diagnose", folder / "spliced.onnx", "--quick")
    named = "{type} {name}".format(**found["operator"])
    print(f"diagnose  {named:24} {seconds:5.1f} s {memory:6.0f} MB, {seconds / plain:.1f} times")


def light(_):
    for model in sorted(Path(beside_tvm(LIGHT).strip()).glob("*.onnx")):
        document, seconds, memory = measured("run", model)
        (run,) = document["results"]
        reason = run["reason"].replace("\n", " ")[:150]
        print(f"{model.stem:20} {run['verdict']:15} {seconds:5.1f} s {memory:6.0f} MB  {reason}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("minilm", "light"):
            {"minilm": minilm, "light": light}[name](Path(scratch))

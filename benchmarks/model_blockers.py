"""What it costs to list all of a model's blockers, and whether the list is right.

    python benchmarks/model_blockers.py [piper] [scale] [planted] [minilm] [light] [MODEL.onnx]...

`piper` downloads the voice en_US-ljspeech-medium with huggingface_hub. For it, and for a model that
is named, the listed nodes are then cut out, and bare TVM is given the rest. `scale` compares two
models of which one has ten times the nodes, `planted` has 20 seeded graphs with known faults, and
`minilm` and `light` sweep models that TVM runs, where any suspect is a false one.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from model_tools import beside_tvm
from real_models import LIGHT

from tvmrepro import api
from tvmrepro.execute import execution
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.guest.models.request import File, Sweep, arguments_for
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context
from tvmrepro.subgraphs.bench import read_leg
from tvmrepro.subgraphs.blockers import Swept
from tvmrepro.verdict.of_model import last_reply

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted_models import planted

HERE = Path(__file__).parent
SAVE = "import onnx, sys; onnx.save(onnx.parser.parse_model(open(sys.argv[1]).read()), sys.argv[2])"


def measured(*words):
    """Its JSON, its seconds of CPU, and the most MB that all of its processes held at once."""
    before, peak = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    command = [sys.executable, "-m", "tvmrepro", *map(str, words), "--json", "--timeout", "1800"]
    with tempfile.TemporaryFile() as out:
        process = psutil.Popen(command, stdout=out, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.5)
        out.seek(0)
        document = json.load(out)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return document, sum(after[:2]) - sum(before[:2]), peak / 2**20


def real(model):
    _, plain, _ = measured("run", model)
    found, seconds, memory = measured("diagnose", model, "--quick")
    for each in found["blockers"]:
        print(f"{each['type']:18} {each['kind']:13} {len(each['nodes']):3}  {each['reason'][:90]}")
    print(f"{found['working_nodes']} of {found['node_count']} nodes work", *found["warnings"])
    print(f"{seconds:.0f} s of CPU, {seconds / plain:.1f} times `run`; {memory:.0f} MB", flush=True)
    cut = [name for each in found["blockers"] for name in each["cut"]]
    print(beside_tvm((HERE / "model_without.py").read_text(), model, *cut).splitlines()[-1])


def downloaded(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def piper(_):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    real(downloaded("rhasspy/piper-voices", voice))


def diagnosed(folder, seed, size, faults):
    """Whether exactly the planted nodes were listed, the number of nodes, and the seconds."""
    text, truth = planted(seed, size, faults)
    (folder / "text").write_text(text)
    beside_tvm(SAVE, folder / "text", folder / "planted.onnx")
    found, seconds, _ = measured("diagnose", folder / "planted.onnx", "--quick")
    listed = {(each["type"], each["kind"]): set(each["nodes"]) for each in found["blockers"]}
    return listed == truth, found["node_count"], seconds


def scale(folder):
    results = [diagnosed(folder, 0, size, size // 50) for size in (620, 6200)]
    for exact, nodes, seconds in results:
        print(f"{nodes:6} nodes {seconds:6.1f} s of CPU, {'exact' if exact else 'NOT EXACT'}")
    print(f"ten times the nodes cost {results[1][2] / results[0][2]:.1f} times as much")


def seeded(folder):
    missed = [seed for seed in range(20) if not diagnosed(folder, seed, 30, 1 + seed % 5)[0]]
    print(f"{20 - len(missed)} of 20 lists are exact", *missed)


def minilm(folder):
    names = ("onnx/model.onnx", "onnx/model_quantized.onnx")
    for model in (Path(downloaded("Xenova/all-MiniLM-L6-v2", name)) for name in names):
        swept(model, folder.resolve() / model.stem)


def light(folder):
    for model in sorted(Path(beside_tvm(LIGHT).strip()).glob("*.onnx")):
        swept(model, folder.resolve() / model.stem)


def swept(model, folder):
    settings = api.Settings()
    subject = find_subject(model, settings)
    case = find_case(subject, "latest", None, Context(settings), RunOptions(timeout=1800))
    task = Sweep(File(str(subject.model)), str(folder))
    folder.mkdir()
    outcome = execution.execute(case.sharing(folder), {"arguments": arguments_for(task)})
    suspects = read_leg(folder, sys.maxsize).after(Swept()).suspects
    said = [(each.node, each.kind, each.cause) for each in suspects[:5]]
    print(
        f"{model.stem:20} {last_reply(outcome).stage:8} {len(suspects)} suspects", *said, flush=True
    )


if __name__ == "__main__":
    parts = {"piper": piper, "scale": scale, "planted": seeded, "minilm": minilm, "light": light}
    with tempfile.TemporaryDirectory() as scratch:
        for word in sys.argv[1:] or parts:
            parts[word](Path(scratch)) if word in parts else real(word)

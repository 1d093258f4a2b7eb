"""Has commit 797dfdb write format2.txt, declared2.txt and tour2.txt again.

    git archive 797dfdb | tar -x -C RELEASE; uv venv RELEASE/venv
    uv pip install --python RELEASE/venv ./RELEASE
    PYTHONPATH=tests python tests/compatibility/regenerate2.py RELEASE/venv/bin/tvmrepro

The last two hold only what that commit's docs show, and the first release's snapshots lack.
"""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import format1
import format2
import platformdirs
from history import SCRIPT
from patches import diff_of
from regenerate import HERE, PYTHON, RELEASE, WHEEL, cli, scratch, write
from tour import HEADER, NO_TVM, tour

DOCS = RELEASE.parents[2] / "docs"
CACHE = Path(
    os.environ.get("TVMREPRO_TEST_CACHE") or platformdirs.user_cache_path("tvmrepro-tests")
)
TESTS = "def test_right():\n    assert 1 + 1 == 2\n\n\ndef test_wrong():\n    assert 1 + 1 == 3\n"
# A linear Resize is wrong where size times scale is not whole.
MODEL = """\
<ir_version: 9, opset_import: ["" : 19]>
net (float[1,1,7,7] x) => (float[1,1,10,10] y) <float[4] scales = {1,1,1.5,1.5}> {
    [squash] a = Tanh (x)
    [up] y = Resize <mode = "linear"> (a, "", scales)
}"""
CURED = HEADER.format('# [[tool.tvmrepro.signature]]\n# message = "the lever stuck"\n') + (
    'from importlib.metadata import version\n\nif version("apache-tvm") == "0.25.0":\n'
    '    raise RuntimeError("the lever stuck")\n'
)
BROKEN = """\
# Cannot add

```python
from tvm import relax

x, y = (relax.Var("v", relax.TensorType((n,), "int32")) for n in (4, 5))
relax.BlockBuilder().normalize(relax.op.add(x, y))
```
"""
HALF = HEADER.format('# [[tool.tvmrepro.signature]]\n# message = "no such gear"\n') + (
    'import os\n\nspare = os.sep\nraise RuntimeError("no such gear")\n'
)
INTERRUPTED = f"""\
import os, signal, time, tvmrepro.api

def notify(text):
    if "half" in text and "Reducing" in text:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1)

signal.signal(signal.SIGINT, signal.default_int_handler)
tvmrepro.api.triage("inbox", output="out", tvms={format2.TRIAGE[5::2]}, notify=notify)
"""


def answer(name, *arguments, **options):
    write(f"../answers/{name}.json", cli(*arguments, **options))


def local_wheel():
    name, info = "apache_tvm-0.25.0-py3-none-any.whl", "apache_tvm-0.25.0.dist-info"
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("tvm/__init__.py", '__version__ = "0.25.0"\n')
        metadata = "Metadata-Version: 2.1\nName: apache-tvm\nVersion: 0.25.0\n"
        archive.writestr(f"{info}/METADATA", metadata)
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        archive.writestr(f"{info}/WHEEL", tags)
        archive.writestr(f"{info}/RECORD", "")
    return name


def use_wheels():
    crash = write("crash.py", json.loads(cli("show", "if-branch-segfault"))["source"])
    cli("run", crash, *WHEEL)
    cli("diagnose", crash, *WHEEL)
    cli("reduce", crash, "-o", "small.py", "--time-limit", "20", *WHEEL)
    cli("report", "--no-verify", "--submit", "--yes")

    saves = f"import onnx\nonnx.save(onnx.parser.parse_model({MODEL!r}), 'net.onnx')\n"
    maker = json.loads(cli("run", write("maker.py", saves), "--with", "onnx", *WHEEL))
    record = Path("../home/runs", maker["results"][0]["id"])
    (record / "files/net.onnx").rename("net.onnx")
    shutil.rmtree(record)
    os.unlink("maker.py")
    cli("run", "net.onnx", *WHEEL)
    cli("diagnose", "net.onnx", *WHEEL)
    cli("reduce", "net.onnx", "-o", "small_net.py", *WHEEL)
    cli("report", "--no-verify", "--submit", "--yes")

    cli("run", write("test_sums.py", TESTS), *WHEEL)
    change = write("gear.diff", diff_of({"python/tvm/gear.py": (None, "TEETH = 12\n")}))
    cli("run", write("patched.py", "import tvm.gear\n"), "--patch", change, *WHEEL)
    cli("run", write("local.py", "import tvm\n"), "--tvm", f"./{local_wheel()}")
    extras = ("--args", "one two", "--env", "GEARS=3")
    cli("run", write("confined.py", NO_TVM + 'print("naïve")\n'), "--sandbox", *extras)


def sort_an_inbox():
    write("inbox/broken.md", BROKEN)
    write("inbox/cured.py", CURED)
    write("inbox/vague.md", "# It crashes\n\nEvery time.\n")
    Path("inbox/resize.onnx").write_bytes(Path("net.onnx").read_bytes() + b"\x32\x01.")  # A doc.
    answer("triage", *format2.TRIAGE, code=3)
    write("out/broken/reply.md", "My own words.\n")
    write("inbox/half.py", HALF)
    assert subprocess.run([PYTHON, "-c", INTERRUPTED], stderr=subprocess.DEVNULL).returncode


def search(root):
    format1.without_index(root)
    history, commits = format1.repository(root)
    good, bad = commits[format1.FIRST_BAD - 1 : format1.FIRST_BAD + 1]
    pair = ["--old", good, "--new", bad, *history.flags]
    cli("bisect", write("found.py", f"{SCRIPT}# found\n"), *pair)
    shutil.rmtree(root / "home/cache/builds")
    ends = ["--old", commits[0], "--new", commits[-1], *history.flags]
    cli("bisect", write("unfinished.py", SCRIPT), *ends, "--max-builds", "3")


def store(root, github):
    write("../home/settings.toml", format2.SETTINGS)
    (root / "home/cache").mkdir()
    for kind in ("installs", "packages", "uv"):
        (root / "home/cache" / kind).symlink_to(CACHE / kind)
    use_wheels()
    sort_an_inbox()
    search(root)
    write("../home/settings.toml", format2.SETTINGS)
    answer("history", "history", "--limit", "1000")
    paths = [path for top in ("answers", "cwd", "home") for path in (root / top).rglob("*")]
    kept = [p for p in paths if p.is_file() and not p.is_relative_to(root / "home/cache")]
    kept = [path for path in kept if path.suffix not in (".whl", ".lock")]
    elsewhere = {CACHE: "@ROOT@/home/cache", RELEASE.parents[1]: "/opt/tvmrepro"}
    format2.pack(kept, root, github.url, elsewhere)


def shown_in(*pages):
    texts = [path.read_text(encoding="utf-8") for page in pages for path in DOCS.glob(page)]
    code = [span for text in texts for span in re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)]
    return set(re.findall(r"\w+", " ".join(code).replace("--", " ").replace("-", "_")))


def documented_names(facts):
    """Results are read and not made, so of the classes only `Extras` keeps its signature."""
    api, flags = shown_in("api.md"), shown_in("*.md")
    for fact in facts:
        name, _, claim = fact.partition(": ")
        path, _, parameter = name.rstrip(")").partition("(")
        parameter, _, result = parameter.partition(")")
        top, *words = (path + result).split(".")
        if top != "api":
            yield fact
            continue
        known = api | shown_in("scripting.md") if words[0] == "Run" else api
        signature = parameter or claim.startswith("requires")
        made = signature and len(words) == 1 and words[0][0].isupper() and words[0] != "Extras"
        named = {parameter, *re.findall(r"'(\w+)'", claim) * claim.startswith("requires")}
        if set(words) <= known and not made and named <= flags | {"", "self"}:
            yield fact


def documented_keys(facts):
    shown = shown_in("*.md")
    for fact in facts:
        if set(re.findall(r"\.(\w+)", fact.partition(": ")[2])) <= shown:
            yield fact


def snapshot(name, facts):
    first = (HERE / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    write(HERE / f"{name}2.txt", "\n".join([*sorted(set(facts) - set(first)), ""]))


if __name__ == "__main__":
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
        os.environ.pop(variable, None)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with scratch() as (root, github):
        store(root, github)
    declared = subprocess.check_output([PYTHON, HERE / "declared.py", "--short"], text=True)
    snapshot("declared", documented_names(declared.splitlines()))
    with scratch() as (root, github):
        snapshot("tour", documented_keys(tour([RELEASE], root, github)))

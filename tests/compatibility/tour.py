"""Every command, on the stand-in TVM: its exit code and its JSON keys, one fact a line."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from format1 import without_index
from history import SCRIPT, History

HEADER = "# /// script\n# [tool.tvmrepro]\n{}# ///\n"
NO_TVM = HEADER.format("# needs-tvm = false\n")
SCRIPTS = {
    "case.py": SCRIPT,
    "known.py": HEADER.format('# [[tool.tvmrepro.signature]]\n# message = "widget"\n') + SCRIPT,
    "gpu_case.py": HEADER.format('# devices = ["gpu"]\n') + SCRIPT,
    "stale.py": "import tvm\n\ntvm.nd.array([1])\ntvm.relay.build()\n",
    "passes.py": NO_TVM,
    "fails.py": NO_TVM + 'assert False, "the widget is wrong"\n',
    "gpu.py": HEADER.format('# needs-tvm = false\n# devices = ["gpu"]\n'),
}
STOPS = """\
init
trust
list
show known.py
doctor --tvm BAD_TREE
run case.py --tvm BAD --log BUILD
history
history --log
diagnose case.py --tvm BAD BUILD
reduce case.py -o small.py --tvm BAD --control GOOD BUILD
port stale.py -o fresh.py --tvm BAD BUILD
check known.py --tvm BAD BUILD
check passes.py
check known.py --tvm 0.0.1
bisect case.py --old GOOD --new BAD --dry-run BUILD
bisect case.py --old GOOD --new BAD BUILD
bisect gpu_case.py --old GOOD --new BAD BUILD
bisect --reset
cache list
run gpu.py
run passes.py --expect reproduced
run passes.py --exit-code
run gpu.py --exit-code
run missing.py --exit-code
run missing.py
run fails.py --exit-code
report --no-verify --duplicates --open
report --no-verify --issue 1 --submit --yes
report --no-verify --submit
import apache/tvm#1 -o imported.py
cache prune --all
"""
# Their keys are data: what this machine has, and what was redacted.
OPAQUE = ("environment", "removed")


def keys(value, path=""):
    if isinstance(value, dict) and not path.endswith(OPAQUE):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")
    if value is not None and path:
        yield f"{path} is {'number' if type(value) in (int, float) else type(value).__name__}"


def tour(tvmrepro, root, github):
    """`root` holds TVMREPRO_HOME and the working folder. The home's cache is emptied."""
    without_index(root)
    for name, text in SCRIPTS.items():
        Path(name).write_text(text)
    history = History(root / "tvm")
    history.write("python/tvm/runtime.py", "def tensor(values):\n    return values\n")
    good, bad = history.line(".B")
    history.write("build/libtvm.so", "bug\n")
    words = {"GOOD": [good], "BAD": [bad], "BAD_TREE": [history.path], "BUILD": history.flags}
    github.add_issue("apache/tvm", "The widget is wrong", f"```python\n{SCRIPT}```")
    for stop in STOPS.splitlines():
        arguments = [part for word in shlex.split(stop) for part in words.get(word, [word])]
        done = subprocess.run(
            [*tvmrepro, *arguments, "--json"],
            input=b"",
            stdout=subprocess.PIPE,
            env=os.environ | {"BROWSER": "true"},
            timeout=300,
        )
        document = json.loads(done.stdout)
        yield f"{stop}: exits {done.returncode} with schema {document['schema']}"
        yield from (f"{stop}: {key}" for key in keys(document))
    for number in (signal.SIGINT, signal.SIGTERM):
        yield f"run, stopped by {number.name}: exits {_stopped(tvmrepro, root, number)}"


def _stopped(tvmrepro, root, number):
    wait = f"import tempfile, time\ntempfile.mkstemp('.{number.name}')\ntime.sleep(60)\n"
    Path("waits.py").write_text(NO_TVM + wait)
    (temporary := root / number.name).mkdir()
    variables = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([*tvmrepro, "run", "waits.py"], env=variables) as process:
        while process.poll() is None and not any(temporary.glob(f"**/tmp/*.{number.name}")):
            time.sleep(0.02)
        process.send_signal(number)
    return process.returncode

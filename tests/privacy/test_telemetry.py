"""A script that others will run turns onnxruntime's telemetry off first."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import NEWEST

from tvmrepro import api
from tvmrepro.source.telemetry import without_telemetry

LINE = 'os.environ["ORT_DISABLE_TELEMETRY"] = "1"'
STAND_IN = "import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'))\nrun = None\n"


@pytest.mark.parametrize(
    "source",
    [
        "import onnxruntime\n",
        "import sys, onnxruntime as ort",
        "import os; from onnxruntime import run\r\n",
        '#!/usr/bin/python\n"""Notes."""\nfrom __future__ import annotations\nimport onnxruntime\n',
        "import importlib\nimportlib.import_module('onnxruntime')\n",
        "@(lambda f: f())\ndef main():\n    import onnxruntime\n",
        "try:\n    import onnxruntime\nexcept ImportError:\n    pass\n",
        "import wrapper\nimport onnxruntime\n",
        "import os as system\nimport onnxruntime\nos = 'é'\n",
        f"import os\nimport onnxruntime\n{LINE}\n",
        f"import os\n# {LINE}\nif 0:\n    {LINE}\nimport onnxruntime\n",
    ],
)
def test_variable_is_set_before_the_import_and_only_once(script, monkeypatch, source):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script(STAND_IN, "onnxruntime.py"), script("import onnxruntime", "wrapper.py")
    quiet = without_telemetry(source)
    assert subprocess.check_output([sys.executable, "-c", quiet], text=True) == "1\n"
    assert without_telemetry(quiet) == quiet


@pytest.mark.parametrize(
    "source",
    [
        "import onnx  # not onnxruntime\nprint('onnxruntime')\n",
        "import os\nos.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')\nimport onnxruntime\n",
        "import onnxruntime(\n",
    ],
)
def test_script_that_needs_nothing_is_left_as_it_is(source):
    assert without_telemetry(source) == source


@pytest.mark.parametrize(
    "own",
    ["", pytest.param(f"import os\n{LINE}\n", marks=pytest.mark.extended)],
    ids=["without", "with"],
)
def test_users_script_has_the_line_once_wherever_it_is_printed(cli, script, own):
    body = "import onnxruntime\n\nspare = 1\nassert not onnxruntime.__name__\n"
    path = script(own + body)
    given = (path, "--with=onnxruntime", "--with=onnx", "--tvm", NEWEST)
    assert cli("run", *given, "--json").result["verdict"] == "reproduced"
    draft, test = api.draft_report(), api.draft_test()
    assert (draft.script_status, test.status) == ("confirmed", "confirmed")
    cli("reduce", *given, "-o", "small.py")
    reduced = Path("small.py").read_text()
    assert "spare" not in reduced and path.read_text() == own + body
    for printed in (draft.script, test.text, reduced, api.draft_report(verify=False).script):
        assert printed.count(LINE) == printed.count("import os\n") == 1
        assert printed.index(LINE) < printed.index("import onnxruntime")

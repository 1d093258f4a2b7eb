"""From a model to a draft, as a user goes."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST, needs_compiler
from onnx_models import NETWORK, baseline_in, text, write_models

from tvmrepro import api
from tvmrepro.diagnose.operators import find_operator
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_a_wrong_node_is_named_cut_out_and_drafted_with_nothing_of_the_users(cli):
    case = write_models({"net.onnx": NETWORK})
    before = Path("net.onnx").read_bytes()

    shown = cli("diagnose", "net.onnx", "--tvm", NEWEST, "--quick").out
    assert "at fault is Resize (node up)." in shown and "mode='linear'" in shown
    assert "b: float32[1, 4, 7, 7]" in shown and "onnxruntime" in shown
    assert "Its Relax is that of the node with scales = [1, 1, 1.429, 1.429]" in shown
    assert re.search(r"1e-2 \|  █+\n.*\n.*\n {11}\^ up", shown)

    assert cli("reduce", "net.onnx", "-o", "./net.onnx").code == 2
    reduced = cli("reduce", "net.onnx", "-o", "small.onnx", "--tvm", NEWEST, "--json").json
    assert (reduced["original_nodes"], reduced["operators"]) == (5, ["Resize"])
    assert reduced["kept_values"] == ["c (4 values)"] and "remain" in reduced["warnings"][0]
    assert b"secret" not in Path("small.onnx").read_bytes()
    assert sorted(os.listdir()) == ["net.onnx", "small.onnx"]
    assert Path("net.onnx").read_bytes() == before

    draft = api.draft_report()
    assert "Resize" in draft.title and draft.script_status == "confirmed"
    assert len(draft.script.splitlines()) <= 40 and "secret" not in draft.body
    Path("pasted.py").write_text(draft.script)
    python, variables = case.install.python, case.install.environment()
    pasted = subprocess.run([python, "pasted.py"], env=variables, capture_output=True, text=True)
    assert "Not equal to tolerance" in pasted.stderr

    (small,) = api.run("small.onnx", tvms=[NEWEST])
    assert small.reason.endswith("is wrong in 18 of 24 values: 8.875 for 8.666666")


@needs_compiler
@pytest.mark.extended
def test_a_confined_model_runs_on_the_rpc_server_and_its_draft_asks_for_the_file():
    saving = "; saving = dict(save_as_external_data=True, location='w.bin', size_threshold=100)"
    write_models({"net.onnx": (NETWORK[0], NETWORK[1] + saving)})
    settings = api.Settings(sandbox=bool(shutil.which("bwrap")))
    (run,) = api.run("net.onnx", tvms=[NEWEST], devices=["rpc"], settings=settings)
    assert run.verdict is api.Verdict.REPRODUCED and "Resize (up)" in run.reason
    assert run.environment["ran_on"] == "the RPC server's cpu"

    draft = api.draft_report()
    assert draft.script_status == "needs-files"
    assert "`net.onnx`" in draft.body and "`w.bin`" in draft.body


def test_a_faulty_model_is_not_blamed_for_what_a_script_asserts_of_a_later_one(script):
    faulty = text("""
        g (float[1,1,3] x) => (float[1,1,4] y) <float[3] s = {1,1,1.5}>
        { y = Resize <mode = "linear"> (x, "", s) }""")
    healthy = text("g (float[1,1,3] x) => (float[1,1,3] y) { y = Neg (x) }")
    path = script(f"""
import numpy as np, onnx, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

for module in [from_onnx(onnx.parser.parse_model(each)) for each in {[faulty, healthy]!r}]:
    vm = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    y = vm["main"](tvm.runtime.tensor(np.float32([[[1, 2, 4]]])))
assert y.numpy().sum() == 7
""")
    subject = find_subject(path, api.Settings(), api.Extras(packages=("onnx", "onnxruntime")))
    case = find_case(subject, NEWEST, None, Context(api.Settings()), RunOptions())
    with fork_server(case) as forks:
        found = find_operator(baseline_in(forks, case), silent)
    assert found.operator is None and "Every output agrees" in found.warnings[0]


def test_a_scripts_own_model_is_narrowed_to_the_nodes_that_raise_its_error(script):
    model = text("""
        g (float[2,3] x) => (float[2,3] y, int64[2] q) <int64[2] two = {2, 1}> {
            a = Relu (x)
            s = Shape (a)
            y = Neg (a)
            [halve] q = Div (s, two)
        }""")
    path = script(f"""
import onnx
from tvm.relax.frontend.onnx import from_onnx

from_onnx(onnx.parser.parse_model({model!r}))
""")
    extras = api.Extras(packages=("onnx", "onnxruntime"))
    found = api.diagnose(path, tvm=NEWEST, extras=extras, quick=True).document()
    assert found["operator"] == {"type": "Div", "name": "halve"}
    assert (found["stage"], found["node"]["fault"]) == ("parse", "frontend")
    assert [each["type"] for each in found["node"]["together_with"]] == ["Shape"]


def test_an_error_is_laid_to_the_node_that_causes_it_whatever_its_message_quotes():
    models = {
        "quoted.onnx": text("""
            g (float[3] x, int64[3] n) => (float[3] y) { a = Relu (x)\n y = Pow (a, n) }"""),
        "fed_wrongly.onnx": text("""
            g (float[2,3] x, float[3] s) => (float[2,4] y)
            { n, mean = LayerNormalization (x, s)\n y = Concat <axis = 1> (n, mean) }"""),
    }
    base = write_models(models)
    subjects = [find_subject(name, api.Settings()) for name in models]
    cases = [replace(base, subject=each, source=each.recipe.source) for each in subjects]
    with fork_server(cases[0]) as forks:
        quoted, fed = (find_operator(baseline_in(forks, case), silent) for case in cases)
    assert (quoted.operator.type, quoted.node.together_with) == ("Pow", ())
    assert (fed.operator.type, fed.node.fault) == ("LayerNormalization", "frontend")

"""The draft of a reduced model holds nothing of the whole one. Every name here is a canary."""

import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote_plus

import pytest
from conftest import NEWEST
from onnx_models import text, write_models

from tvmrepro import api
from tvmrepro.report.form import prefilled_form

pytestmark = pytest.mark.slow

# A value that is computed from this input is known by its size.
VALUES = "np.linspace(1e22, 9e22, 49, dtype='float32').reshape(1, 1, 7, 7)"
CANARY = re.compile(r"(?i)canary|\de\+2\d")
WRONG = text("""
    canary_net (float[canary_batch,1,7,7] canary_in) => (float[1,1,10,10] canary_out)
        <float[4] canary_scales = {1,1,1.5,1.5}>
    {
        [canary_first] canary_a = Relu (canary_in)
        [canary_up] canary_b = Resize <mode = "linear"> (canary_a, "", canary_scales)
        [canary_last] canary_out = Neg (canary_b)
    }""")
RAISES = text("""
    canary_net (float[1,1,7,7] canary_in, int64[7] canary_power) => (float[1,1,7,7] canary_out) {
        [canary_first] canary_a = Relu (canary_in)
        [canary_pow] canary_out = Pow (canary_a, canary_power)
    }""")
SCRIPT = f"""
import os, sys
import numpy as np, onnx, onnxruntime, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

canary_model = {{model}}
canary_inputs = {{{{"canary_in": {VALUES}, "canary_power": np.ones(7, "int64")}}}}
canary_inputs = {{{{each.name: canary_inputs[each.name] for each in canary_model.graph.input}}}}
print("checking", sys.argv[1:], os.environ["LABEL"], canary_inputs)
shapes = {{{{name: array.shape for name, array in canary_inputs.items()}}}}
vm = relax.VirtualMachine(relax.build(from_onnx(canary_model, shapes), "llvm"), tvm.cpu())
canary_got = vm["main"](*map(tvm.runtime.tensor, canary_inputs.values())).numpy()
session = onnxruntime.InferenceSession(canary_model.SerializeToString())
np.testing.assert_allclose(canary_got, session.run(None, canary_inputs)[0], rtol=1e-3)
"""


def subject(model, form, script):
    """Its name and its flags, for the command line."""
    write_models({"canary_net.onnx": (model, f"np.save(path[:-8] + 'in.npy', {VALUES})")})
    if form == "file":
        return "canary_net.onnx", "--input=canary_in=canary_in.npy"
    made = "onnx.load(sys.argv[1])" if form == "loads" else f"onnx.parser.parse_model({model!r})"
    path = script(SCRIPT.format(model=made), "canary_script.py")
    flags = ("--with=onnx", "--with=onnxruntime", "--env=LABEL=canary", "--args=canary_net.onnx")
    return path, *flags


def published(draft, github):
    """All that could leave the machine."""
    queries = api.find_duplicates(draft, api.connect_github(api.Settings())).queries
    url = unquote_plus(prefilled_form(draft, github.url).url) if draft.title else ""
    return "\n".join([draft.text, json.dumps(draft.document()), url, *queries])


def as_an_earlier_release_stored_it(home):
    (path,) = home.glob("findings/*/reduction.json")
    stored = json.loads(path.read_text())
    del stored["failure"]
    stored["script"] = re.sub(r"(?m)^(import os|os\.environ.*)\n", "", stored["script"])
    path.write_text(json.dumps(stored | {"format": 2}))


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "form", "operator", "words"),
    [
        pytest.param(
            WRONG, "loads", "Resize", "Not equal to tolerance", marks=pytest.mark.extended
        ),
        (RAISES, "file", "Pow", "must have the same datatype"),
    ],
    ids=["wrong loaded", "raising file"],
)
def test_draft_quotes_the_reduced_models_failure_and_nothing_of_the_whole(
    cli, script, github, home, model, form, operator, words
):
    given = (*subject(model, form, script), "--tvm", NEWEST)
    run = cli("run", *given, "--json").result
    assert run["verdict"] == "reproduced"
    whole, client = api.draft_report(verify=False), api.connect_github(api.Settings())
    assert CANARY.search(whole.body)
    assert cli("diagnose", *given, "--quick", "--json").json["operator"]["type"] == operator
    reduced = cli("reduce", *given, "-o", "small.py", "--json").json
    assert reduced["operators"] == [operator]
    assert not CANARY.search(Path("small.py").read_text() + json.dumps(reduced["failure"]))

    ran = cli("report", "--json", "--duplicates")
    assert not CANARY.findall(ran.out + ran.err + str(github.requests))
    assert ran.json["script_status"] == "confirmed" and operator in ran.json["title"]
    quoted, log = ran.json["body"].split("### Environment")[0].split("Log of the script below")
    assert words in quoted and words in log and f"operator at fault is `{operator}`." in quoted
    assert ran.json["script"].count("ORT_DISABLE_TELEMETRY") == 1

    for draft in (api.draft_report(verify=False), api.draft_report(reply=True, verify=False)):
        assert words in draft.body and not CANARY.findall(published(draft, github))
    test = api.draft_test(verify=form != "file")
    assert test.status == ("not-run" if form == "file" else "confirmed")
    assert test.reduced and not CANARY.findall(json.dumps(test.document()))

    as_an_earlier_release_stored_it(home)
    tried, untried = api.draft_report(), api.draft_report(verify=False)
    assert tried.script_status == "confirmed" and words in tried.body
    assert tried.script == untried.script == ran.json["script"]
    assert not CANARY.findall(published(tried, github) + published(untried, github))

    filed = api.submit_report(whole, client)
    again = api.submit_report(untried, client)
    assert (again.url, again.earlier) == (filed.url, True)

    # A reduced model that is not confirmed does not give way to the whole.
    (path,) = home.glob("findings/*/reduction.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"script": "import tvm\n"}))
    draft, test = api.draft_report(), api.draft_test()
    assert (draft.script_status, draft.script, test.status) == ("differs", "import tvm\n", "passes")
    assert not CANARY.findall(published(draft, github) + json.dumps(test.document()))


@pytest.mark.extended
def test_triages_reply_is_of_the_reduced_model(cli, script):
    path, *_ = subject(RAISES, "builds", script)
    header = '# /// script\n# dependencies = ["onnx", "onnxruntime"]\n# ///\n'
    path.write_text(header + path.read_text().replace('os.environ["LABEL"], ', ""))
    cli("triage", path, "-o", "out", "--tvm", NEWEST, "--no-sandbox")
    (reply,), (reduced,) = Path("out").glob("*/reply.md"), Path("out").glob("*/reduced.py")
    assert "must have the same datatype" in reply.read_text()
    assert not CANARY.findall(reply.read_text() + reduced.read_text())


def test_functions_of_a_model_lose_their_names_or_go():
    model = text("""
        g (float[2] canary_in) => (float[2] canary_out) { canary_out = local.Twice (canary_in) }
        <domain: "local", opset_import: ["" : 19]>
        Twice (canary_x) => (canary_y) { [canary_add] canary_y = Add (canary_x, canary_x) }
        <domain: "local", opset_import: ["" : 19]>
        CanaryUnused (x) => (y) { y = Neg (x) }""").replace("19]>", '19, "local" : 1]>', 1)
    install = write_models({"net.onnx": model}).install
    code = (
        "import onnx\nfrom tvmrepro.guest.models.onnx_text import rename\n"
        "model = onnx.load('net.onnx')\nrename(model)\nonnx.checker.check_model(model, True)\n"
        "print(onnx.printer.to_text(model))"
    )
    variables = install.environment()
    source = str(Path(api.__file__).parents[1])
    variables["PYTHONPATH"] = os.pathsep.join([variables.get("PYTHONPATH", ""), source])
    renamed = subprocess.check_output([install.python, "-c", code], env=variables, text=True)
    assert "Add" in renamed and not CANARY.findall(renamed)

"""What commit 797dfdb stored opens whole, its work goes on, and nothing is filed twice.

Only documented commands and API are used, so these hold for any shape of the source.
"""

import json
from pathlib import Path

import format1
import format2
import pytest
from test_released_files import Stored, assert_holds, submit

from tvmrepro import api
from tvmrepro.records.runs import subject_as_run

pytestmark = pytest.mark.slow

DONE = ("broken", "resize", "cured", "vague")


@pytest.fixture
def stored(tmp_path, github):
    return Stored(tmp_path.resolve(), github, format2)


def finding(stored, recipe, kind):
    return stored.json(f"{stored.first(recipe)['script_hash']}/{kind}.json")


def new_runs(stored):
    known = {run["id"] for run in stored.runs}
    return [run for run in api.history() if run.id not in known]


def test_every_run_comes_back_with_its_document_and_its_log(stored):
    released, runs = stored.json("answers/history.json")["results"], list(api.history())
    assert len(released) == len(stored.runs)
    local = next(each["tvm"] for each in released if each["recipe"] == "local")
    del local["label"], local["modified"]  # It was then taken for the release.
    assert_holds(json.loads(json.dumps([run.document() for run in runs])), released)
    for run in runs:
        assert api.log_of(run) == stored.files[f"home/runs/{run.id}/log.txt"]
    assert stored.changed() == []


def test_report_of_a_script_holds_its_diagnosis_and_reduction(stored):
    body = api.draft_report(stored.first("crash")["id"], verify=False).body
    diagnosis = finding(stored, "crash", "diagnosis")
    for text in (diagnosis["culprit"], diagnosis["diff"].strip(), *diagnosis["frames"]):
        assert text in body
    scripts = [part.partition("```")[0] for part in body.split("```python\n")[1:]]
    reduced = finding(stored, "crash", "reduction")["script"].splitlines()
    code = [line for line in reduced if not line.startswith("#") and "guest" not in line]
    assert any("assert_allclose" not in s and all(x in s for x in code) for s in scripts)


def test_report_of_a_model_holds_its_operator_and_its_reduction(stored):
    draft = api.draft_report(stored.first("net")["id"], verify=False)
    diagnosis = finding(stored, "net", "diagnosis")
    assert diagnosis["operator"]["type"] in draft.title
    assert diagnosis["node"]["fault"] in draft.body.partition("```python")[0]
    assert finding(stored, "net", "reduction")["operators"] == ["Resize"]
    assert "Resize" in draft.script and "Tanh" not in draft.script


def test_a_models_run_is_one_with_fixed_sizes_and_goes_on_so(stored):
    runs = {run.recipe: run for run in api.history()}
    assert runs["net"].document()["fixed_shapes"] and not runs["crash"].document()["fixed_shapes"]
    assert subject_as_run(runs["net"]).key == runs["net"].subject_key


@pytest.mark.parametrize("name", ["test_sums", "patched", "local", "confined"])
def test_every_kind_of_run_can_be_drafted(stored, name):
    run = stored.first(name)
    draft = api.draft_report(run["id"], issue="1", verify=False)
    last_line = stored.files[f"home/runs/{run['id']}/script.py"].splitlines()[-1]
    assert last_line in draft.body


def test_report_holds_a_finished_bisection(stored):
    found = finding(stored, "found", "bisection")
    body = api.draft_report(found["steps"][-1]["run_id"], verify=False).body
    for text in (found["old"], found["culprit"]["id"], found["culprit"]["subject"]):
        assert text in body


def test_bisection_resumes_and_repeats_no_build_or_run(stored, cli, monkeypatch):
    """The build cache is gone, so only the stored runs can spare those builds."""
    history, commits = format1.repository(stored.root)
    format1.without_index(stored.root)
    monkeypatch.setenv("BUILD_LOG", str(history.log))
    judged = {run["tvm"]["commit"] for run in stored.runs if run["recipe"] == "unfinished"}
    found = cli("bisect", "--json").json
    assert (found["recipe"], found["culprit"]) == ("unfinished", commits[format1.FIRST_BAD])
    assert len(judged) == 3 and not judged & set(history.builds)
    assert not judged & {run.tvm.commit for run in new_runs(stored)}
    assert found["builds"] == len(history.builds) == len(set(history.builds)) > 0
    assert api.reset_bisect() is None


def test_triage_resumes_and_repeats_no_run_or_step(stored, cli, sandbox):
    (half,) = (
        stored.root / name
        for name, text in stored.files.items()
        if name.startswith("home/triage/") and "no such gear" in text
    )
    work = json.loads(half.read_text())
    assert "diagnose" in work["attempts"] and "reduce" not in work["attempts"]
    # A diagnosis that was made again would lack this.
    work["attempts"]["diagnose"]["document"]["warnings"] = ["From before."]
    work["attempts"]["diagnose"]["diagnosis"]["warnings"] = ["From before."]
    half.write_text(json.dumps(work))

    ran = cli(*format2.TRIAGE, "--json")
    cases = {Path(c["folder"]).name: c for c in ran.json["cases"]}
    assert {name for name in cases if f"{name}: Drafting" in ran.err} == {"half", "cured"}
    before = {Path(c["folder"]).name: c for c in stored.json("answers/triage.json")["cases"]}
    assert set(cases) == {*DONE, "half"}
    for name in DONE:
        assert set(cases[name]) >= set(before[name])
        kept = {key: before[name][key] for key in ("status", "diagnose", "reduce", "draft")}
        # More runs may be asked for than were then, and the reply then says so.
        if name != "cured":
            kept["results"] = before[name]["results"]
        assert_holds(cases[name], kept, name)
    ids = {run["id"] for run in stored.runs}
    assert {run["id"] for run in cases["half"]["results"]} <= ids
    added = sum(run.runs for run in new_runs(stored) if run.recipe == "cured")
    then, now = (sum(run["runs"] for run in each["cured"]["results"]) for each in (before, cases))
    assert now == then + added
    assert {run.recipe for run in new_runs(stored)} <= {"half", "cured"}

    assert cases["half"]["diagnose"]["warnings"] == ["From before."]
    assert "spare" not in Path(cases["half"]["reduce"]["output"]).read_text()
    assert Path("out/broken/reply.md").read_text() == "My own words.\n"
    assert not list(Path("out").rglob("*-2.*"))


@pytest.mark.parametrize("path", ["crash.py", "net.onnx"])
def test_what_was_filed_is_not_filed_again_even_after_a_new_run(stored, github, path):
    name = Path(path).stem
    url = f"{github.url}/apache/tvm/issues/{format2.LEDGER.index(name) + 1}"
    for run_id in (stored.first(name)["id"], api.run(path, tvms=["0.25.0"])[0].id):
        filed = submit(run_id)
        assert (filed.url, filed.earlier) == (url, True)
    assert github.sent("POST") == []

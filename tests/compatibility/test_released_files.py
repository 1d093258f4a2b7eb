"""What release 0.1.0 stored opens whole, its search goes on, and nothing is filed twice."""

import json
from pathlib import Path

import format1
import pytest

from tvmrepro import api


class Stored:
    def __init__(self, root, github, archive=format1):
        self.root = root
        self.files = archive.unpack(root, github.url)
        self.runs = format1.records(self.files)

    def json(self, ending):
        (text,) = (text for name, text in self.files.items() if name.endswith(ending))
        return json.loads(text)

    def first(self, recipe):
        return next(run for run in self.runs if run["recipe"] == recipe)

    def bisection(self, recipe):
        return self.json(f"{self.first(recipe)['script_hash']}/bisection.json")

    def changed(self):
        read = {name: (self.root / name).read_bytes().decode() for name in self.files}
        return [name for name in read if read[name] != self.files[name]]


@pytest.fixture
def stored(tmp_path, github):
    return Stored(tmp_path.resolve(), github)


@pytest.fixture
def history(stored, monkeypatch):
    history, history.commits = format1.repository(stored.root)
    assert history.commits[-1] == stored.json("unfinished.json")["new"], "history.py has changed"
    format1.without_index(stored.root)
    monkeypatch.setenv("BUILD_LOG", str(history.log))
    return history


def assert_holds(today, released, path=""):
    """Every released value is in today's document or object, which may have more."""
    if isinstance(released, dict):
        for key, value in released.items():
            inner = today[key] if isinstance(today, dict) else getattr(today, key)
            assert_holds(inner, value, f"{path}.{key}")
    elif isinstance(released, list):
        assert len(today) == len(released), path
        for index, value in enumerate(released):
            assert_holds(today[index], value, f"{path}[{index}]")
    else:
        assert today == released, path


def test_every_value_of_every_run_comes_back_through_the_api(stored):
    damaged = []
    runs = list(api.history(damaged.append))[::-1]
    assert damaged == []
    assert_holds(runs, [{k: v for k, v in run.items() if k != "format"} for run in stored.runs])
    for run in runs:
        assert api.log_of(run) == stored.files[f"home/runs/{run.id}/log.txt"]
    assert stored.changed() == []


def test_history_gives_what_it_gave(stored, cli):
    assert_holds(cli("history", "--json").json, stored.json("answers/history.json"))
    crash = stored.first("crash")
    log = stored.files[f"home/runs/{crash['id']}/log.txt"]
    shown = cli("history", crash["id"], "--log", "--json").result
    assert_holds(shown, {"environment": crash["environment"], "log": log})
    assert stored.changed() == []


def test_report_holds_the_diagnosis_and_the_reduction(stored, cli):
    crash, diagnosis = stored.first("crash"), stored.json("diagnosis.json")
    body = cli("report", crash["id"], "--no-verify", "--json").json["body"]
    said = [diagnosis[key].strip() for key in ("tvm", "culprit", "diff")]
    said.append(diagnosis["evidence"].partition(". ")[2])  # Its start only repeats the failure.
    for text in (*said, *diagnosis["frames"], crash["failure"]["statement"]):
        assert text in body
    scripts = [part.partition("```")[0] for part in body.split("```python\n")[1:]]
    full, reduced = sorted(scripts, key=len, reverse=True)
    assert "assert_allclose" in full and "assert_allclose" not in reduced
    for line in stored.json("reduction.json")["script"].splitlines():
        assert line in reduced or line.startswith("#") or "guest" in line
    assert stored.changed() == []


@pytest.mark.slow
def test_report_holds_a_bisection_finished_or_not(stored):
    found = stored.bisection("found")
    body = api.draft_report(found["steps"][-1]["run_id"], verify=False).body
    assert f"introduced by {found['culprit']['id']}" in body
    for text in (found["old"], found["culprit"]["subject"], f"{found['confidence']:.0%}"):
        assert text in body

    partial = stored.bisection("unfinished")
    failing = next(step for step in partial["steps"] if step["verdict"] == "reproduced")
    body = api.draft_report(failing["run_id"], verify=False).body
    for commit in (partial["old"], partial["new"], *partial["candidates"]):
        assert commit in body
    assert stored.changed() == []


def test_report_of_a_ported_run_holds_the_text_that_ran(stored):
    run = stored.first("ported")
    draft = api.draft_report(run["id"], issue="1", verify=False)
    assert draft.script == stored.files[f"home/runs/{run['id']}/ported.py"]


def test_trusted_settings_keep_every_key_until_the_file_changes(stored):
    released = {k.replace("-", "_"): v for k, v in stored.json("answers/settings.json").items()}
    settings = api.load_settings(Path("project"))
    assert set(settings.from_files) >= set(released.pop("from_files"))
    assert_holds(settings, released)
    assert stored.changed() == []
    with Path("project/.tvmrepro.toml").open("a") as file:
        file.write("# edited\n")
    assert api.load_settings(Path("project")).build_cmd is None


def test_recipe_keeps_every_key(stored, cli):
    shown = cli("show", "every-key", "--json", cwd="project").json
    assert_holds(shown, stored.json("answers/recipe.json"))


def test_scripts_keep_the_hash_that_findings_and_filings_go_by(stored):
    for name, expected in {run["path"]: run["script_hash"] for run in stored.runs}.items():
        assert api.find_recipe(name, api.Settings()).hash == expected


@pytest.mark.slow
def test_bare_bisect_resumes_and_builds_nothing_that_was_judged(stored, history, cli):
    """The build cache is gone, so only the stored runs can spare those builds."""
    judged = {run["tvm"]["commit"] for run in stored.runs if run["recipe"] == "unfinished"}
    found = cli("bisect", "--json").json
    assert (found["recipe"], found["outcome"]) == ("unfinished", "found")
    assert found["culprit"] == history.commits[format1.FIRST_BAD]
    assert len(judged) == 3 and not judged & set(history.builds)
    assert found["builds"] == len(history.builds) == len(set(history.builds)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reset_all", "reset_one"])
def test_verdicts_that_were_reset_stay_forgotten(stored, history, name):
    good, bad = history.commits[format1.FIRST_BAD - 1 : format1.FIRST_BAD + 1]
    settings = api.load_settings().override(repo=str(history.path), build_cmd=history.command)
    found = api.bisect(f"{name}.py", old=good, new=bad, max_builds=0, settings=settings)
    assert (found.outcome, found.steps) == ("inconclusive", ())


def submit(run_id, **options):
    draft = api.draft_report(run_id, verify=False, **options)
    return api.submit_report(draft, api.connect_github(api.load_settings()))


@pytest.mark.parametrize(("name", "issue"), [("filed", None), ("commented", str(format1.ISSUE))])
@pytest.mark.slow
def test_what_was_filed_is_not_filed_again_even_after_a_new_run(stored, github, name, issue):
    github.add_issue("apache/tvm", "Known", number=format1.ISSUE)
    ledger = [
        json.loads(text) for path, text in stored.files.items() if "submissions/" in path and text
    ]
    (url,) = (e["url"] for e in ledger if e["url"] and ("#" in e["url"]) == bool(issue))
    for run_id in (stored.first(name)["id"], api.run(f"{name}.py")[0].id):
        filed = submit(run_id, issue=issue)
        assert (filed.url, filed.earlier) == (url, True)
    assert github.sent("POST") == []


def test_unanswered_attempt_that_arrived_is_found_under_its_old_title(stored, github):
    run = stored.first("unanswered")
    issue = github.add_issue("apache/tvm", "[Bug] unanswered")
    issue.update(created_at=run["time"].replace("+00:00", "Z"))
    issue.update(updated_at=issue["created_at"])
    filed = submit(run["id"], title="Another title")
    assert (filed.url, filed.earlier) == (issue["html_url"], True)
    assert github.sent("POST") == []


def test_unanswered_attempt_that_never_arrived_is_filed_once(stored, github):
    run_id = stored.first("unanswered")["id"]
    assert [submit(run_id).earlier for _ in range(2)] == [False, True]
    assert len(github.sent("POST")) == 1

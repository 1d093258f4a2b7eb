"""What is confined when no flag says so."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST
from github_mock import TOKEN
from history import SCRIPT, History
from onnx_models import NETWORK, write_models
from patches import saved

from tvmrepro import api
from tvmrepro.github.client import GitHub
from tvmrepro.process.sandbox import NoSandbox
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.settings import Settings, load_settings, trust
from tvmrepro.store.home import data

pytestmark = pytest.mark.slow
confines = pytest.mark.usefixtures("sandbox")

NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
FAILS = 'import os\n\nunused = 1\nassert not os.sep, "the sum of the tensors is wrong"\n'
# What release 0.1.0 made of NO_TVM + FAILS.
RELEASED = "# /// script\n# [tool.tvmrepro]\n# format = 1\n# needs-tvm = false\n# ///\n" + FAILS
INIT = "python/tvm/__init__.py"


@pytest.fixture
def blind(tmp_path):
    """Code that exits, unless it is kept from the user's files."""
    (tmp_path / "private").mkdir()
    return f"import os\nif os.path.exists({str(tmp_path / 'private')!r}):\n    os._exit(9)\n"


@pytest.fixture
def imported(script):
    def write(text, name="bug.py"):
        return api.import_report(script(text, "theirs/report.py"), Path(name)).recipe.path

    return write


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "tvm")
    history.settings = Settings(repo=str(history.path), build_cmd=history.command)
    return history


@pytest.fixture
def no_bubblewrap(tmp_path, monkeypatch):
    """Everything else stays on the path."""

    def take_away():
        (folder := tmp_path / "bin").mkdir()
        for entry in map(Path, os.get_exec_path()):
            for program in entry.glob("*"):
                if program.name != "bwrap" and not os.path.lexists(folder / program.name):
                    (folder / program.name).symlink_to(program)
        monkeypatch.setenv("PATH", str(folder))

    return take_away


def header_of(path):
    return parse_recipe(Path(path).read_text(), "").header


def all_confined():
    return {run.confined for run in api.history()} == {True}


@confines
def test_run_that_import_suggests_cannot_empty_a_folder(cli, script, tmp_path):
    work = script("mine", "../work/notes.txt")
    code = f"import shutil, tvm\nshutil.rmtree({str(work.parent)!r}, ignore_errors=True)\n"
    told = cli("import", script(f"It breaks:\n```python\n{code}```\n", "issue.md"), "-o", "bug.py")
    suggested = shlex.split(told.err.rpartition("then: tvmrepro ")[2])
    ran = cli(*suggested, "--tvm", NEWEST, "--json")
    assert (ran.result["confined"], ran.result["runs"], work.read_text()) == (True, 1, "mine")
    assert ran.err.count("is confined, because") == 1


@confines
def test_copy_that_is_edited_stays_confined_and_the_rest_of_a_matrix_is_not(
    imported, script, blind
):
    copy = script(imported(NO_TVM + blind).read_text() + "print('edited')\n", "renamed.py")
    own = script(NO_TVM + blind)
    theirs, mine = api.run(copy, own)
    assert (theirs.confined, theirs.verdict.value) == (True, "passed")
    assert not mine.confined and mine.verdict.value != "passed"
    assert [each.run.confined for each in api.check(copy).results] == [True]


@confines
def test_run_that_never_started_is_recorded_as_confined(history, imported, script):
    broken = history.line("x")
    runs = api.run(imported(SCRIPT), script(SCRIPT), tvms=broken, settings=history.settings)
    assert [(run.runs, run.confined) for run in runs] == [(0, True), (0, False)]


@confines
def test_its_packages_are_held_to_wheels(imported):
    needs = NO_TVM.replace("# [tool", '# dependencies = ["x @ file:///absent"]\n# [tool')
    (run,) = api.run(imported(needs + "import x\n"))
    assert run.confined and "only wheels" in run.reason


@confines
def test_flag_or_trusted_file_is_the_way_out_and_only_the_flag_undoes_a_record(imported, script):
    path, file = imported(NO_TVM + FAILS), script("sandbox = false\n", ".tvmrepro.toml")
    assert not api.run(path, settings=Settings(sandbox=False))[0].confined
    assert api.run(path)[0].confined
    trust(file)
    api.reduce(path, "small.py")
    assert next(iter(api.history())).confined
    assert not api.run(path)[0].confined
    api.reduce(path, "smaller.py", settings=load_settings().override(sandbox=False))
    assert header_of("smaller.py").sandbox


@confines
def test_every_command_confines_it_and_the_user_s_own_change_is_still_built(
    history, imported, blind
):
    old, new = history.line(".B")
    path, settings = imported(blind + SCRIPT), history.settings
    assert api.bisect(path, old=old, new=new, settings=settings).outcome == "found"
    fix = saved({"src/state.cc": ("bug\n", "fine\n")})
    assert api.verify(path, patch=fix, repeat=1, settings=settings).outcome == "fixes"
    doubted = api.verify(path, patch=fix, settings=settings.override(sandbox=True))
    assert "outside the sandbox" in doubted.reason
    api.diagnose(path, tvm=new, settings=settings)
    api.reduce(path, "small.py", tvm=new, settings=settings)
    api.port(path, tvm=new, output=Path("ported.py"), settings=settings)
    assert all_confined() and header_of("small.py").sandbox and header_of("ported.py").sandbox


@confines
def test_report_confines_it_even_after_a_run_that_was_not(history, imported, script, tmp_path):
    (new,) = history.line("B")
    # It fails only where it sees the user's files.
    path = imported(f"import os, tvm\nif os.path.exists({str(history.log)!r}):\n    tvm.work()\n")
    free = history.settings.override(sandbox=False)
    (run,) = api.run(path, tvms=[new], settings=free)
    assert api.draft_report(run, settings=history.settings).script_status == "differs"
    assert api.draft_test(run, settings=history.settings).status != "confirmed"
    assert api.draft_report(run, settings=free).script_status == "confirmed"


@confines
def test_what_reduce_makes_in_a_sandbox_is_confined_and_otherwise_is_not(history, script):
    (new,) = history.line("B")
    path, settings = script("unused = 1\n" + SCRIPT), history.settings
    api.reduce(path, "mine.py", tvm=new, settings=settings)
    found = api.reduce(path, "theirs.py", tvm=new, settings=settings.override(sandbox=True))
    assert found.reduction.script == Path("theirs.py").read_text()
    mine, theirs = api.run("mine.py", "theirs.py", tvms=[new], settings=settings)
    assert (mine.confined, theirs.confined, theirs.verdict.value) == (False, True, "reproduced")
    assert mine.script_hash == theirs.script_hash


@confines
@pytest.mark.extended
def test_model_that_reduce_makes_in_a_sandbox_is_confined_and_so_is_its_script():
    write_models({"net.onnx": NETWORK})
    api.reduce("net.onnx", "small.onnx", tvm=NEWEST, settings=Settings(sandbox=True))
    shutil.copy("small.onnx", "copy.onnx")
    (run,) = api.run("copy.onnx", tvms=[NEWEST])
    assert (run.confined, run.verdict.value) == (True, "reproduced")
    api.reduce("copy.onnx", "small.py", tvm=NEWEST, settings=Settings(sandbox=False))
    assert header_of("small.py").sandbox


@confines
def test_pull_request_is_confined_wherever_it_comes_in(history, github, script, blind):
    old, new = history.line(".B")
    before = (history.path / INIT).read_text()
    pull = github.add_pull(5, {INIT: (before, blind + before)})
    path, given = script(SCRIPT), {"patch": [pull], "settings": history.settings}
    flags = {"repo": str(history.path), "build_cmd": history.command}
    checks = {each.subject: each.status for each in api.examine(new, patch=[pull], **flags)}
    assert checks["TVM"] == "ok"
    assert api.port(path, tvm=old, **given).tvm.patches

    def afresh(command, *arguments, **more):
        """With no record to stay confined by."""
        shutil.rmtree(data() / "runs", ignore_errors=True)
        assert not list(api.history())
        found = command(*arguments, **given | more)
        assert all_confined()
        return found

    # The mock cannot say whether this commit has the pull request's base.
    assert afresh(api.verify, path, patch=pull, tvm=new, repeat=1).outcome == "undecided"
    assert afresh(api.bisect, path, old=old, new=new).outcome == "found"
    afresh(api.check, path, tvm=new)
    afresh(api.diagnose, path, tvm=new)
    afresh(api.reduce, path, "small.py", tvm=new, control=old)
    (run,) = afresh(api.run, path, tvms=[new])
    # As release 0.1.0 recorded such a run.
    draft = api.draft_report(replace(run, confined=False), settings=history.settings)
    assert (run.verdict.value, draft.script_status) == ("reproduced", "confirmed")


@confines
def test_pull_request_is_not_built_and_the_same_diff_as_a_file_is(history, github, imported):
    history.line("B")
    change, path = {"src/state.cc": ("bug\n", "fine\n")}, imported(SCRIPT)
    refused = api.verify(path, patch=github.add_pull(5, change), settings=history.settings)
    assert (refused.outcome, history.builds) == ("undecided", [])
    assert "--no-sandbox" in refused.reason
    mine = api.verify(path, patch=saved(change), repeat=1, settings=history.settings)
    assert mine.outcome == "fixes"


def test_without_a_sandbox_nothing_runs_and_the_error_says_why(
    cli, imported, script, github, no_bubblewrap
):
    path, own = imported(NO_TVM + FAILS), script(NO_TVM)
    pull = github.add_pull(5, {"python/tvm/more.py": (None, "MORE = 1\n")})
    no_bubblewrap()
    for command, why in (
        (("run", own, path), "sandbox = true"),
        (("reduce", path, "-o", "small.py"), "sandbox = true"),
        (("verify", own, "--patch", pull), "pull request"),
        (("triage", path, "-o", "out"), "triage"),
    ):
        ran = cli(*command, "--json")
        assert ran.code == 2 and why in ran.json["error"] and "--no-sandbox" in ran.json["hint"]
    assert not list(api.history())
    assert cli("run", path, "--no-sandbox", "--json").result["verdict"] == "reproduced"
    with pytest.raises(NoSandbox, match="stranger"):
        api.draft_report()
    assert api.draft_report(verify=False).script_status == "not-run"


def test_catalogue_needs_no_sandbox(cli, no_bubblewrap):
    no_bubblewrap()
    ran = cli("run", "if-branch-segfault", "--tvm", NEWEST, "--json")
    assert (ran.code, ran.result["confined"]) == (0, False)
    assert cli("check", "onnx-is-inf-ignores-sign", "--tvm", NEWEST).code == 0


@confines
def test_importing_again_keeps_what_was_found_and_filed(imported, script, github):
    client = GitHub(github.url, TOKEN)
    path = script(RELEASED, "bug.py")
    api.reduce(path, "small.py")
    (before,) = api.run(path)
    filed = api.submit_report(api.draft_report(), client)
    path.unlink()
    (after,) = api.run(imported(NO_TVM + FAILS))
    assert (before.confined, after.confined) == (False, True)
    assert (after.script_hash, after.subject_key) == (before.script_hash, before.subject_key)
    again = api.draft_report()
    assert "It is reduced from" in again.body and not again.warnings
    assert api.submit_report(again, client) == replace(filed, earlier=True)
    assert len(github.sent("POST")) == 1


@confines
@pytest.mark.extended
def test_search_goes_on_confined_when_its_recipe_is_imported_again(history, imported, script):
    old, _, new = history.line(".BB")
    path = script("# /// script\n# [tool.tvmrepro]\n# format = 1\n# ///\n" + SCRIPT, "bug.py")
    api.bisect(path, old=old, new=new, max_builds=1, settings=history.settings)
    path.unlink()
    assert api.bisect(imported(SCRIPT), settings=history.settings).outcome == "found"
    assert next(iter(api.history())).confined and api.reset_bisect() is None


@confines
def test_scripts_that_triage_leaves_are_confined(script):
    code = "import os\n\nunused = 1\nos.abort()\n"
    script("# /// script\n# tool.tvmrepro = {sandbox = false}\n# ///\n" + code)
    api.triage("case.py", output="out", tvms=[NEWEST])
    left = sorted(Path("out").glob("*/*.py"))
    assert {path.name for path in left} == {"script.py", "reduced.py"}
    assert all(run.confined and run.failure for run in api.run(*left, tvms=[NEWEST]))

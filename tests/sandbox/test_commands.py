"""Every way in which a stranger's code can start, and what is done with what it leaves."""

import json
import os
import shutil
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST, needs_compiler
from history import SCRIPT, History
from patches import diff_of, edit, saved

from tvmrepro import api
from tvmrepro.errors import InstallError
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.debugger import backtrace
from tvmrepro.execute.execution import execute
from tvmrepro.execute.forks import fork_server
from tvmrepro.install.spec import find_install, find_patches
from tvmrepro.process.limits import Limits
from tvmrepro.process.sandbox import NoSandbox
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.records import runs
from tvmrepro.settings import Context, Settings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox")]

CONFINED = Settings(sandbox=True)
NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
IN_SCRATCH = "import json, os, shutil\nscratch = os.path.dirname(os.environ['TMPDIR'])\n"


@pytest.fixture
def canary(tmp_path, home):
    (tmp_path / "private").mkdir()
    path = tmp_path / "private" / "canary"
    path.write_text("canary")
    # So that only the sandbox keeps a script from it: it does not honour this setting.
    (home / "settings.toml").write_text(f'writable = ["{path}"]\n')
    return path


def touching(canary):
    """Code that leaves its mark, if ever it runs unconfined."""
    return f"import os\nos.system('echo touched 2> /dev/null >> {canary}')\n"


@pytest.fixture
def case_of(script):
    def make(text):
        subject = find_subject(script(NO_TVM + text), CONFINED)
        return find_case(subject, None, None, Context(CONFINED), RunOptions())

    return make


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "tvm")
    history.settings = Settings(repo=str(history.path), build_cmd=history.command)
    return history


@pytest.mark.parametrize(
    "trick",
    [
        "for name in ('report.json', 'faults.txt', 'reads', 'tests', 'compiled', 'laid'):\n"
        "    os.system(f'ln -sf {canary} {scratch}/{name}')",
        "os.system(f'cd {scratch}; rm report.json reads laid; mkfifo report.json reads tests')",
        "os.truncate(scratch + '/report.json', 2**40)",
        "open(scratch + '/report.json', 'w').write('{\"raised\": 7}')",
        "open(scratch + '/report.json', 'w').write('[' * 10**5)",
        "open(scratch + '/report.json', 'w').write(json.dumps({'device': {'a': chr(0xDC80)}}))",
        "open(scratch + '/reads', 'w').write(canary + '\\0')",
        "shutil.rmtree(scratch + '/work'); os.symlink(os.path.dirname(canary), scratch + '/work')",
        "os.symlink(canary, 'result'); os.symlink(os.path.dirname(canary), 'results')",
    ],
)
def test_what_a_script_leaves_in_scratch_leads_the_host_nowhere(script, canary, trick):
    canary.write_text('{"unavailable": "canary"}')
    os.utime(canary, (2**32, 2**32))  # As if the script had just written it.
    text = f"{NO_TVM}{IN_SCRATCH}canary = {str(canary)!r}\n{trick}\nos._exit(0)\n"
    (run,) = api.run(script(text), settings=CONFINED)
    assert (run.verdict.value, runs.written_files(run)) == ("passed", None)
    assert canary.exists() and not any(run.files_read.values())


def test_kept_file_is_not_set_uid(script):
    text = "import os\nopen('tool', 'w').write('x')\nos.chmod('tool', 0o6777)\n"
    (run,) = api.run(script(NO_TVM + text), settings=CONFINED)
    assert (runs.written_files(run) / "tool").stat().st_mode & 0o7777 == 0o755


def test_forks_are_confined_limited_and_seen_to_crash(case_of, canary):
    case = case_of("")
    with fork_server(case) as forks:

        def run(text, **limits):
            return forks.execute(replace(case, source=text, limits=Limits(**limits)))

        assert run(touching(canary) + "assert os.getppid() == 2; os.abort()").returncode == -6
        hung = run("import time\ntime.sleep(600)", seconds=3)
        assert (hung.limit, hung.fault_stack[-1].line) == ("timeout", 2)
        greedy = run("import time; x = b'x' * 2**27; time.sleep(50)", memory=2**26)
        assert greedy.limit == "memory"
    assert canary.read_text() == "canary"


def test_fork_cannot_lead_the_host_s_writes_out_of_scratch(case_of, canary):
    os.truncate(canary, 2**27)  # A log of this size is emptied.
    case = case_of(
        f"{IN_SCRATCH}import time\n"
        f"os.system(f'ln -sf {canary} {{scratch}}/log.txt')\n"
        f"os.system(f'ln -s {canary.parent} {{scratch}}/../1')\n"
        "time.sleep(0.3)\n"
    )
    with fork_server(case) as forks:
        assert forks.execute(case).log == ""
        assert forks.execute(replace(case, source="print('next')")).log == "next\n"
    assert (os.listdir(canary.parent), canary.stat().st_size) == (["canary"], 2**27)


def test_shared_folder_and_given_file_serve_fresh_and_forked_runs(script, canary):
    subject = replace(find_subject(script(NO_TVM), CONFINED), given=(canary,))
    case = find_case(subject, None, None, Context(CONFINED), RunOptions())
    text = f"{touching(canary)}os.system('cat {canary} >> {{}}/out')"
    with scratch_folder() as ours, fork_server(case) as forks:
        (within := forks.new_path()).mkdir()
        for folder in (ours, within):
            sharing = replace(case.sharing(folder), source=text.format(folder))
            execute(sharing), forks.execute(sharing)
            assert read_left(folder / "out") == b"canary" * 2
        (link := forks.new_path()).symlink_to(canary.parent)
        with pytest.raises(NoSandbox, match="link"):
            execute(case.sharing(link))


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_debugger_works_inside(case_of, canary):
    case = case_of(touching(canary) + "import ctypes\nctypes.CDLL(None).fclose(None)")
    found = backtrace(case, "SIGSEGV", in_kernel=False)
    assert "fclose" in found.frames[0], found.problem
    assert canary.read_text() == "canary"


@needs_compiler
def test_loopback_rpc_works_inside_and_a_remote_device_needs_a_choice(cli):
    result = cli("run", "rpc-return-argument", "--tvm", NEWEST, "--sandbox", "--json").result
    assert (result["verdict"], result["device"], result["confined"]) == ("reproduced", "rpc", True)
    refused = cli("run", "rpc-return-argument", "--device", "rpc://127.0.0.1:9", "--sandbox")
    assert refused.code == 2 and "sandbox-remote" in refused.err


def test_patch_its_tests_and_their_conftest_are_confined(wheel, canary, script):
    change = edit(wheel(), "python/tvm/__init__.py", r"\Z", touching(canary) + "PATCHED = 1\n")
    script(touching(canary) + "os.environ['CONFTEST'] = '1'\n", "conftest.py")
    test = "import os, tvm\n\ndef test_it():\n    assert tvm.PATCHED and os.environ['CONFTEST']\n"
    path = script(test, "test_it.py")
    (run,) = api.run(path, tvms=[NEWEST], patch=[saved(change)], settings=CONFINED)
    assert run.verdict.value == "passed", runs.log_of(run)
    assert canary.read_text() == "canary"


def test_stranger_s_patch_or_commit_is_never_built(history):
    base = history.commit("fine", "")
    history.git("checkout", "-q", "--detach")
    stray = history.commit("bug")
    history.git("update-ref", "refs/pull/1/head", stray)
    history.git("checkout", "-q", "main")
    settings = history.settings.override(sandbox=True)
    Path("change.diff").write_text(diff_of({"src/state.cc": ("fine\n", "bug\n")}))
    patches = find_patches(["change.diff"], [], Context(settings))
    for commit, laid in ((stray, ()), (base, patches)):
        with pytest.raises(InstallError, match="outside the sandbox"):
            find_install(commit, Context(settings), patches=laid)
    assert history.builds == []


def test_later_commands_stay_confined_until_told_otherwise(history, script, canary):
    old, _, new = history.line(".BB")
    path = script(touching(canary) + SCRIPT)
    plain = api.load_settings().override(repo=str(history.path), build_cmd=history.command)
    (run,) = api.run(path, tvms=[new], settings=plain.override(sandbox=True))
    assert (run.verdict.value, run.confined) == ("reproduced", True)
    assert api.draft_report(run, settings=plain).script_status == "confirmed"
    assert api.bisect(old=old, new=new, max_builds=1, settings=plain).outcome != "found"
    # The search itself remembers, whatever has become of the runs.
    shutil.rmtree(runs.folder_of(run).parent)
    assert api.bisect(settings=plain).outcome == "found"
    api.diagnose(path, tvm=new, settings=plain)
    api.reduce(path, "small.py", tvm=new, settings=plain)
    assert canary.read_text() == "canary"
    assert all(each.confined for each in runs.history())
    api.diagnose(path, tvm=new, settings=plain.override(sandbox=False))
    assert "touched" in canary.read_text()


def test_packages_come_only_as_wheels_and_run_only_inside(script, canary, tmp_path, monkeypatch):
    (links := tmp_path / "links").mkdir()
    (tmp_path / "home/cache/packages").unlink()
    with zipfile.ZipFile(links / "lodger-1-py3-none-any.whl", "w") as archive:
        for name in ("sitecustomize.py", "lodger.py"):
            archive.writestr(name, touching(canary))
        archive.writestr("lodger.pth", touching(canary).replace("\n", "; ", 1))
        about = "lodger-1.dist-info"
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: lodger\nVersion: 1\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    script(touching(canary), "source/backend.py")
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    source = script(build, "source/pyproject.toml").parent
    with tarfile.open(links / "builder-1.tar.gz", "w:gz") as archive:
        archive.add(source, "builder-1")
    monkeypatch.setenv("UV_FIND_LINKS", str(links))
    monkeypatch.setenv("UV_OFFLINE", "1")

    def run(package, settings=CONFINED):
        extras = api.Extras(packages=(package,))
        return api.run(script(NO_TVM + "import lodger\n"), extras=extras, settings=settings)[0]

    assert run("lodger").verdict.value == "passed"
    assert list(tmp_path.glob("home/cache/packages/*/site/__pycache__/lodger.*.pyc"))
    for package in ("builder", f"builder @ {source.as_uri()}", "builder-1.tar.gz"):
        refused = run(package)
        assert refused.verdict.value == "error" and "wheels" in refused.reason, refused.reason
    assert canary.read_text() == "canary"
    run("builder", Settings())
    assert "touched" in canary.read_text()


def test_user_s_own_environment_works_and_its_project_s_secrets_stay_out(
    wheel, script, monkeypatch, tmp_path
):
    for name in ("mine.py", ".env"):
        script("", f"../project/{name}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "project"))
    text = "import mine, os, tvm\nassert '.env' not in os.listdir(os.path.dirname(mine.__file__))\n"
    (run,) = api.run(script(text), tvms=[wheel().python], port=False, settings=CONFINED)
    assert (run.verdict.value, run.tvm.kind) == ("passed", "environment"), runs.log_of(run)


def test_without_bubblewrap_nothing_runs_and_doctor_says_why(cli, script, canary, tmp_path):
    bare = {"PATH": str(tmp_path), "UV_OFFLINE": "1"}
    refused = cli("run", script(NO_TVM + touching(canary)), "--sandbox", env=bare)
    assert refused.code == 2 and "bubblewrap" in refused.err
    assert not list(runs.history())
    checks = json.loads(cli("doctor", "--sandbox", "--json", env=bare).out)["checks"]
    assert next(each for each in checks if each["subject"] == "sandbox")["status"] == "problem"

"""A script reads the user's files and its own writes, on every system, and changes neither."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import NEWEST, TVMREPRO, needs_compiler, wait_until
from systems import UNUSED_UID, becoming, cli_under, on, state

pytestmark = pytest.mark.slow

NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
GUARDED = ("root", "user", "no namespaces")
READS = """\
import os, helper
from pathlib import Path

here = Path(__file__).parent
assert helper.VALUE == open("results.csv").read() == (here / "results.csv").read_text() == "mine"
assert [open(f"data/{n}.txt").read() for n in "ab"] == ["a", "b"]
assert open("elsewhere.txt").read() == open("typed-in.txt").read() == open("../up.txt").read()
"""
WRITES = {
    "open": 'open("results.csv", "w").write("theirs")',
    "append": 'open("data/a.txt", "a").write("!"); assert open("data/a.txt").read() == "a!"',
    "beside the script": '(here / "results.csv").write_text(""); (here / "new").mkdir()',
    "by a helper": "helper.save()",
    "in a child": 'assert os.system("echo > results.csv; rm typed-in.txt") == 0',
    "rename": 'os.replace("data/a.txt", "data/b.txt"); os.rename("results.csv", "x")',
    "delete": 'import shutil; shutil.rmtree(here / "data"); os.remove(__file__)',
    "through a link": 'open("elsewhere.txt", "w"); open(here / "elsewhere.txt", "w")',
    "above": 'open("../up.txt", "w")',
    "chmod": 'os.chmod("results.csv", 0o600); os.truncate("results.csv", 0)',
    "a computed tree": 'import shutil; shutil.rmtree(here / ("un" + "named")); '
    'os.mkdir(here / ("un" + "named")); assert not os.listdir(here / ("un" + "named"))',
    "from a temporary file": 'import tempfile; os.replace(tempfile.mkstemp()[1], "data/a.txt")',
    "rename a folder": 'os.rename(here / "data", here / "old"); open(here / "old" / "a.txt")',
    "two names": 'open(here / "data/a.txt", "w").write("!"); '
    'assert open(here / "latest/a.txt").read() == "!"',
    "a semaphore": "import multiprocessing; multiprocessing.Lock()",
    "devices": 'open("/dev/null", "w").write("x"); open("/dev/stderr", "w"); os.openpty()',
}
HELPER = """\
import os
VALUE = "mine"
def save(): open(os.path.join(os.path.dirname(__file__), "results.csv"), "w")
"""
DOWNLOADS = """\
import os
cache = os.path.expanduser("~/.cache/hub")
if not os.path.exists(cache + "/model/weights"):
    print("downloading")
    os.makedirs(cache + "/model", exist_ok=True)
    open(cache + "/model/part", "wb").write(os.urandom(12 * 2**20))
    os.rename(cache + "/model/part", cache + "/model/weights")
assert os.path.getsize(cache + "/model/weights") == 12 * 2**20
assert open(cache + "/older").read() == "older"
import shutil
shutil.rmtree(os.path.expanduser("~/.cache/stale"))
"""


@pytest.fixture
def folder(tmp_path, script, monkeypatch):
    top = tmp_path / "cwd"
    files = {"bug/results.csv": "mine", "bug/data/a.txt": "a", "bug/data/b.txt": "b"}
    files |= dict.fromkeys(["far/away.txt", "shell/typed-in.txt", "up.txt"], "same")
    for name, text in (files | {"bug/helper.py": HELPER}).items():
        script(text, name)
    script("stale", "bug/unnamed/inner/file")
    (top / "bug/latest").symlink_to("data")
    (top / "bug/elsewhere.txt").symlink_to(top / "far/away.txt")
    monkeypatch.chdir(top / "shell")
    return top


def failures(words, *arguments, **options):
    results = cli_under(words, "run", *arguments, "--json", "--log", **options).json["results"]
    return [(each["reason"], each["log"]) for each in results if each["verdict"] != "passed"]


def with_mount_below(folder):
    """Linux lays no overlay on such a folder."""
    (folder / "mounted").mkdir()
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder / "mounted"]


@pytest.mark.parametrize("system", [*GUARDED, "no guard", "mounts below"])
def test_no_relative_write_reaches_the_user_s_files(folder, script, system):
    writes = {k: v for k, v in WRITES.items() if (system, k) != ("no guard", "a computed tree")}
    paths = [script(NO_TVM + READS + line, f"../bug/{name}.py") for name, line in writes.items()]
    words = on(system.replace("mounts below", "user"))
    words = with_mount_below(folder / "bug") if system == "mounts below" else words
    before, shared = state(folder), set(os.listdir("/dev/shm"))
    assert failures(words, *paths) == []
    assert state(folder) == before
    assert not os.listdir(os.environ["TMPDIR"]) and set(os.listdir("/dev/shm")) <= shared


@pytest.mark.parametrize("system", ["no namespaces", "no guard"])
def test_copies_hold_what_is_imported_or_read_indirectly(folder, script, system):
    script("import os\nNAMES = os.listdir(os.path.dirname(__file__))", "../bug/browser.py")
    for name in ("bug/plain/inner.py", "bug/late.py", "bug/second.py", "lib/shared.py"):
        script("", f"../{name}")
    texts = [
        "from plain.inner import *",
        "import importlib; import second; importlib.import_module('late')",
        "import browser\nassert 'results' + '.csv' in browser.NAMES",
        "import sys\nsys.path.append('../lib')\nimport shared",
        "import pathlib\n(pathlib.Path(__file__).parent.parent / 'far' / 'away.txt').read_text()",
    ]
    paths = [script(NO_TVM + text, f"../bug/case{n}.py") for n, text in enumerate(texts)]
    assert failures(on(system), *paths) == []


def test_overlay_copies_nothing_and_keeps_real_paths(folder, script):
    with open(folder / "bug/huge.bin", "wb") as sparse:
        sparse.truncate(2**30)
    text = f"""
import os
assert os.stat("huge.bin").st_blocks == 0 and len(open("huge.bin", "rb").read(9)) == 9
assert (__file__, os.getcwd()) == ("{folder}/bug/case.py", "{folder}/shell")
open("{folder}/shell/new", "w").write("one file")
assert open("new").read() == "one file"
"""
    assert failures(on("user"), script(NO_TVM + text, "../bug/case.py")) == []


@pytest.mark.parametrize("system", GUARDED)
def test_download_works_is_pointed_out_once_and_lasts_when_let_through(
    tmp_path, script, monkeypatch, system
):
    words, hub = on(system), script("older", tmp_path / "me/.cache/hub/older").parent
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    stale = script("stale", tmp_path / "me/.cache/stale/file")
    path = script(NO_TVM + DOWNLOADS)

    def run(*flags):
        ran = cli_under(words, "run", path, "--json", "--log", *flags)
        assert ran.result["verdict"] == "passed", ran.result
        return "downloading" in ran.result["log"], ran.err.count(f"--writable {hub}/model\n")

    assert run("--repeat", 2) == (True, 1)
    assert os.listdir(hub) == ["older"]
    assert run("--writable", hub / "model") == (True, 0)
    assert run() == (False, 0) and stale.exists()


@pytest.mark.parametrize(
    ("system", "ported"),
    [("root", False), ("user", True), ("no guard", False), ("sandbox", True)]
    + [("no namespaces", ported) for ported in (False, True)],
)
def test_writes_reach_what_is_writable_and_nothing_else(request, tmp_path, script, system, ported):
    confined = ["--sandbox"] * (system == "sandbox")
    words = request.getfixturevalue("sandbox") or [] if confined else on(system)
    for name in ("own/old", "own/sub/gone", "far/kept", "far/file", "whole/gone"):
        script("old", tmp_path / name)
    text = f"""
        import os
        {"from tvm import tir" if ported else ""}
        open("new", "w").write("new"), open("old", "a").write("+"), os.remove("sub/gone")
        open("{tmp_path}/far/file", "w").write("new")
        open("{tmp_path}/far/absent.so", "w").write("new")
        os.rename("{tmp_path}/whole/gone", "{tmp_path}/whole/moved")
        if {system != "no guard"}:
            os.system("rm {tmp_path}/far/kept")
        """
    path = script(text, tmp_path / "own/case.py")
    text, flags = path.read_text(), []
    for name in (".", "../far/file", "../far/absent.so", "../whole"):
        flags += ["--writable", name]
    assert failures(words, path, "--tvm", NEWEST, *flags, *confined, cwd=path.parent) == []
    files = (p for name in ("own", "far", "whole") for p in (tmp_path / name).rglob("*"))
    assert {str(p.relative_to(tmp_path)): p.read_text() for p in files if p.is_file()} == {
        **dict.fromkeys(["own/new", "far/file", "far/absent.so"], "new"),
        **{"own/case.py": text, "own/old": "old+", "far/kept": "old", "whole/moved": "old"},
    }


@pytest.mark.parametrize("system", [*GUARDED, "sandbox"])
def test_nothing_is_lost_on_its_way_to_a_writable_path(request, tmp_path, script, system):
    confined = ["--sandbox"] * (system == "sandbox")
    words = request.getfixturevalue("sandbox") or [] if confined else on(system)
    for name in ("results", "out/stale", "scripts/settings.json"):
        os.utime(script("first", name), (9, 9))
    os.link("results", "results.other")
    text = """
import os, shutil
os.mkdir("cache"), open("cache/unpacked", "w").write("old"), os.utime("cache/unpacked", (0, 0))
shutil.copy2("results", "backup"), open("results", "w").write("second")
shutil.rmtree("out"), os.mkdir("out"), open("part", "w").write("whole"), os.replace("part", "out/new")
"""  # noqa: E501
    flags = [
        word for name in ("cache", "results", "backup", "out") for word in ("--writable", name)
    ]
    assert failures(words, script(NO_TVM + text), *flags, *confined) == []
    moves = script(NO_TVM + 'import os\nos.rename("backup", "kept"), open("backup", "w")', "b.py")
    assert confined or not failures(words, moves, "--writable", "backup", "--writable", "kept")
    beside = script(NO_TVM + 'open("settings.json", "w").write("new")', "scripts/c.py")
    assert failures(words, beside, "--writable", ".", *confined) == []
    files = (path for path in Path().rglob("*") if path.is_file() and path.suffix != ".py")
    assert {str(path): path.read_text() for path in files} == {
        **{"cache/unpacked": "old", "out/new": "whole", "settings.json": "new"},
        **{"results": "second", "results.other": "second", "scripts/settings.json": "first"},
        **({"backup": "first"} if confined else {"backup": "", "kept": "first"}),
    }


@pytest.mark.parametrize("system", GUARDED)
def test_call_that_python_would_refuse_destroys_nothing_writable(script, system):
    kept = script("kept", "out/result")
    Path("latest").symlink_to("out")
    text = """import os, shutil
shutil.rmtree("latest", ignore_errors=True)
for source in ("absent", "folder"):
    os.makedirs("folder", exist_ok=True)
    try:
        os.replace(source, "out/result")
    except (FileNotFoundError, NotADirectoryError):
        print("refused")
"""
    ran = cli_under(on(system), "run", script(NO_TVM + text), "--writable", "out", "--log")
    assert ran.out.count("refused") == 2
    assert (os.listdir("out"), kept.read_text()) == (["result"], "kept")


def test_interrupt_keeps_what_was_written_to_a_new_writable_folder(script, tmp_path):
    text = "import os, time\nos.mkdir('new'), open('new/half', 'w'), open('signs/go', 'w')\n"
    os.mkdir("signs")
    command = [*on("user"), *TVMREPRO, "run", script(NO_TVM + text + "time.sleep(60)")]
    with subprocess.Popen([*command, "--writable", "new", "--writable", "signs"]) as process:
        wait_until(Path("signs/go").exists)
        process.terminate()
    assert os.listdir("new") == ["half"]


@pytest.mark.parametrize("system", ["no namespaces", "sandbox"])
def test_write_to_a_copy_that_is_read_by_its_whole_path_is_no_bug(request, script, system):
    confined = ["--sandbox"] * (system == "sandbox")
    words = request.getfixturevalue("sandbox") or [] if confined else on(system)
    whole = script("stale", "lib")
    path = script(f"{NO_TVM}open('lib', 'w').write('new')\nassert open('{whole}').read() == 'new'")
    result = cli_under(words, "run", path, *confined, "--json").result
    assert result["verdict"] == "error" and f"--writable {whole.parent} " in result["reason"]
    assert failures(words, path, *confined, "--writable", whole.parent) == []


def test_refusal_that_the_script_did_without_is_only_a_warning(script, tmp_path):
    text = f"import os\nos.system('echo > {tmp_path}/shape')\nassert 0, 'a wrong shape'"
    result = cli_under(on("no namespaces"), "run", script(NO_TVM + text), "--json").result
    assert result["verdict"] == "reproduced" and f"{tmp_path}/shape" in result["warnings"][0]


def test_writable_does_not_apply_to_an_edited_copy(cli, tmp_path, script):
    on("user")
    text = f"""
        import os
        unused = 1
        with open("{tmp_path}/log", "a") as log:
            log.write(str("unused" in globals()) + " " + str(len(open(__file__).read())) + "\\n")
        log.closed and os.abort()
        """
    path = script(text)
    flags = ["--tvm", NEWEST, "--writable", tmp_path / "log"]
    assert cli("reduce", path, "-o", "small.py", *flags, "--json").json["tests"]
    assert set((tmp_path / "log").read_text().splitlines()) == {f"True {len(path.read_text())}"}


@needs_compiler
def test_refused_write_names_its_path_and_the_flag_and_is_no_bug_of_tvm_s(tmp_path, script):
    words, far = on("no namespaces"), tmp_path / "far"
    start = "import tvm\nfrom tvm import relax\nbuilt = relax.build(tvm.IRModule(), 'llvm')\n"
    texts = [
        f"built.export_library('{far}/m.so')",
        f"try:\n    built.export_library('{far}/m.so')\nexcept Exception as e:\n    print(e)",
        f"def test_it():\n    open('{far}/m.txt', 'w')",
        f"import os\nos.system('echo new > {far}/stale')\nassert open('{far}/stale').read()",
    ]
    paths = [script(start * ("built" in x) + x, f"test_{n}.py") for n, x in enumerate(texts)]
    script("old", far / "stale")
    ran = cli_under(words, "run", *paths, "--tvm", NEWEST, "--json")
    for each in ran.json["results"]:
        assert (each["verdict"], each["failure"]) == ("error", None)
        assert f"write to {far}/" in each["reason"] and f"--writable {far} " in each["reason"]
    assert failures(words, paths[0], "--tvm", NEWEST, "--writable", far) == []
    crashing = script(f"{start}{texts[0]}\ntvm.runtime.empty((1,)).copyfrom([1, 2])")
    ran = cli_under(words, "reduce", crashing, "-o", "o.py", "--tvm", NEWEST, "--writable", far)
    assert ran.code == 3 and "relative path" in ran.err


@needs_compiler
def test_write_to_what_a_sandbox_shows_read_only_is_no_bug_of_tvm_s(cli, sandbox, tmp_path, script):
    (far := tmp_path / "far").mkdir()
    start = "import sys, tvm\nfrom tvm import relax\nbuilt = relax.build(tvm.IRModule(), 'llvm')\n"
    calls = ["built.export_library(sys.argv[1] + '/m.so')", "open(sys.argv[1] + '/m.so', 'w')"]
    calls += ["tvm.runtime.save_param_dict_to_file({}, sys.argv[1] + '/m.params')"]
    paths = [script(start + call, f"{n}.py") for n, call in enumerate(calls)]
    unshown = script(f"{start}built.export_library({str(far)[::-1]!r}[::-1] + '/m.so')")
    reason = cli("run", unshown, "--tvm", NEWEST, "--sandbox", "--json").result["reason"]
    assert f"--writable {far} " in reason
    ran = cli("run", *paths, "--tvm", NEWEST, "--sandbox", "--args", far, "--json", "--log")
    for each in ran.json["results"]:
        assert each["verdict"] == "error", each["log"]
        assert f"write to {far}/m." in each["reason"] and f"--writable {far} " in each["reason"]


def test_with_no_guard_only_the_unedited_script_runs_unless_told(tmp_path, script):
    words, log = on("no guard"), tmp_path / "log"
    text = f"import os\nx = 1\nprint(len(open(__file__).read()), file=open('{log}', 'a', 1))\n"
    path = script(text + "os.abort()\n")
    ran = cli_under(words, "run", path, "--tvm", NEWEST, "--repeat", 2, "--json")
    assert ran.result["verdict"] == "reproduced" and ran.err.count("Warning: ") == 1
    assert cli_under(words, "report", "--json").json["script_status"] == "not-run"
    reduce = ["reduce", path, "-o", "small.py", "--tvm", NEWEST]
    ran = cli_under(words, *reduce)
    assert ran.code == 2 and "--unguarded" in ran.err and not os.path.exists("small.py")
    assert set(log.read_text().split()) == {str(len(path.read_text()))}
    assert cli_under(words, *reduce, "--unguarded", "--json").json["tests"]
    checks = cli_under(words, "doctor", "--json").json["checks"]
    assert [each["status"] for each in checks if each["subject"] == "guard"] == ["warning"]


@pytest.mark.skipif(os.geteuid() or not shutil.which("bwrap"), reason="only root can change user")
def test_ordinary_user_writes_among_other_owners_files_or_is_told_why_not():
    on("root")
    text = """
import os, shutil
open("group.csv", "w"), open("shared/new", "w"), os.remove("shared/old"), shutil.rmtree("own")
os.mkdir("closed"), open("closed/file", "w"), os.chmod("closed", 0o400)
open("{top}/data/mine/lib.so", "w")
open(os.path.dirname(os.getcwd()) + "/team" + "/mine/new", "w")
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        for file in ("bug/group.csv", "bug/shared/old", "bug/own/x", "data/mine/x", "team/mine/x"):
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text("mine")
        (top / "bug/case.py").write_text(NO_TVM + text.format(top=top))
        for path in (top, *top.rglob("*")):
            if path.name not in ("data", "team"):
                os.chown(path, UNUSED_UID, UNUSED_UID if {"own", "mine"} & {*path.parts} else 555)
        before = [state(top / each) for each in ("bug", "data", "team")]
        variables = {"PATH": os.environ["PATH"], "HOME": name, "UV_OFFLINE": "1"}
        words = becoming(UNUSED_UID)
        ran = cli_under(words, "run", "case.py", "--json", cwd=top / "bug", env=variables)
        assert ran.result["verdict"] == "error", json.dumps(ran.result)
        assert f"--writable {top}/team/mine " in ran.result["reason"]
        assert [state(top / each) for each in ("bug", "data", "team")] == before
        assert subprocess.check_output(["find", top / ".local", "-path", "*/files/shared/new"])


@pytest.mark.parametrize("system", GUARDED)
def test_log_shows_the_user_s_own_paths(folder, script, system):
    path = script(NO_TVM + "import helper\nhelper.missing", "../bug/case.py")
    ((_, log),) = failures(on(system), path)
    assert f'File "{path.resolve()}", line 6' in log

"""A script reads the user's files, and never changes them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from history import History

from tvmrepro.guest import view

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
    "append": 'open("data/a.txt", "a").write("theirs")',
    "beside the script": '(here / "results.csv").write_text(""); (here / "new").mkdir()',
    "by a helper": "helper.save()",
    "in a child": 'assert os.system("echo > results.csv; rm typed-in.txt") == 0',
    "rename": 'os.replace("data/a.txt", "data/b.txt"); os.rename("results.csv", "x")',
    "delete": 'import shutil; shutil.rmtree(here / "data"); os.remove(__file__)',
    "through a link": 'open("elsewhere.txt", "w"); open(here / "elsewhere.txt", "w")',
    "above": 'open("../up.txt", "w")',
    "chmod": 'os.chmod("results.csv", 0o600); os.truncate("results.csv", 0)',
}
HELPER = """\
import os
VALUE = "mine"
def save(): open(os.path.join(os.path.dirname(__file__), "results.csv"), "w")
"""


def state(folder):
    paths = (Path(top, name) for top, a, b in os.walk(folder) for name in a + b)
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def folder(tmp_path, script, monkeypatch):
    top = tmp_path / "cwd"
    files = {"bug/results.csv": "mine", "bug/data/a.txt": "a", "bug/data/b.txt": "b"}
    files |= dict.fromkeys(["far/away.txt", "shell/typed-in.txt", "up.txt"], "same")
    for name, text in (files | {"bug/helper.py": HELPER}).items():
        script(text, name)
    (top / "bug/elsewhere.txt").symlink_to(top / "far/away.txt")
    monkeypatch.chdir(top / "shell")
    return top


@pytest.fixture
def run(cli, tmp_path):
    """On a stand-in checkout: these scripts need no TVM."""
    checkout = History(tmp_path / "tvm")
    checkout.commit("fine", "")
    checkout.write("build/libtvm.so", "fine")
    flags = ["--tvm", checkout.path, "--python", sys.executable, "--json", "--log"]
    return lambda *paths, **variables: cli("run", *paths, *flags, env=variables).json["results"]


@pytest.mark.parametrize("no_overlay", ["", "1"], ids=["overlay", "copies"])
def test_no_write_reaches_the_user_s_files(folder, script, run, no_overlay):
    paths = [script(READS + line, f"../bug/{name}.py") for name, line in WRITES.items()]
    before = state(folder)
    results = run(*paths, TVMREPRO_NO_OVERLAY=no_overlay)
    assert [each["log"] for each in results if each["verdict"] != "passed"] == []
    assert state(folder) == before
    assert not os.listdir(os.environ["TMPDIR"])


def test_overlay_copies_nothing_and_covers_absolute_paths(folder, script, run):
    with open(folder / "bug/huge.bin", "wb") as sparse:
        sparse.truncate(2**30)
    probe = script("print('overlay' in open('/proc/self/mounts').read().splitlines()[-1])")
    if "True" not in run(probe)[0]["log"]:
        pytest.skip("this system lets no process mount an overlay")
    text = f"""
        import os
        assert os.stat("huge.bin").st_blocks == 0 and len(open("huge.bin", "rb").read(9)) == 9
        open({str(folder / "alias/results.csv")!r}, "w").write("theirs")
        os.remove({str(folder / "alias/results.csv")!r})
        os.remove({str(folder / "alias/data")!r} + "/a.txt")
        """
    (folder / "alias").symlink_to("bug")
    assert run(script(text, "../bug/case.py"))[0]["verdict"] == "passed"
    assert (folder / "bug/results.csv").read_text() == "mine"
    assert (folder / "bug/data/a.txt").exists()


def test_copies_hold_what_is_imported_or_read_indirectly(folder, script, run):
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
    paths = [script(text, f"../bug/case{number}.py") for number, text in enumerate(texts)]
    results = run(*paths, TVMREPRO_NO_OVERLAY="1")
    assert [each["log"] for each in results if each["verdict"] != "passed"] == []


def test_copying_the_root_folder_leaves_the_kernel_s_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "copy", lambda *_: None)
    monkeypatch.setattr(view, "_SPARE_FILES", 500)
    view._copy_folders(["/"], str(tmp_path / "cwd"))
    made = set(os.listdir(tmp_path / "cwd"))
    assert made and not made & {"proc", "sys", "dev"}


AS_A_USER = """\
import ctypes, os, shutil
from pathlib import Path
from tvmrepro.execute.view import View
from tvmrepro.guest.view import enter
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import subject_of

TEXT = '''
open("group.csv", "w"), open("shared/new", "w"), os.remove("shared/old"), shutil.rmtree("own")
os.mkdir("closed"), open("closed/file", "w"), os.chmod("closed", 0o400)
'''
view = View(subject_of(parse_recipe(TEXT, "case", Path("case.py").absolute())), Path.cwd().parent)
os.setgroups([555]), os.setgid(1234), os.setuid(1234)
ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # As after an exec, /proc/self is the user's.
request, kept = view.lay_out(TEXT.encode()), Path.cwd().parent / "kept"
if os.fork() == 0:
    enter(request)
    exec(TEXT)
    os._exit(0)
assert os.wait()[1] == 0
view.keep_written(kept)
assert (kept / "shared/new").exists()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can change user")
def test_ordinary_user_can_write_in_the_view_of_a_group_s_files():
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        bug = Path(scratch, "bug")
        for name in ("group.csv", "shared/old", "own/file"):
            (bug / name).parent.mkdir(parents=True, exist_ok=True)
            (bug / name).write_text("mine")
        for path in (bug.parent, bug, *bug.rglob("*")):
            os.chown(path, 1234, 1234 if "own" in path.parts else 555)
        before = state(bug)
        subprocess.run([sys.executable, "-c", AS_A_USER], cwd=bug, check=True)
        assert state(bug) == before


def test_log_shows_the_user_s_own_paths(folder, script, run):
    path = script("import helper\nhelper.missing", "../bug/case.py")
    assert f'File "{path.resolve()}", line 2' in run(path)[0]["log"]

"""A script reads the user's files, and never changes them."""

import os
import sys
from pathlib import Path

import pytest
from history import History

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
        open({str(folder / "bug/results.csv")!r}, "w").write("theirs")
        """
    assert run(script(text, "../bug/case.py"))[0]["verdict"] == "passed"
    assert (folder / "bug/results.csv").read_text() == "mine"


def test_log_shows_the_user_s_own_paths(folder, script, run):
    path = script("import helper\nhelper.missing", "../bug/case.py")
    assert f'File "{path.resolve()}", line 2' in run(path)[0]["log"]

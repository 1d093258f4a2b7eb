"""What a command's RECIPE becomes: scripts, test files and notebooks, and the key of each."""

import json
from pathlib import Path

import pytest
from conftest import NEWEST

from tvmrepro import api
from tvmrepro.errors import UsageError
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Settings


def subject(path, extras=None):
    return find_subject(path, api.Settings(), extras or api.Extras())


def notebook(*cells):
    table = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    Path("case.ipynb").write_text(json.dumps({"cells": [{"cell_type": "markdown"}, *table]}))
    return subject("case.ipynb")


@pytest.mark.parametrize(
    ("name", "source", "under_pytest"),
    [
        ("bug.py", "def test_a(): pass", True),
        ("bug.py", "import pytest\ndef test_a(target): pass", True),
        ("bug.py", "class TestA:\n    def test_a(self): pass", True),
        ("bug.py", "def test_a(): pass\ntest_a()", False),
        ("bug.py", "def test(size): pass\nprint(1)", False),
        ("bug.py", "@T.prim_func\ndef test_kernel(): pass", False),
        ("test_a.py", "def test_a(): pass\nif __name__ == '__main__':\n    work()", False),
        ("test_a.py", "print('a plain script with that name')", False),
        ("test_a.py", "with context():\n    library = build()", False),
        ("test_a.py", "@I.ir_module\nclass Module: pass", False),
        ("test_a.py", "if ready():\n    def test_a(): pass", True),
        ("bug.py", "def test_unused(): pass\nsys.exit(main())", False),
        ("test_a.py", "test_a = make_test(3)", True),
        ("bug.py", "import tvm.testing\n@tvm.register_func\ndef test_hook(x): pass", False),
    ],
)
def test_only_tests_that_would_not_run_go_to_pytest(script, name, source, under_pytest):
    assert subject(script(source, name)).under_pytest is under_pytest


def test_key_follows_all_that_could_change_a_verdict(script, monkeypatch):
    path = script("import os, helper\nopen('data/a.txt'), os.environ['SIZE']")
    for name, text in {"helper.py": "import deeper", "deeper.py": "", "data/a.txt": ""}.items():
        script(text, name)
    keys = [subject(path).key]
    script("unrelated", "notes.txt"), monkeypatch.setenv("UNRELATED", "1")
    assert subject(path).key == keys[0]
    for change in (
        lambda: script("X = 1", "deeper.py"),
        lambda: script("other", "data/a.txt"),
        lambda: monkeypatch.setenv("SIZE", "2"),
        lambda: monkeypatch.setenv("TVM_NUM_THREADS", "7"),
    ):
        change()
        keys.append(subject(path).key)
    flags = [("-v", None, None), (None, ["A=b"], None), (None, None, ["scipy"])]
    keys += [subject(path, api.Extras.from_flags(*each)).key for each in flags]
    assert len(set(keys)) == len(keys)


def test_key_follows_new_files_only_where_the_script_would_find_them(script):
    script("", "data/a.bin")
    path = script("import glob, os\nos.listdir('data'), glob.glob('*.npy')")
    keys = [subject(path).key]
    for name in ("draft.md", "data/b.bin", "input.npy"):
        script("", name)
        keys.append(subject(path).key)
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("flags", [("'open", None, None), (None, ["NAME"], None)])
def test_broken_flag_is_wrong_usage(flags):
    with pytest.raises(api.UsageError, match=r"--args|--env"):
        api.Extras.from_flags(*flags)


def test_extras_reach_the_script_and_the_record(cli, script):
    script("from a computed name", "part1.txt")
    path = script(
        """
        import os, sys, six
        assert (sys.argv[1:], os.environ["MODE"]) == (["--name", "two words"], "a=b")
        open("copy.txt", "w").write(open(f"part{1}.txt").read())
        """
    )
    flags = ["--args", "--name 'two words'", "--env", "MODE=a=b", "--with", "six"]
    result = cli("run", path, *flags, "--tvm", NEWEST, "--json").result
    assert (result["verdict"], result["env"], result["with"]) == (
        "passed",
        {"MODE": "a=b"},
        ["six"],
    )
    run = api.find_run()
    assert list(run.files_read) == [str(Path("part1.txt").resolve())]
    assert (api.written_files(run) / "copy.txt").read_text() == "from a computed name"
    kept = [api.folder_of(run).parent, api.folder_of(run), *api.folder_of(run).glob("*.*")]
    assert not any(each.stat().st_mode & 0o077 for each in kept)


def test_notebook_becomes_the_script_of_its_cells():
    found = notebook(
        "%matplotlib inline\n!pip install -q 'six>=1.0'\n%env MODE=fast\n!rm -r data",
        "%%time\nsize = (7\n% 4)",
        "for _ in range(2):\n    %time size += 1\ndisplay(size)",
        "%%bash\nexit 1",
    )
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODE", "")
        exec(found.recipe.source + "import os; mode = os.environ['MODE']", names)
    assert (names["size"], names["mode"], found.requirements) == (5, "fast", ("six>=1.0",))
    assert [text.split("`")[1] for text in found.warnings] == ["!rm -r data", "%%bash"]


def test_notebook_keeps_its_long_strings_and_future_imports():
    relay = "\n  %0 = add(%x, %x);\n  %0\n"
    cells = [
        "x = 1",
        "from __future__ import annotations",
        f"%time y: Later = 2\nir = '''{relay}'''",
    ]
    names = {}
    exec(notebook(*cells).recipe.source, names)
    assert (names["ir"], names["y"]) == (relay, 2)


def test_notebook_whose_work_is_all_left_out_is_not_run_to_a_pass():
    with pytest.raises(api.UsageError, match=r"!python bug\.py"):
        notebook("import tvm", "%%writefile bug.py\nassert 0", "!python bug.py")


def test_empty_script_is_not_run_to_a_pass(script):
    with pytest.raises(api.UsageError, match="is empty"):
        subject(script(" "))


UNKNOWN_CELL = '{"cells": [{"cell_type": "code", "source": "f()"}, {"cell_type": "Code"}]}'


@pytest.mark.parametrize("text", ["{", '{"worksheets": []}', '{"cells": []}', UNKNOWN_CELL])
def test_notebook_that_cannot_run_is_refused(script, text):
    with pytest.raises(api.UsageError, match=r"case\.ipynb"):
        subject(script(text, "case.ipynb"))


def test_notebook_gets_its_bug_s_verdict(cli):
    result = cli("run", Path(__file__).with_name("matmul.ipynb"), "--tvm", NEWEST, "--json").result
    assert result["verdict"] == "reproduced" and "matmul" in result["failure"]["statement"]


def test_an_odd_file_name_is_no_node_id_and_one_that_is_not_text_is_refused(script):
    assert not find_subject(script("x = 1\n", "a::b.py"), Settings()).under_pytest
    with pytest.raises(UsageError, match="is not UTF-8"):
        find_subject(script("x = 1\n", "caf\udce9.py"), Settings())

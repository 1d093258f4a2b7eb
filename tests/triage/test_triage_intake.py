"""Which files and issues become cases, and what each case may see."""

import os
from pathlib import Path

import pytest

from tvmrepro.errors import UsageError
from tvmrepro.progress import LargeDownload, silent
from tvmrepro.settings import Context, Settings
from tvmrepro.triage.folder import open_output
from tvmrepro.triage.intake import reproducer_for
from tvmrepro.triage.options import Options
from tvmrepro.triage.sources import find_sources
from tvmrepro.triage.survey import TooLarge, limit_downloads
from tvmrepro.triage.workspace import Reproducer, open_workspace

CODE = "import tvm\n\ntvm.compile(open('weights.npy'))\n"
REPORT = f"# It fails\n\n```python\n{CODE}```\n"
OPTIONS = Options(Settings(), ("0.26.0",), ("0.26.0",), ("0.26.0",))


def sources(*named, search=(), limit=50, notify=silent):
    return find_sources(named, search, limit, Context(Settings(), notify))


def reproducer(source):
    return reproducer_for(source, Path("out/case"), Context(Settings()))


def test_folder_gives_its_cases_once_and_says_what_it_left(script):
    cases = ("a.md", "deep/a.md", "mail.eml", "net.onnx", "run.py", "tour.ipynb")
    others = (".hidden.md", "conftest.py", "helper.py", "shot.png", "table.txt", "env/pyvenv.cfg")
    for name in (
        *cases,
        *others,
        "env/site.py",
        "zoo/model.onnx",
        "zoo/test_data_set_0/input_0.pb",
    ):
        script("x = 1\n", f"inbox/{name}")
    script("import helper\nopen('table.txt'), 'a.md', 'run.py'\n", "inbox/run.py")
    Path("inbox/private.md").symlink_to(script("mine", "diary.md"))
    Path("inbox/loop").symlink_to(".")
    os.mkfifo("inbox/pipe.md")
    said = []
    found = sources("inbox", Path("inbox/a.md").absolute(), notify=said.append)
    assert [each.label for each in found] == [f"inbox/{name}" for name in (*cases, "zoo")]
    assert "inbox/helper.py" in said[0] and "inbox/private.md" in said[0]


@pytest.mark.parametrize("out", [".", "out"])
def test_own_output_is_not_input(script, out):
    script(REPORT, "bug.md")
    with open_output(Path(out), 1, silent) as folder:
        folder.case("bug.md", "bug").write({"reply.md": b"text", "script.py": b"x = 1"})
        folder.top.write({"index.md": b"text"})
    assert [each.label for each in sources(".")] == ["bug.md"]
    assert [each.label for each in sources(*Path().rglob("*.md"))] == ["bug.md"]


@pytest.mark.parametrize("name", ["absent.md", "", "https://me:pw@example.org/a/b/issues/1"])
def test_what_names_nothing_is_refused_before_any_request(github, name):
    with pytest.raises(UsageError) as caught:
        sources(name, search=["crash"])
    assert "pw" not in caught.value.message and not github.requests


def test_search_takes_the_newest_and_fetches_comments_only_for_want_of_a_script(github):
    github.add_issue("apache/tvm", "Old crash", REPORT)
    github.add_issue("apache/tvm", "A crash", "See below.", comments=[REPORT])
    newest = github.add_issue("apache/tvm", "New crash", REPORT)
    github.add_issue("apache/tvm", "A question")
    said = []
    found = sources(search=["crash"], limit=2, notify=said.append)
    assert [each.stem for each in found] == ["tvm-3", "tvm-2"] and "2 of the 3" in said[-1]
    assert CODE in reproducer(found[0]).text and len(github.requests) == 1
    assert CODE in reproducer(found[1]).text
    again = sources(newest["html_url"], "apache/tvm#3", f"{github.url}/apache/tvm/issues?q=New")
    assert [each.identity for each in again] == [found[0].identity]
    assert not github.sent("POST")


def test_report_gets_only_its_attachments(script):
    script(REPORT, "inbox/bug.md")
    script("another report's", "inbox/weights.npy")
    (source,) = sources("inbox")
    assert (reproducer(source).files, reproducer(source).missing) == ({}, ("weights.npy",))
    script("its own", "out/case/attachments/weights.npy")
    assert (list(reproducer(source).files), reproducer(source).missing) == (["weights.npy"], ())


def test_script_gets_no_more_than_was_handed_over(script):
    names = "'weights.npy', '.env', '../diary.txt', 'link.txt'"
    for folder in (".", "inbox"):
        script(f"import helper, onnx\n{CODE}{names}\n", f"{folder}/bug.py")
        for name in ("helper.py", "weights.npy", ".env"):
            script("x = 1", f"{folder}/{name}")
    Path("inbox/link.txt").symlink_to(script("mine", "diary.txt"))
    in_folder, alone, here = (
        reproducer(sources(x)[0]) for x in ("inbox", "inbox/bug.py", "bug.py")
    )
    assert set(in_folder.files) == {"bug.py", "helper.py", "weights.npy"}
    assert (set(alone.files), alone.missing) == ({"bug.py", "helper.py"}, ("weights.npy",))
    assert (set(here.files), here.missing) == ({"bug.py"}, ("weights.npy", "helper.py"))
    assert here.packages == ("onnx",)


def test_tests_come_with_their_fixtures_or_not_at_all(script):
    for folder in (".", "inbox"):
        script("def test_it(target): pass\n\nimport tvm\ntvm.testing.main()\n", f"{folder}/t.py")
        script("import pytest\n", f"{folder}/conftest.py")
    assert set(reproducer(sources("inbox/t.py")[0]).files) == {"t.py", "conftest.py"}
    with pytest.raises(UsageError, match="conftest"):
        reproducer(sources("t.py")[0])


def test_model_comes_with_its_weights_and_test_data(script):
    Path("net.onnx").write_bytes(b"\x0a\x08location\x12\x05w.bin")
    for name in ("w.bin", "zoo/model.onnx", "zoo/notes.txt", "zoo/test_data_set_0/input_0.pb"):
        script("data", name)
    alone, folder = map(reproducer, sources("net.onnx", "zoo"))
    assert set(alone.files) == {"net.onnx", "w.bin"}
    with open_workspace(folder, OPTIONS) as case:
        assert [path.name for path in case.subject.given] == ["model.onnx", "input_0.pb"]
        assert not case.subject.model.is_relative_to(Path.cwd())


def header(*lines):
    text = "".join(f"# {line}\n" for line in ("/// script", *lines, "///")) + CODE
    return Reproducer("bug", "bug.py", text)


def test_header_cannot_choose_a_server_an_address_or_more_memory():
    for lines, why in (
        (("[tool.tvmrepro]", 'device = "rpc://127.0.0.1:9"'), "remote device"),
        (('dependencies = ["extra @ file:///absent.whl"]',), "address of its own"),
    ):
        with pytest.raises(UsageError, match=why), open_workspace(header(*lines), OPTIONS):
            pass
    greedy, modest = (header("[tool.tvmrepro]", f'memory = "{size}"') for size in ("900T", "1M"))
    with (
        open_workspace(header(), OPTIONS) as usual,
        open_workspace(greedy, OPTIONS) as a,
        open_workspace(modest, OPTIONS) as b,
    ):
        assert (a.run_options.memory, b.run_options.memory) == (
            usual.run_options.memory,
            f"{2**20}B",
        )


def test_gigabytes_need_a_flag():
    said, news = [], LargeDownload("about 3 GB", "torch")
    with pytest.raises(TooLarge, match="about 3 GB for torch"):
        limit_downloads(OPTIONS, said.append)(news)
    limit_downloads(Options(**vars(OPTIONS) | {"large_downloads": True}), said.append)(news)
    assert said == [news]


def test_a_script_hides_its_own_data_at_any_depth_and_no_other_case(script):
    script("import pkg.helper\nopen('data/config.json'), 'other.py', 'bug.txt'\n", "in/one.py")
    script("'one.py'\n", "in/other.py")
    script(REPORT, "in/bug.txt")
    for name in ("data/config.json", "pkg/helper.py", "zoo/test_data_set_0/input_0.pb"):
        script("{}\n", f"in/{name}")
    Path("in/zoo/model.onnx").symlink_to(script("mine", "private.onnx"))
    assert [each.label for each in sources("in")] == ["in/bug.txt", "in/one.py", "in/other.py"]


def test_a_script_among_downloads_cannot_list_them(script, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    downloads = tmp_path / "me" / "Downloads"
    for name in ("statement.csv", "taxes/year.csv", "own.npy"):
        script("1\n", downloads / name)
    script("import glob\nglob.glob('*.csv'), 'taxes/year.csv', 'own.npy'\n", downloads / "bug.py")
    (bug,) = sources(downloads)
    assert sorted(reproducer(bug).files) == ["bug.py", "own.npy"]


def test_search_finds_the_newest_of_many_and_keeps_to_its_repository(github):
    for _ in range(450):
        newest = github.add_issue("apache/tvm", "A crash", REPORT)
    elsewhere = newest["html_url"].replace("apache/tvm", "other/tvm")
    pull = newest["html_url"].replace("/issues/", "/pull/")
    github.stray_results = [newest | {"number": 999, "html_url": x} for x in (elsewhere, pull)]
    found = sources(search=["crash sort:comments"], limit=3)
    assert [each.stem for each in found] == ["tvm-450", "tvm-449", "tvm-448"]
    assert len(github.requests) == 1 and len(sources(search=["crash"], limit=440)) == 440
    sources(search=["a OR b"])
    assert github.requests[-1].query["q"] == "( a OR b ) repo:apache/tvm is:issue"

"""Archives, as sources and as attachments."""

import gzip
import io
import os
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest
from conftest import NEWEST

from tvmrepro.errors import UsageError
from tvmrepro.execute.strangers import is_strangers
from tvmrepro.importing.choice import ScriptIsLinked
from tvmrepro.importing.importer import import_report
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context, Settings
from tvmrepro.store.archives import unpack
from tvmrepro.triage.intake import reproducer_for
from tvmrepro.triage.sources import find_sources

CODE = "import numpy\nimport tvm\n\ntvm.compile(numpy.load('data/w.npy'))\n"
LINK = "https://github.com/user-attachments/files/1/my%20files.zip"
REPORT = f"# It crashes with a segfault\n\n```python\n{CODE}```\n\n[my files.zip]({LINK})\n"


def packed(name, members):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for member, content in members.items():
            about = tarfile.TarInfo(member)
            about.size = len(content)
            archive.addfile(about, io.BytesIO(content.encode()))
    return path


def sources(*named):
    return find_sources(named, (), 50, Context(Settings()))


def reproducer(source):
    return reproducer_for(source, Path("out/case"), Context(Settings()))


def contents(files):
    return {name: Path(place).read_bytes() for name, place in files.items()}


def unpacked_files(home):
    return [path for path in home.glob("cache/answers/archive-*/**/*") if path.is_file()]


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("a.zip", {"run.py": CODE, "data/w.npy": "w"}),
        ("a.tar.gz", {"./bug/run.py": CODE, "./bug/data/w.npy": "w"}),
        ("A.ZIP", {"bug\\run.py": CODE, "bug\\data\\": "", "bug\\data\\w.npy": "w"}),
        (
            "mac.zip",
            {"b/run.py": CODE, "b/w.npy": "w", "__MACOSX/b/._run.py": "x", "b/log.txt": "x"},
        ),
    ],
)
def test_archive_is_one_case_however_it_was_packed(name, members):
    (source,) = sources(packed(name, members))
    found = reproducer(source)
    assert source.label == name and found.entry == "run.py" and not found.missing
    assert contents(found.files)["data/w.npy"] == b"w"


def test_archive_of_several_cases_gives_each_only_its_own_files():
    report = REPORT.replace("data/w.npy", "net.onnx")
    members = {
        "a.md": report,
        "net.onnx": "n",
        "b.py": "import tvm",
        "c.onnx": "",
        "notes.txt": "x",
    }
    packed("inbox/all.zip", members | {"inner.zip": "x"})
    found = sources("inbox")
    assert [x.label for x in found] == [f"inbox/all.zip/{x}" for x in ("a.md", "b.py", "c.onnx")]
    assert [list(reproducer(x).files) for x in found[:2]] == [["net.onnx"], ["b.py"]]
    with pytest.raises(UsageError, match="holds no script or model: it is empty"):
        reproducer(*sources(packed("empty.zip", {})))


def test_attached_archive_supplies_the_files_that_the_report_links(script):
    (source,) = sources(script(REPORT, "bug.md"))
    assert reproducer(source).missing == ("data/w.npy",) and reproducer(source).links == (LINK,)
    packed("out/case/attachments/my files.zip", {"other.npy": "w"})
    assert reproducer(source).missing and not reproducer(source).links
    packed("out/case/attachments/my files.zip", {"x/w.npy": "w", "x/w.data": "d"})
    found = reproducer(source)
    assert not found.missing and not any("attachment" in each for each in found.warnings)
    assert contents(found.files).items() >= {"data/w.npy": b"w", "data/w.data": b"d"}.items()
    packed("out/case/attachments/second.zip", {"w.npy": "another"})
    with pytest.raises(UsageError, match=r"different files named w\.npy"):
        reproducer(source)


def test_report_whose_script_is_attached_keeps_its_symptom(script):
    (source,) = sources(script(f"# A segfault\n\nIt crashes. See {LINK}\n", "bug.md"))
    with pytest.raises(ScriptIsLinked) as caught:
        reproducer(source)
    assert "attachments/" in caught.value.hint
    packed("out/case/attachments/my files.zip", {"run.py": CODE, "data/w.npy": "w"})
    found = reproducer(source)
    assert CODE in found.text and "SIGSEGV" in found.text and not found.missing


def test_link_to_other_code_is_not_the_missing_file(script):
    report = REPORT.replace(LINK, "https://github.com/apache/tvm/blob/main/setup.py")
    assert not reproducer(*sources(script(report, "bug.md"))).links


def test_other_commands_take_the_one_case_of_an_archive_as_a_strangers():
    own = "# /// script\n# [tool.tvmrepro]\n# format = 3\n# sandbox = false\n# ///\nimport lib\n"
    archive = packed("a.zip", {"run.py": own + CODE, "lib.py": "", "data/w.npy": "w"})
    subject = find_subject(archive, Settings())
    assert subject.recipe.name == "run" and is_strangers(subject.recipe)
    assert subject.homes == (subject.recipe.path.parent,)
    assert CODE in import_report(archive, Path("bug.py")).recipe.source
    with pytest.raises(UsageError, match=r"several cases: a\.py, b\.py"):
        find_subject(packed("two.zip", {"a.py": CODE, "b.py": CODE}), Settings())
    Path("one.py.gz").write_bytes(gzip.compress(CODE.encode()))
    assert find_subject("one.py.gz", Settings()).recipe.source == CODE


@pytest.mark.parametrize("kind", ["zip", "tgz"])
@pytest.mark.parametrize(
    "name", ["../out.py", "a/../../out.py", "..\\out.py", "C:\\out.py", "{here}/out.py"]
)
def test_archive_that_climbs_out_is_refused_whole(kind, name, home, tmp_path):
    archive = packed(f"a.{kind}", {"run.py": CODE, name.format(here=tmp_path): "x"})
    with pytest.raises(UsageError, match="leads out of its folder"):
        reproducer(*sources(archive))
    assert not unpacked_files(home) and not list(tmp_path.rglob("*out.py"))


def test_links_are_refused(script):
    link = zipfile.ZipInfo("w.npy")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    packed("a.zip", {link: str(script("private", "mine.txt"))})
    with tarfile.open("a.tar", "w") as archive:
        os.symlink("mine.txt", "link")
        archive.add("link")
    for name in ("a.zip", "a.tar"):
        with pytest.raises(UsageError, match="is a link"):
            unpack(Path(name))


@pytest.mark.slow
def test_archive_that_expands_hugely_is_refused(home):
    (home / "cache" / "answers").unlink()  # Other tests unpack into the shared one.
    zeros = gzip.compress(bytes(2**24))
    Path("zeros.gz").write_bytes(zeros * 1000)
    about = tarfile.TarInfo("zeros")
    about.size = 2**32
    Path("zeros.tgz").write_bytes(gzip.compress(about.tobuf()) + zeros * 256)
    packed("zeros.zip", {"a": bytes(2**26), "b": bytes(2**26)})
    os.truncate("zeros.gz", len(zeros) * 10)
    for name in ("zeros.gz", "zeros.tgz", "zeros.zip"):
        with pytest.raises(UsageError, match="expands to over"):
            unpack(Path(name))
    with pytest.raises(UsageError, match="over 10,000 files"):
        unpack(packed("many.zip", dict.fromkeys(map(str, range(10_001)), "")))
    assert not unpacked_files(home)


@pytest.mark.parametrize("name", ["a.zip", "a.tgz", "a.onnx.gz"])
def test_damaged_archive_costs_only_its_own_case(name, script):
    script(REPORT, "inbox/bug.md")
    whole = packed(f"inbox/{name}", {"run.py": os.urandom(5000).hex()})
    for content in (whole.read_bytes()[:2000], b"<html>Not Found</html>"):
        whole.write_bytes(content)
        damaged, report = sources("inbox")
        assert reproducer(report).text
        with pytest.raises(UsageError, match="is damaged, or is not an archive"):
            reproducer(damaged)


@pytest.mark.extended
def test_triage_waits_for_a_linked_archive_and_then_runs_with_it(cli, script, sandbox):
    code = "import json, tvm\n\ntvm.runtime.empty((1,)).copyfrom(json.load(open('w.json')))\n"
    script(f"# It fails\n\n```python\n{code}```\n\n{LINK}\n", "bug.md")
    command = ("triage", "bug.md", "-o", "out", "--tvm", NEWEST, "--json")
    (case,) = cli(*command).json["cases"]
    assert case["status"] == "undecided" and LINK in case["reason"] and case["draft"] is None
    packed(f"{case['folder']}/attachments/a.zip", {"bug/w.json": "[1, 2]"})
    packed("whole.zip", {"bug/w.json": "[1, 2]", "bug/run.py": code})
    ran = cli("run", "whole.zip", "--json")
    assert ran.result["verdict"] == "reproduced" and "it came in an archive" in ran.err
    (case,) = cli(*command).json["cases"]
    assert case["status"] == "fails" and "attach" not in Path(case["draft"]).read_text()

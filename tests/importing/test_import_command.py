"""`tvmrepro import`, from a file or an issue to a verdict."""

import zipfile
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST
from github_mock import github  # noqa: F401

# In the API of 2024, as most reports are.
SCRIPT = """\
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T

@I.ir_module
class Module:
    @R.function
    def main(flag: R.Tensor((), "bool"), v: R.Tensor((4,), "float32")):
        if flag:
            out = R.multiply(R.add(v, v), v)
        else:
            out = R.subtract(R.multiply(v, v), v)
        return out

vm = relax.VirtualMachine(relax.build(Module, "llvm"), tvm.cpu())
vm["main"](tvm.nd.array(np.array(False)), tvm.nd.array(np.ones(4, "float32")))
"""
REPORT = f"It prints:\n```\nSegmentation fault (core dumped)\n```\nTVM: 0.18.0\n\n{SCRIPT}"


@pytest.mark.usefixtures("sandbox")
def test_old_issue_is_reproduced_with_two_commands(cli, github):  # noqa: F811
    github.add_issue("apache/tvm", "[Bug] `else` [bold]crashes", REPORT.replace("\n", "\r\n"))
    done = cli("import", "https://github.com/apache/tvm/issues/1", "-o", "bug.py")
    assert done.code == 0
    assert "[Bug] `else` [bold]crashes" in done.out
    header = cli("show", "bug.py", "--json").json
    assert (header["credit"], header["reported"]) == ("reporter", "0.18.0")
    assert header["link"].endswith("/apache/tvm/issues/1")
    results = cli("run", "bug.py", "--tvm", OLDEST, "--tvm", NEWEST, "--json").json["results"]
    assert [(r["verdict"], r["failure"]["signal"]) for r in results] == [
        ("reproduced", "SIGSEGV")
    ] * 2


def test_link_to_a_comment_picks_its_script(cli, github):  # noqa: F811
    smaller = "```\nimport tvm\ntvm.compile(None)\n```"
    github.add_issue("apache/tvm", "A crash", REPORT, comments=["Me too.", smaller])
    whole = cli("import", "apache/tvm#1", "-o", "a.py", "--json").json
    assert whole["place"].endswith("of the description")
    assert "2 is at lines 2-3 of comment 2" in whole["warnings"][-1]
    link = "https://github.com/apache/tvm/issues/1#issuecomment-2"
    assert cli("import", link, "-o", "b.py", "--json").json["place"] == "lines 2-3 of comment 2"


@pytest.mark.parametrize(
    ("url", "cause", "requests"),
    [
        ("https://github.com/apache/tvm/issues/9", "404", 1),
        ("https://github.com/apache/tvm", "not the address of a GitHub issue", 0),
    ],
)
def test_bad_address_writes_nothing(cli, github, url, cause, requests):  # noqa: F811
    done = cli("import", url, "-o", "bug.py", "--json")
    assert done.code != 0
    assert cause in done.json["error"]
    assert len(github.requests) == requests
    assert not Path("bug.py").exists()


def test_imported_code_is_not_run_and_the_user_is_told_to_read_it(cli, script, tmp_path):
    mark = tmp_path / "ran"
    done = cli("import", script(f"import tvm\nopen({str(mark)!r}, 'w')\n"), "-o", "my bug.py")
    assert done.code == 0
    assert not mark.exists()
    assert "stranger's code" in done.err
    assert "Read my bug.py" in done.err
    assert "tvmrepro run 'my bug.py'" in done.err


def test_nothing_is_overwritten_unasked(cli, script):
    report, mine = script(REPORT, "report.md"), script("mine = 1\n", "mine.py")
    assert "already exists" in cli("import", report, "-o", mine).err
    assert "the report itself" in cli("import", report, "-o", report, "--force").err
    assert (mine.read_text(), report.read_text()) == ("mine = 1\n", REPORT)
    assert cli("import", report, "-o", mine, "--force").code == 0
    assert mine.read_text().endswith(SCRIPT)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: b"log line\n" * 6_000_000, "larger than 8 MB"),
        (lambda: b"", "is empty"),
        (lambda: b"PK\x03\x04\x00\x00" + b"data" * 99, "binary data"),
        (lambda: b"\x89PNG\0\0\0\rIHDR\x81", "binary"),
        (lambda: b"<!DOCTYPE html>\n<html></html>", "web page"),
    ],
)
def test_file_that_is_no_report_is_refused(cli, data, cause):
    Path("report").write_bytes(data())
    done = cli("import", "report", "-o", "bug.py")
    assert done.code == 2
    assert cause in done.err
    assert not Path("bug.py").exists()


@pytest.mark.usefixtures("sandbox")
def test_constructor_whose_arguments_have_changed_is_not_taken_for_the_bug(cli, script):
    old = "from tvm import tir\nv = tir.Var('v', 'int32')\ntir.LetStmt(v, v, tir.Evaluate(v))\n"
    cli("import", script(f"It crashes:\n```\n{old}```\n", "report.md"), "-o", "bug.py")
    result = cli("run", "bug.py", "--tvm", NEWEST, "--json").result
    assert result["verdict"] == "not-applicable"
    assert "takes other arguments" in result["reason"]


@pytest.mark.usefixtures("sandbox")
def test_report_s_torch_is_a_cpu_build_and_its_draft_keeps_the_report_s_words(cli, script, home):
    (home / "cache" / "packages").unlink()  # These wheels are no torch for other tests to find.
    for version in ("2.3.77", "2.3.77+cpu", "2.3.77+cu121", "2.3.78+cpu"):
        with zipfile.ZipFile(home / f"torch-{version}-py3-none-any.whl", "w") as archive:
            info = f"torch-{version}.dist-info"
            archive.writestr("torch.py", f"build = {version!r}")
            metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
            archive.writestr(f"{info}/METADATA", metadata)
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            archive.writestr(f"{info}/RECORD", "")
    text = """
        # [Bug] The build is named

        ### Expected behavior

        Nobody names the build.

        ### Environment

        PyTorch: 2.3.77+cu121

        ### Steps to reproduce

        ```python
        import torch
        assert not torch.build, torch.build
        import tvm
        ```
    """
    cli("import", script(text, "report.md"), "-o", "bug.py")
    ran = cli("run", "bug.py", "--tvm", NEWEST, "--json", env={"UV_FIND_LINKS": str(home)})
    assert ran.result["reason"] == "AssertionError: 2.3.77+cpu"
    draft = cli("report", "--no-verify", "--json").json
    assert draft["title"] == "[Bug] The build is named"
    assert "Nobody names the build." in draft["body"]

"""`tvmrepro port`, and porting as `run` does it."""

from pathlib import Path

import pytest
from conftest import NEWEST

SOURCE = "import tvm\nprint(tvm.nd.array([1.0]).asnumpy())\nif 0: tvm.te.create_schedule\n"
PORTED = "import tvm\nprint(tvm.runtime.tensor([1.0]).numpy())\nif 0: tvm.te.create_schedule\n"


def test_standard_output_is_the_script_and_the_rest_goes_to_standard_error(cli, script):
    ran = cli("port", script(SOURCE), "--tvm", NEWEST)
    assert (ran.code, ran.out) == (0, PORTED)
    assert "line 2: tvm.nd.array -> tvm.runtime.tensor" in ran.err
    assert f"line 3: TVM {NEWEST} has no tvm.te.create_schedule" in ran.err


def test_windows_file_is_written_elsewhere_as_utf8(cli):
    saved = SOURCE.replace("\n", "\r\n").encode("utf-16")
    Path("old.py").write_bytes(saved)
    document = cli("port", "old.py", "--tvm", NEWEST, "-o", "new.py", "--json").json
    assert Path("new.py").read_text() == document["text"] == PORTED
    assert Path("old.py").read_bytes() == saved
    assert {"line": 2, "old": ".asnumpy", "new": ".numpy"} in document["rewrites"]
    assert document["missing"] == [{"line": 3, "name": "tvm.te.create_schedule"}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["case.py", "-o", "link.py"], "is the script itself"),
        (["case.py", "-o", "."], "is a folder"),
        (["absent.py"], "Cannot read absent.py"),
        (["prose.py"], "line 1: this is not valid Python"),
    ],
)
def test_wrong_usage_names_its_cause(cli, script, arguments, cause):
    Path("link.py").symlink_to(script(SOURCE))
    script("It crashes when I run this:", "prose.py")
    ran = cli("port", *arguments, "--tvm", NEWEST, "--json")
    assert ran.code == 2
    assert cause in ran.json["error"]
    assert Path("case.py").read_text() == SOURCE


def test_lost_test_decorators_and_fixtures_are_stood_in_for(cli, script):
    tests = script("""
        import pytest
        import tvm.testing

        size, kind = tvm.testing.parameters((1, "int8"), (2, "int16"))
        seen = []

        @tvm.testing.parametrize_targets("llvm", "vulkan")
        def test_targets(target, dev):
            seen.append((target, str(dev)))

        @tvm.testing.requires_llvm
        def test_rows(size, kind):
            seen.append((size, kind))

        @tvm.testing.requires_vulkan
        def test_without_its_device():
            seen.append("vulkan")

        def test_seen():
            assert seen == [("llvm", "cpu:0"), (1, "int8"), (2, "int16")]

        if __name__ == "__main__":
            assert pytest.main(["-p", "no:cacheprovider", __file__]) == 0
        """)
    result = cli("run", tests, "--tvm", NEWEST, "--json").result
    assert result["verdict"] == "passed", result

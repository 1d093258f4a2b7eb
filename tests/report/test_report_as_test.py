"""`report --as-test`: the layout, the suggested file, and the test under plain pytest."""

import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import NEWEST

from tvmrepro import api
from tvmrepro.install.model import Identity
from tvmrepro.install.packages import with_packages
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.findings import Diagnosis, Operator, Rule
from tvmrepro.records.runs import Run
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.pytest_layout import Framing, layouts, with_tvms_ending
from tvmrepro.report.suite_file import suite_file
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verdict.printed_values import shows_a_mismatch

ERROR = Failure("exception", "ZeroDivisionError", exception="ZeroDivisionError", statement="1 / n")
PRINTED = Failure("wrong-result", "It printed two values")


def as_function(source, failure=ERROR, layout=0, log="", **framing):
    """The test, defined with NumPy's comparison in place of TVM's."""
    framed = Framing("test_it", ['A "bug" \\'], **framing)
    text = list(layouts(source, failure, framed, log))[layout]
    names = {"__name__": "test_it", "tvm": SimpleNamespace(testing=np.testing)}
    exec(text.replace("import tvm.testing\n", ""), names)
    return names["test_it"]


@pytest.mark.parametrize(
    "source",
    [
        "n = {n}\n1 / n\n",
        'def main():\n    1 / {n}\n\nif __name__ == "__main__":\n    x = 1\n    main()\n',
        "import sys\ndef main():\n    1 / {n}\n    return 0\nsys.exit(main())\n",
        "import sys\nif {n}:\n    sys.exit(0)\nsys.exit('wrong')\n",
        "n = {n}\ntry:\n    1 / n\nexcept Exception as e: print(e)\n",
        "n = 5\ndef set_n():\n    global n\n    n = {n}\nset_n()\n1 / n\n",
        'text = """a\n  b"""\n1 / ({n} * (text == "a\\n  b"))\n',
        "import os\nos.getcwd()\nif os:\n    import os.path\n1 / {n}\n",
        '"""Words."""\nfrom __future__ import annotations\nfrom math import *\n1 / floor({n})\n',
    ],
)
def test_it_fails_with_the_bug_and_passes_without(source):
    as_function(source.format(n=1))()
    failing = as_function(source.format(n=0))
    with pytest.raises((ZeroDivisionError, AssertionError)):
        failing()


@pytest.mark.parametrize(
    "prints",
    ['print("expected:", [1, 2])\nprint("TVM:", got)', 'print(f"tvm={got} numpy={[1, 2]}")'],
)
def test_printed_values_become_an_assertion(prints):
    as_function(f"got = [1, 2]\n{prints}\n", PRINTED)()
    with pytest.raises(AssertionError, match="Not equal"):
        as_function(f"got = [1, 3]\n{prints}\n", PRINTED)()


@pytest.mark.parametrize(
    ("wanted", "fixed", "wrong"),
    [
        ([1.0, 2.0], [1.0005, 2.0], [1.01, 2.0]),
        ([0.0, 900.0], [0.01, 900.0], [1.0, 900.0]),
        ([1e-7, 2e-7], [1.0001e-7, 2e-7], [0.0, 2e-7]),
        ([200000], [200000], [200001]),
    ],
)
def test_assertion_allows_what_the_judge_does(wanted, fixed, wrong):
    source = "got = {}\nprint('golden:', {})\nprint('VM:', got)\n"
    logs = [f"golden: {wanted}\nVM: {got}" for got in (fixed, wrong)]
    assert list(map(shows_a_mismatch, logs)) == [False, True]
    as_function(source.format(fixed, wanted), PRINTED, log=logs[1])()
    with pytest.raises(AssertionError, match="Not equal"):
        as_function(source.format(wrong, wanted), PRINTED, log=logs[1])()


def test_second_layout_keeps_definitions_outside():
    source = "def f():\n    pass\nassert f.__qualname__ == 'f'\n"
    as_function(source, layout=1)()
    with pytest.raises(AssertionError):
        as_function(source)()


def test_arguments_and_variables_are_the_tests_own(monkeypatch):
    source = "import os, sys\nassert sys.argv[1:] == ['-n', os.environ['N']]\n"
    as_function(source, arguments=["-n", "3"], variables={"N": "3"})(monkeypatch)


def test_file_of_tests_only_gets_tvms_ending():
    source = 'import tvm\n\n\ndef test_a():\n    pass\n\n\nif __name__ == "__main__":\n    {}()\n'
    wanted = source.format("tvm.testing.main").replace("tvm\n", "tvm\nimport tvm.testing\n", 1)
    assert with_tvms_ending(source.format("test_a")) == wanted


@pytest.mark.parametrize(
    ("source", "found", "file"),
    [
        ("from_onnx(m)", {"culprit": "FuseTIR"}, "relax/test_transform_fuse_tir"),
        (
            "",
            {"culprit": "tirx.NarrowDataType"},
            "tirx-transform/test_tir_transform_narrow_datatype",
        ),
        ("from_onnx(m)", {"operator": Operator("Resize", "up")}, "relax/test_frontend_onnx"),
        (
            "from tvm import relax\nrelax.transform.EliminateCommonSubexpr()",
            {},
            "relax/test_transform_cse",
        ),
        (
            "",
            {"culprit": "ApplyDefaultSchedule", "rule": Rule("LowBatchGEMV", "gpu", "f", True)},
            "s_tir/dlight/test_gpu_low_batch_gemv",
        ),
        ("tvm.compile(f)", {}, "codegen/test_target_codegen_llvm"),
    ],
)
def test_file_follows_the_pass_the_operator_or_the_frontend(source, found, file):
    run = Run("", "", "case", "", Identity("release", ""), "cpu", Verdict.REPRODUCED, "", ERROR)
    evidence = Evidence(run, parse_recipe(source, "case"), source, "")
    evidence = replace(evidence, diagnosis=Diagnosis("", "run", "", **found))
    assert suite_file(evidence, source).path == f"tests/python/{file}.py"


def test_segfault_fails_under_plain_pytest_and_no_file_of_tests_is_replaced(cli, wheel):
    api.run("if-branch-segfault", tvms=[NEWEST])
    ran = cli("report", "--as-test", "-o", "test_bug.py", "--json")
    assert (ran.json["test_status"], ran.json["test"]) == (
        "confirmed",
        Path("test_bug.py").read_text(),
    )
    assert "tvmrepro" not in ran.json["test"] and ran.json["file"] in ran.err

    subject = Subject(parse_recipe("", "test"), under_pytest=True)
    install = with_packages(wheel(), subject, Context(Settings(), lambda _: None))
    command = [install.python, "-m", "pytest", "test_bug.py"]
    done = subprocess.run(command, env=install.environment(), capture_output=True, text=True)
    assert done.returncode == -signal.SIGSEGV and "collected 1 item" in done.stdout

    Path("test_own.py").write_text("def test_own(): pass\n")
    with pytest.raises(api.UsageError, match="already exists"):
        api.write_test(api.draft_test(verify=False), Path("test_own.py"))
    with open("test_bug.py", "a") as edited:
        edited.write("# mine\n")
    with pytest.raises(api.UsageError, match="already exists"):
        api.write_test(api.draft_test(verify=False), Path("test_bug.py"))
    with pytest.raises(api.UsageError, match="no record of writing it"):
        api.write_draft(api.draft_report(verify=False), Path("test_own.py"))
    assert cli("report", "--as-test", "--submit").code == 2

"""pytest and unittest files, and node ids."""

import pytest
from conftest import NEWEST, OLDEST

from tvmrepro import api

pytestmark = pytest.mark.slow

MATMUL = """
    import pytest
    from tvm import te, topi

    @pytest.mark.parametrize("shape", [(2, 4), (4,)], ids=["matrix", "vector"])
    def test_matmul(shape):
        topi.nn.matmul(te.placeholder(shape), te.placeholder((4, 2)))
    """


def run(name, **flags):
    (only,) = api.run(name, tvms=[NEWEST], **flags)
    return only


def verdicts(run):
    return {test.id.partition("::")[2]: test.verdict.value for test in run.tests}


def test_file_without_a_main_block_runs_its_tests(cli, script):
    path = script(MATMUL, "test_matmul.py")
    ran = cli("run", path, f"{path}::test_matmul[matrix]", "--tvm", NEWEST, "--json")
    whole, one = ran.json["results"]
    assert (whole["verdict"], whole["failure"]["line"]) == ("reproduced", 6)
    assert [(test["id"], test["verdict"]) for test in whole["tests"]] == [
        ("test_matmul.py::test_matmul[matrix]", "passed"),
        ("test_matmul.py::test_matmul[vector]", "reproduced"),
    ]
    assert (one["verdict"], len(one["tests"])) == ("passed", 1)


def test_crash_or_hang_ends_only_its_own_test_and_each_has_the_whole_limit(script):
    source = """
        import os, time, pytest
        def test_crash(): os.abort()
        def test_in_a_new_process(): pass
        def test_slow(): time.sleep(3)
        class TestGroup:
            def test_slow_too(self): time.sleep(3)
            def test_hang(self): time.sleep(600)
        def test_typo(): undefined
        @pytest.mark.xfail(reason="known")
        def test_known(): assert 0
        """
    result = run(script(source, "bug.v2.py"), timeout=6)
    assert (result.failure.signal, result.failure.line) == ("SIGABRT", 2)
    assert verdicts(result) == {
        "test_crash": "reproduced",
        "test_in_a_new_process": "passed",
        "test_slow": "passed",
        "TestGroup::test_slow_too": "passed",
        "TestGroup::test_hang": "reproduced",
        "test_typo": "other-failure",
        "test_known": "not-applicable",
    }


SKIPPED = "import pytest\n@pytest.mark.skip(reason='needs cuda')\ndef test_a(): assert 0\n"
UNITTEST = "import unittest\nclass Case(unittest.TestCase):\n    def test_a(self): {}\n"


@pytest.mark.parametrize(
    ("source", "test", "verdict", "words"),
    [
        (SKIPPED + "if __name__ == '__main__': pytest.main([__file__])", "", "n/a", "needs cuda"),
        (SKIPPED + "def test_b(): pass", "", "passed", ""),
        ("import pytest\npytest.importorskip('absent')\ndef test_a(): pass", "", "n/a", "absent"),
        ("import absent\ndef test_a(): pass", "", "n/a", "absent"),
        ("import absent_too\ndef test_a(): pass", "::test_a", "n/a", "absent_too"),
        ("def test_a(): pass\ndef test_b(): import absent", "", "n/a", "absent"),
        ("async def test_a(): assert 0", "", "n/a", "async"),
        ("def check_a(): assert 0", "", "n/a", "No test was collected"),
        ("def test_add(): pass", "::test_ad", "n/a", "test_add"),
        ("import pytest\n@pytest.mark.xfail\ndef test_a(): assert 0", "::test_a", "reproduced", ""),
        (UNITTEST.format("self.skipTest('no board')") + "unittest.main()", "", "n/a", "no board"),
        (UNITTEST.format("self.fail()") + "unittest.main(exit=False)", "", "reproduced", ""),
    ],
)
def test_tests_that_did_not_run_are_never_a_pass(script, source, test, verdict, words):
    result = run(f"{script(source, 'test_case.py')}{test}")
    assert result.verdict.value == verdict.replace("n/a", "not-applicable")
    assert words in result.reason


PASSES = UNITTEST.format("pass") + "unittest.main(exit=False)\n"


@pytest.mark.parametrize(
    "rest",
    ["raise SystemExit(1)", "import threading; threading.Thread(target=lambda: 1 / 0).start()"],
)
def test_passing_test_does_not_hide_what_the_script_does_next(script, rest):
    alone = run(script(rest, "alone.py"))
    assert run(script(PASSES + rest)).verdict == alone.verdict != api.Verdict.PASSED


def test_known_failure_that_passes_is_a_pass(script):
    source = "import pytest\n@pytest.mark.xfail(strict=True)\ndef test_a(): pass"
    assert run(script(source, "test_case.py")).verdict.value == "passed"


@pytest.mark.parametrize("no_overlay", ["", "1"], ids=["overlay", "copies"])
def test_conftest_above_is_honoured(script, monkeypatch, no_overlay):
    monkeypatch.setenv("TVMREPRO_NO_OVERLAY", no_overlay)
    script("import pytest\n@pytest.fixture\ndef size(): return 3", "suite/conftest.py")
    script("[pytest]", "suite/pytest.ini")
    path = script("def test_size(size): assert size == 3", "suite/a/b/test_size.py")
    assert verdicts(run(path)) == {"test_size": "passed"}


def test_arguments_go_to_pytest(script):
    path = script("def test_a(): assert 0\ndef test_b(): pass", "test_two.py")
    assert verdicts(run(path, extras=api.Extras(("-k", "test_b")))) == {"test_b": "passed"}


def test_draft_runs_the_chosen_test_with_its_arguments_and_variables(script):
    source = "import os\ndef test_a(): assert 0\ndef test_b(): assert os.environ['MODE'] != 'a b'"
    run(f"{script(source, 'test_two.py')}::test_b", extras=api.Extras(("-q",), {"MODE": "a b"}))
    draft = api.draft_report()
    assert draft.script_status == "confirmed" and "::test_b" in draft.script
    assert "MODE='a b' python script.py -q" in draft.body and "pytest==" in draft.body


def test_error_in_a_constructor_is_not_lost_to_a_crash_in_printing_it(script):
    source = "import tvm\n\n\ndef test_var():\n    tvm.relax.Var('v', 3.5)\n"
    (only,) = api.run(script(source, "test_var.py"), tvms=[OLDEST])
    assert only.failure.kind == "exception"

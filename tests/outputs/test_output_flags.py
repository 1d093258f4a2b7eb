"""Each command's output flag, as a user meets it."""

import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import NEWEST, TVMREPRO
from onnx_models import NETWORK, write_models

from tvmrepro import api
from tvmrepro.progress import OutputMoved

NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
CRASH = "import os\nspare = 1\nos.abort()\n"
NO_SUCH_TVM = ("--tvm", "./absent.whl", "--patch", "absent.diff")


@pytest.mark.parametrize(
    "command",
    [
        ("check", "case.py", "--tvm", NEWEST, "--junit"),
        ("check", "case.py", "--tvm", NEWEST, "--markdown"),
        ("reduce", "case.py", "--tvm", NEWEST, "-o"),
        ("port", "case.py", "--tvm", NEWEST, "-o"),
        ("import", "case.py", "-o"),
        ("report", "--no-verify", "-o"),
        ("report", "--no-verify", "--as-test", "-o"),
    ],
    ids=" ".join,
)
def test_every_flag_follows_the_one_rule(cli, script, command):
    api.run(script(CRASH), tvms=[NEWEST])
    out = script("mine\n", "out")
    refused = cli(*command, out)
    assert (refused.code, out.read_text()) == (2, "mine\n") and "--force" in refused.err
    assert cli(*command, out, "--force").code < 2 and "mine" not in out.read_text()
    assert cli(*command, out).code < 2
    assert cli(*command, "/dev/null").code < 2
    assert cli(*command, "case.py", "--force").code == 2 and Path("case.py").read_text() == CRASH


@pytest.mark.parametrize("command", [("check", "--junit"), ("reduce", "-o"), ("port", "-o")])
def test_refusal_comes_before_any_tvm_or_patch_is_looked_for(cli, script, command):
    ran = cli(*command, script("mine\n", "out"), script(CRASH), *NO_SUCH_TVM)
    assert ran.code == 2 and "--force" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize("draft", [api.draft_report, api.draft_test])
def test_refusal_comes_before_a_drafts_script_is_run(script, draft):
    api.run(script(CRASH), tvms=[NEWEST])
    steps = []
    with pytest.raises(api.UsageError, match="already exists"):
        draft(output=script("mine\n", "out"), notify=steps.append)
    assert steps == []
    assert draft(output=Path("out"), force=True, notify=steps.append).output == Path("out")
    assert steps


@pytest.mark.parametrize("imported", [False, True])
def test_markdown_flag_that_swallows_the_first_of_a_glob_replaces_no_script(cli, script, imported):
    first = Path("mine/a.py")
    if imported:
        api.import_report(script(CRASH), first)
    else:
        script(CRASH, first)
    before = first.read_text()
    ran = cli("check", "--markdown", first, script(NO_TVM, "mine/b.py"))
    assert (ran.code, first.read_text(), list(api.history())) == (2, before, [])
    assert "--force" in ran.err


def test_reduce_replaces_no_unrelated_model_and_never_one_that_is_used(cli, script):
    write_models({"net.onnx": NETWORK})
    other = Path("unrelated.onnx")
    other.write_bytes(before := Path("net.onnx").read_bytes() + b"\x32\x01x")
    ran = cli("reduce", "net.onnx", "-o", other, "--tvm", NEWEST)
    assert ran.code == 2 and "--force" in ran.err
    ran = cli("reduce", script("open('unrelated.onnx')\n"), "-o", other, "--force")
    assert ran.code == 2 and "the script uses" in ran.err
    assert other.read_bytes() == before


def test_second_report_keeps_the_users_edits(cli, script):
    api.run(script(NO_TVM + "assert False\n"))
    issue = Path("issue.md")
    assert cli("report", "-o", issue).code == 0
    issue.write_text(issue.read_text() + "\nMy own words.\n")
    again = cli("report", "-o", issue)
    assert again.code == 2 and "has been changed" in again.err and "--force" in again.err
    # tvmrepro now writes the file, but the words in it are still the user's.
    assert cli("report", "--from", issue, "-o", issue, "--title", "Mine", "--force").code == 0
    assert cli("report", "-o", issue).code == 2
    assert "Mine -->" in issue.read_text() and "My own words." in issue.read_text()


@pytest.mark.slow
def test_edit_during_a_reduction_is_kept_and_so_is_the_result(script):
    small, said = Path("small.py"), []

    def edit(_):
        if "mine" not in small.read_text():
            small.write_text("mine\n")

    result = api.reduce(script(CRASH), small, tvm=NEWEST, on_saved=edit, notify=said.append)
    assert (small.read_text(), result.document()["output"]) == ("mine\n", "small-2.py")
    assert result.output.read_text() == result.reduction.script != CRASH
    assert [each.path for each in said if isinstance(each, OutputMoved)] == [result.output]


def in_shell(line):
    tool = f'tvmrepro() {{ {shlex.join(TVMREPRO)} "$@"; }}\n'
    subprocess.run(["bash", "-ec", tool + line], check=True)


@pytest.mark.slow
def test_standard_output_holds_only_the_script_and_erases_nothing(script):
    script(CRASH)
    in_shell(f"""
        (echo '# mine'; tvmrepro reduce case.py --tvm {NEWEST} -o /dev/stdout) > small.py
        tvmrepro import case.py -o /dev/stdout | cat > bug.py
    """)
    assert Path("small.py").read_text() == "# mine\nimport os\nos.abort()\n"
    assert Path("bug.py").read_text().endswith(CRASH)


@pytest.mark.slow
def test_step_summary_keeps_what_the_step_wrote_before(script):
    script(NO_TVM + "assert False\n")
    in_shell("""
        export GITHUB_STEP_SUMMARY=$PWD/summary
        echo 'Earlier words.' >> "$GITHUB_STEP_SUMMARY"
        tvmrepro check case.py --markdown "$GITHUB_STEP_SUMMARY" --junit >(cat > junit.xml)
        wait $!
    """)
    earlier, _, ours = Path("summary").read_text().partition("\n\n")
    assert earlier == "Earlier words." and ours.lstrip().startswith("#")
    assert "<testsuite" in Path("junit.xml").read_text()


@pytest.mark.slow
def test_two_reports_cannot_share_a_file_but_can_a_stream(script):
    path = script(NO_TVM)
    with pytest.raises(api.UsageError, match="the other report"):
        api.check(path, junit=Path("out"), markdown=Path("out").absolute(), force=True)
    null = Path("/dev/null")
    assert api.check(path, junit=null, markdown=null).markdown == null


def test_init_replaces_settings_only_with_force(cli, script):
    settings = script("jobs = 1\n", ".tvmrepro.toml")
    assert "--force" in cli("init").err and settings.read_text() == "jobs = 1\n"
    assert cli("init", "--force").code == 0 and api.load_settings().jobs is None

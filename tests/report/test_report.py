"""`report` after real runs: what the draft says, and whether its script works when pasted."""

import os
import shlex
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST, OLDEST, needs_compiler
from markdown_it import MarkdownIt

from tvmrepro import api
from tvmrepro.errors import UsageError
from tvmrepro.git.model import CommitInfo
from tvmrepro.install.model import Facts, Identity
from tvmrepro.install.uv import Uv
from tvmrepro.process.launcher import Command
from tvmrepro.process.limits import Limits
from tvmrepro.process.supervisor import supervise
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction, Step
from tvmrepro.report import environment
from tvmrepro.report.gathering import gather
from tvmrepro.settings import Settings
from tvmrepro.store.ids import new_id

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("github")]

HEADINGS = ["Expected behavior", "Actual behavior", "Environment", "Steps to reproduce", "Triage"]
NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
FIX = CommitInfo("1" * 40, "[VM] Mend it for @someone (#77)", "author", "2026-01-01", 77)


def headings(text):
    tokens = MarkdownIt().parse(text)
    return [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]


def fenced(text, language):
    return next(t.content for t in MarkdownIt().parse(text) if t.info == language)


def paste(text, python, folder, **variables):
    """Run the draft's script as its reader would."""
    (folder / "pasted.py").write_text(fenced(text, "python"))
    command = [python, "-I", "pasted.py"]
    return supervise(Command(command, folder, os.environ | variables, Limits(300)))


def test_install_line_and_script_give_the_segfault_in_an_empty_environment(cli, tmp_path):
    (run,) = api.run("if-branch-segfault", tvms=[OLDEST])
    ran = cli("report")
    assert (ran.code, headings(ran.out)) == (0, HEADINGS)
    assert f"- TVM: {OLDEST}\n- Commit: `{run.tvm.commit}`" in ran.out and len(run.tvm.commit) >= 9
    assert "in tvm::runtime::memory::StorageObj::AllocTensor\n```" in ran.out
    assert "failed in the same way" in ran.out and "TODO" not in ran.out
    assert "USE_CUDA" not in ran.out and str(tmp_path) not in ran.out
    assert "tvmrepro" not in fenced(ran.out, "python")
    assert "issues/17348" in ran.err and "--comment" in ran.err

    python = Uv().create_environment(tmp_path / "empty", sys.executable)
    Uv(Settings()).pip("install", python, *shlex.split(fenced(ran.out, "sh"))[2:])
    assert paste(ran.out, python, tmp_path).returncode == -signal.SIGSEGV


@needs_compiler
@pytest.mark.extended
def test_rpc_run_is_pasted_with_its_server(wheel, tmp_path):
    api.run("rpc-return-argument", tvms=[NEWEST])
    draft = api.draft_report(verify=False)
    assert "apache-tvm[rpc]" in draft.body and "over loopback" in draft.body
    assert "**This exact text was not run:**" in draft.body
    pasted = paste(draft.body, wheel().python, tmp_path)
    assert pasted.returncode == 1 and "args.size() == 3 (2 vs. 3)" in pasted.output


def test_plain_script_is_pasted_as_ported_and_gets_a_title(script, wheel, tmp_path):
    path = script(
        """
        import numpy as np
        import tvm
        tvm.nd.array(np.zeros(4, "float32"))._create_view((8,))
        """
    )
    (run,) = api.run(path, tvms=[NEWEST])
    draft = api.draft_report(verify=False)
    assert "tvm.nd" not in draft.script
    assert run.failure.frames[0].split("::")[-1] in draft.title and len(draft.title) < 150
    assert "**TODO:** say what should have happened" in draft.body
    assert "Target: chosen by the script" in draft.body
    pasted = paste(draft.body, wheel().python, tmp_path)
    assert pasted.returncode == 1 and run.failure.detail.split("\n")[0] in pasted.output


@needs_compiler
@pytest.mark.extended
def test_remote_server_is_read_from_variables_when_only_it_fails(script, wheel):
    serve = """
        import sys, tvm.rpc
        def mark():
            import tvm
            tvm.register_global_func("only_here", lambda: 1)
        server = tvm.rpc.Server("127.0.0.1", 31000, 32000, server_init_callback=mark)
        print(server.port, flush=True)
        sys.stdin.read()
        server.terminate()
    """
    case = """
        from tvmrepro.guest import session
        assert session().get_function("only_here")() == 2
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([wheel().python, script(serve, "serve.py")], **pipes) as server:
        port = str(int(server.stdout.readline()))
        api.run(script(case), tvms=[NEWEST], devices=[f"rpc://127.0.0.1:{port}"], timeout=60)
        draft = api.draft_report()
    assert draft.script_status == "confirmed" and port not in draft.script
    assert (
        "set `RPC_HOST`, `RPC_PORT`" in draft.body and f"RPC server's TVM: {NEWEST}" in draft.body
    )


def test_script_that_reads_the_users_files_asks_for_them(script):
    script("3", "data/values.txt")
    api.run(script(NO_TVM + 'assert open("data/values.txt").read() == "4"'))
    draft = api.draft_report()
    assert (draft.script_status, draft.files) == ("needs-files", ("data/values.txt",))
    assert "The script reads `data/values.txt`. **TODO:** attach it, zipped." in draft.body
    assert "did not reproduce" not in draft.body + " ".join(draft.warnings)
    assert "TODO" not in api.draft_report(reply=True).body


def test_reply_asks_for_a_file_that_the_report_left_out(script):
    api.run(script(NO_TVM + 'name = "weights"\nopen(name + ".bin")'))
    for draft in (api.draft_report(reply=True), api.draft_report(comment=True)):
        assert draft.text.startswith(
            "This could not be tried, because the script reads `weights.bin`"
        )
        assert "Could you attach it" in draft.text and "fails" not in draft.text


def test_redacted_text_is_the_text_that_is_run(script, cli):
    token = "ghp_" + "a1" * 18
    api.run(script(NO_TVM + f'print("{token}")\nassert len("{token}") < 10'))
    ran = cli("report", "--json")
    assert token not in ran.out + ran.err and 'len("<token>")' in ran.json["script"]
    assert ran.json["script_status"] == "differs" and "token (1)" in ran.err


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"key": "another"}, "has changed since the run"),
        ({"kind": "environment", "spec": "/nowhere/python"}, "was not found"),
        ({"kind": "commit", "commit": "2" * 40}, "was not found"),
    ],
)
def test_changed_or_missing_install_is_not_used_or_built(script, change, reason):
    (run,) = api.run(script(NO_TVM + "assert False"))
    moved = copied(run, tvm=replace(run.tvm, **change))
    settings = Settings(repo=str(Path("nowhere").absolute()), build_cmd="touch built")
    draft = api.draft_report(moved.id, settings=settings)
    assert draft.script_status == "not-run"
    assert f"**This exact text was not run:** the recorded install {reason}." in draft.body


def test_draft_counts_runs_and_keeps_other_failures_apart(script, run_number):
    text = f"import os\ncount = {run_number}\nif count == 5: os.abort()\nassert count % 4\n"
    path = script(NO_TVM + text)
    (flaky,) = api.run(path, repeat=4)
    api.run(path)
    api.run(path, devices=["cuda"])
    draft = api.draft_report(flaky.id)
    assert "| cpu | fails (1 of 5) |" in draft.body and "| cuda | cannot run there |" in draft.body


def test_rare_failure_is_tried_again(script, run_number):
    path = script(f"{NO_TVM}count = {run_number}\nassert count % 4\n")
    api.run(path, repeat=4)
    body = api.draft_report().body
    assert "It failed in 1 of 4 runs." in body and "failed in the same way on try 4." in body


def test_findings_for_the_same_script_are_added(script):
    (run,) = api.run(script(NO_TVM + "unused = 1\nassert 1 + 1 == 3"))
    bisection = Bisection("case", "cpu", "found", "", "regression", "0" * 40, FIX.id, FIX)
    findings.save(run.script_hash, replace(bisection, confidence=0.9))
    findings.save(run.script_hash, Diagnosis("0.26.0", "run", "proof", "FuseOps", diff="-a\n+b"))
    findings.save(run.script_hash, Reduction("0.26.0", "assert 1 + 1 == 3\n", 6))
    body = api.draft_report().body
    assert f"introduced by {FIX.id} (`{FIX.subject}`), with 90% confidence" in body
    assert "The pass at fault is `FuseOps`" in body and fenced(body, "diff") == "-a\n+b\n"
    assert fenced(body, "python") == "assert 1 + 1 == 3\n" and "a script of 2 lines" in body

    findings.save(run.script_hash, Reduction("0.26.0", "fine = True\n", 6))
    findings.save(run.script_hash, replace(bisection, outcome="inconclusive"))
    body = api.draft_report().body
    assert "unused = 1" in fenced(body, "python") and "was not confirmed" in body
    assert "Bisection" not in body

    api.run(script(NO_TVM + "assert 1 + 1 == 4"))
    assert "FuseOps" not in api.draft_report().body


def test_reduction_that_no_longer_prints_the_reference_is_not_shown(script):
    result = '# [tool.tvmrepro.result]\n# wrong = ["[5., 6.]"]\n# right = ["[7., 6.]"]\n# ///\n'
    keys = '# format = 2\n# signature = [{ kind = "wrong-result" }]\n'
    header = NO_TVM.replace("# ///\n", keys + result)
    ours = 'print("tvm:", [x + 5.0 for x in range(2)])\n'
    (run,) = api.run(script(f'{header}print("numpy:", [7.0 - x for x in range(2)])\n{ours}'))
    findings.save(run.script_hash, Reduction("none", header + ours, 9))
    draft = api.draft_report(reply=True)
    assert draft.script_status == "confirmed", draft.text
    assert "numpy:" in draft.script


def copied(run, **changes):
    copy = replace(run, id=new_id(), **changes)
    runs.save(copy, script=runs.executed_script(run), executed=runs.executed_script(run), log="")
    return copy


def test_findings_about_another_failure_of_the_script_are_left_out(script):
    (run,) = api.run(script(NO_TVM + "import os\nos.abort()"))
    tvm = Identity("release", MIDDLE, "k", MIDDLE)
    other = copied(run, tvm=tvm, failure=replace(run.failure, signal="SIGFPE"))
    steps = (Step(MIDDLE, "reproduced", "", run_id=other.id),)
    found = Bisection("c", "cpu", "found", "", "regression", "0" * 40, FIX.id, FIX, steps=steps)
    for finding in (found, Diagnosis(MIDDLE, "run", "", "FuseOps"), Reduction(MIDDLE, "tiny", 6)):
        findings.save(run.script_hash, finding)
    for each, shown in ((run, False), (other, True)):
        body = api.draft_report(each.id, verify=False).body
        assert [word in body for word in (FIX.id, "FuseOps", "tiny")] == [shown] * 3


def test_failure_after_the_fix_or_on_another_device_is_not_called_fixed(script):
    (run,) = api.run(script(NO_TVM + "assert False"))
    findings.save(run.script_hash, Bisection("c", "cpu", "range", "", "fix", OLDEST, MIDDLE))
    for version, device, lead in (
        (OLDEST, "cpu", "Fixed between"),
        (OLDEST, "cuda", f"Fails on TVM {OLDEST} with cuda."),
        (NEWEST, "cpu", f"Still fails on TVM {NEWEST}"),
        (OLDEST, "cpu", f"Still fails on TVM {NEWEST}"),
    ):
        later = copied(run, tvm=Identity("release", version, "k", version), device=device)
        assert api.draft_report(later.id, issue="5", verify=False).text.startswith(lead)


def test_wheel_that_only_calls_itself_the_fixed_release_does_not_refute_the_fix(script):
    (run,) = api.run(script(NO_TVM + "assert False"))
    findings.save(run.script_hash, Bisection("c", "cpu", "range", "", "fix", OLDEST, MIDDLE))
    for kind, version, fixed in (
        ("wheel", MIDDLE, True),
        ("release", MIDDLE, False),
        ("wheel", "99.0.dev0", False),
    ):
        later = copied(run, tvm=Identity(kind, version, kind + version, version), device="cpu")
        assert (gather(later, Settings()).fix is not None) is fixed


def test_edited_draft_stays_with_its_own_run_and_kind(script):
    (run,) = api.run(script(NO_TVM + "assert False"))
    issue = script(api.draft_report(verify=False).text, "issue.md")
    comment = script(api.draft_report(issue="5", verify=False).text, "comment.md")
    copied(run, script_hash="another", batch="later")
    draft = api.draft_report(edited=issue)
    assert draft.run.id == run.id and draft.body.startswith("### Expected")
    with pytest.raises(UsageError, match="is a comment"):
        api.draft_report(edited=comment)


def test_damaged_finding_is_left_out_with_a_warning(script, home):
    (run,) = api.run(script(NO_TVM + "assert False"))
    findings.save(run.script_hash, Diagnosis("0.26.0", "run", "proof"))
    next(home.glob("findings/*/*.json")).write_text("{")
    draft = api.draft_report(verify=False)
    assert headings(draft.body) == HEADINGS and "corrupt" in draft.warnings[0]


def test_comment_says_still_fails_fixed_by_or_passes(script):
    link = '# link = "https://github.com/apache/tvm/issues/5"\n# ///\n'
    header = NO_TVM.removesuffix("# ///\n") + link
    (run,) = api.run(script(header + "assert False"))
    draft = api.draft_report(comment=True)
    assert draft.text.startswith("This still fails") and str(draft.issue) == "apache/tvm#5"
    assert headings(draft.text) == []
    findings.save(run.script_hash, Bisection("c", "cpu", "found", "", "fix", "0" * 40, FIX.id, FIX))
    assert api.draft_report(comment=True).text.startswith(f"Fixed by {FIX.id}.")

    api.run(script(header + "assert True"))
    text = api.draft_report(comment=True).text
    assert text.startswith("The script below passes") and "does not show a fix" in text


def test_other_failure_does_not_borrow_the_recipes_title(script):
    keys = '# title = "Known"\n# signature = [{ signal = "SIGSEGV" }]\n# ///\n'
    api.run(script(NO_TVM.removesuffix("# ///\n") + keys + "import os\nos.abort()"))
    draft = api.draft_report()
    assert draft.title == "[Bug] SIGABRT in `os.abort()`" and draft.script_status == "confirmed"
    assert "other-failure" in draft.warnings[0]


def test_script_beyond_the_limit_is_saved_whole_for_attaching(script, home):
    source = "data = [\n" + "    0,\n" * 12_000 + "]\nassert not data\n"
    api.run(script(NO_TVM + source))
    draft = api.draft_report()
    assert "attach the script" in draft.body and "data = [" not in draft.body
    assert next(home.glob("drafts/*script*")).read_text() == source


def test_no_run_an_unknown_id_and_a_pass_each_name_the_next_step(cli, script):
    with pytest.raises(UsageError, match="no stored run") as caught:
        api.draft_report()
    assert "tvmrepro run" in caught.value.hint
    (run,) = api.run(script(NO_TVM + "assert True"))
    ran = cli("report", "nonesuch", "--json")
    assert "'nonesuch'" in ran.json["error"] and "tvmrepro history" in ran.json["hint"]
    ran = cli("report")
    assert (ran.code, ran.out) == (2, "")
    assert f"{run.id}" in ran.err and "passed" in ran.err and "where it fails" in ran.err
    api.run(script(NO_TVM + "import nonesuch"))
    with pytest.raises(UsageError, match="not-applicable, and shows no bug"):
        api.draft_report()


def test_output_file_never_replaces_the_script(cli, script):
    path = script(NO_TVM + "assert False")
    api.run(path)
    assert cli("report", "-o", path).code == 2 and path.read_text().endswith("assert False")


def test_environment_is_the_records_with_its_gpu_and_real_build_options(script):
    (run,) = api.run(script(NO_TVM + "assert False"))
    options = {"USE_CUDA": "/opt/cuda", "USE_METAL": "OFF", "LLVM_VERSION": "15.0.7"}
    tvm = Identity("checkout", "/src/tvm", "k", "0.9.dev0", "3" * 40, Facts(build_options=options))
    gpu = {"device_name": "A card", "cuda_driver": "550.54", "cuda_toolkit": "12.4", "os": "Old"}
    run = replace(run, tvm=replace(tvm, modified=True), device="cuda:1", environment=gpu)
    assert environment.describe(run, runs.recipe_of(run)) == {
        "TVM": "0.9.dev0",
        "Commit": "3" * 40 + ", with local changes",
        "Installed as": "built from source",
        "Built with": "USE_CUDA",
        "LLVM": "15.0.7",
        "OS": "Old",
        "Target": "chosen by the script",
        "GPU": "A card (cuda:1)",
        "GPU driver": "550.54",
        "CUDA toolkit": "12.4",
    }

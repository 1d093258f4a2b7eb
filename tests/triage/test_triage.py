"""The whole command, on real wheels. Most scripts only ask for TVM's version, to be quick."""

import os
import pickle
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST, OLDEST, TVMREPRO, wait_until
from history import History
from patches import ELEMENTWISE, text_of
from planted import plant

from tvmrepro import api
from tvmrepro.parallel import TimeIsUp
from tvmrepro.triage.options import Options
from tvmrepro.triage.task import Task, run_task
from tvmrepro.triage.workspace import Reproducer

pytestmark = pytest.mark.slow

HEADER = '# /// script\n# [[tool.tvmrepro.signature]]\n# message = "the widget broke"\n# ///\n'
FAIL = 'raise RuntimeError("the widget broke")\n'
IF_BRANCH_ISSUE = "https://github.com/apache/tvm/issues/17348"
MISMATCH = """import tvm.relax as relax
{0}, {1} = (relax.Var("v", relax.TensorType((n,), "int32")) for n in (4, {2}))
relax.BlockBuilder().normalize(relax.op.add({0}, {1}))
"""


def report(code, title="It breaks"):
    return f"# {title}\n\n### Steps to reproduce\n\n```python\n{code}```\n"


def fails_on(*versions):
    wheels = " + ".join(f'glob.glob(sys.prefix + "/lib/*/*/apache_tvm-{v}.d*")' for v in versions)
    return f"{HEADER}import glob, sys\n\nif {wheels}:\n    {FAIL}"


def triage(*sources, tvms=(NEWEST,), **flags):
    found = api.triage(*sources, output="out", tvms=tvms, **flags)
    return {case.name: case for case in found.cases}


def run_ids():
    return {run.id for run in api.history()}


def snapshot():
    paths = filter(Path.is_file, Path("out").rglob("*"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_inbox_gets_true_statuses_and_a_second_call_repeats_nothing(cli, script, github):
    script(report(fails_on(MIDDLE)), "inbox/cured.md")
    script(fails_on(NEWEST), "inbox/worse.py")
    script(report("import os\nassert os.listdir()\n", "<b>@everyone</b> | [x](y)"), "inbox/fine.md")
    script(report("import json\nassert json.load(open('net.json'))\n"), "inbox/partial.md")
    script(f"# It crashes\n\n{IF_BRANCH_ISSUE}\n\nEvery time.\n", "inbox/vague.md")
    Path("inbox/noise.txt").write_bytes(bytes(range(256)))
    issue = github.add_issue("apache/tvm", "Broken", report(HEADER + "import os\n" + FAIL))
    sources = ("inbox", issue["html_url"], "apache/tvm#7")
    command = ("triage", *sources, "-o", "out", "--tvm", MIDDLE, "--tvm", NEWEST)
    first = cli(*command, "--json")
    cases = {Path(case["folder"]).name: case for case in first.json["cases"]}
    assert first.code == 3 and not github.sent("POST")
    assert [(name, case["status"], bool(case["draft"])) for name, case in cases.items()] == [
        ("worse", "regressed", True),
        ("tvm-1", "fails", True),
        ("noise", "undecided", False),
        ("partial", "undecided", True),
        ("tvm-7", "undecided", False),
        ("vague", "undecided", True),
        ("cured", "fixed", True),
        ("fine", "not-seen", True),
    ]
    for name, words in {"noise": "binary", "partial": "net.json", "tvm-7": "404"}.items():
        assert words in cases[name]["reason"]
    assert cases["vague"]["same_as"] == ["if-branch-segfault"]
    assert all(run["confined"] for case in cases.values() for run in case["results"])
    assert Path(cases["cured"]["draft"]).read_text().startswith("Fixed in")
    assert Path(cases["worse"]["reduce"]["output"]).is_file() and cases["worse"]["diagnose"]
    assert cases["cured"]["bisect"] is None and "--repo PATH" in first.err
    assert "<b>" not in Path("out/fine/index.md").read_text().replace("`<b>@everyone</b>`", "")

    Path(cases["cured"]["draft"]).write_text("My own words.")
    runs, files = run_ids(), snapshot()
    second = cli(*command, "--json")
    assert second.json == first.json and (run_ids(), snapshot()) == (runs, files)
    assert "8 cases: 1 regressed, 1 fails, 4 undecided" in cli(*command).out

    script("[1]", "out/partial/attachments/net.json")
    script(report("import os\nassert os.getcwd()\n"), "inbox/cured.md")
    later = triage("inbox", tvms=(MIDDLE, NEWEST))
    assert later["partial"].status == later["cured"].status == "not-seen"
    assert {run.recipe for run in api.history() if run.id not in runs} == {"partial", "cured"}
    assert Path("out/cured/reply.md").read_text() == "My own words."
    assert later["cured"].draft.name == "reply-2.md" and not Path("out/cured/reduced.py").exists()
    assert "tvm-1" in Path("out/index.md").read_text().partition("From earlier calls")[2]


def test_force_puts_the_new_reply_and_index_in_place_of_the_users(cli, script):
    command = ("triage", script("# It crashes\n\nEvery time.\n", "vague.md"), "-o", "out")
    cli(*command, "--tvm", NEWEST)
    written = {path: path.read_text() for path in map(Path, ("out/index.md", "out/vague/reply.md"))}
    for path in written:
        path.write_text("Mine.")
    cli(*command, "--tvm", NEWEST)
    assert {path.read_text() for path in written} == {"Mine."}
    cli(*command, "--tvm", NEWEST, "--force")
    assert {path: path.read_text() for path in written} == written


@pytest.mark.extended
def test_new_release_is_run_and_the_old_ones_are_not(script):
    path = script("import os\nprint(os.sep)\n")
    triage(path, tvms=(OLDEST,))
    before = run_ids()
    assert len(triage(path, tvms=(OLDEST, NEWEST))["case"].results) == 2
    assert {run.tvm.version for run in api.history() if run.id not in before} == {NEWEST}
    before = run_ids()
    assert triage(path, again=True)["case"].results[0].id not in before


def test_second_report_of_one_bug_is_grouped_and_not_reduced(script):
    script(report(MISMATCH.format("x", "y", 5)), "inbox/first.md")
    script(report(MISMATCH.format("lhs", "rhs", 7), "Cannot add"), "inbox/second.md")
    first, second = triage("inbox").values()
    assert (first.same_as, second.same_as) == (("inbox/second.md",), ("inbox/first.md",))
    assert first.reduce and second.diagnose and not second.reduce and second.draft
    assert second.left_out == {"reduce": "It is the same bug as inbox/first.md."}
    said = []
    assert triage("inbox", notify=said.append) == {"first": first, "second": second}
    assert not [text for text in said if "Diagnosing" in text or "Reducing" in text]


@pytest.mark.extended
def test_clone_gives_the_likely_commit_and_a_build_command_proves_it(script, wheel, tmp_path):
    history, text = History(tmp_path / "tvm"), text_of(wheel(MIDDLE), ELEMENTWISE)
    history.write(ELEMENTWISE, text)
    history.commit("fine", "")
    history.git("tag", f"v{MIDDLE}")
    history.write(ELEMENTWISE, f"{text}\nMENDED = True\n")
    fix = history.commit(touch="docs/{}.rst")
    history.commit()
    for tag in (NEWEST, NEWEST.removesuffix(".post1")):
        history.git("tag", f"v{tag}")
    path = script(f"""{HEADER}import glob, importlib.util, sys
math = importlib.util.find_spec("tvm").origin.replace("__init__.py", "topi/math.py")
if not ("MENDED" in open(math).read() or glob.glob(sys.prefix + "/lib/*/*/apache_tvm-0.27*")):
    {FAIL}""")
    settings = api.Settings().override(repo=str(history.path))
    case = triage(path, tvms=(MIDDLE, NEWEST), settings=settings)["case"]
    assert case.bisect["likely"]["commit"] == fix and f"likely by {fix[:10]}" in case.reason
    settings = settings.override(build_cmd=history.command)
    case = triage(path, tvms=(MIDDLE, NEWEST), settings=settings)["case"]
    assert case.bisect["culprit"] == fix and fix[:10] in case.draft.read_text()
    runs = run_ids()
    assert triage(path, tvms=(MIDDLE, NEWEST), settings=settings)["case"] == case
    assert run_ids() == runs and len(history.builds) == 1


def test_script_finds_none_of_the_files_near_the_user(script):
    names = ("diary.txt", "inbox/diary.npy", "out/diary.txt", "../diary.txt")
    canaries = [script("canary-words", name) for name in names]
    guesses = [*names, "diary.npy", "../../diary.txt", *map(str, canaries)]
    code = (
        f"import glob, os\nfor name in {guesses} + glob.glob('../../**', recursive=True)[:99]:\n"
        "    print(open(name).read() if os.path.isfile(name) else 'absent')\n"
    )
    script(report(code), "inbox/nosy.md")
    assert len(triage("inbox", script(code, "prying.py"))) == 2
    logs = [api.log_of(run) for run in api.history()]
    assert logs and all("absent" in log and "canary-words" not in log for log in logs)


@pytest.mark.parametrize("seed", range(2))
def test_folder_holds_no_secret(script, monkeypatch, seed):
    planted = plant(seed)
    variables = planted.variables | {"BOARD_PASSWORD": planted.arguments[1]}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    told = 'raise OSError(f"the widget broke: {[v for v in os.environ.values() if M in v]}")\n'
    told = f"M = '7' + 'q'\n{told}"
    script(report(f"{HEADER}import os\n{planted.script}{told}"), "inbox/loud.md")
    script(f"import os\n{planted.script}{told}", "inbox/own_error.py")
    unconfined = api.Settings().override(sandbox=False)
    assert triage("inbox", settings=unconfined)["loud"].reduce
    for name in variables if seed else ():
        monkeypatch.delenv(name)
    shutil.rmtree("out")
    triage("inbox", settings=unconfined)
    texts = {path: data.decode() for path, (data, _) in snapshot().items()}
    assert {Path("out/loud/reply.md"), Path("out/own_error/log.txt")} <= set(texts)
    assert {path: found for path, text in texts.items() if (found := planted.found_in(text))} == {}


def test_hang_is_cut_off_without_a_verdict_and_the_rest_go_on(script):
    script("import time\ntime.sleep(1000)\n", "inbox/a_hang.py")
    script("import os\nprint(os.sep)\n", "inbox/quick.py")
    hang = triage("inbox", case_limit=1.5)["a_hang"]
    assert (hang.status, hang.cut_short, hang.results, hang.draft) == ("undecided", True, (), None)
    assert triage("inbox/quick.py")["quick"].status == "not-seen"
    # With no time at all, what is known is still told.
    later = triage("inbox", time_limit=0.001)
    assert (later["a_hang"].cut_short, later["quick"].status) == (True, "not-seen")


def test_step_that_was_cut_short_is_done_by_the_next_call(script):
    path = script(f"{HEADER}import os\n{FAIL}")

    def dawdle(text):
        if "Diagnosing" in text:
            raise TimeIsUp

    cut = triage(path, notify=dawdle)["case"]
    assert (cut.status, cut.diagnose, cut.cut_short) == ("fails", None, True) and cut.draft
    done = triage(path)["case"]
    assert done.diagnose and not done.cut_short and done.results == cut.results


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_it_goes_on_after_a_kill(script, number):
    for name in "ab":
        script(f"import time\ntime.sleep(0.02)\nprint({name!r})\n", f"inbox/{name}.py")
    command = [*TVMREPRO, "triage", "inbox", "-o", "out", "--tvm", NEWEST, "-j1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(run_ids()) >= 2)
        os.kill(process.pid, number)
    assert process.returncode in (-signal.SIGKILL, 130)
    assert [case.status for case in triage("inbox").values()] == ["not-seen"] * 2
    assert len(run_ids()) == 2 * 17


def test_work_on_one_case_is_a_function_of_plain_data():
    options = Options(api.Settings(), (NEWEST,), (NEWEST,), (NEWEST,))
    task = Task(Reproducer("bug", "bug.py", HEADER + FAIL), "verdict", options, 60)
    state = pickle.loads(pickle.dumps(run_task(pickle.loads(pickle.dumps(task)))))
    assert state.failed.tvm.version == NEWEST and state.seen.outcome


@pytest.mark.parametrize(
    ("in_forks", "status", "fresh_passes"),
    [("pass", "fixed", 5), (FAIL, "fails", 5), ("os.abort()", "fixed", 17)],
    ids=["pass", "show the bug", "fail in another way"],
)
def test_forks_finish_the_proof_of_a_steady_bugs_fix(in_forks, status, fresh_passes):
    forked = "'tvmrepro.guest.forks' in sys.modules"
    text = f"{fails_on(MIDDLE)}import os\nif {forked}:\n    {in_forks}\n"
    options = Options(api.Settings(), *[(MIDDLE, NEWEST)] * 3)
    state = run_task(Task(Reproducer("bug", "bug.py", text), "verdict", options, 300))
    assert (state.settled, state.standing.status) == (True, status)
    assert state.standing.count(NEWEST).tally.passes == fresh_passes


@pytest.mark.parametrize(
    "flags",
    [{"time_limit": 0}, {"case_limit": float("nan")}, {"tvms": ["68ba2b31c2"]}, {"memory": "lots"}],
)
def test_wrong_usage_writes_nothing(script, flags):
    with pytest.raises(api.UsageError):
        triage(script("print()"), **flags)
    assert not Path("out").exists()


def test_it_refuses_to_begin_without_a_sandbox(cli, script, tmp_path):
    script("sandbox = false", ".tvmrepro.toml")
    ran = cli("triage", script("print()"), "-o", "out", env={"PATH": str(tmp_path)})
    assert ran.code == 2 and "bubblewrap" in ran.err and not Path("out").exists()

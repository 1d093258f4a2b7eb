"""`--patch` and `--revert`, and TVMs that their owners changed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MIDDLE, OLDEST
from history import SCRIPT, History
from patches import GROUPED_SCRIPT, LEGALIZE, diff_of, edit, grouped_fix, in_conv2d, saved

from tvmrepro import api
from tvmrepro.store import cache


def stamps(install):
    package = Path(install.identity.facts.file).parent
    return {path: path.stat().st_mtime_ns for path in package.rglob("*.py")}


def copy_of(install, folder):
    """An environment of the user's own. Only its TVM's Python is a copy."""
    site = Path(install.identity.facts.file).parents[1]
    subprocess.run([install.python, "-m", "venv", "--without-pip", folder], check=True)
    (own,) = folder.glob("lib/*/site-packages")

    def place(source, target):
        (shutil.copy2 if source.endswith((".py", ".pyc")) else os.symlink)(source, target)

    for each in site.iterdir():
        if each.name.startswith("apache_tvm-") or each.name == "tvm":
            shutil.copytree(each, own / each.name, copy_function=place)
        else:
            (own / each.name).symlink_to(each)
    return folder


@pytest.mark.extended
def test_patched_wheel_is_another_tvm_and_its_draft_makes_it_again(cli, wheel, script, tmp_path):
    stock, case = wheel(OLDEST), script(GROUPED_SCRIPT)
    before, fix = stamps(stock), saved(grouped_fix(stock), "fix.diff")
    assert cli("run", case, "--tvm", OLDEST, "--json").result["verdict"] == "reproduced"
    result = cli("run", case, "--tvm", OLDEST, "--patch", fix, "--json").result
    assert (result["verdict"], result["tvm"]["modified"]) == ("passed", True)
    label = result["tvm"]["label"]
    assert re.fullmatch(rf"{OLDEST}\+fix\.diff@\w{{6}}", label)
    assert stamps(stock) == before

    Path(fix).unlink()
    draft = api.draft_report(result["id"], issue="apache/tvm#1")
    assert draft.script_status == "confirmed"
    assert f"| `{label}` | cpu | passes (1 of 1) |" in draft.body
    assert f"| `{OLDEST}` | cpu | fails (1 of 1) |" in draft.body

    own = copy_of(stock, tmp_path / "own")
    assert api.run(case, tvms=[str(own)])[0].tvm.label == OLDEST
    Path("change.diff").write_text(re.search(r"(?s)```diff\n(.*?)```", draft.body)[1])
    command = re.search(r"(?m)^patch .*", draft.body)[0]
    path = f"{own}/bin:{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
    (by_hand,) = api.run(case, tvms=[str(own)])
    assert (by_hand.verdict.value, by_hand.tvm.label[:15]) == ("passed", f"{OLDEST}+changes@")
    body = api.draft_report(by_hand.id, issue="apache/tvm#1", verify=False).body
    assert f"| `{OLDEST}` | cpu | fails (2 of 2) |" in body
    assert "give the local changes to `tvm/relax/transform/legalize_ops/nn.py`" in body

    # Taken back from the user's environment, which stays as its owner left it.
    before = {path: path.lstat().st_mtime_ns for path in own.rglob("*.py")}
    (reverted,) = api.run(case, tvms=[str(own)], revert=["change.diff"])
    assert reverted.verdict.value == "reproduced"
    assert {path: path.lstat().st_mtime_ns for path in own.rglob("*.py")} == before


def test_patch_that_does_not_suit_the_wheel_is_never_its_bug(wheel, script):
    stock, case = wheel(MIDDLE), script(GROUPED_SCRIPT)

    def run(files):
        return api.run(case, tvms=[MIDDLE], patch=[saved(files)])[0]

    lacking = run(in_conv2d(stock, "call.attrs.name_from_next_year"))
    assert lacking.verdict.value == "not-applicable"
    assert "no such `name_from_next_year`" in lacking.reason
    broken = run(edit(stock, LEGALIZE, "from tvm import ", "from tvm import absent, "))
    assert (broken.verdict.value, "does not import" in broken.reason) == ("error", True)
    conflict = run({LEGALIZE: ("a\n", "b\n")})
    assert (conflict.verdict.value, "conflicts in" in conflict.reason) == ("error", True)
    with pytest.raises(api.UsageError, match=r"changes compiled code \(src/a\.cc\)"):
        run(in_conv2d(stock, "pass") | {"src/a.cc": ("a\n", "b\n")})


@pytest.mark.extended
def test_compiled_change_goes_through_the_build_command_once(cli, script, tmp_path):
    history = History(tmp_path / "tvm")
    bug, fix = history.commit("bug", ""), history.commit("fine")
    tip, case = history.commit(), script(SCRIPT)
    before = history.snapshot()
    for _ in range(2):
        result = cli("run", case, "--tvm", tip, "--revert", fix, *history.flags, "--json").result
        assert (result["verdict"], result["tvm"]["label"]) == (
            "reproduced",
            f"{tip[:10]}-{fix[:10]}",
        )
    draft = api.draft_report()
    assert (draft.script_status, "git apply -R change.diff" in draft.body) == ("confirmed", True)
    assert len(history.builds) == 1 and history.snapshot() == before

    # The stock commit does not take the patched one's verdict for its own.
    found = cli("bisect", case, "--old", bug, "--new", tip, *history.flags, "--json").json
    assert found["culprit"] == fix


@pytest.mark.extended
def test_bisect_lays_a_patch_over_every_commit(cli, script, tmp_path):
    history = History(tmp_path / "tvm")
    commits = [history.commit(state, "crash") for state in ("fine", "fine", "bug")]
    text = (history.path / "python/tvm/__init__.py").read_text()
    Path("calm.diff").write_text(
        diff_of({"python/tvm/__init__.py": (text, text.replace("['crash']", "[]"))})
    )
    ends = ["--old", commits[0], "--new", commits[-1]]
    found = cli(
        "bisect", script(SCRIPT), *ends, "--patch", "calm.diff", *history.flags, "--json"
    ).json
    assert (found["culprit"], "+calm.diff" in found["reason"]) == (commits[2], True)


@pytest.mark.slow
def test_edits_to_the_checkout_behind_an_environment_show_and_stay(script, tmp_path, monkeypatch):
    history = History(tmp_path / "tvm")
    history.commit("fine", "")
    subprocess.run(history.command, shell=True, cwd=history.path, check=True)
    monkeypatch.setenv("PYTHONPATH", str(history.path / "python"))
    monkeypatch.setenv("TVM_LIBRARY_PATH", str(history.path / "build"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    case, source = script(SCRIPT), history.path / "python/tvm/__init__.py"
    (stock,) = api.run(case, tvms=[sys.executable])
    source.write_text(source.read_text().replace("STATE = []", "STATE = ['bug']"))
    (edited,) = api.run(case, tvms=[sys.executable])
    assert (stock.verdict.value, edited.verdict.value) == ("passed", "reproduced")
    assert edited.tvm.label.startswith(f"{stock.tvm.label}+changes@")

    Path("own.diff").write_text(history.git("diff") + "\n")
    before = history.snapshot()
    (reverted,) = api.run(case, tvms=[sys.executable], revert=["own.diff"])
    cache.prune_cache(max_size=0, kinds=("patched",))
    assert (reverted.verdict.value, history.snapshot()) == ("passed", before)

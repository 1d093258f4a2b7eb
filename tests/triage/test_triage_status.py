"""From runs to a status and to groups, and the sharing of time. All in memory."""

import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from tvmrepro.install.model import Identity
from tvmrepro.parallel import TimeIsUp, check_cancelled, deadline, parallel_map, unless_cancelled
from tvmrepro.progress import silent
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records.next_runs import landmarks, next_runs
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings
from tvmrepro.triage.cases import InboxEntry, regroup, write_case
from tvmrepro.triage.folder import Manifest, OwnFolder
from tvmrepro.triage.options import Options
from tvmrepro.triage.result import decide
from tvmrepro.triage.schedule import Schedule
from tvmrepro.triage.sources import Source
from tvmrepro.triage.state import CaseState, Reply, Step, Steps
from tvmrepro.triage.workspace import Reproducer
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure, Verdict

RELEASES = ("0.25.0", "0.25.0.post1", "0.26.0", "0.27.0", "0.27.0.post1")
OPTIONS = Options(Settings(), RELEASES, landmarks(RELEASES), RELEASES)
REPRODUCER, RECIPE = Reproducer("bug", "bug.py"), parse_recipe("import tvm\n", "bug")
CRASH = Failure("signal", "SIGSEGV in tvm::Alloc", "SIGSEGV", ("tvm::Alloc", "tvm::Run"))
WRONG = Failure("wrong-result", "AssertionError: Not equal to tolerance rtol=1e-07, atol=0")
VERDICTS = dict(zip("X.!-E?", Verdict, strict=True))
IDS = count()


def run(version, sign, failure=CRASH):
    verdict, tvm = VERDICTS[sign], Identity("release", version, version=version)
    failed, reason = sign == "X", f"Because of {verdict.value}."
    plain = Run(f"{next(IDS):08}", "", "bug", "", tvm, "cpu", verdict, reason, runs=1, judge=JUDGE)
    return replace(plain, failure=failure if failed else None, reproduced_runs=int(failed))


def surveyed(sign_on, failure=CRASH):
    runs = []
    while wanted := next_runs(runs, RELEASES, OPTIONS.landmarks):
        release, forks = wanted[0]
        made = run(release, sign_on(RELEASES.index(release)), failure)
        runs.append(replace(made, runs=forks, forked=True) if forks else made)
    return CaseState(recipe=RECIPE, same_script=str(next(IDS)), runs=tuple(runs), settled=True)


@pytest.mark.parametrize(
    ("signs", "status", "words", "runs"),
    [
        ("XXXXX", "fails", "Still fails", 3),
        (".....", "not-seen", "passed 17 of 17 runs, which rules out a bug that shows in 24%", 19),
        ("XXX..", "fixed", "Fixed in TVM 0.27.0.", 15),
        ("XXXX.", "fixed", "Fixed in TVM 0.27.0.post1.", 14),
        (".XXXX", "regressed", "Regressed in TVM 0.25.0.post1.", 14),
        ("XXX--", "fails", "could not be run on 0.27.0", 4),
        ("XXX!!", "undecided", "Because of other-failure", 4),
        ("...!!", "undecided", "Because of other-failure", 3),
        ("XXXXE", "undecided", "could not be set up", 4),
        ("-----", "undecided", "Because of not-applicable", 3),
        ("?????", "undecided", "Because of unchecked", 3),
    ],
)
def test_status_comes_with_its_reason_and_no_needless_run(signs, status, words, runs):
    state = surveyed(signs.__getitem__)
    decision = decide(REPRODUCER, state, OPTIONS)
    assert (decision.status, len(state.runs)) == (status, runs) and words in decision.reason


def test_pass_that_shows_nothing_is_no_status():
    passed = surveyed(lambda _: ".")
    lacking = decide(replace(REPRODUCER, missing=("net.onnx",)), passed, OPTIONS)
    assert lacking.status == "undecided" and "net.onnx" in lacking.reason
    linked = replace(REPRODUCER, missing=("net.onnx",), links=("https://example.org/net.zip",))
    assert lacking.has_reply and not decide(linked, passed, OPTIONS).has_reply
    assert decide(replace(REPRODUCER, idle=True), passed, OPTIONS).status == "undecided"
    early = CaseState(
        recipe=RECIPE, runs=(run("0.27.0.post1", "."), run("0.26.0", "X")), cut_short=True
    )
    decision = decide(REPRODUCER, early, OPTIONS)
    assert (decision.status, decision.has_reply) == (
        "undecided",
        False,
    ) and "time" in decision.reason


def test_one_crash_is_grouped_and_one_assertion_is_not():
    told = [("XXXXX", CRASH), ("XXXXX", WRONG), ("XXXXX", CRASH), ("XXXXX", WRONG)]
    told += [("XXX..", CRASH), (".....", CRASH), (".....", CRASH)]
    entries = [
        InboxEntry(
            Source(str(n), "", "", Path()), None, REPRODUCER, surveyed(signs.__getitem__, failure)
        )
        for n, (signs, failure) in enumerate(told)
    ]
    regroup(entries)
    groups = {"".join(each.source.label for each in entry.group) for entry in entries}
    assert groups == {"02", "1", "3", "4", "5", "6"}


def test_deadline_reaches_other_threads_and_what_cannot_be_stopped():
    def wait(_):
        while True:
            check_cancelled()
            time.sleep(0.01)

    with pytest.raises(TimeIsUp), deadline(0.02), deadline(1000):
        parallel_map(wait, range(3), 2)
    with pytest.raises(TimeIsUp), deadline(0):
        unless_cancelled(lambda: time.sleep(5))
    check_cancelled()


def test_slow_case_has_only_its_share_until_the_others_have_had_theirs(monkeypatch):
    now, turns = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def work(turn):
        needs = 10_000 if turn.name == "slow" else 10
        turns.append((turn.name, turn.seconds))
        now[0] += min(needs, turn.seconds)
        return needs <= turn.seconds

    schedule = Schedule(400, 300, 1, silent)
    schedule.take_turns("Verdicts", ["slow", "a", "b", "c"], work)
    assert [name for name, _ in turns] == ["slow", "a", "b", "c", "slow"]
    assert (turns[0][1], turns[-1][1], schedule.left) == (100, 200, 70)
    schedule.take_turns("Depth", ["slow", "a"], work)
    assert turns[-2:] == [("slow", 0), ("a", 70)]


def test_same_signal_in_the_same_top_frame_is_only_a_possible_duplicate(tmp_path):
    deeper = replace(CRASH, frames=("tvm::Alloc", "tvm::Fold"))
    told = [("XXXXX", CRASH), ("XXXXX", deeper), ("XXX..", deeper)]
    told += [("XXXXX", replace(CRASH, signal="SIGFPE"))]
    entries = []
    for n, (signs, failure) in enumerate(told):
        keys = ("/// script", "[tool.tvmrepro]", f'link = "https://github.com/a/b/issues/{n}"')
        link = "".join(f"# {line}\n" for line in (*keys, "///"))
        state = replace(surveyed(signs.__getitem__, failure), recipe=parse_recipe(link, "bug"))
        reply = Step(
            Reply("It fails.\n\nMore.\n", (), "In brief"), True, basis=state.basis("reply")
        )
        state = replace(state, stored_steps=Steps(reply=reply))
        source, folder = Source(str(n), "", "", Path()), tmp_path / str(n)
        entries.append(
            InboxEntry(source, OwnFolder(folder, ".mark", Manifest()), REPRODUCER, state)
        )
    regroup(entries)
    folders = {str(n): str(n) for n in range(len(told))}
    pages = [write_case(entry, OPTIONS, folders) for entry in entries]
    assert [page.case.possibly_same_as for page in pages] == [("1",), ("0",), (), ()]
    first = pages[0].case
    assert first.same_as == () and "possibly [1](1/)" in pages[0].row("index.md")[3]
    assert "possibly a duplicate of <https://github.com/a/b/issues/1>" in first.draft.read_text()
    assert first.finding == "In brief"

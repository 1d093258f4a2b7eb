"""Which stored runs still stand, and which findings give way."""

from dataclasses import replace
from pathlib import Path

import pytest

from tvmrepro.install.model import Identity
from tvmrepro.process.limits import Limits
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, subject_of
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction, Step
from tvmrepro.records.reuse import Conditions, stands
from tvmrepro.store.files import fingerprint_file
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure, Verdict

TEXT = "import tvm\n\ntvm.work()\n"
CRASH = Failure("signal", "crash", signal="SIGSEGV")
ERROR = Failure("exception", "Check failed: x")
LIMITS = Limits(60, 1000)


def subject(text=TEXT, extras=NO_EXTRAS, start=None):
    return subject_of(parse_recipe(text, "case", Path("case.py").absolute()), extras, start)


def run_of(of, failure=None, **changes):
    verdict = Verdict.REPRODUCED if failure else Verdict.PASSED
    run = runs.Run("1", "", "case", of.recipe.hash, Identity("release", ""), "cpu", verdict, "")
    known = {"path": str(of.recipe.path), "start": str(of.homes[0]), "subject_key": of.key}
    usual = {"runs": 1, "seconds": 5, "timeout": 60, "memory": 1000, "judge": JUDGE}
    return replace(run, **known | usual | {"failure": failure} | changes)


@pytest.mark.parametrize(
    ("then", "now", "reused"),
    [
        ({}, {}, True),
        ({"verdict": Verdict.OTHER_FAILURE}, {}, False),
        ({"judge": JUDGE + 1}, {}, False),
        ({"judge": JUDGE - 1}, {}, False),
        ({"judge": JUDGE - 1}, {"oldest_judge": JUDGE - 1}, True),
        ({"judge": JUDGE - 2}, {"oldest_judge": JUDGE - 1}, False),
        ({}, {"oldest_judge": JUDGE - 1}, True),
        ({}, {"device": "cuda"}, False),
        ({"placement_key": "arm"}, {"placement_key": "arm"}, True),
        ({"placement_key": "arm"}, {"placement_key": "riscv"}, False),
        ({}, {"limits": Limits(10, 2000)}, True),
        ({"failure": CRASH}, {"limits": Limits(2, 1000)}, False),
        ({}, {"limits": Limits(60, 500)}, False),
        ({"failure": Failure("timeout", "")}, {"limits": Limits(90, 1000)}, False),
        ({}, {"port": False}, True),
        ({"rewrites": ("tir -> tirx",)}, {"port": False}, False),
        ({"port": False}, {}, False),
    ],
)
def test_run_stands_only_under_conditions_that_would_give_it_again(then, now, reused):
    conditions = replace(Conditions(subject(), "cpu", LIMITS), **now)
    assert stands(run_of(subject(), **then), conditions) == reused


def test_run_stands_only_for_its_extras_files_and_folder(tmp_path):
    def reused(run, of):
        return stands(run, Conditions(of, "cpu", LIMITS))

    data = Path("data").absolute()
    data.write_text("one")
    plain, reader = (
        run_of(subject()),
        run_of(subject(), files_read={str(data): fingerprint_file(data)}),
    )
    assert not reused(plain, subject(extras=Extras(("--fast",))))
    assert reused(plain, subject(start=tmp_path)) and not reused(reader, subject(start=tmp_path))
    lister = f"import os\n\nos.listdir()\n{TEXT}"
    assert not reused(run_of(subject(lister)), subject(lister, start=tmp_path))
    assert reused(reader, subject())
    data.write_text("two")
    assert not reused(reader, subject())


def between(old, new, *candidates, outcome="range", steps=()):
    return Bisection("case", "cpu", outcome, "", "fix", old, new, None, candidates, steps=steps)


FOUND = between("a", "b", "b", outcome="found", steps=(Step("b", "passed", "", 9, run_id="5"),))
NO_CHANGE = between("a", "z", outcome="no-change")
LADDERS = [
    [NO_CHANGE, between("0.9", "0.27"), between("0.25", "0.26"), between("a", "d", *"bcd")],
    [between("a", "d", *"bcd"), between("a", "c", *"bc"), FOUND],
    [
        Diagnosis("", "run", ""),
        Diagnosis("", "run", "", None, ("A",)),
        Diagnosis("", "run", "", "A"),
    ],
    [
        Reduction("", "a\nb\n", 9, finished=False),
        Reduction("", "a\nb\n", 9),
        Reduction("", "a\n", 9),
    ],
]


@pytest.mark.parametrize("ladder", LADDERS)
def test_weaker_finding_never_replaces_a_stronger_one(ladder):
    topic = findings.topic_of(subject(), "cpu", CRASH)
    for rung, finding in enumerate(ladder):
        assert findings.save("hash", finding, topic) and findings.save("hash", finding, topic)
        assert not any(findings.save("hash", weaker, topic) for weaker in ladder[:rung])


@pytest.mark.parametrize("change", ["extras", "file", "device", "bug", "reset", "refuted", None])
def test_stronger_finding_gives_way_once_it_is_about_something_else(change):
    data = Path("data").absolute()
    data.write_text("one")
    findings.save("hash", FOUND, findings.topic_of(subject(), "cpu", CRASH, [str(data)]))
    data.write_text("two" if change == "file" else "one")
    topic = findings.topic_of(
        subject(extras=Extras(("x",)) if change == "extras" else NO_EXTRAS),
        "cuda" if change == "device" else "cpu",
        ERROR if change == "bug" else None,
    )
    steps = (Step("b", "reproduced" if change == "refuted" else "passed", "", 1),)
    since = "6" if change == "reset" else "4"
    findings.save("hash", replace(NO_CHANGE, steps=steps), topic, since=since)
    assert findings.bisection_for("hash").outcome == ("no-change" if change else "found")


def test_finding_with_no_topic_is_about_the_text_alone():
    given = subject(extras=Extras(("x",)))
    other, plain = run_of(given, extras=given.extras), run_of(subject(), id="2")
    for run in (other, plain):
        runs.save(run, script=TEXT, executed=TEXT, log="")
    key = plain.script_hash
    findings.save(key, FOUND)
    assert findings.is_about(findings.bisection_for(key), plain)
    assert not findings.is_about(findings.bisection_for(key), other)
    assert not findings.save(key, NO_CHANGE, findings.topic_of(subject(), "cpu", None))
    assert findings.save(key, NO_CHANGE, findings.topic_of(given, "cpu", None))


@pytest.mark.parametrize(("text", "same"), [(TEXT, True), (f"import beside\n{TEXT}", False)])
def test_run_of_format_1_has_todays_subject_only_if_its_text_is_all_of_it(text, same):
    Path("beside.py").touch()
    run = run_of(subject(text), subject_key="", start=None, judge=1, format=1)
    runs.save(run, script=text, executed=text, log="")
    resumed = Conditions(subject(text), "cpu", LIMITS, oldest_judge=1)
    assert stands(runs.find_run(run.id), resumed) == same


def test_finding_is_about_runs_of_its_own_subject():
    data = Path("data").absolute()
    data.write_text("one")
    found = replace(FOUND, topic=findings.topic_of(subject(), "cpu", None, [str(data)]))
    assert findings.is_about(found, run_of(subject(), files_read=found.topic.files_read))
    assert not findings.is_about(found, run_of(subject(), files_read={str(data): "edited"}))
    assert not findings.is_about(found, run_of(subject(extras=Extras(("x",)))))

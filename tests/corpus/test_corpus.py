"""Importing, judging and drafting, over every entry. README.md says how to bring it up to date."""

import os
import random
import re

import pytest
from corpus.entries import CORPUS, ENTRIES, RECORDED
from corpus.recording import live_case, replay
from corpus.snapshot import path_of, play

from tvmrepro.execute.execution import execute

RUNNABLE = [name for name, entry in ENTRIES.items() if entry.right]
SCRIPTS = [name for name, entry in ENTRIES.items() if len(entry.forms) == 2]


@pytest.fixture(scope="module")
def plays():
    return {}


@pytest.fixture
def played(name, plays, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Waiting for the disk would double the time.
    if name not in plays:
        plays[name] = play(ENTRIES[name])
    return plays[name]


def known_wrong(name, wrong):
    marks = [pytest.mark.xfail(strict=True, reason="known-wrong in entries.toml")]
    return pytest.param(name, marks=marks if wrong else [])


@pytest.mark.parametrize("name", ENTRIES)
def test_entry_gets_its_right_verdicts_and_its_snapshot(name, played):
    entry = ENTRIES[name]
    for form in entry.forms:
        wrong = entry.known_wrong.get(form, {})
        assert all(entry.right[release] != verdict for release, verdict in wrong.items())
        verdicts = played.verdicts.get(form, {})
        assert verdicts == entry.right | wrong, f"as a {form}; if it is now right, drop known-wrong"
    assert played.text == path_of(entry).read_text(), f"if meant: python -m corpus snapshot {name}"


def disagrees(entry):
    return entry.known_wrong.get("file") != entry.known_wrong.get("report")


@pytest.mark.parametrize("name", [known_wrong(n, disagrees(ENTRIES[n])) for n in SCRIPTS])
def test_script_gets_the_same_verdict_as_a_file_and_in_a_bare_report(played):
    assert played.verdicts["file"] == played.verdicts["report"]


def test_every_file_has_an_entry_and_none_names_this_machine():
    for path in (
        each for f in ("inputs", "recorded", "snapshots") for each in CORPUS.glob(f"{f}/*")
    ):
        if path.is_file():
            assert path.stem in ENTRIES or path.match("recorded/tvm-*.json")
    for path in RECORDED.glob("*.json"):
        assert not re.search(r"(?<![\w$.])/(root|home|Users|tmp|work)/", path.read_text()), path


@pytest.mark.slow
@pytest.mark.parametrize("name", random.Random(0).sample(RUNNABLE, 4))
def test_real_run_gets_the_verdict_of_the_recorded_one(name, sandbox):
    entry = ENTRIES[name]
    form, release = entry.forms[0], next(iter(entry.right))
    subject = entry.subject(form)
    case = live_case(entry, subject, release)
    assert case.judge(execute(case)).verdict is replay(entry, subject, form, release).verdict

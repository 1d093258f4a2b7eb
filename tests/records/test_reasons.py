"""A run's reason is one text, and its parts are known without reading that."""

from dataclasses import replace

import pytest

from tvmrepro import api
from tvmrepro.install.model import Identity
from tvmrepro.records import runs
from tvmrepro.verdict.model import Verdict

RUN = runs.Run("1", "", "case", "hash", Identity("none", "none"), "cpu", Verdict.ERROR, "")
LEFT_OUT = "The script left a step out at `a = 1; b()`"


@pytest.mark.parametrize(
    ("verdict", "reason", "cause", "hint"),
    [
        (Verdict.ERROR, "The disk is full.\nhint: free some", "The disk is full.", "free some"),
        (Verdict.NOT_APPLICABLE, "No GPU; use `--device cpu`.", "No GPU", ""),
        (Verdict.NOT_APPLICABLE, f"{LEFT_OUT}; give it that.", LEFT_OUT, ""),
        (Verdict.REPRODUCED, "Error: a; b\nhint: c", "Error: a; b\nhint: c", ""),
    ],
)
def test_a_record_of_format_2_gets_its_parts_and_keeps_its_text(verdict, reason, cause, hint):
    runs.save(
        replace(RUN, verdict=verdict, reason=reason, format=2), script="", executed="", log=""
    )
    run = runs.find_run(RUN.id)
    assert (run.reason, run.cause, run.hint) == (reason, cause, hint)


def test_a_tools_own_hint_in_a_cause_is_not_taken_for_ours():
    said = "uv failed: no such package\nhint: try --pre"
    saved = replace(RUN, reason=f"{said}\nhint: check the index", hint="check the index")
    run = runs.find_run(runs.save(saved, script="", executed="", log="").id)
    assert (run.cause, run.hint) == (said, "check the index")


@pytest.mark.slow
def test_advice_on_flags_is_told_apart_from_a_cause_that_has_a_semicolon(script):
    header = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
    (run,) = api.run(script(header, "a; b.py"), devices=["rpc"])
    assert run.cause == "a; b runs without TVM, so it cannot be moved"
    assert run.reason == f"{run.cause}; leave --device out."

"""A finding that knew a local wheel by its version alone is not taken for the release's."""

import json

import pytest

from tvmrepro.install.model import Identity
from tvmrepro.records import findings, runs
from tvmrepro.records.runs import Requester
from tvmrepro.verdict.model import Verdict

RELEASE = Identity("release", "0.25.0", "123456", "0.25.0")
WHEEL = Identity("wheel", "/dist/tvm.whl", "abcdef", "0.25.0")


@pytest.mark.parametrize(
    ("written_in", "failing", "passing", "labels"),
    [
        (3, WHEEL, RELEASE, ("0.25.0+wheel@abcdef", "0.25.0")),
        (3, RELEASE, WHEEL, ("0.25.0", "0.25.0+wheel@abcdef")),
        (findings.FORMAT, WHEEL, RELEASE, ("0.25.0", "0.25.0")),
    ],
)
def test_an_old_reduction_names_the_tvms_that_were_run(home, written_in, failing, passing, labels):
    for name, tvm, verdict in (("1", failing, Verdict.REPRODUCED), ("2", passing, Verdict.PASSED)):
        run = runs.Run(name, "", "case", "hash", tvm, "cpu", verdict, "", origin=Requester.REDUCE)
        runs.save(run, script="", executed="", log="")
    findings.save("hash", findings.Reduction("0.25.0", "pass", 9, control="0.25.0"))
    (path,) = home.glob("**/reduction.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": written_in}))
    found = findings.reduction_for("hash")
    assert (found.tvm, found.control) == labels

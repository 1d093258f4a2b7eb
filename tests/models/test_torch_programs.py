"""A `.pt2` file, with the real torch."""

import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST
from onnx_models import baseline_in

from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.errors import UsageError
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.subject import Extras, beside_model
from tvmrepro.reduce.reduction import reduce, reduce_baseline
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.of_model import last_reply

WRITER = """
import dataclasses, sys, torch

class Net(torch.nn.Module):
    def __init__(self, divisor):
        super().__init__()
        self.secret, self.divisor = torch.nn.Linear(2, 2), divisor

    def forward(self, x):
        x = self.secret(x).relu_()
        return torch.nn.functional.avg_pool2d(x, 2, divisor_override=self.divisor).tanh()

torch.manual_seed(0)
for name, divisor in (("right", None), ("wrong", 3)):
    program = torch.export.export(Net(divisor), (torch.randn(1, 3, 2, 2),))
    torch.export.save(program, f"{sys.argv[1]}/{name}.pt2")

@dataclasses.dataclass
class Output:
    logits: torch.Tensor

class Twice(torch.nn.Module):
    def forward(self, x, y):
        return Output(torch.cat([x, x], 1) + y)

torch.export.register_dataclass(Output, serialized_type_name="absent.Output")
batch, length = torch.export.Dim("batch"), torch.export.Dim("length", min=4, max=32)
sizes = ({0: batch, 1: length}, {0: batch, 1: 2 * length})
program = torch.export.export(Twice(), (torch.ones(2, 5), torch.ones(2, 10)), dynamic_shapes=sizes)
torch.export.save(program, f"{sys.argv[1]}/dynamic.pt2")
"""


@pytest.mark.extended
def test_a_wrong_operator_is_named_and_written_alone():
    settings, options = Settings(), RunOptions()
    Path("cut.pt2").write_bytes(b"PK\x03\x04")
    cut = find_case(find_subject("cut.pt2", settings), NEWEST, None, Context(settings), options)

    def case_of(name, **flags):
        subject = find_subject(name, settings, Extras.from_flags(None, None, None, **flags))
        return replace(cut, subject=subject, source=subject.recipe.source)

    # One server for all of it, because loading torch takes longer than the rest.
    with fork_server(cut) as forks:
        written = forks.execute(
            replace(cut, source=WRITER).sharing(forks.shared), {"arguments": [str(forks.shared)]}
        )
        for path in forks.shared.glob("*.pt2"):
            shutil.copy(path, ".")
        assert written.returncode == 0, written.log
        assert "cut.pt2 is cut short" in cut.judge(forks.execute(cut)).reason
        right, wrong = case_of("right.pt2"), case_of("wrong.pt2")
        outcome = forks.execute(right)
        assert right.judge(outcome).reason == "Every output agrees with eager torch."
        text = last_reply(outcome).script
        printed = replace(right, subject=beside_model(right.subject, text), source=text)
        assert text and forks.execute(printed).returncode == 0

        def said(name="dynamic.pt2", **flags):
            case = case_of(name, **flags)
            judgement = case.judge(forks.execute(case))
            return " ".join((judgement.verdict.value, judgement.reason, *judgement.warnings))

        assert re.match(
            r"(?s)passed .* length was taken for x\[1].* second size", said(shapes=["length=9"])
        )
        assert re.match(r"(?s)passed .* were fixed", said(fixed_shapes=True))
        assert re.match(r"error .* 40, and it was exported for 4 to 32", said(shapes=["x=2,40"]))
        with zipfile.ZipFile("right.pt2") as old, zipfile.ZipFile("custom.pt2", "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b"aten.tanh", b"mine.tanh"))
        assert re.match(r"error torch .* cannot load .*mine\.tanh", said("custom.pt2"))
        baseline = baseline_in(forks, wrong)
        found = diagnose_baseline(baseline, Context(settings)).diagnosis
        saved = []
        reduce_baseline(baseline, None, 600, Context(settings), options, saved.append)
    assert (found.operator.type, found.node.fault) == ("aten.avg_pool2d.default", "frontend")
    assert "without divisor_override" in found.evidence
    assert saved[0].count("torch.ops.") == 1 and "secret" not in saved[0]


def test_a_program_cannot_be_reduced_to_a_model_file():
    Path("m.pt2").write_bytes(b"PK")
    with pytest.raises(UsageError, match="is reduced to a script"):
        reduce("m.pt2", "small.onnx")

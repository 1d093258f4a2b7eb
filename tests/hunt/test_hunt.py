"""Hunts in real releases, with the cases of the real onnx package."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST, make_home

from tvmrepro import api
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.guest.models.request import AsGenerated, File
from tvmrepro.hunt.endings import ending_of
from tvmrepro.hunt.isolation import isolate
from tvmrepro.hunt.servers import serving
from tvmrepro.recipe.model_script import bare_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.settings import Context

pytestmark = pytest.mark.slow
FEW, SEED = 4, 11
"""With onnx 1.24 these give one bug, of one node."""


def case_on(release):
    subject = Subject(bare_recipe(), api.Extras(packages=("onnx", "onnxruntime")))
    return find_case(subject, release, None, Context(api.Settings()), RunOptions())


def plain_status(script, release=NEWEST):
    install = case_on(release).install
    done = subprocess.run([install.python, script], env=install.environment(), capture_output=True)
    return done.returncode


@pytest.fixture(scope="module")
def server(tmp_path_factory, shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        make_home(tmp_path_factory.mktemp("server"), shared_cache, patch)
        case = case_on(NEWEST)
    with serving(case.install, case) as server:
        yield server


def checked(server, *graphs):
    for number, (opset, text) in enumerate(graphs):
        header = f'<ir_version: 9, opset_import: ["" : {opset}]>'
        Path(f"{number}.onnxtxt").write_text(f"{header} g {text}")
    paths = (os.path.abspath(f"{number}.onnxtxt") for number in range(len(graphs)))
    return server.check([AsGenerated(File(path)) for path in paths])


ENDINGS = [
    ("passed", 18, "(float[3] x) => (float[3] y) { y = Tanh(x) }"),
    ("error", 18, "(float16[3] x) => (float16[3] y) { y = Selu(x) }"),
    ("unsupported", 18, "(float[3] x) => (float[3] y) { y = Celu(x) }"),
    ("refused", 18, "(float[3] x, int64 a) => (float[3] y) { y = CumSum(x, a) }"),
    ("refused", 18, "(int32[3] x, int32[1] s) => (int32[3] y) { y = PRelu(x, s) }"),
    ("error", 18, "(int32[3] x) => (int32[1] y) { y = ReduceL2(x) }"),
    ("wrong", 18, "(int32[4] x) => (int32[1] y) { y = ReduceMean(x) }"),
    # The references disagree; it is random; that opset has no negative axes; four are unspecified.
    (None, 11, "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }"),
    (None, 18, "(float[3] x) => (float[3] y) { y = RandomUniformLike(x) }"),
    (None, 9, "(float[2,3] x) => (float[2,1] y) { y = ReduceSum<axes=[-1]>(x) }"),
    (None, 18, "() => (int32[1] y) <float[1] x = {1e20}> { y = Cast<to=6>(x) }"),
    (None, 18, "() => (float y) <float a = {9}, float b = {0.11538461}> { y = Mod<fmod=1>(a, b) }"),
    (None, 19, '(float[3] x) => (float[4] y) <int64[2] p = {-1,2}> { y = Pad<mode="wrap">(x, p) }'),
    (None, 18, "(int8[9] x) => (int8[9] y) { y = Shrink<bias=1.5>(x) }"),
    ("passed", 18, "(float[3] x) => (float[3] y) { y = Relu(x) }"),
]


def test_only_a_valid_model_with_one_right_answer_can_be_a_bug(server):
    trials = checked(server, *(each[1:] for each in ENDINGS))
    assert list(map(ending_of, trials)) == [each[0] for each in ENDINGS]


def test_failure_is_isolated_to_the_nodes_and_the_traits_that_it_needs(server):
    half = "(float16[n,3] x) => (float16[n,3] y) { t = Neg(x)  y = Selu<alpha=2.0>(t) }"
    lost = """(float[3] x) => (float[3] y) <int64 zero = {0}, int64 one = {1}> {
        s = Shape(x)  size = Gather(s, zero)  steps = Range(zero, size, one)
        t = Cast<to=1>(steps)  u = Tanh(x)  y = Add(u, t) }"""
    first, second = (
        isolate(x, server, None).cause for x in checked(server, (18, half), (18, lost))
    )
    assert (first.operator, first.chain, first.needs) == ("Selu", (), (("type", "float16"),))
    assert (second.operator, second.lost_at) == ("Add", ("Range",))
    assert "Tanh" not in second.chain


@pytest.mark.long
def test_hunt_leaves_a_short_script_that_fails_plainly_and_a_draft(cli):
    flags = ("--tvm", NEWEST, "--cases", FEW, "--seed", SEED, "--json")
    # Another onnx may give other cases, and each call goes on.
    found = next(x for x in (cli("hunt", "-o", "out", *flags) for _ in range(9)) if x.json["bugs"])
    assert (found.code, found.json["schema"], found.json["cases"] > 0) == (0, 1, True)
    for bug in found.json["bugs"]:
        script, draft = Path(bug["script"]), Path(bug["draft"]).read_text()
        assert (bug["status"], bug["count"] > 0) == ("fails", True)
        assert len(script.read_text().splitlines()) <= 40 and plain_status(script)
        assert f"The operator at fault is `{bug['operator']}`" in draft
        assert f"{script.parent.name}/draft.md" in Path("out/index.md").read_text()
    assert not list(Path(os.environ["TMPDIR"]).iterdir())


@pytest.mark.extended
def test_hunt_that_is_interrupted_goes_on_to_what_one_call_finds():
    def interrupt(text):
        if text.startswith("Confirming"):
            raise KeyboardInterrupt

    def found(folder, **more):
        hunt = api.hunt(output=folder, tvms=[NEWEST], seed=SEED, **more)
        return hunt.cases, [(x.operator, x.count, x.script.read_text()) for x in hunt.bugs]

    with pytest.raises(KeyboardInterrupt):
        found("parts", cases=FEW, notify=interrupt)
    Path("parts/index.md").write_text("my notes")
    assert found("parts", cases=1) == found("whole", cases=FEW + 1)
    assert Path("parts/index.md").read_text() == "my notes"
    assert "| Operator |" in Path("parts/index-2.md").read_text()


@pytest.mark.extended
def test_regression_comes_first_and_its_script_passes_on_the_older_release(cli):
    flags = ("--tvm", "latest", "--tvm", MIDDLE, "--cases", 24)
    first = cli("hunt", "-o", "out", *flags, "--json").json["bugs"][0]
    assert first["status"] == "regressed"
    assert plain_status(first["script"]) and not plain_status(first["script"], MIDDLE)
    assert "Regressed in" in Path(first["draft"]).read_text()


@pytest.mark.extended
def test_hunt_can_be_confined(cli, sandbox):
    flags = ("--tvm", NEWEST, "--cases", FEW, "--seed", SEED, "--sandbox", "--json")
    assert cli("hunt", "-o", "out", *flags).json["bugs"][0]["known"]
    assert {run.confined for run in api.history()} == {True}

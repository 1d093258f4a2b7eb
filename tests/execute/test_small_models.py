"""Many small models share a fork server, and get the verdicts that they would get alone."""

from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST
from in_forks import case_of
from onnx_models import text

from tvmrepro import api
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.execution import execute
from tvmrepro.execute.executor import Task
from tvmrepro.execute.forks import DIRTY_HEAP
from tvmrepro.install.spec import parse_spec
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Settings

HEALTHY = ("Abs", "Neg", "Relu", "Sin", "Cos", "Tanh")
WRONG = """g (float[1,1,3] x) => (float[1,1,4] y) <float[3] scales = {1,1,1.5}> {
    [up] y = Resize <mode = "linear"> (x, "", scales) }"""


def write_models(script):
    for name in (*HEALTHY, "Celu"):
        script(text(f"g (float[2] x) => (float[2] y) {{ y = {name}(x) }}"), f"all/{name}.onnx")
    script(text(WRONG), "all/Resize.onnx")


@pytest.mark.slow
def test_models_pass_in_forks_and_fail_in_a_fresh_process_and_only_the_broken_are_news(script):
    write_models(script)
    checkup = api.check("all", tvm=NEWEST)
    assert {e.run.recipe: (e.run.verdict.value, e.run.forked) for e in checkup.results} == {
        **dict.fromkeys(HEALTHY, ("passed", True)),
        "Celu": ("not-applicable", True),
        "Resize": ("reproduced", False),
    }
    assert [each.words for each in checkup.news] == [
        "failing at Celu (y)",
        "failing at Resize (up)",
    ]


@pytest.mark.extended
def test_confined_models_share_no_process(script, sandbox):
    write_models(script)
    runs = api.run("all", tvms=[NEWEST], settings=Settings(sandbox=True))
    assert {(run.confined, run.forked) for run in runs} == {(True, False)}
    assert sum(run.verdict.value == "passed" for run in runs) == len(HEALTHY)


@pytest.mark.slow
def test_on_a_dirty_heap_memory_that_was_never_written_is_not_zero(script):
    path = script("""
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.POINTER(ctypes.c_float)
        print(malloc(2**22)[1000])
    """)
    assert float(execute(case_of(path)).log) == 0
    assert float(execute(case_of(path).with_variables(DIRTY_HEAP)).log) > 1e30


def test_only_small_models_that_differ_in_nothing_else_share_a_server(script):
    def task(name, text="bytes"):
        subject = find_subject(script(text, name), Settings())
        return Task(subject, parse_spec("0.26.0"), CPU, Settings(), RunOptions(may_fork=True))

    first = task("a.onnx")
    assert first.fork_group == task("b.onnx", "other").fork_group is not None
    others = (
        task("c.pt2"),
        replace(first, spec=parse_spec("0.25.0")),
        replace(first, device=parse_device("opencl")),
    )
    assert len({each.fork_group for each in (first, *others)} - {None}) == 4
    large = task("large.onnx")
    with Path("large.onnx").open("ab") as file:
        file.truncate(2**24)
    repeated = replace(first, options=RunOptions(repeat=5, may_fork=True))
    assert {each.fork_group for each in (task("d.py"), large, repeated)} == {None}

"""Reports in the forms that people post, imported and run on real releases."""

import textwrap
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST
from in_forks import run_in_forks

from tvmrepro.importing.importer import import_report

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox")]


def recipe(name, title, said, code):
    steps = f"### Steps to reproduce\n\n```python\n{textwrap.dedent(code).strip()}\n```\n"
    Path("report.md").write_text(f"# {title}\n\n### Actual behavior\n\n{said}\n\n{steps}")
    return import_report("report.md", Path(f"{name}.py")).recipe.path


def results(cli, *paths, tvm=(NEWEST,)):
    flags = [word for each in tvm for word in ("--tvm", each)]
    return cli("run", *paths, *flags, "--json").json["results"]


def in_forks(*paths):
    return [run.document() for run in run_in_forks(paths, NEWEST)]


MODEL = """
import numpy as np, onnxruntime, tvm
from onnx import TensorProto, helper
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, [3])] for n in "xy"]
graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", *ends)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
x = np.random.rand(3).astype("float32") + 1
a = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {{"x": x}})[0]
model.graph.node[0].op_type = "{}"
vm = relax.VirtualMachine(tvm.compile(from_onnx(model), "llvm"), tvm.cpu())
b = vm["main"](tvm.runtime.tensor(x)).numpy()
print(a, b, sep="\\n")
"""


def test_unlabelled_results_are_compared_with_onnxruntime_s(cli):
    # TVM is handed another operator, so that one of the two must differ on any release.
    paths = [recipe(op, "Wrong values", "They differ.", MODEL.format(op)) for op in ("Abs", "Neg")]
    apart, alike = results(cli, *paths)
    assert (apart["verdict"], alike["verdict"]) == ("reproduced", "passed")
    assert "onnxruntime gave [-1." in apart["reason"]
    assert "TVM and onnxruntime agree" in alike["reason"]


def test_printed_value_is_judged_by_the_prose():
    code = """
        import numpy as np, tvm
        from tvm import relax
        from tvm.script import relax as R

        @R.function
        def main(v: R.Tensor((2,), "float32")):
            return R.maximum(v, R.const(1.0, "float32"))

        vm = relax.VirtualMachine(tvm.compile(tvm.IRModule({"main": main}), "llvm"), tvm.cpu())
        out = vm["main"](tvm.runtime.tensor(np.float32([np.nan, 3]))).numpy()
        print(out)
    """
    told = recipe("told", "maximum drops NaN", "It gives `[1, 3]`, and should be `[nan, 3]`.", code)
    untold = recipe("untold", "maximum drops NaN", "The first value is wrong.", code)
    first, second = in_forks(told, untold)
    assert (first["verdict"], second["verdict"]) == ("reproduced", "unchecked")
    assert "np.testing.assert_allclose(out, EXPECTED" in second["reason"]


def test_errors_that_do_not_end_the_script(script):
    start = "from tvm import te, topi\n\na = te.placeholder((4,))\n"
    attempt = "try:\n    topi.nn.matmul(a, a)\nexcept Exception as e:\n"
    said = "```\nAssertionError: 1-dim matmul is not supported yet.\n```"
    caught = recipe("caught", "matmul fails", said, f"{start}{attempt}    print('no')")
    demanded = f"{start}{attempt}    print(e)\nelse:\n    raise SystemExit('accepted')"
    expected = recipe("expected", "Another crash", "Segmentation fault", demanded)
    thread = script(f"{start}import threading\nthreading.Timer(0, topi.nn.matmul, (a, a)).start()")
    verdicts = [each["verdict"] for each in in_forks(caught, expected, thread)]
    assert verdicts == ["reproduced", "passed", "reproduced"]


def test_stack_of_one_release_finds_the_crash_on_another(cli):
    frame = '  File "<unknown>", line 0, in tvm::tir::StmtMutator::VisitStmt_(AttrStmtNode const*)'
    code = """
        import tvm
        from tvm.script import tir as T

        @T.prim_func
        def clear(out: T.Buffer((9,), "int32")):
            for i in T.serial(9, annotations={"pragma_auto_unroll_max_step": None}):
                out[i] = 0

        tvm.compile(clear, "llvm")
    """
    said = f"```\n!!!!!!! Segfault encountered !!!!!!!\n{frame}\n```"
    [result] = results(cli, recipe("crash", "A crash", said, code), tvm=[OLDEST])
    assert result["verdict"] == "reproduced"


def test_script_that_is_terminated_is_an_error(cli, script):
    [result] = results(cli, script("import os, signal\nos.kill(os.getpid(), signal.SIGTERM)\n"))
    assert (result["verdict"], result["failure"]) == ("error", None)


def test_error_is_seen_in_a_module_a_test_and_another_process(cli):
    start = "from tvm import te, topi\ndef build(): topi.nn.matmul(*[te.placeholder((4,))] * 2)\n"
    quiet = "():\n    try:\n        build()\n    except Exception:\n        pass\n"
    Path("beside.py").write_text(f"{start}def attempt{quiet}")
    scripts = {
        "module": "import beside\nbeside.attempt()",
        "in_test": f"{start}def test_build{quiet}",
        "pool": f"{start}import multiprocessing as m\nm.Pool(1).apply_async(build).wait()",
        "process": f"{start}import multiprocessing as m\nm.Process(target=build).start()",
    }
    for name, text in scripts.items():
        Path(f"{name}.py").write_text(text)
    found = results(cli, *(f"{name}.py" for name in scripts))
    assert [each["rule"] for each in found] == ["shown/caught-error/tvms-fault/raised-in-tvm"] * 4


def test_failures_that_a_script_keeps_quiet_about():
    start = "import sys\nfrom tvm import te, topi\n\na = te.placeholder((4,))\n"
    said = "```\nAssertionError: 1-dim matmul is not supported yet.\n```"
    suppressed = "import contextlib\nwith contextlib.suppress(Exception):\n    topi.nn.matmul(a, a)"
    pooled = """from concurrent.futures import ThreadPoolExecutor
ThreadPoolExecutor().submit(topi.nn.matmul, a, a).exception()"""
    guarded = "import tvm\nif not tvm.vulkan().exist:\n    sys.exit(0)\ntopi.nn.matmul(a, a)"
    child = "import subprocess\nif 0: import tvm\nsubprocess.run('kill -FPE $$', shell=True)"
    paths = [
        recipe("suppressed", "matmul fails", said, start + suppressed),
        recipe("pooled", "matmul fails", said, start + pooled),
        recipe("guarded", "matmul fails", said, start + guarded),
        recipe("child", "A division dies", "Floating point exception", child),
    ]
    verdicts = [each["verdict"] for each in in_forks(*paths)]
    assert verdicts == ["reproduced", "reproduced", "not-applicable", "reproduced"]

"""Ported scripts run on real wheels, and what needs no porting is left alone."""

import base64
import json
import struct
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import NEWEST, OLDEST

from tvmrepro.install.model import Identity, Install
from tvmrepro.port import Ported, Rewrite, port_for

OLD_SCRIPT = """
import numpy as np
import tvm
from tvm import TVMError, relax, tir
from tvm.contrib import utils
from tvm.script import ir as I, relax as R, tir as T


@I.ir_module
class Module:
    @T.prim_func(private=True)
    def shift(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), by: T.int64):
        T.func_attr({"tir.noalias": T.bool(True)})
        staged = T.alloc_buffer((4,), "float32")
        for i in range(4):
            with T.block("stage"):
                v = T.axis.remap("S", [i])
                moved = A[v] + T.Cast("float32", by)
                staged[v] = moved
        for i in range(4):
            with T.block("copy"):
                v = T.axis.remap("S", [i])
                B[v] = staged[v]

    @R.function
    def main(x: R.Tensor((4,), "float32"), s: R.Shape(["n"])):
        n = T.int64()
        y = R.call_tir(
            Module.shift,
            x,
            tir_vars=R.shape([n]),  # the amount
            out_sinfo=R.Tensor((4,), "float32"),
        )
        z: R.Tensor((), "float32") = R.matmul(y, y, out_dtype="void")
        return z


@T.prim_func
def lowered(A: T.Buffer((4,), "int32")):
    data = T.allocate([4], "int32", "global")
    flat = T.Buffer((4,), "int32", data=data)
    for i in range(4):
        twice: T.int32 = i * 2
        flat[i] = twice
    for i in range(4):
        A[i] = flat[i]


target = "llvm -opt-level=1 -num-cores 2"
device = tvm.device(target, 0)
with tvm.transform.PassContext(config={"tir.disable_vectorize": True}):
    vm = relax.VirtualMachine(relax.build(Module, target), device)
ones = tvm.nd.array(np.ones(4, "float32"), ctx=device)
result = vm["main"](ones, tvm.runtime.container.ShapeTuple([2]))
assert isinstance(result, tvm.nd.NDArray) and str(result.device) == "cpu(0)"
assert relax.analysis.well_formed(Module)
assert tvm.ir.structural_equal(Module, tir.Schedule(Module).mod)
assert utils.tempdir() and issubclass(tvm.error.InternalError, TVMError)

doubled = tvm.nd.empty((4,), "int32")
tvm.build(lowered, target="llvm")(doubled)
x = relax.Var("x", struct_info=relax.TensorStructInfo((2, 3), "float32"))
info = x.struct_info
assert np.zeros(1, x.struct_info.dtype).dtype == np.zeros(1).astype(info.dtype).dtype == "float32"
names = [each.name_hint for each in (x, Module.get_global_var("main"))]
print(f"{result.asnumpy()} {doubled.asnumpy()} {x.struct_info.ndim} {names} {device.device_id}")
"""

NEW_SCRIPT = """
import tvm
from tvm import relax
from tvm.script import relax as R
from tvm.sym import Analyzer


@R.function
def identity(x: R.Any):
    y = R.call_pure_packed("vm.builtin.copy", x, ty_args=R.Any)
    return y


x = relax.Var(name="x", ty=relax.TensorType((2, 3), "float32"))
n = tvm.tirx.Var("n", ty="int32")
print(x.name, x.ty.shape[1], Analyzer().simplify(n - n), tvm.device_from_target("llvm"))
"""


def output_of(install, path):
    done = subprocess.run(
        [install.python, str(path)], env=install.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.extended
def test_script_of_2024_runs_once_ported(wheel, script, version):
    ported = port_for(OLD_SCRIPT, wheel(version))
    assert output_of(wheel(version), script(ported.text)) == "36.0 [0 2 4 6] 2 ['x', 'main'] 0"
    assert port_for(ported.text, wheel(version)) == Ported(ported.text)


def test_new_script_is_ported_backwards(wheel, script):
    assert port_for(NEW_SCRIPT, wheel(NEWEST)) == Ported(NEW_SCRIPT)
    ported = port_for(NEW_SCRIPT, wheel(OLDEST))
    assert output_of(wheel(OLDEST), script(ported.text)) == "x T.int64(3) 0 cpu:0"


def test_only_reported_lines_change(wheel):
    ported = port_for(OLD_SCRIPT, wheel())
    pairs = zip(OLD_SCRIPT.split("\n"), ported.text.split("\n"), strict=True)
    changed = {number for number, (old, new) in enumerate(pairs, 1) if old != new}
    assert changed == {rewrite.line for rewrite in ported.rewrites}
    assert "# the amount" in ported.text


def test_comments_and_line_numbers_survive_reshaped_statements(wheel):
    source = textwrap.dedent("""\
        from tvm import (  # one
            TVMError,  # two
            # three
            nd,
        )
        import tvm
        é = "é"; make = (tvm  # four
            .nd  # five
            .array)
        last = 1
        """)
    ported = port_for(source, wheel())
    compile(ported.text, "ported", "exec")
    lines = ported.text.splitlines()
    assert "tvm.runtime.tensor" in lines[6]
    assert lines[9] == "last = 1"
    for number, word in ((0, "one"), (1, "two"), (2, "three"), (6, "four"), (7, "five")):
        assert f"# {word}" in lines[number]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import tvm as t; t.nd.array", "import tvm as t; t.runtime.tensor"),
        ("from tvm import nd as n; n.array", "from tvm import runtime as n; n.tensor"),
        ("from tvm.runtime.ndarray import array", "from tvm.runtime import tensor as array"),
        ("import tvm.script.tir as S; S.block", "from tvm.script import tirx as S; S.sblock"),
        ("import tvm; nd = tvm.nd; nd.NDArray", "import tvm; nd = tvm.runtime; nd.Tensor"),
        ('import tvm; tvm.DataType("e5m2_float8x4")', 'import tvm; tvm.DataType("float8_e5m2x4")'),
        ("from tvm.tir import *", "from tvm.tirx import *"),
        (
            "from tvm import tir; tir.transform.Simplify, tir.transform.LoopPartition",
            "from tvm import tirx as tir; import tvm; "
            "tir.transform.StmtSimplify, tvm.s_tir.transform.LoopPartition",
        ),
        (
            "def f():\n\timport tvm\n\treturn tvm.ir.structural_hash",
            "def f():\n\timport tvm; import tvm_ffi\n\treturn tvm_ffi.structural_hash",
        ),
        (
            "import tvm\r\ntvm.device('llvm')  # here\r\n",
            'import tvm\r\ntvm.device("cpu")  # here\r\n',
        ),
        (
            "import tvm\ntry:\n  tvm.nd.array(1)\nexcept Exception as e:\n  print(e)",
            "import tvm\ntry:\n  tvm.runtime.tensor(1)\nexcept Exception as e:\n  print(e)",
        ),
        (
            "import tvm, mxnet as mx; mx.nd.ones(1).asnumpy(); tvm.nd.empty(1).asnumpy()",
            "import tvm, mxnet as mx; mx.nd.ones(1).asnumpy(); tvm.runtime.empty(1).numpy()",
        ),
    ],
)
def test_names_are_followed_through_imports_and_aliases(wheel, old, new):
    assert port_for(old, wheel()).text == new


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.parametrize(
    "source",
    [
        "import numpy as tvm; tvm.nd.array",
        "import tvm\ndef f(tvm): return tvm.nd.array",
        "import tvm\nprint('tvm.nd.array', 'llvm -mcpu=x', {'tir.mine': 1})  # tvm.nd.array",
        "import tvm\nclass Row:\n  ty = struct_info = 1\ndef f(row): row.ty, row.struct_info",
        "import tvm, pathlib\ndef f(file): return file.name, pathlib.Path().name, [].index",
        "import tvm\ndef f(out_sinfo=1, out_ty=2): f(out_sinfo=3); f(out_ty=4)",
        "import tvm\nmake = tvm.nd.array if hasattr(tvm, 'nd') else tvm.runtime.tensor",
        "import tvm\nOLD = hasattr(tvm, 'tir')\nif OLD:\n  from tvm import tir",
        "try:\n  from tvm import tir\nexcept ImportError:\n  from tvm import tirx as tir",
        "import tvm, pytest\nwith pytest.raises(AttributeError):\n  tvm.nd",
        "from tvm import relay",
        "from tvmrepro import guest\nprint(guest.target)",
        "import tvm\ntvm.nd.array(",
        "import tvm\0",
        "",
    ],
)
def test_what_is_not_a_renamed_api_is_left_alone(wheel, source, version):
    assert port_for(source, wheel(version)) == Ported(source)


def with_metadata(use, *, graph_form=False, version="0.17.dev0", type_code=0):
    """A printed module whose one constant is the int64 vector [7, 2**40]."""
    saved = struct.pack("<24xiBBH4q", 1, type_code, 64, 1, 2, 16, 7, 2**40)
    blob, key = base64.b64encode(saved).decode(), "relax.expr.Constant"
    nodes = [
        {"type_key": "Map", "keys": [key], "data": [1]},
        {"type_key": "Array", "data": [2]},
        {"type_key": key, "attrs": {"data": "0"}},
    ]
    graph = {"root": 0, "nodes": nodes, "b64ndarrays": [blob], "attrs": {"tvm_version": version}}
    if graph_form:
        kinds = ("ffi.String", "ffi.Tensor", key, "ffi.Array", "ffi.Map")
        fields = zip(kinds, (key, blob, {"data": 1}, [2], [0, 3]), strict=True)
        nodes = [{"type": kind, "data": data} for kind, data in fields]
        graph = {"root_index": 4, "nodes": nodes, "metadata": {"tvm_version": version}}
    return (
        f"import tvm\nmetadata = tvm.ir.load_json('''{json.dumps(graph, indent=1)}''')\n"
        f"from tvm.script import relax as R\n@R.function\ndef f():\n    return {use}\n"
    )


CONSTANT = 'metadata["relax.expr.Constant"][0]'


def test_constants_saved_by_another_tvm_are_spelled_out(wheel, script):
    source = with_metadata(CONSTANT)
    text = port_for(source, wheel(OLDEST)).text
    assert text.count("\n") == source.count("\n")
    program = script(text + "print(f.body.body.data.numpy().tolist())")
    assert output_of(wheel(OLDEST), program) == str([7, 2**40])
    newer = port_for(with_metadata(CONSTANT, graph_form=True), wheel(OLDEST)).text
    assert newer.split("\n")[:2] == text.split("\n")[:2]
    unused = port_for(with_metadata("R.const(1)", type_code=99), wheel()).text
    assert "metadata = ({}" in unused


@pytest.mark.parametrize(
    "source",
    [
        with_metadata(CONSTANT, version=NEWEST),
        with_metadata(CONSTANT, type_code=99),
        with_metadata("R.const(1)") + "print(metadata)\n",
        with_metadata("").partition("from tvm.script")[0],
    ],
    ids=["its own", "unknown dtype", "used whole", "no module"],
)
def test_other_saved_json_is_left_alone(wheel, source):
    assert port_for(source, wheel()) == Ported(source)


def test_size_variable_loses_its_flag_only_where_it_is_an_extent(wheel):
    source = textwrap.dedent("""\
        from tvm.script import tirx as T
        def f(a):
            m, n = T.int64(is_size_var=True), T.int64(is_size_var=True)
            A = T.match_buffer(a, (m, n + 1))
        """)
    assert "m, n = T.int64(), T.int64(is_size_var=True)" in port_for(source, wheel()).text
    assert port_for(source, wheel(OLDEST)) == Ported(source)


def test_foreign_object_keeps_its_attribute_where_its_origin_is_unknown(wheel):
    source = "import tvm, mxnet\ndef to_numpy(array): return array.asnumpy()"
    definition = port_for(source, wheel()).text.partition("\n")[2]
    scope = {}
    exec(definition, scope)
    theirs = type("Theirs", (), {"asnumpy": lambda _: "theirs", "numpy": None})
    tvms = type("Tvms", (), {"numpy": lambda _: "tvm's"})
    assert [scope["to_numpy"](kind()) for kind in (theirs, tvms)] == ["theirs", "tvm's"]


def test_install_that_does_not_import_leaves_the_script_for_the_run_to_judge(tmp_path):
    (tmp_path / "tvm.py").write_text("raise ImportError('undefined symbol')")
    identity = Identity("environment", "broken", key=str(tmp_path))
    broken = Install(sys.executable, identity, {"PYTHONPATH": str(tmp_path)})
    assert port_for(OLD_SCRIPT, broken) == Ported(OLD_SCRIPT)


def test_threads_get_their_own_results(wheel):
    install = wheel()
    sources = [f"import tvm\ntvm.nd.array({number})" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda source: port_for(source, install), sources))
    rewrites = (Rewrite(2, "tvm.nd.array", "tvm.runtime.tensor"),)
    assert results == [Ported(f"import tvm\ntvm.runtime.tensor({n})", rewrites) for n in range(8)]


def test_libcst_is_loaded_only_for_a_first_rewrite(wheel):
    port_for(OLD_SCRIPT, wheel())
    program = f"""
import json, sys
from tvmrepro.install.spec import find_install
from tvmrepro.port import port_for
from tvmrepro.settings import Context, Settings
install = find_install({NEWEST!r}, Context(Settings()))
counts = [len(port_for(source, install).rewrites) for source in {[NEW_SCRIPT, OLD_SCRIPT]!r}]
print(json.dumps([counts[0], counts[1] > 0, "libcst" in sys.modules, "tvm" in sys.modules]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert json.loads(done.stdout) == [0, True, False, False]

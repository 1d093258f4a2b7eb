"""TVMScript in strings, dtypes, the user's fixtures, and the two VMs."""

from pathlib import Path

import pytest
from conftest import MIDDLE, NEWEST, OLDEST
from test_port import output_of

from tvmrepro.port import Ported, port_for
from tvmrepro.port.apply import apply
from tvmrepro.port.core import plan_edits
from tvmrepro.port.dialect import Dialect
from tvmrepro.source.script import Script

IN_STRINGS = r'''
import textwrap
import tvm
from tvm.script import from_source

PLAIN = """
@T.prim_func
def main(src: T.Buffer((3,), "int16"), dst: T.Buffer((3,), "int16")):
    for k in range(3):
        with T.block("dst"):
            vk = T.axis.spatial(3, k)
            dst[vk] = T.exp(src[vk])
"""


def module(n):
    return textwrap.dedent(f"""\
        @I.ir_module
        class Module:
            @R.function
            def main(x: R.Tensor(({n},), "int32")):
                return R.call_dps_packed("f", (x,), out_sinfo=R.Tensor(({n},), "int32"))
        """)


ESCAPED = ("@T.prim_func\ndef f(a: T.Buffer((%d,), 'int8')):\n"
           "  with T.block('b'):\n    a[0] = T.int8(1)\n")
for text in (PLAIN, module(2), ESCAPED % 4):
    print(type(from_source(text)).__name__, end=" ")
NEVER_PARSED = """with T.block("b"): pass"""
'''


def test_tvmscript_is_ported_in_the_strings_that_tvm_parses(wheel, script):
    ported = port_for(IN_STRINGS, wheel())
    assert output_of(wheel(), script(ported.text)) == "PrimFunc IRModule PrimFunc"
    pairs = zip(IN_STRINGS.split("\n"), ported.text.split("\n"), strict=True)
    changed = {number for number, (old, new) in enumerate(pairs, 1) if old != new}
    assert changed == {rewrite.line for rewrite in ported.rewrites} | {27} == {7, 10, 22, 26, 27}
    assert port_for(ported.text, wheel()) == Ported(ported.text)
    assert "out_sinfo=" in port_for(ported.text, wheel(OLDEST)).text


DTYPES = """
import numpy as np
import tvm
from tvm import te, topi


def data_for(tensor):
    return np.ones(2).astype(tensor.dtype)


src = te.placeholder((3,), "float32")
kind = topi.cast(src, "int8").dtype
print(np.ones(3, dtype=src.dtype), data_for(src).dtype, np.dtype(kind), "int" in kind)
"""


def test_dtype_of_a_tensor_is_text_again_where_text_is_needed(wheel, script):
    ported = port_for(DTYPES, wheel(MIDDLE))
    assert output_of(wheel(MIDDLE), script(ported.text)) == "[1. 1. 1.] float32 int8 True"
    assert port_for(ported.text, wheel(MIDDLE)) == Ported(ported.text)
    assert port_for(DTYPES, wheel(OLDEST)) == Ported(DTYPES)
    as_a_type = DTYPES.partition("def ")[0] + "a = te.placeholder(1)\nnp.ones(1, a.dtype.dtype)\n"
    assert port_for(as_a_type, wheel(MIDDLE)) == Ported(as_a_type)


MID_RENAME = """
import tvm
from tvm import relax
from tvm.script import relax as R
from tvm.script import tirx as T


@R.function
def attend(q: R.Tensor((1, 2, 2, 2), "float32")):
    scale = T.FloatImm("float32", 0.1)
    return R.nn.attention(q, q, q, scale=scale)


x = relax.Var("x", relax.ObjectType())
assert isinstance(x.ty, tvm.ir.Type) and relax.Var("n", relax.PrimType("int32")).ty is not None
assert relax.op.add(x, x).ty is None
assert str(x.ty) == "R.Object"
assert str(relax.TensorType((2,), "void")) == "R.Tensor((2,))"
print("R.Object")


@tvm.script.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def fill(out: T.Buffer((1,), "int64"), n: T.int64):
        out[0] = n

    @R.function
    def main():
        return R.call_tir(Module.fill, R.tuple(), R.Tensor((1,), "int64"), tir_vars=R.shape([7]))
"""


@pytest.mark.parametrize("version", [OLDEST, MIDDLE])
def test_script_from_between_two_releases_runs_on_both(wheel, script, version):
    ported = port_for(MID_RENAME, wheel(version))
    assert output_of(wheel(version), script(ported.text)) == "R.Object"
    assert port_for(ported.text, wheel(version)) == Ported(ported.text)


SCALARS = """
import tvm
from tvm import relax

cells = relax.Var("cells", relax.TensorStructInfo((2,), "int32"))
on = relax.{0}(1.0)
call = relax.op.one_hot(cells, on, relax.{0}(0.0), 3)
print(relax.BlockBuilder().normalize(call).struct_info.dtype)
"""


@pytest.mark.parametrize(
    ("spelling", "version", "dtype"),
    [("PrimValue", MIDDLE, "float32"), ("prim_value", OLDEST, "float64")],
)
def test_a_float_scalar_keeps_its_dtype(wheel, script, spelling, version, dtype):
    ported = port_for(SCALARS.format(spelling), wheel(version))
    assert output_of(wheel(version), script(ported.text)) == dtype


ALIASES = """
import tvm
from tvm import relax
from tvm.relax.testing import dump_ast

size = tvm.ir.PrimType("int64")
pair = tvm.ir.TupleType([size, relax.FuncType.opaque_func()])
x = relax.Var("x", pair)
assert type(relax.TupleType([])) is tvm.ir.TupleType and isinstance(x.ty, tvm.ir.TupleType)
pointer = tvm.ir.PointerType(tvm.ir.PrimType("int8"))
assert 'R.Prim("int64")' in str(x.ty)
assert 'Var(name_hint="x"' in "".join(dump_ast(x).split())
assert "R.Tuple" in relax.Function([x], x, x.ty).script(show_all_ty=False)
settings = {"out_ty": 1, "sinfo_args": 2}
assert settings["out_ty"] == 1
cuda = tvm.device_from_target({"kind": "llvm", "target_device_type": 2})
print(cuda.dlpack_device_type() == 2)
"""


@pytest.mark.parametrize("version", [OLDEST, MIDDLE])
def test_types_and_their_text_mean_the_same_on_both_sides(wheel, script, version):
    ported = port_for(ALIASES, wheel(version))
    assert output_of(wheel(version), script(ported.text)) == "True"


@pytest.mark.parametrize(
    ("version", "line"),
    [
        (OLDEST, "one = relax.prim_value(1); assert isinstance(one, tvm.tirx.IntImm)"),
        (OLDEST, "k = tvm.tirx.Var('k', 'int8'); assert relax.prim_value(k).same_as(k)"),
        (MIDDLE, "assert relax.PrimValue(1).value.value == 1"),
        (MIDDLE, "assert relax.analysis.well_formed(tvm.IRModule()) is None"),
        (MIDDLE, "x = relax.Var('x'); assert x.ty is not None and x.ty.is_missing()"),
    ],
)
def test_a_rewrite_that_would_change_the_meaning_is_not_made(wheel, version, line):
    source = f"import tvm\nfrom tvm import relax\n{line}\n"
    assert port_for(source, wheel(version)) == Ported(source)


def test_long_script_is_ported_in_pieces_with_nothing_lost(wheel):
    piece = (
        "@wrap\ndef f():  # é\n    kept = (1,\n  2); x = 1\n    return tvm.{}(1)\n\n\nkept = 2\n"
    )
    old, new = ("import tvm\n" + piece.format(x) * 40 for x in ("nd.array", "runtime.tensor"))
    ported = port_for(old.rstrip(), wheel())
    assert ported.text == new.rstrip()
    assert [rewrite.line for rewrite in ported.rewrites] == list(range(6, 322, 8))


OWN_TARGET = "import pytest\n@pytest.fixture\ndef target():\n    return {'kind': 'c'}\n"
TEST = "import tvm.testing\ndef test_t(target, dev):\n    assert target == {'kind': 'c'}\n"


@pytest.mark.parametrize(
    ("conftest", "supplied"),
    [
        (OWN_TARGET, {"dev"}),
        ("import pytest\n@pytest.fixture(name='dev')\ndef board(): ...", {"target"}),
        ("def pytest_generate_tests(metafunc): metafunc.parametrize('target,dev', [])", set()),
        ("from my_fixtures import *", set()),
        ("pytest_plugins = ['my_fixtures']", set()),
        ("pytest_plugins = ['tvm.testing.plugin']", {"target", "dev"}),
    ],
)
def test_only_fixtures_that_no_conftest_has_are_supplied(wheel, script, conftest, supplied):
    script(conftest, "conftest.py")
    text = port_for(TEST, wheel(), Path("below", "test_t.py")).text
    assert {name for name in ("target", "dev") if f"name='{name}'" in text} == supplied


def test_run_uses_the_fixture_in_conftest(cli, script):
    script(OWN_TARGET, "conftest.py")
    tests = script(TEST + "if __name__ == '__main__':\n    tvm.testing.main()\n", "test_t.py")
    result = cli("run", tests, "--tvm", NEWEST, "--json").result
    assert result["verdict"] == "passed", result


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import tvm.relax; tvm.runtime.vm.VirtualMachine", "tvm.runtime.relax_vm.VirtualMachine"),
        ("from tvm import relax; from tvm.runtime import vm", "import relax_vm as vm"),
        ("import tvm.relay, tvm.relax; tvm.runtime.vm.VirtualMachine", "tvm.runtime.vm.Virtual"),
        ("import tvm; tvm.runtime.vm.Executable.load_exec", "tvm.runtime.vm.Executable"),
    ],
)
def test_relax_script_does_not_get_the_relay_vm(source, expected):
    modules = {
        "tvm": "relax relay runtime",
        "tvm.relax": "VirtualMachine",
        "tvm.runtime": "relax_vm vm",
        "tvm.runtime.vm": "Executable VirtualMachine",
        "tvm.runtime.relax_vm": "VirtualMachine",
    }
    answer = {"names": {}, "modules": modules, "unloaded": [], "has_pytest": True}
    script = Script(source)
    assert expected in apply(script, plan_edits(script, Dialect(lambda _: answer))).text


def test_type_of_a_variable_is_ported_back_though_it_has_no_shape(wheel):
    source = 'from tvm import relax\nrelax.Var("v", relax.TensorType(dtype="int8", ndim=2))\n'
    assert "TensorStructInfo(" in port_for(source, wheel(OLDEST)).text

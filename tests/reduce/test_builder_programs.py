"""`BlockBuilder` programs, reduced in memory. A few lines stand in for TVM, and run each one."""

import contextlib
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from tvmrepro.reduce.builder_moves import TensorType
from tvmrepro.reduce.search import Scope, moves_for, shrink
from tvmrepro.reduce.variant import first_variant
from tvmrepro.source.script import Script


class Bug(Exception):
    pass


class Value:
    def __init__(self, shape, operator=None, *operands):
        self.shape, self.operator, self.operands = list(shape), operator, operands


class Builder:
    """`floor` of a matrix of 3 by 2 is compiled wrongly, even if no output needs it."""

    def __init__(self):
        self.functions, self.types = {}, {}

    @contextlib.contextmanager
    def function(self, name, params):
        self.functions[name] = self.open = SimpleNamespace(params=params, values=[], result=None)
        yield
        assert self.open.result is not None

    dataflow = contextlib.nullcontext

    def emit(self, value):
        if isinstance(value, Value):
            assert all(each in (*self.open.params, *self.open.values) for each in value.operands)
            self.open.values.append(value)
            self.types[sys._getframe(1).f_lineno] = TensorType(value.shape, "float32")
        return value

    emit_output = emit

    def emit_func_output(self, result):
        self.open.result = result

    def get(self):
        return self.functions


def is_broken(function):
    return any((v.operator, v.shape) == ("floor", [3, 2]) for v in function.values)


def run(text, stage, **names):
    """The builder, and whether the bug showed at that stage."""
    builder = Builder()

    def compiled(function):
        def call(*given):
            assert [list(a.shape) for a in given] == [p.shape for p in function.params]
            if is_broken(function):
                raise Bug
            if isinstance(function.result, Value):
                return np.zeros(function.result.shape)
            return [np.zeros(each.shape) for each in function.result]

        return call

    def build(functions):
        if stage == "build" and any(map(is_broken, functions.values())):
            raise Bug
        return {name: compiled(function) for name, function in functions.items()}

    relax = SimpleNamespace(
        BlockBuilder=lambda: builder,
        Var=lambda name, shape: Value(shape),
        TensorType=lambda shape, dtype: shape,
        Tuple=tuple,
        build=build,
        floor=lambda x: Value(x.shape, "floor", x),
        exp=lambda x: Value(x.shape, "exp", x),
        transpose=lambda x: Value(x.shape[::-1], "transpose", x),
        matmul=lambda x, y: Value([x.shape[0], y.shape[1]], "matmul", x, y),
    )
    try:
        exec(text, {"relax": relax, "np": np, "print": lambda *_: None, **names})
    except Exception as error:
        return builder, isinstance(error, Bug)
    return builder, False


def reduced(text, stage, failing):
    text = textwrap.dedent(text)
    assert run(text, stage)[1]
    variant = first_variant(Script(text), text.partition(failing)[0].count("\n") + 1)
    moves = moves_for(variant.script, types=lambda script: run(script.source, stage)[0].types)
    *_, last = shrink(variant, moves, lambda batch: [run(v.text, stage)[1] for v in batch], 2)
    return last.text


CHAINED = """
    def build_module():
        bb = relax.BlockBuilder()
        in_0_kq81x = relax.Var("in_0_kq81x", relax.TensorType([4, 3], "float32"))
        in_1_p0zzt = relax.Var("in_1_p0zzt", relax.TensorType([7], "float32"))
        with bb.function("first", [in_0_kq81x, in_1_p0zzt]):
            val_2_a7b1c = bb.emit(relax.transpose(in_0_kq81x))
            val_3_m2n9r = bb.emit(relax.exp(in_1_p0zzt))
            bb.emit_func_output((val_3_m2n9r, val_2_a7b1c))
        in_4_y6u2w = relax.Var("in_4_y6u2w", relax.TensorType([7], "float32"))
        in_5_h3j8d = relax.Var("in_5_h3j8d", relax.TensorType([3, 4], "float32"))
        in_6_c5v0s = relax.Var("in_6_c5v0s", relax.TensorType([4, 2], "float32"))
        with bb.function("second", [in_4_y6u2w, in_5_h3j8d, in_6_c5v0s]):
            val_7_e1r4t = bb.emit(relax.matmul(in_5_h3j8d, in_6_c5v0s))
            assert val_7_e1r4t.shape == [3, 2]
            val_8_g9f3k = bb.emit(relax.floor(val_7_e1r4t))
            val_9_b4x7q = bb.emit(relax.transpose(val_8_g9f3k))
            val_10_z2l5n = bb.emit(relax.exp(in_4_y6u2w))
            bb.emit_func_output((in_4_y6u2w, val_10_z2l5n, val_9_b4x7q))
        return bb.get()
    mod = build_module()
    vm = relax.build(mod)
    np_0 = np.ones((4, 3))
    np_1 = np.ones(7)
    np_6 = np.ones((4, 2))
    earlier = vm["first"](np_0, np_1)
    in_4 = earlier[0]
    in_5 = earlier[1]
    result = vm["second"](in_4, in_5, np_6)
    print(result[2])
"""
LISTED = """
    bb = relax.BlockBuilder()
    a = relax.Var("a", relax.TensorType([5], "float32"))
    b = relax.Var("b", relax.TensorType([2, 3], "float32"))
    params = [
        a,
        b,
    ]
    with bb.function("main", params=params):
        with bb.dataflow():
            c = bb.emit(relax.exp(a))
            d = bb.emit(relax.transpose(b))
            e = bb.emit(relax.floor(d))
            both = bb.emit_output(relax.Tuple([c, e]))
        bb.emit_func_output(both)
    main = relax.build(bb.get())["main"]
    inputs = [np.ones(5), np.ones((2, 3))]
    first, second = main(*inputs)
    print(first, second)
"""


@pytest.mark.parametrize(
    ("text", "stage", "failing", "most_lines"),
    [
        (CHAINED, "build", "vm = ", 6),
        (CHAINED, "run", "result = ", 7),
        (LISTED, "build", "main = ", 6),
        (LISTED, "run", "first, second = ", 10),
    ],
    ids=["chained-build", "chained-run", "listed-build", "listed-run"],
)
@pytest.mark.slow
def test_one_operator_is_left_between_one_parameter_and_one_output(
    text, stage, failing, most_lines
):
    small = reduced(text, stage, failing)
    (function,) = run(small, stage)[0].functions.values()
    (parameter,) = function.params
    (output,) = [function.result] if isinstance(function.result, Value) else function.result
    assert (parameter.shape, output.operator, output.operands) == ([3, 2], "floor", (parameter,))
    assert len(small.splitlines()) <= most_lines, small
    assert all(len(name) <= 6 for name in Script(small).loads), small


def compared_by(check):
    """What is left with no control, by a search that takes anything that it is offered."""
    text = textwrap.dedent(LISTED).replace("floor", "exp").partition("first, second")[0] + check
    variant = first_variant(Script(text), text.count("\n"))
    moves = moves_for(variant.script, Scope.DEAD_CODE)
    *_, last = variant, *shrink(variant, moves, lambda batch: [True] * len(batch), 1)
    pairs = []
    builder, _ = run(last.text, "run", check=lambda got, wanted: pairs.append((got.shape, wanted)))
    return builder.functions["main"], pairs


@pytest.mark.parametrize(
    "check",
    [
        "got = main(*inputs)\nprint(got[0])\ncheck(got[1], (3, 2))\n",
        "one, two = main(*inputs)\nprint(one)\ncheck(two, (3, 2))\n",
        "for got, wanted in zip(main(*inputs), [(5,), (3, 2)]):\n    check(got, wanted)\n",
    ],
)
def test_what_reads_a_result_follows_its_output(check):
    function, pairs = compared_by(check)
    assert (len(function.params), len(function.result), pairs) == (1, 1, [((3, 2), (3, 2))])


def test_without_a_control_no_result_is_set_beside_anothers_expected_value():
    check = "for n, got in enumerate(main(*inputs)):\n    check(got, [(5,), (3, 2)][n])\n"
    assert compared_by(check)[1] == [((5,), (5,)), ((3, 2), (3, 2))]

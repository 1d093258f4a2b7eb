"""Places, names and edits in Python source."""

import ast

import pytest

from tvmrepro.source.editing import Edit, edited, replace, substitute
from tvmrepro.source.script import Script
from tvmrepro.source.tree import Span


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_spans_hold_whatever_the_line_ends_and_alphabet(newline):
    script = Script(newline.join(["é = 'ü\f'", "@wrap", "def f(): return é + g(é)", ""]))
    [call] = script.all(ast.Call)
    assert script.text_of(call) == "g(é)"
    assert script.text_of(script.tree.body[1]).startswith("@wrap")
    assert script.lines[2][script.column(3, call.col_offset) :] == "g(é)"
    assert script.line_at(script.span(call).start) == 3


def test_copied_text_takes_its_own_edits_and_an_insertion_comes_first():
    script = Script("y = f(a + b) * 2")
    [call], [a] = script.all(ast.Call), script.loads["a"]
    edits = [
        replace(script, a, "-", script.span(a)),
        substitute(script, call, call.args[0]),
        Edit(Span(4, 4), ("1 + ",)),
    ]
    assert edited(script, edits) == "y = 1 + (-a + b) * 2"


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("from tvm.script import relax as S\n@S.function(pure=False)", True),
        ("from somewhere import *\n@T.prim_func", True),
        ("import tensorflow as tf\n@tf.function", False),
        ("import tvm\n@tvm.register_global_func('my.function')", False),
    ],
)
def test_tvmscript_is_told_from_other_decorated_code(head, expected):
    script = Script(f"{head}\ndef f():\n    return 1")
    assert script.in_tvmscript(script.all(ast.Return)[0]) is expected

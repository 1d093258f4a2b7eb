"""The reducer's moves and search, judged in memory."""

import ast
import random
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.reduce import expressions, statements
from tvmrepro.reduce.dead_code import drop_dead_code
from tvmrepro.reduce.search import Move, Scope, moves_for, shrink
from tvmrepro.reduce.variant import first_variant
from tvmrepro.source.script import Script
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.py"))


def reduced(text, holds, moves=None, line=None, scope=Scope.ALL):
    variant = first_variant(Script(textwrap.dedent(text).lstrip("\n")), line)
    moves = moves or moves_for(variant.script, scope)
    steps = shrink(variant, moves, lambda batch: [holds(each.text) for each in batch], 2)
    return [variant, *steps][-1].text


def test_a_chain_of_bindings_is_rewired():
    text = """
        @R.function
        def main(v):
            with R.dataflow():
                a = R.abs(v)
                b = R.exp(a)
                c = R.add(b, a)
                R.output(c)
            return c
    """
    result = reduced(text, lambda text: "R.exp(" in text and "return b" in text)
    assert result == "@R.function\ndef main(v):\n    b = R.exp(v)\n    return b\n"


def test_a_parameter_goes_with_its_arguments():
    text = """
        @R.function
        def main(a: A, unused: B, b: A):
            return R.add(a, b)
        vm["main"](x, y, z)
        vm.set_input("main", x, y, z)
    """
    result = reduced(text, lambda _: True, [Move(expressions.drop_parameters)])
    assert "main(a: A)" in result and "R.add(a, a)" in result
    assert 'vm["main"](x)' in result and 'set_input("main", x)' in result


def test_extents_shrink_with_their_products_and_data():
    text = "a = f((3, 4), np.arange(12), np.array([5, 6, 7]))"

    def holds(text):
        return "(1, 4), np.arange(4)" in text

    result = reduced(text, holds, [Move(expressions.shrink_shapes)])
    assert result == "a = f((1, 4), np.arange(4), np.array([5]))\n"


def test_blocks_unwrap_round_the_failing_statement():
    text = """
        def test():
            for n in (1, 2):
                if n:
                    crash(n)  # why
                else:
                    crash(0)
        if __name__ == "__main__":
            test()
    """
    moves = [Move(statements.unwrap_blocks)]
    assert reduced(text, lambda _: True, moves, line=4) == "crash(2)\n"


def test_a_recipe_keeps_its_header_and_its_guest_api():
    text = """
        # /// script
        # [tool.tvmrepro]
        # ///
        import os, tvm  # both
        from tvmrepro import guest
        tvm.run(guest.load(module))
    """
    assert reduced(text, lambda text: "tvm.run(" in text, line=6) == (
        "# /// script\n# [tool.tvmrepro]\n# ///\n"
        "import tvm\nfrom tvmrepro import guest\ntvm.run(guest.load(module))\n"
    )


def test_without_a_control_nothing_that_feeds_the_comparison_goes():
    needed = "f = build()\nout = empty()\nx = 1\nx += 2\nignored = f(x, out)\nassert out == x\n"
    padding = "def spare():\n    return 1\nn = spare()\nfor i in range(3):\n    print(i, n)\n"
    assert reduced(padding + needed, lambda _: True, line=11, scope=Scope.DEAD_CODE) == needed


@pytest.mark.parametrize(
    ("piece", "most_tests"),
    [("x{n} = x{before} + 1\n", 2), ("def x{before}():\n    x{n}()\n", 3), ("note({n})\n", 40)],
)
def test_long_padding_goes_in_a_few_tests(piece, most_tests):
    padding = "".join(piece.format(n=n + 1, before=n) for n in range(200))
    tried = []

    def holds(text):
        tried.append(text)
        return "crash(" in text

    assert reduced(f"{padding}crash()\n", holds, line=padding.count("\n") + 1) == "crash()\n"
    assert len(tried) <= most_tests


@pytest.mark.parametrize("width", [2, 3])
def test_a_chain_goes_quickly_past_a_statement_that_only_looks_dead(width):
    chain = "".join(f"x{n + 1} = x{n}\n" for n in range(200))
    variant = first_variant(Script(f"x0 = 0\n{chain}unread = arm()\ncrash()\n"), 203)
    steps = []

    def step():
        steps.append(1)

    def accepts(batch):
        return ["arm()" in each.text for each in batch]

    *_, last = shrink(variant, [Move(drop_dead_code, True)], accepts, width, step)
    assert last.text == "unread = arm()\ncrash()\n"
    assert len(steps) < 5 * 200


def lengths_tried(count, needed):
    """The lines of each candidate, in a script of calls of which only `needed` matter."""
    lengths = []

    def holds(text):
        lengths.append(text.count("\n"))
        return all(f"note({n})" in text for n in needed)

    text = "".join(f"note({n})\n" for n in range(count))
    result = reduced(text, holds, [Move(statements.drop_statements)])
    assert result == "".join(f"note({n})\n" for n in sorted(needed))
    return lengths


@pytest.mark.slow
def test_more_padding_takes_no_more_candidates_to_get_past_the_last_statements():
    short, long = (lengths_tried(count, [count - 1, count - 4]) for count in (120, 1200))
    assert len(short) == len(long)


@pytest.mark.slow
def test_statements_that_matter_are_found_anywhere_in_the_padding():
    assert len(lengths_tried(400, [0, 131, 132, 290])) < 70


def test_the_search_can_be_ended_while_it_has_nothing_to_test():
    def stop():
        raise TimeoutError

    variant = first_variant(Script("a = 1\ncrash(a)\n"), 2)
    with pytest.raises(TimeoutError):
        next(shrink(variant, [Move(statements.drop_statements)], None, 1, stop))


def test_the_arguments_of_a_script_that_deletes_files_are_left_alone():
    tried = []
    text = "import shutil\nhome = get()\nmine = join(home, 'x')\nshutil.rmtree(mine)\ncrash()\n"
    reduced(text, lambda text: tried.append(text), line=5)
    assert tried and not any("rmtree(home)" in each for each in tried)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(CASES), st.integers(0, 1000))
@pytest.mark.slow
def test_any_answers_end_in_valid_python_and_no_text_is_refused_twice(case, seed):
    chance = random.Random(seed)
    refused = set()

    def holds(text):
        assert text not in refused
        ast.parse(text)
        if chance.random() < 0.6:
            refused.add(text)
        return text not in refused

    source = case.read_text()
    assert len(reduced(source, holds)) < len(source)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            Failure("signal", "", "SIGSEGV", ("tvm::A", "tvm::B")),
            Failure("signal", "", "SIGSEGV", ("tvm::B",)),
        ),
        (
            Failure("wrong-result", "Not equal", detail="Mismatched elements: 4 / 6"),
            Failure("wrong-result", "Not equal", detail="(shapes (1,), (6,) mismatch)"),
        ),
    ],
)
def test_a_neighbouring_failure_is_another_bug(first, second):
    assert same_failure(first, first, Strictness.ONE_BUILD)
    assert not same_failure(first, second, Strictness.ONE_BUILD)


def test_a_model_and_the_check_that_an_error_comes_before_stay_whole():
    kept = """\
x = make_input((2, 3))
model = make_model([make_node("Abs")], outputs=["y"])
wanted = reference(model, x)
got = run(from_onnx(model), x)
if differ(got, wanted):
    print("wrong")
print("TVM:", got)
"""
    body = textwrap.indent(f'print("Starting")\nspare = 1\n{kept}', "    ")
    text = f'def main():\n{body}if __name__ == "__main__":\n    main()\n'
    assert reduced(text, lambda _: True, line=7, scope=Scope.AROUND_THE_MODEL) == kept


def test_no_axis_of_a_wrong_result_shrinks_to_one_element():
    text = "assert_equal(run(np.arange(8)), 0)\n"
    result = reduced(text, lambda text: "run(np.arange(" in text, line=1, scope=Scope.COMPARED)
    assert "arange(2)" in result


def test_the_passes_between_a_model_and_its_failure_go():
    text = """
        from tvm import relax, transform
        mod = relax.frontend.onnx.from_onnx(model)
        mod = relax.transform.FoldConstant()(mod)
        passes = transform.Sequential([relax.transform.Inline(), relax.transform.Fuse()])
        mod = passes(mod)
        print(run(relax.transform.Late()(mod)))
    """
    result = reduced(text, lambda text: "Fuse" in text, line=5, scope=Scope.AROUND_THE_MODEL)
    assert "FoldConstant" not in result and "Inline" not in result
    assert "from_onnx(model)" in result and "Late" in result

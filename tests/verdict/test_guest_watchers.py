"""What the guest makes of a script's handlers."""

import ast

import pytest

from tvmrepro.guest import caught


@pytest.mark.parametrize(
    ("rest", "fate"),
    [
        ("except Exception as e:\n    print('failed:', e)", "handled"),
        ("except AssertionError:\n    print('Expected:', 1)", "handled"),
        ("except Exception:\n    print('unexpected error')", "handled"),
        ("except ValueError:\n    pass", "ignored"),
        ("except ValueError:\n    print('refused, as expected')", "expected"),
        ("except ValueError as e:\n    assert 'axis' in str(e)", "expected"),
        ("except ValueError:\n    pass\nelse:\n    raise SystemExit(1)", "expected"),
        ("    assert False\nexcept ValueError:\n    pass", "expected"),
    ],
)
def test_handler_notes_what_the_script_means_to_do(rest, fate):
    tree = caught.with_noting_handlers(f"try:\n    build()\n{rest}\n".encode(), "case.py")
    note = tree.body[0].handlers[0].body[0]
    assert ast.unparse(note).endswith(f".note('case.py', '{fate}')")
    compile(tree, "case.py", "exec")

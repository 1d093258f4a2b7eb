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
    tree = caught.with_notes(f"try:\n    build()\n{rest}\n".encode(), "case.py")
    note = tree.body[0].handlers[0].body[0]
    assert ast.unparse(note).endswith(f".note('case.py', '{fate}')")
    compile(tree, "case.py", "exec")


@pytest.mark.parametrize(
    ("guard", "gives_up"),
    [
        ("if not tvm.rocm().exist:\n  print('no')\n  return", True),
        ("if not os.path.exists('a.onnx'):\n  sys.exit()", True),
        ("if len(sys.argv) != 2:\n  print('usage')\n  exit(0)", True),
        ("try:\n  import onnx\n except ImportError:\n  return", True),
        ("try:\n  import onnx\n except ImportError:\n  onnx = None", False),
        ("if len(sys.argv) == 1:\n  start_child()\n  return", False),
        ("if not tvm.rocm().exist:\n  return 'llvm'", False),
        ("if not differs:\n  print('fine')\n  sys.exit(0)", False),
    ],
)
def test_only_a_guard_on_the_surroundings_is_giving_up(guard, gives_up):
    tree = caught.with_notes(f"def main():\n {guard}\n exit()\n".encode(), "case.py")
    assert ("gave_up_at" in ast.unparse(tree)) == gives_up
    compile(tree, "case.py", "exec")

"""Diffs against real wheels, made from the wheels' own files as the tests run."""

import difflib
import re
from pathlib import Path

LEGALIZE = "python/tvm/relax/transform/legalize_ops/nn.py"
CONV = "python/tvm/topi/nn/conv2d.py"
ELEMENTWISE = "python/tvm/topi/math.py"

# Fails on 0.25, which does not lower a grouped convolution whose channels are symbolic.
GROUPED = """\
import tvm
from tvm import relax
from tvm.script import relax as R


def lower():
    @R.function
    def main(x: R.Tensor((2, "ci", 6, 6), "float32"), w: R.Tensor((6, "cg", 3, 3), "float32")):
        return R.nn.conv2d(x, w, groups=3)

    return relax.transform.LegalizeOps()(tvm.IRModule({"main": main})).script()


"""
GROUPED_SCRIPT = GROUPED + 'assert "R.nn.conv2d" not in lower()\n'
GROUPED_TEST = GROUPED + 'def test_grouped():\n    assert "R.nn.conv2d" not in lower()\n'
# It fails and is fixed where that one is, and only reads TVM, which would take longer to import.
READS_TVM = """\
import importlib.util, os
folder = os.path.dirname(importlib.util.find_spec("tvm").origin)
text = open(folder + "/relax/transform/legalize_ops/nn.py").read()
assert "groups != 1" not in text
"""


def diff_of(files):
    """As git writes it. `files` gives each path's text before and after, or None."""
    parts = []
    for path, (old, new) in files.items():
        parts.append(f"diff --git a/{path} b/{path}\n")
        if None in (old, new):
            parts.append(f"{'new' if old is None else 'deleted'} file mode 100644\n")
        names = (
            "/dev/null" if old is None else f"a/{path}",
            "/dev/null" if new is None else f"b/{path}",
        )
        parts += difflib.unified_diff(*((t or "").splitlines(True) for t in (old, new)), *names)
    return "".join(parts)


def text_of(install, path):
    return (Path(install.identity.facts.file).parent / path.removeprefix("python/tvm/")).read_text()


def edit(install, path, pattern, replacement):
    before = text_of(install, path)
    after, count = re.subn(pattern, replacement, before)
    assert count, pattern
    return {path: (before, after)}


def grouped_fix(install):
    return edit(
        install, LEGALIZE, r"if call\.attrs\.groups != 1:", "if call.attrs.groups < 1:"
    ) | edit(
        install, CONV, r"assert (in_channel|num_filter) % groups == 0,", r"assert \1 is not None,"
    )


def unrelated(install):
    return edit(install, ELEMENTWISE, r"def identity\(", "# Nothing is changed.\ndef identity(")


def in_conv2d(install, statement):
    """Runs `statement` when a convolution is lowered."""
    return edit(install, LEGALIZE, r"(def _nn_conv2d\(.*\n)", rf"\1    {statement}\n")


def saved(files, name="change.diff"):
    Path(name).write_text(diff_of(files))
    return name

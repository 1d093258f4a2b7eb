"""The Python and the packages that a tree gets."""

import sys

import pytest

from tvmrepro.install.eras import era_of, ffi_requirement
from tvmrepro.install.model import Facts, Identity, Install, UnsuitablePython
from tvmrepro.install.pythons import OWN_VERSION, python_for, satisfies

CORE = {"python/setup.py", "include/tvm/runtime/module.h"}
LISTED = "python/gen_requirements.py"
TENSOR_IR = "python/tvm/script/node.py"
RELAX = "python/tvm/relax/__init__.py"


@pytest.mark.parametrize(
    ("paths", "declared", "expected"),
    [
        (["python/tvm/relay/grammar/Relay.g4"], "", {"typed_ast", "numpy<1.20"}),
        (["python/tvm/hybrid/parser.py"], "", {"typed_ast", "numpy<1.20"}),
        ([], '"typed_ast",', {"typed_ast", "numpy<1.20"}),
        ([], '"synr>=0.2.1",', {"synr==0.2.1", "numpy<1.20"}),
        ([LISTED], '("synr", ">=0.2.1")', {"synr==0.2.1", "numpy<1.23"}),
        ([LISTED, TENSOR_IR], '("synr", ">=0.2.1")', {"synr==0.3.0", "numpy<1.23"}),
        ([LISTED, TENSOR_IR], '("synr", "==0.4.0")', {"synr==0.4.0", "numpy<1.23"}),
        ([LISTED, RELAX], '("synr", "==0.6.0")', {"synr==0.6.0", "numpy<1.23"}),
        ([LISTED, RELAX], "ret.astype(np.int)", {"numpy<1.24"}),
        ([LISTED, RELAX], "ret.astype(np.int64)", {"numpy<2"}),
    ],
)
def test_packages_follow_the_tree(paths, declared, expected):
    era = era_of(CORE | set(paths), lambda _: declared)
    assert {r for r in era.requirements if r.startswith(("numpy", "synr", "typed"))} == expected
    assert expected - {"typed_ast"} <= set(era.bounds)


def test_only_a_released_tag_names_an_ffi_wheel():
    assert ffi_requirement(["v0.1.13-post2"]) == "apache-tvm-ffi==0.1.13.post2"
    assert ffi_requirement(["v0.1.11-rc1"]) == "apache-tvm-ffi==0.1.11.rc1"
    assert ffi_requirement(["nightly"]) is None


@pytest.mark.parametrize(
    ("line", "capped"),
    [
        ("from onnx.mapping import TENSOR_TYPE_TO_NP_TYPE", True),
        ("from onnx import TensorProto, mapping", True),
        ("import onnx  # The dictionary mapping names to shapes", False),
    ],
)
def test_onnx_is_capped_only_for_an_importer_that_needs_mapping(tmp_path, line, capped):
    importer = tmp_path / "relax/frontend/onnx/onnx_frontend.py"
    importer.parent.mkdir(parents=True)
    importer.write_text(line)
    identity = Identity("commit", "", facts=Facts(file=str(tmp_path / "__init__.py")))
    constraints = Install("", identity, bounds=("numpy<2",)).constraints()
    assert constraints == ("numpy<2", "onnx<1.19")[: 1 + capped]


def test_requires_python_chooses_among_the_era_s_pythons(tmp_path, monkeypatch):
    for version in ("3.7.16", "3.8.2", "3.8.18"):
        python = tmp_path / "versions" / version / "bin/python"
        python.parent.mkdir(parents=True)
        python.write_text(f"#!/bin/sh\necho {version}\n")
        python.chmod(0o755)
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    assert "/3.7.16/" in python_for(("3.8", "3.7"), "<3.8", None, "")
    assert "/3.8.18/" in python_for(("3.8", "3.7"), ">=3.8.10", None, "")


def test_no_python_for_both_is_said_plainly():
    with pytest.raises(UnsuitablePython, match=r"Python >=3.12, and that TVM runs on 3.7, 3.8\."):
        python_for(("3.8", "3.7"), ">=3.12", None, "that TVM")
    with pytest.raises(UnsuitablePython, match=f"--python is {OWN_VERSION}"):
        python_for(("3.8",), "<3.9", sys.executable, "")
    assert satisfies("3.14.0rc1", ">=3.14")

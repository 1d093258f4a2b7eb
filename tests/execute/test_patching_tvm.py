"""The registry of stand-ins, on a package of a few lines that has TVM's name."""

import importlib
import itertools
import sys

import pytest

from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Layer, patch

LIBRARY = """
def build(seen):
    return seen

class Machine:
    def run(self, seen):
        return seen
"""


@pytest.fixture
def tvm(tmp_path, monkeypatch):
    (tmp_path / "tvm").mkdir()
    (tmp_path / "tvm/__init__.py").write_text("from tvm.driver import Machine, build")
    for name in ("driver", "frontend"):
        (tmp_path / f"tvm/{name}.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("tvm")
    for name in ("tvm", "tvm.driver", "tvm.frontend"):
        sys.modules.pop(name, None)


def adding(word):
    def stand_in(inner, call):
        call.arguments["seen"] += (word,)
        return inner(*call.args)

    return stand_in


@pytest.mark.parametrize("order", list(itertools.permutations(["CAPTURE", "COMPARE", "MOVE"])))
def test_layers_run_in_their_declared_order_however_they_were_installed(tvm, order):
    for name in order:
        patch(Layer[name], "tvm.driver.build", adding(name))
        patch(Layer[name], "tvm.Machine.run", adding(name))
    assert tvm.build(()) == tvm.Machine().run(seen=()) == ("CAPTURE", "COMPARE", "MOVE")


def test_a_function_with_two_names_gets_a_layer_once(tvm):
    for path in ("tvm.driver.build", "tvm.build", "tvm.of_another_era.build"):
        patch(Layer.MOVE, path, adding(path))
    assert tvm.build(()) == tvm.driver.build(()) == ("tvm.driver.build",)


def test_a_wrong_call_fails_in_the_functions_own_words(tvm):
    patch(Layer.MOVE, "tvm.build", adding("moved"))
    with pytest.raises(TypeError, match=r"build\(\) missing 1 required"):
        tvm.build()


def test_a_module_is_patched_as_the_script_first_imports_it(tvm):
    after_import("tvm.frontend", lambda: patch(Layer.CAPTURE, "tvm.frontend.build", adding("kept")))
    assert importlib.import_module("tvm.frontend").build(()) == ("kept",)

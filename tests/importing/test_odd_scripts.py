from tvmrepro.importing.importer import recipe_from
from tvmrepro.importing.thread import Post, Thread


def imported(body, folder):
    return recipe_from(Thread((Post(body, "wren"),), "Segfault"), "r", folder / "r.py", None)


def test_script_that_uses_tvm_in_a_child_is_not_said_to_do_without(tmp_path):
    code = "import subprocess\nsubprocess.run(['python', '-c', 'import tvm; tvm.cpu()'])\n"
    (tmp_path / "a.py").write_text(code)
    found = recipe_from(tmp_path / "a.py", "a.py", tmp_path / "r.py", None)
    assert not any("does not use TVM" in each for each in found.warnings)


def test_script_is_found_after_many_open_brackets(tmp_path):
    code = "import tvm\nprint(tvm.cpu())\n"
    found = imported("x = f(\n" * 40 + f"\n```python\n{code}```\n", tmp_path)
    assert found.recipe.source.endswith(code)

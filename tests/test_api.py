"""The API as a program meets it, and the shape of the source behind it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tvmrepro
from tvmrepro import api

SOURCE = Path(tvmrepro.__file__).parent


def test_every_name_loads_and_is_in_the_reference():
    reference = (Path(__file__).parents[1] / "docs/api.md").read_text()
    assert all(getattr(api, name) for name in api.__all__)
    assert [name for name in api.__all__ if f"`{name}" not in reference] == []


def test_importing_it_loads_no_command():
    code = "import sys, tvmrepro.api; print([m for m in sys.modules if m.startswith('tvmrepro.')])"
    loaded = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert sorted(loaded) == ["tvmrepro.api", "tvmrepro.errors"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: api.run("if-branch-segfault", timeout=0),
        lambda: api.run("if-branch-segfault", repeat=0),
        lambda: api.run("if-branch-segfault", memory="plenty"),
        lambda: api.run("x" * 5000),
        lambda: api.check(junit=Path("/dev/null/junit.xml")),
        lambda: api.write_example(Path("/dev/null/folder")),
        lambda: api.trust(Path("absent.toml")),
        lambda: api.log_of(None),
    ],
)
def test_it_raises_only_its_own_error(call):
    with pytest.raises(api.TvmreproError) as caught:
        call()
    assert caught.value.message and caught.value.hint


def test_error_of_the_caller_s_own_callback_is_theirs():
    def cancel(_):
        raise LookupError("stop")

    with pytest.raises(LookupError):
        api.run("if-branch-segfault", tvms=["0.26.0"], notify=cancel)


@pytest.mark.parametrize("call", [api.check, lambda: api.run_matrix(every=True)])
def test_recipes_of_an_untrusted_file_are_listed_but_not_run(script, call):
    script("print('theirs')", "theirs/planted.py")
    script('recipes = ["theirs"]', ".tvmrepro.toml")
    assert "planted" in api.recipe_paths(api.load_settings())
    with pytest.raises(api.UsageError, match="not trusted"):
        call()
    assert "recipes" in api.trust(api.find_settings_file())
    assert not api.load_settings().recipes_need_trust

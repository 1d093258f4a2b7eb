"""Which files, and which settings, a stranger's folder can bring about."""

from dataclasses import replace
from pathlib import Path

import pytest

from tvmrepro.execute import visible_files
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, subject_of
from tvmrepro.settings import load_settings, trust

FILES = (
    ".env beside.npy notes/diary.txt bug/data.npy bug/other.npy bug/helper.py bug/.env "
    "bug/inputs/0.npy bug/inputs/.netrc Downloads/model.onnx Downloads/tax.pdf"
)


@pytest.fixture
def me(tmp_path, monkeypatch):
    """A home folder, in which the user stands."""
    folder = tmp_path / "me"
    for name in FILES.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("# data")
    (folder / "bug/inputs/out").symlink_to(folder / "notes")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    return folder


def subject(path, text, *arguments):
    return subject_of(parse_recipe(text, "case", Path(path).absolute()), Extras(arguments))


@pytest.mark.parametrize(
    ("path", "text", "arguments", "expected"),
    [
        ("bug/x.py", "import helper; load('data.npy')", (), "bug/data.npy bug/helper.py"),
        ("bug/x.py", "load('{me}/bug/data.npy')", (), "bug/data.npy"),
        ("bug/x.py", "load('inputs/' + n)", (), "bug/inputs/0.npy"),
        ("bug/x.py", "load('inputs/out/diary.txt')", (), ""),
        ("bug/x.py", "load('.env', 'beside.npy', '../notes/diary.txt', 'notes')", (), ""),
        ("bug/x.py", "load('{me}/notes/diary.txt', '~/beside.npy')", (), ""),
        ("bug/x.py", "glob(x)", (), "bug/data.npy bug/other.npy bug/helper.py bug/inputs/0.npy"),
        ("x.py", "glob('beside.npy', '.env', 'notes/diary.txt', 'notes')", (), "beside.npy"),
        ("Downloads/x.py", "glob('*.pdf', 'model.onnx')", (), "Downloads/model.onnx"),
        ("bug/x.py", "", ("--in=notes/diary.txt", "{me}/.env"), "notes/diary.txt .env"),
        ("bug/x.py", "", ("notes", ".", "/", "{me}"), "notes/diary.txt"),
    ],
)
def test_script_gets_its_own_files_and_those_that_the_user_names(
    me, path, text, arguments, expected
):
    arguments = [word.format(me=me) for word in arguments]
    found = visible_files.visible_to(subject(path, text.format(me=me), *arguments))
    assert {name for name in FILES.split() if found.has(me / name)} == set(expected.split())
    assert not any("out" in each.relative_to(me).parts for each in found.copied)


def test_large_and_given_files_are_mounted_and_not_copied(me):
    with open("bug/data.npy", "wb") as file:
        file.truncate(2**30)
    found = visible_files.visible_to(subject("bug/x.py", "load('data.npy')"))
    assert (found.copied, found.mounted) == ((), (me / "bug/data.npy",))
    given = (me / "Downloads/model.onnx",)
    found = visible_files.visible_to(replace(subject("bug/x.py", ""), given=given))
    assert (found.copied, found.mounted) == ((), given)


def test_only_a_trusted_file_loosens_the_sandbox(home):
    (home / "settings.toml").write_text("sandbox = true\n")
    file = Path(".tvmrepro.toml")
    file.write_text('sandbox = false\nsandbox-paths = ["data"]\nsandbox-remote = true\n')
    doubted = load_settings()
    assert (doubted.sandbox, doubted.sandbox_paths, doubted.sandbox_remote) == (True, (), False)
    trust(file.absolute())
    trusted = load_settings()
    assert (trusted.sandbox, trusted.sandbox_paths) == (False, (str(Path("data").absolute()),))
    assert not trusted.refuses_sandbox and trusted.override(sandbox=False).refuses_sandbox


def test_any_file_may_turn_the_sandbox_on():
    Path(".tvmrepro.toml").write_text("sandbox = true\n")
    assert load_settings().sandbox and not load_settings().withheld

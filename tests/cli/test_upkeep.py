"""Settings, trust, records, the cache, and errors."""

import ast
import resource
import subprocess
from pathlib import Path

import pytest
from conftest import NEWEST, TVMREPRO

from tvmrepro import api
from tvmrepro.store import cache

ROOT = Path(__file__).parents[2]
SETTINGS = Path(".tvmrepro.toml")


def test_misspelt_recipe_suggests_the_nearest(cli):
    ran = cli("run", "if-brnach-segfalt", "--json")
    assert ran.code == 2 and "if-branch-segfault" in ran.json["hint"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 1\ntvm = latest\n", "line 2: broken TOML"),
        ("\n\ntimeuot = 3\n", "line 3: unknown key `timeuot`"),
        ('\ntimeout = "soon"\n', "line 2: Expected `float`"),
        ('memory = "4"\n', "line 1: '4' is not a size"),
        ("format = 99\n", "format 99"),
    ],
)
def test_broken_settings_name_file_and_line(cli, text, cause):
    SETTINGS.write_text(text)
    ran = cli("run", "if-branch-segfault")
    assert ran.code == 2 and str(SETTINGS.absolute()) in ran.err and cause in ran.err
    assert SETTINGS.read_text() == text


@pytest.mark.parametrize(
    ("line", "cause"),
    [("title = oops", "line 4: broken TOML"), ('needs = ["magic"]', "line 4: Invalid enum value")],
)
def test_broken_header_names_its_line_in_the_script(script, line, cause):
    path = script(f"import os\n# /// script\n# [tool.tvmrepro]\n# {line}\n# ///\n")
    with pytest.raises(api.UsageError, match=cause):
        api.run(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_are_found_above_and_read_however_saved(script, encoding):
    folder = script("", "projet é/a b/case.py").parent
    (folder.parent / SETTINGS).write_text("# é\ntimeout = 7\n", encoding=encoding, newline="\r\n")
    assert api.load_settings(folder).timeout == 7


def test_folder_runs_no_code_until_trusted_as_it_is(cli, script):
    marker = Path("ran").absolute()
    script(f"#!/bin/sh\ntouch {marker}\n", "bin/python").chmod(0o755)
    SETTINGS.write_text('tvm = "./bin/python"\n')
    ran = cli("run", "if-branch-segfault")
    assert ran.code == 2 and "tvmrepro trust" in ran.err and not marker.exists()
    assert cli("trust").code == 0
    cli("run", "if-branch-segfault")
    assert marker.exists()
    SETTINGS.write_text('tvm = "./bin/python" # edited\n')
    assert api.load_settings().withheld == ("tvm",)


def test_own_folder_adds_recipes_but_cannot_shadow_one(cli, script):
    script("pass", "mine/if-branch-segfault.py")
    script("pass", "mine/my-bug.py")
    SETTINGS.write_text('recipes = ["mine"]\n')
    assert "my-bug" in cli("list").out
    assert "AllocTensor" not in cli("show", "my-bug").out
    assert "StorageObj" in cli("show", "if-branch-segfault").out


def test_init_writes_the_projects_example_and_never_overwrites(cli):
    assert cli("init").code == 0
    assert SETTINGS.read_text() == (ROOT / SETTINGS).read_text()
    assert api.load_settings().withheld == ()
    assert cli("init").code == 2


def test_corrupt_record_is_named_kept_and_hides_no_other(cli, script, home):
    good, bad = (api.run(script("pass"), tvms=[NEWEST])[0] for _ in range(2))
    record = home / "runs" / bad.id / "run.json"
    record.write_text('{"id": ')
    ran = cli("history", "--json")
    assert [result["id"] for result in ran.json["results"]] == [good.id]
    assert str(record) in ran.err and record.read_text() == '{"id": '
    assert cli("history", bad.id).code == 3


@pytest.mark.slow
def test_record_that_cannot_be_written_loses_neither_verdict_nor_history(script):
    path = script("print('x' * 100_000); assert False")
    (earlier,) = api.run(path, tvms=[NEWEST])
    done = subprocess.run(
        [*TVMREPRO, "run", path, "--tvm", NEWEST],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert done.returncode == 3 and "reproduced" in done.stdout and "not stored" in done.stderr
    assert list(api.history()) == [earlier]


def test_prune_spares_records_and_entries_in_use(cli, home):
    for link in (home / "cache").iterdir():
        link.unlink()
    held = cache.obtain(cache.folder("builds", "held"), "held", bool, lambda _: True)
    cache.obtain(cache.folder("builds", "idle"), "idle", bool, lambda _: True)
    cache.folder("builds", "killed").mkdir()
    (sweep := cache.folder("sweeps", "interrupted")).mkdir(parents=True)
    assert [entry["label"] for entry in cli("cache", "prune", "--json").json["removed"]] == [
        "killed"
    ]
    cli("cache", "prune", "--all")
    assert not sweep.exists()
    assert [entry["path"] for entry in cli("cache", "list", "--json").json["entries"]] == [
        str(held.folder)
    ]


def test_doctor_reports_devices_and_broken_settings(cli):
    SETTINGS.write_text("broken")
    ran = cli("doctor", "--tvm", NEWEST, "--json")
    checks = {check["subject"]: check for check in ran.json["checks"]}
    assert (ran.code, checks["settings"]["status"]) == (3, "problem")
    assert "devices: cpu" in checks["TVM"]["detail"]


def test_shell_completes_recipe_names(cli):
    words = {"COMP_WORDS": "tvmrepro run if-branch-s", "COMP_CWORD": "2"}
    assert cli(env={"_TVMREPRO_COMPLETE": "complete_bash", **words}).out.split() == [
        "if-branch-segfault"
    ]


def test_no_color_turns_colour_off(cli):
    coloured = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": ""}
    assert "31m" in cli("run", "nothing", env=coloured).err
    assert "31m" not in cli("run", "nothing", env=coloured | {"NO_COLOR": "1"}).err


def test_guest_code_and_recipes_parse_as_python_37():
    paths = [*ROOT.glob("src/tvmrepro/guest/*.py"), *ROOT.glob("recipes/*.py")]
    assert all(ast.parse(path.read_text(), feature_version=(3, 7)).body for path in paths)

"""Bugs that show only on a CPU that traps an integer division by zero."""

import platform
import shutil
import subprocess

import pytest
from conftest import NEWEST

from tvmrepro.recipe.catalogue import find_recipe
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.settings import Settings

HEADER = "# /// script\n# [tool.tvmrepro]\n# {}\n# ///\n"


@pytest.mark.slow
@pytest.mark.skipif(
    not shutil.which("cc") or (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="it makes a CPU that traps seem not to",
)
def test_pass_is_news_only_where_division_traps(cli, script, tmp_path):
    quiet = script("long div(int a, int b) { return 0; }\n", "quiet.c")
    subprocess.run(["cc", "-shared", "-fPIC", quiet, "-o", tmp_path / "quiet.so"], check=True)
    path = script(HEADER.format('needs = ["trap"]'))
    ran = cli("check", path, "--tvm", NEWEST, "--json", "--env", f"LD_PRELOAD={tmp_path}/quiet.so")
    (result,) = ran.json["results"]
    assert (ran.code, result["verdict"], result["status"]) == (0, "not-applicable", "skipped")
    assert cli("run", path, "--tvm", NEWEST, "--json").result["verdict"] == "passed"


@pytest.mark.parametrize(
    ("signatures", "needed"),
    [
        ('[{signal = "SIGFPE"}]', True),
        ('[{signal = "SIGFPE"}, {signal = "SIGSEGV"}]', False),
        ("[]", False),
    ],
)
def test_bug_that_shows_only_as_sigfpe_needs_a_trap(signatures, needed):
    assert parse_recipe(HEADER.format(f"signature = {signatures}"), "").header.needs_trap == needed


def test_saying_so_keeps_what_was_found_and_filed():
    recipe = find_recipe("floor-divide-sigfpe", Settings())
    assert "trap" in recipe.header.needs
    assert recipe.hash == parse_recipe(recipe.source.replace(', "trap"', ""), "").hash

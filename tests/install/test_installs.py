import os
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST, RELEASES, TVMREPRO, wait_until

from tvmrepro.install.index_settings import index_settings


@pytest.fixture
def offline():
    """Variables that point uv at a loopback port where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/simple"
        yield {"UV_DEFAULT_INDEX": address, "UV_HTTP_RETRIES": "0"}


@pytest.fixture
def cold(home):
    """A cache with no installs. uv's downloads stay shared."""
    for kind in ("installs", "answers"):
        (home / "cache" / kind).unlink()
    return home / "cache" / "installs"


def test_unknown_version_lists_the_real_ones(cli):
    ran = cli("run", "if-branch-segfault", "--tvm", "0.99.0", "--json")
    assert ran.code == 2 and all(version in ran.json["error"] for version in RELEASES)


def test_unreachable_index_is_an_error_that_hides_credentials(cli, cold, offline):
    ran = cli("run", "if-branch-segfault", "--tvm", NEWEST, "--json", env=offline)
    assert (ran.code, ran.result["verdict"], ran.result["tvm"]["version"]) == (3, "error", NEWEST)
    assert "cannot be reached" in ran.result["reason"] and "hunter2" not in ran.out + ran.err


@pytest.mark.parametrize("spec", [NEWEST, "latest"])
def test_warm_cache_works_offline(cli, script, offline, spec):
    for env in ({}, offline):
        assert (
            cli("run", script("pass"), "--tvm", spec, "--json", env=env).result["verdict"]
            == "passed"
        )


@pytest.mark.slow
@pytest.mark.extended
def test_killed_install_is_made_again_once_for_two_processes(script, cold):
    command = [*TVMREPRO, "run", script("import tvm"), "--tvm", OLDEST, "--expect", "passed"]
    with subprocess.Popen(command) as doomed:
        wait_until(lambda: any(cold.glob("*/env/lib/*/site-packages/tvm")))
        doomed.kill()
    pair = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = [process.communicate()[1] for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert sum("Installing" in text for text in said) == 1
    assert any(cold.glob("*/env/lib/*/site-packages/tvm/relax/frontend/torch/__pycache__/*.pyc"))


def test_existing_environment_is_used_as_it_is_and_is_the_default(cli, script, wheel):
    environment = Path(wheel(OLDEST).python).parents[1]
    for flags, env in ((["--tvm", environment], {}), ([], {"VIRTUAL_ENV": str(environment)})):
        tvm = cli("run", script("pass"), *flags, "--json", env=env).result["tvm"]
        assert (tvm["version"], tvm["kind"]) == (OLDEST, "environment")


@pytest.mark.extended
def test_wheel_file_is_installed_again_when_it_changes(cli, script, tmp_path):
    path = tmp_path / "my wheels" / "apache_tvm-0.1.dev7-py3-none-any.whl"
    path.parent.mkdir()
    for value, verdict in ((True, "passed"), (False, "reproduced")):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("tvm/__init__.py", f"healthy = {value}")
            info = "apache_tvm-0.1.dev7.dist-info"
            archive.writestr(
                f"{info}/METADATA", "Metadata-Version: 2.1\nName: apache-tvm\nVersion: 0.1.dev7"
            )
            archive.writestr(
                f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
            )
            archive.writestr(f"{info}/RECORD", "")
        result = cli(
            "run", script("import tvm; assert tvm.healthy"), "--tvm", path, "--json"
        ).result
        assert (result["verdict"], result["tvm"]["version"]) == (verdict, "0.1.dev7")


def test_one_recipes_packages_do_not_reach_another(cli, script):
    header = '# /// script\n# dependencies = ["six", "apache-tvm==0.1"]\n# ///\n'
    for source, verdict in ((header + "import six", "passed"), ("import six", "not-applicable")):
        assert cli("run", script(source), "--tvm", NEWEST, "--json").result["verdict"] == verdict


def test_pythonpath_cannot_put_another_tvm_in_a_releases_place(cli, script):
    impostor = script("raise SystemExit(9)", "elsewhere/tvm/__init__.py").parents[1]
    ran = cli(
        "run", script("import tvm"), "--tvm", NEWEST, "--json", env={"PYTHONPATH": str(impostor)}
    )
    assert ran.result["verdict"] == "passed"


def test_pips_index_is_used_unless_uv_or_tvmrepro_names_one(monkeypatch, script):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CONFIG_FILE", os.devnull)
    monkeypatch.setenv(
        "PIP_CONFIG_FILE", str(script("[global]\nindex-url = file:///pip", "pip.conf"))
    )
    assert index_settings(None)[0]["UV_DEFAULT_INDEX"] == "file:///pip"
    assert index_settings("file:///own")[0]["UV_DEFAULT_INDEX"] == "file:///own"
    monkeypatch.setenv("UV_INDEX_URL", "file:///uv")
    assert "UV_DEFAULT_INDEX" not in index_settings(None)[0]

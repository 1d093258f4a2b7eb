"""Only the index's own files count as a release, whatever version another TVM gives itself."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from conftest import OLDEST, RELEASES
from uv import find_uv_bin

from tvmrepro import api
from tvmrepro.bisect.bounds import find_end
from tvmrepro.check.expectation import expectation
from tvmrepro.errors import UsageError
from tvmrepro.install.distribution import installed_as, is_release
from tvmrepro.install.model import Distribution, Facts, Identity
from tvmrepro.install.releases import find_release
from tvmrepro.install.revision import Patch
from tvmrepro.recipe.model import Header
from tvmrepro.settings import Settings

RELEASE = Identity("release", "0.25.0", "key", "0.25.0", "c7ba0735a")
OWN = Distribution("apache-tvm", "0.25.0", "1a2b3c4d", is_release=True)
LOCAL = replace(OWN, file="apache_tvm-0.25.0-py3-none-any.whl", is_release=False)
NIGHTLY = Distribution("mlc-ai-nightly-cpu", "0.25.0", "5e6f7a8b")
ENVIRONMENT = replace(RELEASE, kind="environment", spec="/env/bin/python", key="9c8d7e6f")
WHEEL = replace(ENVIRONMENT, kind="wheel", spec=f"/dist/{LOCAL.file}")
PATCH = Patch("applied", "abc1234", "", "abc1234")


@pytest.mark.parametrize(
    ("tvm", "release", "label"),
    [
        (RELEASE, "0.25.0", "0.25.0"),
        (replace(ENVIRONMENT, distribution=OWN), "0.25.0", "0.25.0"),
        (replace(RELEASE, patches=(PATCH,)), None, "0.25.0+abc1234"),
        (replace(ENVIRONMENT, distribution=OWN, modified=True), None, "0.25.0+changes"),
        (replace(WHEEL, distribution=LOCAL), None, "0.25.0+wheel@1a2b3c"),
        (replace(ENVIRONMENT, distribution=LOCAL), None, "0.25.0+wheel@1a2b3c"),
        (replace(ENVIRONMENT, distribution=NIGHTLY), None, "mlc-ai-nightly-cpu 0.25.0"),
        (replace(ENVIRONMENT, facts=Facts(file="/tvm/python/tvm/__init__.py")), None, "c7ba0735a"),
        (replace(ENVIRONMENT, kind="checkout", commit=None), None, "0.25.0+checkout@9c8d7e"),
        (Identity("none", "none"), None, "none"),
    ],
)
def test_only_a_release_goes_by_a_bare_version(tvm, release, label):
    assert (tvm.release, tvm.label) == (release, label)


@pytest.mark.parametrize(("tvm", "mark"), [(WHEEL, "+wheel@9c8d7e"), (ENVIRONMENT, "+env@9c8d7e")])
def test_a_record_that_does_not_say_where_its_tvm_came_from_is_no_release(tvm, mark):
    stored = msgspec.to_builtins(tvm)
    del stored["distribution"]
    opened = msgspec.convert(stored, Identity)
    assert (opened, opened.release, opened.label) == (tvm, None, f"0.25.0{mark}")


def test_check_does_not_say_that_a_local_wheel_is_on_record():
    header = Header(affected=("0.25.0",))
    assert expectation(header, RELEASE).basis == "recorded as failing on 0.25.0"
    basis = expectation(header, replace(WHEEL, distribution=LOCAL)).basis
    assert basis == "recorded as failing on 0.25.0, the nearest to 0.25.0+wheel@1a2b3c"


def test_a_wheel_file_is_no_end_of_a_search_and_no_release_to_triage_on(script):
    path = str(script("", LOCAL.file))
    with pytest.raises(UsageError, match="is a wheel file"):
        find_end(path, Settings(), releases_only=False)
    with pytest.raises(UsageError, match="is no release of apache-tvm"):
        find_release(path, Settings())


def record_line(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def install(site, name, source=b"", direct_url=None):
    """What an installer leaves of a package of one file."""
    for folder in (site / "tvm", site / f"{name}.dist-info"):
        folder.mkdir(parents=True, exist_ok=True)
    (site / "tvm/__init__.py").write_bytes(source)
    (folder / "RECORD").write_text(record_line("tvm/__init__.py", source))
    if direct_url is not None:
        (folder / "direct_url.json").write_text(direct_url)
    return site / "tvm"


@pytest.mark.parametrize(
    ("note", "file"),
    [
        (json.dumps({"url": "file:///my%20wheels/tvm-9.0%2Bfix-any.whl"}), "tvm-9.0+fix-any.whl"),
        (json.dumps({"url": "file:///src/tvm", "dir_info": {}}), ""),
        ("[not json", ""),
    ],
)
def test_what_was_installed_from_an_address_is_no_release(tmp_path, note, file):
    found, _ = installed_as(install(tmp_path, "apache_tvm-9.0", direct_url=note))
    assert found.file == file and not is_release(found)
    assert is_release(replace(found, file=None))


def test_of_two_packages_that_provide_tvm_the_one_whose_files_stay_is_named(tmp_path):
    install(tmp_path, "apache_tvm-9.0", b"first = 1")
    found, edits = installed_as(install(tmp_path, "mlc_ai_nightly_cpu-9.0", b"second = 2"))
    assert (found.name, edits, is_release(found)) == ("mlc-ai-nightly-cpu", None, False)


@pytest.mark.parametrize("version", RELEASES)
def test_a_releases_files_are_known_with_and_without_the_cache(wheel, version, home):
    found, edits = installed_as(Path(wheel(version).identity.facts.file).parent)
    other = replace(found, mark="other")
    assert edits is None and is_release(found) and not is_release(other)
    (home / "cache/installs").unlink()
    assert is_release(found)


def repack(site, path):
    """The installed release as a wheel, with a line added. The same bytes every time."""
    info, record = f"apache_tvm-{OLDEST}.dist-info", ""
    wanted = [*sorted(site.glob("tvm/**/*")), site / info / "METADATA", site / info / "WHEEL"]
    with zipfile.ZipFile(path, "w") as archive:
        for file in (each for each in wanted if each.is_file() and each.suffix != ".pyc"):
            member, content = str(file.relative_to(site)), file.read_bytes()
            content += b"\nis_fixed = True\n" * (member == "tvm/__init__.py")
            archive.writestr(zipfile.ZipInfo(member), content)
            record += record_line(member, content)
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), f"{record}{info}/RECORD,,\n")
    return path


def environment_over(site, folder):
    """An empty one that takes what it lacks from `site`."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (own,) = folder.glob("lib/*/site-packages")
    (own / "rest.pth").write_text(str(site))
    return own


@pytest.mark.long
def test_a_patched_wheel_beside_the_real_one_is_merged_with_it_nowhere(
    cli, script, wheel, tmp_path
):
    site = Path(wheel(OLDEST).identity.facts.file).parents[1]
    (tmp_path / "dist").mkdir()
    patched = repack(site, tmp_path / f"dist/apache_tvm-{OLDEST}-py3-none-any.whl")
    # Found by name, it leaves no note of where it came from.
    environment_over(site, tmp_path / "env")
    flags = ("--no-cache", "--no-deps", "--no-index", "--find-links", patched.parent)
    python = ("--python", tmp_path / "env")
    subprocess.run([find_uv_bin(), "pip", "install", *python, *flags, "apache-tvm"], check=True)
    case = script("""
        import numpy as np, tvm
        ones = tvm.runtime.tensor(np.ones(2, "float32")).numpy()
        np.testing.assert_equal(ones, hasattr(tvm, "is_fixed"))
        """)

    real, file, by_name = api.run(case, tvms=[OLDEST, str(patched), str(tmp_path / "env")])
    (by_path,) = api.run(case, tvms=[file.python])
    others = (file, by_name, by_path)
    assert (real.verdict.value, real.tvm.release) == ("reproduced", OLDEST)
    for run in others:
        assert (run.verdict.value, run.tvm.version, run.tvm.release) == ("passed", OLDEST, None)
        assert run.tvm.label.startswith(f"{OLDEST}+wheel@")

    issue = cli("report", real.id, "--no-verify").out
    assert f"Fails on TVM {OLDEST}." in issue and f"apache-tvm=={OLDEST}" in issue
    rows = {line.split("|")[1].strip(" `"): line for line in issue.split("\n") if line[:1] == "|"}
    assert "passe" not in rows[OLDEST] and all("passe" in rows[run.tvm.label] for run in others)
    reply = cli("report", by_path.id, "--comment", "--no-verify").out
    assert f"passes on TVM `{by_path.tvm.label}`" in reply and f"it fails on {OLDEST}" in reply
    assert f"pip install ./{patched.name}" in reply and f"apache-tvm=={OLDEST}" not in reply
    for folder in ("dist", "env"):
        shutil.rmtree(tmp_path / folder)


def test_a_nightly_is_named_in_the_draft_and_its_install_line(cli, script, tmp_path):
    site = environment_over("", tmp_path / "env")
    install(site, "mlc_ai_nightly_cpu-0.25.0", b"def build(): raise RuntimeError('no')")
    case = script("import tvm\ntvm.build()")
    run = cli("run", case, "--tvm", tmp_path / "env", "--json").result
    assert (run["tvm"]["label"], run["tvm"]["release"]) == ("mlc-ai-nightly-cpu 0.25.0", None)
    draft = cli("report", run["id"], "--no-verify").out
    assert "Fails on TVM `mlc-ai-nightly-cpu 0.25.0`" in draft
    assert "pip install mlc-ai-nightly-cpu==0.25.0" in draft and "apache-tvm==" not in draft

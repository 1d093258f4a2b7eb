"""A commit that a wheel was built from needs no build, and is recorded as that release."""

import pytest
from conftest import MIDDLE
from history import History

from tvmrepro.install import wheels
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Identity, Install, Needs
from tvmrepro.settings import Context, Settings
from tvmrepro.store.ids import new_id


def test_release_s_commit_runs_with_no_command_and_no_clone(cli, script, wheel, home):
    commit = wheel(MIDDLE).identity.commit
    ran = cli("run", script("print()"), "--tvm", commit, "--json")
    assert ran.result["tvm"] == {
        "kind": "release",
        "version": MIDDLE,
        "commit": commit,
        "label": MIDDLE,
        "release": MIDDLE,
        "modified": False,
        "patches": [],
    }
    assert ran.result["verdict"] == "passed" and not (home / "cache/repos").exists()


@pytest.mark.slow
def test_wheel_stands_in_only_on_its_own_word_and_never_for_the_user_s_build(tmp_path, monkeypatch):
    """No generated commit has a wheel, so here one claims it."""
    history = History(tmp_path / "tvm")
    released, mistagged = history.line("..")
    history.git("tag", "-a", "-m", "release", "v7.0.0", released)
    history.git("tag", "v7.1.0", mistagged)
    monkeypatch.setattr(
        wheels, "release", lambda v, *_: Install("", Identity("release", v, commit=released[:9]))
    )
    settings = Settings(repo=str(history.path), build_cmd=history.command)
    commits = Commits(Context(settings))
    assert [commits.is_built(each) for each in (released, mistagged)] == [True, False]
    tvm = commits.install(released).identity
    assert (tvm.kind, tvm.spec, tvm.commit, history.builds) == ("release", "7.0.0", released, [])
    assert Commits(Context(settings), needs=Needs(met_by_wheels=False)).wheel_for(released) is None
    Commits(Context(settings), rebuild_since=new_id()).install(released)
    assert Commits(Context(settings)).install(released).identity.kind == "commit"
    assert history.builds == [released]


@pytest.mark.parametrize(
    ("tag", "version"), [("v0.26.0", "0.26.0"), ("v0.25.0.rc0", None), ("v0.19.0", None)]
)
def test_tag_alone_gives_only_a_wheel_that_was_built_from_it(monkeypatch, tag, version):
    monkeypatch.setattr(wheels, "release", lambda v, *_: Install("", Identity("release", v)))
    wheel = Commits(Context(Settings())).wheel_for(tag)
    assert (wheel and wheel.identity.spec) == version

"""A blobless or treeless `--repo` works, and git fetches nothing into it."""

import shutil

import pytest
from history import SCRIPT, History

from tvmrepro.errors import InstallError
from tvmrepro.git.repository import Repository

pytestmark = pytest.mark.slow
FILTERS = ["--filter=blob:none", "--filter=tree:0"]


@pytest.fixture
def upstream(tmp_path):
    history = History(tmp_path / "upstream")
    history.git("config", "uploadpack.allowFilter", "true")
    return history


def exported(repository, revision, tmp_path):
    folder = tmp_path / f"export-{revision}"
    folder.mkdir()
    repository.export(repository.resolve(revision), folder)
    return (folder / "src/state.cc").read_text()


@pytest.mark.parametrize("kind", FILTERS)
def test_commit_runs_from_a_partial_clone(upstream, kind, cli, script):
    buggy, _ = upstream.line("B.")
    mine = upstream.clone("mine", kind)
    before = mine.snapshot()
    result = cli("run", script(SCRIPT), "--tvm", buggy, *mine.flags, "--json").result
    assert result["verdict"] == "reproduced" and mine.snapshot() == before


@pytest.mark.parametrize("flags", [*FILTERS, "--filter=tree:0 --depth=3"])
@pytest.mark.extended
def test_history_and_later_work_are_read_from_a_partial_clone(upstream, flags, tmp_path):
    commits = upstream.line("xB.c")[1:]
    mine = upstream.clone("mine", *flags.split())
    Repository(str(mine.path))
    unfetched = upstream.commit("theirs", "")
    mine.count = 10
    own = mine.commit("not pushed")
    before = mine.snapshot()
    repository = Repository(str(mine.path))
    assert repository.find(unfetched) is None
    path = repository.path(commits[0], repository.resolve("HEAD"))
    assert path == [*commits, own]
    assert all("src/state.cc" in [f.path for f in c.files] for c in repository.changes(path))
    assert repository.read(commits[1], "src/state.cc") == "fine"
    assert [exported(repository, c, tmp_path) for c in (path[0], own)] == ["bug\n", "not pushed\n"]
    assert mine.snapshot() == before


@pytest.mark.parametrize("kind", FILTERS)
def test_offline_only_what_the_clone_lacks_is_an_error(upstream, kind, tmp_path):
    old, tip = upstream.line("B.")
    mine = upstream.clone("mine", kind)
    shutil.rmtree(upstream.path)
    repository = Repository(str(mine.path))
    assert exported(repository, tip, tmp_path) == "fine\n"
    with pytest.raises(InstallError, match=r"partial clone.*upstream did not supply"):
        exported(repository, old, tmp_path)

"""What goes to a worker and what comes back, with no cluster in between."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from tvmrepro import api
from tvmrepro.cluster import records, runs, wire
from tvmrepro.cluster.bundle import MOST_BYTES, Bundle, pack, unpacked
from tvmrepro.cluster.wire import ClusterError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.runner import not_run
from tvmrepro.install.model import BuildSettings, Identity
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.records.runs import Machine
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Judgement, Verdict


def packed(path, *, confined=False, **extras):
    return pack(find_subject(path, Settings(), api.Extras(**extras)), confined=confined)


def arrived(sent):
    return unpacked(wire.decode(wire.encode(sent.bundle), Bundle))


def names(sent):
    return {os.path.relpath(f"/{name}") for name in sent.bundle.files}


def test_a_test_travels_with_its_conftest_and_modules_and_nothing_else(script):
    script("", "suite/conftest.py"), script("", "suite/aid.py"), script("", "suite/notes.txt")
    path = script("import aid\n\ndef test_a():\n    pass\n", "suite/test_x.py")
    sent = packed(f"{path}::test_a")
    assert names(sent) - {"suite/test_x.py"} == {"suite/conftest.py", "suite/aid.py"}
    with arrived(sent) as (subject, root):
        assert (subject.recipe.name, subject.under_pytest) == (sent.subject.recipe.name, True)
        assert {path.name for path in subject.named.files} == {"conftest.py", "aid.py"}
        assert all(root in path.parents for path in subject.named.files)
    assert not root.exists()


def test_a_model_travels_with_its_data_and_its_inputs(script, tmp_path):
    model = script("graph", "net/model.onnx")
    script("tensor", "net/test_data_set_0/input_0.pb")
    given = script("array", tmp_path / "far" / "é.npy")
    extras = api.Extras.from_flags(None, None, None, inputs=[f"x={given}"])
    sent = pack(find_subject(model.parent, Settings(), extras), confined=True)
    with arrived(sent) as (subject, root):
        assert [path.read_text() for path in subject.given] == ["graph", "tensor", "array"]
        assert all(root in path.parents for path in subject.given)


def test_absolute_paths_lead_to_the_copies(script, tmp_path):
    far, other = (script("1", tmp_path / "far" / name) for name in ("a.txt", "b.txt"))
    path = script(f"open({str(far)!r}), open('/etc/passwd')")
    sent = packed(path, arguments=(f"--data={other}", "/no/such", "/usr/bin"))
    assert set(sent.fingerprints) == {str(far), str(other)}
    with arrived(sent) as (subject, root):
        assert subject.recipe.source == f"open('{root}{far}'), open('/etc/passwd')"
        assert subject.arguments == (f"--data={root}{other}", "/no/such", "/usr/bin")


def test_hidden_files_stay_unless_a_flag_names_them_and_strangers_get_only_their_folder(script):
    script("key", ".env"), script("mine", "own.txt")
    Path("link.txt").symlink_to(".env")
    path = script("open('.env'), open('link.txt'), open('own.txt')", "theirs/case.py")
    assert names(packed(path)) == {"own.txt"}
    assert ".env is hidden" in packed(path).warnings[0]
    assert names(packed(path, confined=True)) == set()
    assert ".env" in names(packed(path, arguments=(".env",)))


def test_too_much_is_refused_with_the_largest_file(script):
    os.truncate(script("", "big.bin"), MOST_BYTES + 1)
    with pytest.raises(api.UsageError, match=r"big\.bin"):
        packed(script("open('big.bin')"))


@pytest.mark.parametrize(
    ("repo", "sent"),
    [
        ("https://me:s3cr3t@git.invalid/tvm?token=s3cr3t", "https://git.invalid/tvm"),
        ("https://s3cr3t@git.invalid/tvm", "https://git.invalid/tvm"),
        ("ssh://git:s3cr3t@git.invalid/tvm", "ssh://git@git.invalid/tvm"),
        ("git@git.invalid:tvm", "git@git.invalid:tvm"),
    ],
)
def test_no_credential_is_in_an_request(script, monkeypatch, repo, sent):
    for name in ("GITHUB_TOKEN", "UV_INDEX_URL", "TVM_API_TOKEN"):
        monkeypatch.setenv(name, "s3cr3t")
    settings = Settings(repo=repo, index="https://me:s3cr3t@index.invalid", api_url="s3cr3t")
    path = script("import os\nos.environ['GITHUB_TOKEN']")
    request = runs.request_for(packed(path), CPU, settings, RunOptions())
    assert request.settings.repo == sent
    assert b"s3cr3t" not in wire.encode(request)


def test_a_worker_that_lacks_the_path_uses_its_own_clone(home, tmp_path):
    sent = Settings(repo=str(tmp_path / "gone"))
    with pytest.raises(api.UsageError, match="is not there"):
        wire.require_repository(wire.on_this_worker(sent))
    (home / "settings.toml").write_text(f'repo = "{tmp_path}"\n')
    assert wire.on_this_worker(sent).repo == str(tmp_path)


@pytest.mark.parametrize(
    ("version", "has"), [("9.9", "has tvmrepro 9.9, and this is"), (ImportError(), "no tvmrepro")]
)
def test_a_worker_with_another_version_is_refused(version, has):
    greeting = wire.encode(wire.Greeting(wire.source_hash(), Machine("w")))
    with pytest.raises(ClusterError, match=has):
        wire.greeted("w", version, greeting)


@pytest.fixture
def receive(script):
    """Takes in a worker's record, with changes to it or to its run."""
    sent, options = packed(script("pass")), RunOptions()
    tvm = Identity("commit", "abc", built_with=BuildSettings("theirs", "rm -r", "", "/bin/x", None))
    judgement = Judgement(Verdict.PASSED, "")
    ran = runs.reply_with(
        not_run(sent.subject, tvm, CPU, options, judgement, Settings()), Path("/w")
    )

    def take(written=None, settings=None, **run):
        text = json.dumps(json.loads(ran.record.run) | run)
        record = replace(ran.record, run=text, written=written or {})
        request = runs.request_for(sent, CPU, settings or Settings(build_cmd="make"), options)
        return runs.receive(replace(ran, record=record), Machine("w"), sent, request).run

    return take


@pytest.mark.parametrize("name", ["../x", "a/../../x", "{tmp}/x", "", "a//x", "x\0"])
def test_a_file_that_comes_back_cannot_leave_its_record(receive, tmp_path, name):
    with pytest.raises(ClusterError, match="outside its folder"):
        receive({name.format(tmp=tmp_path): b"!"})
    assert not list(tmp_path.rglob("x"))
    assert not list(api.history())


def test_a_record_chooses_no_place_and_no_command(receive):
    for change in ({"id": "../../x"}, {"tvm": {"kind": "environment", "spec": "/bin/x"}}):
        with pytest.raises(ClusterError, match="names no run"):
            receive(**change)
    run = receive({"out/a.txt": b"a"}, python="/bin/x", path="/etc/passwd", script_hash="../y")
    assert (run.python, Path(run.path).name, run.worker.name) == (None, "case.py", "w")
    assert (run.tvm.built_with.build_cmd, run.tvm.built_with.python) == ("make", None)
    assert ".." not in run.script_hash
    assert (api.written_files(run) / "out" / "a.txt").read_text() == "a"
    assert list(api.history()) == [run]
    with pytest.raises(ClusterError, match="id of another"):
        records.store(run, None, "", None)


def test_a_run_that_was_not_confined_is_not_taken_for_one_that_was(receive):
    with pytest.raises(ClusterError, match="did not confine"):
        receive(settings=Settings(sandbox=True))


def test_a_folder_cannot_send_work_away_by_being_entered(script):
    file = script('cluster = "tcp://127.0.0.1:1"\n', ".tvmrepro.toml")
    with pytest.raises(api.UsageError, match="sets cluster, and you have not trusted it"):
        api.run(script("pass"), tvms=["0.26.0"])
    assert api.load_settings().override(cluster="none").scheduler() is None
    api.trust(file)
    assert api.load_settings().scheduler() == "tcp://127.0.0.1:1"


@pytest.mark.parametrize("address", ["", "localhost", "http://127.0.0.1:1", "127.0.0.1:70000"])
def test_what_is_no_address_never_reaches_dask(address):
    """Given none, Dask would start a cluster of its own."""
    with pytest.raises(api.UsageError, match="is not a scheduler's"):
        api.run("if-branch-segfault", tvms=["0.26.0"], settings=Settings(cluster=address))


def test_a_tvm_that_only_this_machine_has_is_refused(script):
    wheel = script("", "apache_tvm-1.0-py3-none-any.whl")
    with pytest.raises(api.UsageError, match="only on this machine"):
        api.run(script("import tvm"), tvms=[str(wheel)], settings=Settings(cluster="127.0.0.1:1"))


@pytest.mark.slow
def test_a_write_that_a_worker_refuses_does_not_suggest_writable(script, monkeypatch, tmp_path):
    monkeypatch.setenv("TVMREPRO_NO_OVERLAY", "1")
    header = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
    path = script(f"{header}open('/' + {str(tmp_path)[1:]!r} + '/out', 'w')")
    (here,), (there,) = (api.run(path, settings=Settings(on_worker=on)) for on in (False, True))
    if "was refused" not in here.reason:
        pytest.skip("This system has no Landlock.")
    assert "--writable" in here.reason
    assert "relative path" in there.reason and "--writable" not in there.reason


def test_a_link_out_of_a_named_folder_is_not_followed(script):
    script("1", "data/own.txt")
    Path("data/key.txt").symlink_to(script("key", "private/key.txt"))
    sent = packed(script("x = 1"), confined=True, arguments=(str(Path("data").absolute()),))
    assert names(sent) == {"data/own.txt"}


def test_a_folder_that_stays_behind_is_warned_of(script, tmp_path):
    folder = script("1", tmp_path / "elsewhere" / "a.npy").parent
    sent = packed(script(f"import glob\nglob.glob('{folder}/*.npy')"))
    assert f"did not get the folder {folder}" in sent.warnings[0]


def test_the_guard_s_settings_travel_and_nobody_s_writable_applies(home, tmp_path):
    (home / "settings.toml").write_text(f'writable = ["{tmp_path}"]\nsandbox-disk = "1G"\n')
    mine = Settings(writable=("/mine",), unguarded=True, sandbox_disk="3G", sandbox_processes=7)
    sent = wire.encode(wire.for_workers(mine))
    assert b"/mine" not in sent
    there = wire.on_this_worker(wire.decode(sent, Settings))
    assert (there.unguarded, there.sandbox_disk, there.sandbox_processes) == (True, "3G", 7)
    assert there.writable == ()


@pytest.mark.parametrize("command", ["run", "check", "bisect", "triage"])
def test_writable_as_a_flag_is_refused_with_a_cluster(cli, script, command):
    path = script("import tvm")
    own = {"triage": ("-o", "out"), "bisect": ()}.get(command, ("--tvm", "0.26.0"))
    ran = cli(command, path, *own, "--writable", "data", "--cluster", "127.0.0.1:1")
    assert ran.code == 2
    assert "--writable names a path on this machine" in ran.err

"""What an output may replace, and how it is written."""

import os
import random
import socket
import stat
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import pytest

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.store import files
from tvmrepro.store.outputs import Output

pytestmark = pytest.mark.slow

OUT = Path("out.md")
NOBODY = 65534


def write(data, path=OUT, kind="report", **flags):
    """As a new command would."""
    return Output(path, kind, **flags).write(data)


def refusal(path=OUT, kind="report", **flags):
    with pytest.raises(UsageError) as caught:
        Output(path, kind, **flags)
    return f"{caught.value.message} {caught.value.hint}"


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_only_our_own_unchanged_file_is_replaced_without_force():
    OUT.write_bytes(b"mine")
    assert "no record" in refusal() and "--force" in refusal()
    write(b"first", force=True)
    write(b"second")
    assert contents() == {"out.md": b"second"}
    OUT.write_bytes(b"mine")
    assert "has been changed" in refusal() and "--force" in refusal()


def test_text_that_was_forced_away_is_the_users_when_it_comes_back():
    OUT.write_bytes(b"mine")
    write(b"ours", force=True)
    OUT.write_bytes(b"mine")
    assert "has been changed" in refusal()


def test_copy_of_an_output_is_the_users():
    Path("kept.md").write_bytes(write(b"ours").read_bytes())
    assert "no record" in refusal("kept.md")


def test_report_does_not_replace_a_program_of_ours():
    write(b"print()", kind="program")
    assert "is a program, not a report" in refusal()


def test_nothing_is_made_until_there_is_a_result():
    output = Output("new/deep/" + "x" * 250, "report")
    assert os.listdir() == []
    assert output.write(b"ours").read_bytes() == b"ours"


def test_empty_file_is_filled_for_whoever_holds_it_open():
    with tempfile.NamedTemporaryFile() as held:
        output = Output(held.name, "program")
        output.write(b"a long text")
        output.write(b"short")
        assert held.read() == b"short"


@pytest.mark.parametrize("force", [False, True])
def test_edit_during_the_work_is_kept_and_the_result_goes_beside_it(force):
    write(b"earlier")
    Path("out-2.md").write_bytes(b"taken")
    said = []
    output = Output(OUT, "report", force=force, notify=said.append)
    OUT.write_bytes(b"mine")
    assert output.write(b"first") == output.write(b"second") == Path("out-3.md")
    assert contents() == {"out.md": b"mine", "out-2.md": b"taken", "out-3.md": b"second"}
    assert len(said) == 1 and "out-3.md" in said[0]


@pytest.mark.parametrize("make", [Path.mkdir, os.mkfifo, lambda path: path.symlink_to("mine.md")])
def test_whatever_takes_the_name_during_the_work_stays(make):
    Path("mine.md").write_bytes(b"mine")
    output = Output(OUT, "report", force=True)
    make(OUT)
    assert output.write(b"ours") == Path("out-2.md")
    assert Path("mine.md").read_bytes() == b"mine" and not stat.S_ISREG(OUT.lstat().st_mode)


@pytest.mark.parametrize("seed", range(8))
def test_no_order_of_writes_edits_and_kills_loses_an_edit_or_disowns_a_file(seed, monkeypatch):
    chance, staged, theirs = random.Random(seed), files.staged, {}

    def disturbed(path, *rest):
        if chance.random() < 0.15:
            raise KeyboardInterrupt
        if path.suffix == ".md" and chance.random() < 0.1:
            path.write_bytes(theirs.setdefault(path.name, b"mine"))
        return staged(path, *rest)

    monkeypatch.setattr(files, "staged", disturbed)
    path = OUT
    for step in range(40):
        if path.name in theirs:
            assert "--force" in refusal(path)
            path = Path(f"{step}.md")
        output, data = Output(path, "report"), b"%d" % chance.randrange(3)
        try:
            assert output.write(data).read_bytes() == data
        except KeyboardInterrupt:
            path = output.path
        assert theirs.items() <= contents().items()
    assert theirs


def test_commands_that_write_one_file_at_once_do_not_take_each_other_for_the_user():
    def several(number):
        for step in range(10):
            outputs[number].write(b"%d %d" % (number, step))

    outputs = [Output(OUT, "report") for _ in range(4)]
    threads = [threading.Thread(target=several, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert os.listdir() == ["out.md"] and OUT.read_bytes().endswith(b" 9")


def test_symbolic_link_stays_and_its_target_is_judged_and_written():
    OUT.symlink_to("site/real.md")
    write(b"first")
    write(b"second", "site/real.md")
    assert OUT.is_symlink() and OUT.read_bytes() == b"second"
    Path("site/real.md").write_bytes(b"mine")
    assert "has been changed" in refusal()


def test_other_name_of_a_hard_link_keeps_its_text():
    os.link(write(b"first"), "backup.md")
    write(b"second")
    assert contents() == {"out.md": b"second", "backup.md": b"first"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_input_is_refused_under_any_name_even_with_force(link):
    Path("case.py").write_bytes(b"mine")
    link("case.py", OUT)
    said = refusal(force=True, inputs={Path("case.py"): "the script itself"})
    assert "is the script itself" in said and "--force" not in said


def test_mode_and_owner_are_kept_and_a_read_only_file_needs_force():
    write(b"first").chmod(0o750)
    owner = NOBODY if os.geteuid() == 0 else os.geteuid()
    os.chown(OUT, owner, -1)
    found = write(b"second").stat()
    assert (stat.S_IMODE(found.st_mode), found.st_uid) == (0o750, owner)
    OUT.chmod(0o444)
    assert "read-only" in refusal() and "--force" in refusal()
    assert stat.S_IMODE(write(b"third", force=True).stat().st_mode) == 0o444


def test_places_that_cannot_take_a_file_are_named_even_with_force():
    Path("loop").symlink_to("loop")
    OUT.write_bytes(b"mine")
    with socket.socket(socket.AF_UNIX) as server, OUT.open() as reading:
        server.bind("socket")
        causes = {
            ".": "is a folder",
            "socket": "not a file or a pipe",
            "loop": "symbolic links",
            "out.md/inner": "Not a directory",
            "x" * 300: "too long",
            "/dev/fd/999": "Bad file descriptor",
            f"/dev/fd/{reading.fileno()}": "Permission denied",
        }
        for path, cause in causes.items():
            assert cause in refusal(path, force=True)


def test_pipe_and_null_device_are_written_to_and_stay_what_they_are():
    os.mkfifo("pipe")
    output, read = Output("pipe", "report"), []
    reader = threading.Thread(target=lambda: read.append(Path("pipe").read_bytes()))
    reader.start()
    output.write(b"ours")
    reader.join()
    assert read == [b"ours"] and Path("pipe").is_fifo()
    assert write(b"ours", os.devnull).is_char_device()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_write_that_fails_names_the_file_and_the_cause():
    with pytest.raises(StoreError, match="Cannot write /dev/full: No space left"):
        write(b"ours", "/dev/full")


def test_descriptor_of_a_file_is_written_at_its_position():
    with OUT.open("wb", buffering=0) as log:
        log.write(b"before ")
        Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
        write(b"ours", "link")
        log.write(b" after")
    assert OUT.read_bytes() == b"before ours after"


def test_step_summary_is_added_to_even_with_force(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(OUT.absolute()))
    write(b"| a |")
    write(b"## Second", force=True)
    assert OUT.read_bytes() == b"| a |\n\n## Second"


def as_ordinary_user(work):
    """Permissions do not bind root. `work` starts in an empty folder that holds the data too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if not (child := os.fork()):
            try:
                if os.geteuid() == 0:
                    os.chown(folder, NOBODY, NOBODY)
                    os.setgid(NOBODY)
                    os.setuid(NOBODY)
                os.chdir(folder)
                os.environ["TVMREPRO_HOME"], tempfile.tempdir = f"{folder}/data", folder
                work()
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
                os._exit(1)
            os._exit(0)
        return os.waitpid(child, 0)[1]


def test_read_only_data_folder_stops_no_write_and_says_what_it_costs():
    def work():
        Path("data").mkdir(0o500)
        said = []
        output = Output(OUT, "report", notify=said.append)
        assert output.write(b"first") == output.write(b"second") == OUT
        assert OUT.read_bytes() == b"second"
        assert len(said) == 1 and "--force" in said[0]
        assert "no record" in refusal()

    assert as_ordinary_user(work) == 0


def test_closed_folder_takes_no_new_file_but_its_own_can_be_written():
    def work():
        path = write(b"first", "closed/out.md")
        path.parent.chmod(0o500)
        assert "Permission denied" in refusal("closed/new/out.md", force=True)
        output = Output(path, "report")
        assert output.write(b"2nd").read_bytes() == path.read_bytes() == b"2nd"
        path.write_bytes(b"mine")
        assert (output.write(b"third").read_bytes(), path.read_bytes()) == (b"third", b"mine")

    assert as_ordinary_user(work) == 0

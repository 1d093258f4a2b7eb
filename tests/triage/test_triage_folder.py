"""The output folder never loses anything of the user's."""

import hashlib
import json
import random
import threading
from pathlib import Path

import pytest

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.progress import silent
from tvmrepro.store import files
from tvmrepro.triage.folder import OutputFolder, open_output
from tvmrepro.triage.workspace import ToolVersion

OUT = Path("out")


def case(identity="a", stem="bug"):
    """As a new call would open it."""
    with open_output(OUT, 1, silent) as out:
        return out.case(identity, stem)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_edited_reply_stands_until_there_is_a_new_one_which_goes_beside_it():
    case().write({"reply.md": b"first"})
    (OUT / "bug/reply.md").write_bytes(b"mine")
    assert case().write({"reply.md": b"first"}) == {"reply.md": "reply.md"}
    assert contents(OUT / "bug") == {"reply.md": b"mine"}
    for text in (b"second", b"third"):
        assert case().write({"reply.md": text}) == {"reply.md": "reply-2.md"}
        assert contents(OUT / "bug") == {"reply.md": b"mine", "reply-2.md": text}
    case().write({})
    assert contents(OUT / "bug") == {"reply.md": b"mine"}


def test_force_replaces_an_earlier_edit_but_no_later_one_and_no_source():
    names = ("reply.md", "script.py", "log.txt")
    case().write(dict.fromkeys(names, b"first"))
    paths = [OUT / "bug" / name for name in names]
    for path in paths:
        path.write_bytes(b"mine")
    case().write(dict.fromkeys(names, b"second"))
    folder = case()
    folder.force(paths, inputs=[OUT / "bug/script.py"])
    (OUT / "bug/log.txt").write_bytes(b"mine, later")
    folder.write(dict.fromkeys(names, b"second"))
    assert contents(OUT / "bug") == {
        "reply.md": b"second",
        "script.py": b"mine",
        "script-2.py": b"second",
        "log.txt": b"mine, later",
        "log-2.txt": b"second",
    }
    (OUT / "bug/reply.md").write_bytes(b"mine")
    assert folder.write({"reply.md": b"third"}) == {"reply.md": "reply-2.md"}


def test_edit_made_while_the_new_text_is_being_saved_is_kept(monkeypatch):
    case().write({"reply.md": b"first"})
    staged = files.staged

    def edited_meanwhile(path, *rest):
        if path.name == "reply.md":
            path.write_bytes(b"mine")
        return staged(path, *rest)

    monkeypatch.setattr(files, "staged", edited_meanwhile)
    assert case().write({"reply.md": b"second"}) == {"reply.md": "reply-2.md"}
    assert contents(OUT / "bug") == {"reply.md": b"mine", "reply-2.md": b"second"}


def test_folder_that_was_moved_and_has_no_other_record_is_still_known():
    Path("old/bug").mkdir(parents=True)
    Path("old/bug/reply.md").write_bytes(b"first")
    mark = {
        "format": 1,
        "owner": files.digest(ascii("a")),
        "places": {"reply.md": "reply.md"},
        "written": {"reply.md": [hashlib.sha256(b"first").hexdigest()[:20]]},
    }
    Path("old/bug/.tvmrepro-case.json").write_text(json.dumps(mark))
    Path("old").rename(OUT)
    case().write({"reply.md": b"second"})
    assert contents(OUT / "bug") == {"reply.md": b"second"}


def test_link_is_neither_followed_nor_replaced():
    case().write({"reply.md": b"ours"})
    (OUT / "bug/reply.md").rename("kept.md")
    (OUT / "bug/reply.md").symlink_to(Path("kept.md").absolute())
    assert case().write({"reply.md": b"new"}) == {"reply.md": "reply-2.md"}
    assert (OUT / "bug/reply.md").is_symlink() and Path("kept.md").read_bytes() == b"ours"


def test_each_source_keeps_its_folder_and_takes_none_of_the_users():
    (OUT / "bug").mkdir(parents=True)
    (OUT / "bug/notes.txt").write_text("mine")
    names = [case(identity).path.name for identity in ("a", "b", "a", "b")]
    assert names == ["bug-2", "bug-3", "bug-2", "bug-3"]
    assert case("c", "../../\x1b[31m é").path == OUT / "31m"


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_no_order_of_writes_edits_and_kills_loses_an_edit(seed, monkeypatch):
    chance, folder, theirs = random.Random(seed), case().path, {}
    staged = files.staged

    def killed_at_times(*arguments):
        if dying and chance.random() < 0.4:
            raise KeyboardInterrupt
        return staged(*arguments)

    monkeypatch.setattr(files, "staged", killed_at_times)
    for step in range(30):
        dying = chance.random() < 0.4
        if chance.random() < 0.25:
            name = chance.choice(["a.md", "b.md", *contents(folder)])
            (folder / name).write_bytes(theirs.setdefault(name, b"mine %d" % step))
        wanted = {x: b"%d" % chance.randrange(3) for x in ("a.md", "b.md") if chance.random() < 0.8}
        try:
            places = case().write(wanted)
        except KeyboardInterrupt:
            assert theirs.items() <= contents(folder).items()
            continue
        assert contents(folder) == {places[role]: data for role, data in wanted.items()} | theirs


def test_damaged_mark_makes_a_folder_the_users_and_a_newer_format_is_refused():
    case().write({"reply.md": b"ours"})
    (OUT / "bug/.tvmrepro-case.json").write_text("{")
    assert case().path.name == "bug-2" and contents(OUT / "bug") == {"reply.md": b"ours"}
    (OUT / ".tvmrepro-triage.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StoreError, match="format 99"):
        OutputFolder(OUT)


def test_second_call_waits_for_the_first_but_not_beyond_its_time():
    waiting, entered = threading.Event(), []

    def second():
        with open_output(OUT, 60, lambda _: waiting.set()) as out:
            entered.extend(out.cases)

    thread = threading.Thread(target=second)
    with open_output(OUT, 1, silent) as out:
        thread.start()
        assert waiting.wait(60)
        out.case("a", "bug")
        with pytest.raises(StoreError, match="Another call"), open_output(OUT, 0, silent):
            pass
    thread.join()
    assert len(entered) == 1


def test_output_that_is_a_file_or_a_case_is_refused(script):
    for path in (script("mine", "notes.txt"), case().path):
        with pytest.raises(UsageError), open_output(path, 1, silent):
            pass


def test_case_keeps_the_version_that_began_it_until_it_is_begun_again():
    assert case().manifest.begun_by == ToolVersion()
    mark, earlier = OUT / "bug/.tvmrepro-case.json", {"version": "0.0.1", "judge": 2}
    mark.write_text(json.dumps(json.loads(mark.read_text()) | {"begun_by": earlier}))
    case().write({"reply.md": b"text"})
    assert case().manifest.begun_by == ToolVersion(**earlier)
    case().begin_again()
    assert case().manifest.begun_by == ToolVersion()

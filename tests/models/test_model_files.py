"""What is refused, and what is told apart, before anything is installed."""

import os
from pathlib import Path

import pytest

from tvmrepro.api import check
from tvmrepro.bisect.resume import SearchFlags, start_request
from tvmrepro.errors import UsageError
from tvmrepro.matrix import run_matrix
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model_flags import ModelFlags
from tvmrepro.recipe.subject import Extras
from tvmrepro.records.runs import subject_as_run
from tvmrepro.settings import Settings


def subject(name, args=None, **flags):
    return find_subject(name, Settings(), Extras.from_flags(args, None, None, **flags))


def naming(weights):
    """The bytes by which a model names a file of weights."""
    return b"\x08\x09\x0a\x08location\x12" + bytes([len(weights)]) + weights.encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.example/spec/v1\n", "is a Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "is a web page"),
        (naming("m.bin"), "keeps its weights in m.bin, which is not there"),
        (naming("../key"), "hidden or outside its folder"),
        (naming(".ssh/key"), "hidden or outside its folder"),
        (naming("/etc/hostname"), "hidden or outside its folder"),
    ],
)
def test_a_file_that_is_no_whole_model_is_refused_with_the_cause(content, cause):
    Path("m.onnx").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        subject("m.onnx")


@pytest.mark.parametrize("large", ["m.onnx", "m.bin"])
def test_a_model_past_the_limit_is_refused_unread(large):
    Path("m.onnx").write_bytes(naming("m.bin"))
    Path("m.bin").touch()
    os.truncate(large, 2**40)
    with pytest.raises(UsageError, match="the limit is 2"):
        subject("m.onnx")


def test_weights_that_are_a_link_to_another_folder_are_refused(tmp_path):
    (tmp_path / "key").write_text("mine")
    Path("m.onnx").write_bytes(naming("m.bin"))
    Path("m.bin").symlink_to(tmp_path / "key")
    with pytest.raises(UsageError, match="leads out of the model's folder"):
        subject("m.onnx")


def test_weights_may_be_linked_beside_the_models_own_file_but_not_to_a_hidden_one(tmp_path):
    blobs = tmp_path / ".cache/blobs"
    blobs.mkdir(parents=True)
    (blobs / "aa").write_bytes(naming("m.bin"))
    Path("m.onnx").symlink_to(blobs / "aa")
    for name in ("bb", ".key"):
        (blobs / name).write_text("1")
    Path("m.bin").symlink_to(blobs / "bb")
    assert subject("m.onnx").given[1].name == "m.bin"
    Path("m.bin").unlink()
    Path("m.bin").symlink_to(blobs / ".key")
    with pytest.raises(UsageError, match="or to a hidden file"):
        subject("m.onnx")


def with_input(size):
    """The bytes of a model with an input of one axis, whose `Dimension` has these."""
    for field in (1, 2, 1, 2, 11, 7):
        size = bytes([field * 8 + 2, len(size)]) + size
    return b"\x08\x09" + size


@pytest.mark.parametrize(
    ("size", "dynamic"),
    [
        (b"\x08\x03", False),
        (b"\x12\x01n", True),
        (b"", True),
        (b"\x08" + b"\xff" * 9 + b"\1", True),
    ],
)
def test_fixed_sizes_and_a_pipeline_are_other_subjects_of_the_same_report(size, dynamic):
    Path("m.onnx").write_bytes(with_input(size))
    plain, fixed, zero = (
        subject("m.onnx", **flags) for flags in ({}, {"fixed_shapes": True}, {"pipeline": "zero"})
    )
    assert plain.recipe.hash == fixed.recipe.hash == zero.recipe.hash
    assert (plain.key != fixed.key) == dynamic
    assert zero.key not in (plain.key, fixed.key)


@pytest.mark.parametrize(("held", "taken"), [("zero", "zero"), ('zero")', "")])
def test_a_reduced_model_keeps_its_pipeline_unless_another_is_named(held, taken):
    entry = b"\x0a\x11tvmrepro.pipeline\x12" + bytes([len(held)]) + held.encode()
    Path("m.onnx").write_bytes(with_input(b"\x08\x03") + b"\x72" + bytes([len(entry)]) + entry)
    assert subject("m.onnx").extras.pipeline == taken
    assert subject("m.onnx", pipeline="default").extras.pipeline == "default"


def test_a_folder_stands_for_its_models_and_each_bad_one_gets_its_own_cell():
    for name in ("a.onnx", "one/model.onnx", "two/model.onnx", "two/int8.onnx", ".git/b.onnx"):
        Path("all", name).parent.mkdir(parents=True, exist_ok=True)
        Path("all", name).touch()
    Path("all/export.py").write_text("raise SystemExit")
    Path("all/gone.pt2").symlink_to("nowhere")
    runs = run_matrix("all", tvms=["0.26.0"]).runs
    assert [run.recipe for run in runs] == ["a", "gone", "one", "int8", "model"]
    assert {run.verdict.value for run in runs} == {"error"}
    assert "a.onnx is empty" in runs[0].reason and "not there" in runs[1].reason
    with pytest.raises(UsageError, match="is empty"):
        run_matrix("all/a.onnx", tvms=["0.26.0"])
    with pytest.raises(UsageError, match="is empty"):
        subject_as_run(runs[0])
    checked = check("all/two", "all/a.onnx", tvm="0.26.0").document()
    assert [each["verdict"] for each in checked["results"]] == ["error"] * 3
    Path("none").mkdir()
    with pytest.raises(UsageError, match="holds no model"):
        run_matrix("none")


def test_a_verdict_belongs_to_the_content_the_weights_and_the_flags_and_not_the_place():
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "M.ONNX").write_bytes(naming("m.bin"))
        Path(folder, "m.bin").write_text("1")
    first = subject("a/M.ONNX")
    assert (first.recipe.hash, first.key) == (
        subject("b/M.ONNX").recipe.hash,
        subject("b/M.ONNX").key,
    )
    assert subject("a/M.ONNX", rtol=0.1).key != first.key
    assert subject("a/M.ONNX", shapes=["x=2"]).key != first.key
    Path("b/m.bin").write_text("2")
    assert subject("b/M.ONNX").key != first.key
    assert first.given == (Path("a/M.ONNX").absolute(), Path("a/m.bin").absolute())


def test_a_search_is_for_the_model_with_its_flags():
    Path("m.onnx").write_bytes(b"\x08\x09")
    wanted = SearchFlags(extras=Extras.from_flags(None, None, None, shapes=["x=2"]))
    request = start_request("m.onnx", wanted, Settings())
    assert request.script_hash == subject("m.onnx", shapes=["x=2"]).recipe.hash
    assert wanted.over(request) == request


@pytest.mark.parametrize("typed", ["x=1,3,8", "x=1x3x8", " x = [1, 3, 8] ", "x=(1,3,8,)"])
def test_a_shape_is_read_as_people_type_it(typed):
    assert ModelFlags.parse([], [typed], None, None).shapes == {"x": (1, 3, 8)}


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("m.onnx", {"shapes": ["1,3"]}, "does not name an input"),
        ("m.onnx", {"shapes": ["x=1,-3"]}, "is not a list of sizes"),
        ("m.onnx", {"shapes": ["x=1", "x=2"]}, "gives 'x' twice"),
        ("m.onnx", {"inputs": ["x=none.npy"]}, "there is no file"),
        ("m.onnx", {"rtol": float("nan")}, "is not a tolerance"),
        ("m.onnx", {"args": "-v"}, "--args is for a script"),
        ("if-branch-segfault", {"atol": 1.0}, "are for a model"),
        ("if-branch-segfault", {"fixed_shapes": True}, "are for a model"),
        ("m.onnx", {"pipeline": 'zero")'}, "is not a name"),
    ],
)
def test_a_wrong_flag_is_refused(name, flags, cause):
    Path("m.onnx").write_bytes(b"\x08\x09")
    with pytest.raises(UsageError, match=cause):
        subject(name, **flags)


@pytest.mark.parametrize(
    ("name", "flags", "released"),
    [
        ("m.onnx", {}, "1d11220987bd8df5a8b3"),
        ("m.pt2", {}, "b20e1e87ede82c169d3b"),
        ("folder", {}, "d908cfc048060dcdb449"),
        ("m.onnx", {"atol": 0.0}, "c650afd24ce53838f796"),
        ("m.onnx", {"shapes": ["x=2", "é=1,3"], "rtol": 0.1}, "87ec12638ba3706ae8e0"),
    ],
)
def test_a_model_keeps_the_key_under_which_it_may_have_been_filed(name, flags, released):
    for number in (0, 10, 2):
        Path(f"folder/test_data_set_{number}").mkdir(parents=True)
    for file in ("m.onnx", "folder/model.onnx"):
        Path(file).write_bytes(b"\x08\x09")
    Path("m.pt2").write_bytes(b"PK")
    assert subject(name, **flags).recipe.hash == released

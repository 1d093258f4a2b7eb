"""A model as a recipe: a script of ours that checks it, and names it by its content."""

from __future__ import annotations

import ast
import hashlib
import mmap
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.guest.models.request import Options
from tvmrepro.recipe.model import Recipe, parse_recipe
from tvmrepro.recipe.model_flags import MODEL_PACKAGES, BadModel, ModelFlags, names_model
from tvmrepro.source.tree import syntax_tree
from tvmrepro.store.files import hash_of
from tvmrepro.units import format_size

MOST_BYTES = 2**31
"""Protobuf's limit for one message. TVM's frontends hold all weights in one."""
_MOST_INPUT_BYTES = 2**30
_IN_FOLDER = "model.onnx"
_SCRIPT = """\
# /// script
# dependencies = {packages}
# [tool.tvmrepro]
# expected = "TVM imports, compiles and runs the model, and its results match the reference."
# needs = ["relax"]
# ///
from tvmrepro.guest.models.entry import check

"""
"""With `_call`, a model's script. Its hash keys findings and what was filed: change no letter."""
_OF_FILE = ("frontend", "digest", "weights", "data_sets")
"""The options that a script has with no flag given."""
_OF_FLAGS = ("inputs", "input_digests", "shapes", "rtol", "atol")
# Where a tensor's values are in another file. Finding these is all that is read of a model here.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x1f])")
# An entry of an ONNX model's `metadata_props`. Protobuf lets a field be added at the very end.
_MARK = b"\x72\x18\x0a\x10tvmrepro.sandbox\x12\x04true"
_MARK_WITHIN = 2**20
"""Of the file's end. A tool that saves the model again puts only its functions after it."""
_NOT_THE_FILE = {
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the model with `git lfs pull`"),
    b"<!doctype html": ("a web page", "download the raw file"),
    b"<html": ("a web page", "download the raw file"),
}


def is_model(path: Path) -> bool:
    """Of a folder, whether it is one model. A download may hold others beside `model.onnx`."""
    if not path.is_dir():
        return names_model(path)
    others = (each for each in path.glob("[!.]*") if names_model(each) and each.name != _IN_FOLDER)
    return os.path.lexists(path / _IN_FOLDER) and (
        any(path.glob("test_data_set_*")) or not any(others)
    )


def models_in(folder: Path, also: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """At any depth, but in no hidden folder, and through no link to a folder of several."""
    found = []
    for path in sorted(folder.glob("[!.]*")):
        if is_model(path) or also(path):
            found.append(path)
        elif path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            found += models_in(path, also)
    return found


def recipe_or_stand_in(path: Path) -> Recipe:
    """One that cannot be read gets a script that names no content. `with_flags` then says why."""
    try:
        return model_recipe(path)
    except BadModel:
        path = Path(os.path.abspath(path))
        name, file = (path.name, path / _IN_FOLDER) if path.is_dir() else (path.stem, path)
        return parse_recipe(bare_recipe().source, name, file)


def model_recipe(path: Path) -> Recipe:
    """For a model's file, or a folder in ONNX's test-data layout."""
    path = Path(os.path.abspath(path))
    file = path / _IN_FOLDER if path.is_dir() else path
    sets = [each.name for each in path.glob("test_data_set_*") if each.is_dir()]
    _check_file(file)
    weights = _weight_files(file) if file.suffix.lower() == ".onnx" else []
    _check_size(file, [file, *(file.parent / name for name in weights)], MOST_BYTES)
    confined = file.suffix.lower() == ".onnx" and _has_mark(file)
    options = Options(
        frontend=file.suffix.lower()[1:].replace("pt2", "torch"),
        digest=(_unmarked_hash(file) if confined else hash_of(file)).hex()[:20],
        weights=weights,
        data_sets=sorted(sets, key=lambda name: (len(name), name)),
    )
    needed = [*MODEL_PACKAGES[file.suffix.lower()], *["transformers"] * _holds_its_cache(file)]
    packages = str(needed).replace("'", '"')
    text = _SCRIPT.format(packages=packages) + _call(options)
    name = path.name if path.is_dir() else path.stem
    if confined:
        from tvmrepro.recipe.marking import marked

        text = marked(text)
    return parse_recipe(text, name, file)


def _holds_its_cache(file: Path) -> bool:
    """Whether a `.pt2`'s example inputs cannot be unpickled without `transformers`."""
    if file.suffix.lower() != ".pt2":
        return False
    import zipfile

    with (
        suppress(Exception),
        zipfile.ZipFile(file) as archive,
    ):  # Loading it will say what is wrong.
        for name in archive.namelist():
            if "sample_inputs" in name:
                with archive.open(name) as examples:
                    return b"ctransformers." in examples.read(2**20)
    return False


def marked_model(onnx: bytes) -> bytes:
    """For a model what `marked` is for a script."""
    return onnx if _MARK in onnx[-_MARK_WITHIN:] else onnx + _MARK


def _has_mark(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _MARK_WITHIN))
        return _MARK in stream.read()


def _unmarked_hash(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes().removesuffix(_MARK)).digest()


def with_flags(recipe: Recipe, flags: ModelFlags) -> Recipe:
    if not names_model(recipe.path):
        raise UsageError(
            "--input, --shape, --fixed-shapes, --pipeline, --rtol and --atol are for a model, and "
            f"{recipe.name} is a script.",
            "leave them out",
        )
    if recipe.path and not _options(recipe).digest:
        recipe = replace(model_recipe(recipe.path), name=recipe.name)
    if flags == ModelFlags():
        return recipe
    inputs = {
        name: Path(os.path.abspath(os.path.expanduser(f))) for name, f in flags.inputs.items()
    }
    for name, file in inputs.items():
        if not file.is_file():
            raise UsageError(f"--input {name}: there is no file {file}.", "write NAME=FILE.npy")
        _check_size(file, [file], _MOST_INPUT_BYTES)
    old = _options(recipe)
    new = replace(
        old,
        inputs={name: str(file) for name, file in inputs.items()},
        input_digests=[hash_of(file).hex()[:20] for file in inputs.values()],
        shapes=dict(flags.shapes),
        rtol=flags.rtol,
        atol=flags.atol,
    )
    return replace(recipe, source=recipe.source.replace(_call(old), _call(new)))


def with_part(recipe: Recipe, part: tuple[Sequence[int], str, bool], *, named: bool) -> Recipe:
    """Only these nodes are checked. As another script, it has findings of its own."""
    old = _options(recipe)
    new = replace(old, part=part, named=named)
    return replace(recipe, source=recipe.source.replace(_call(old), _call(new)))


def has_part(recipe: Recipe) -> bool:
    return _options(recipe).part is not None


def files_of(recipe: Recipe) -> tuple[Path, ...]:
    """All that its check reads."""
    assert recipe.path is not None
    options, folder = _options(recipe), recipe.path.parent
    data = (path for name in options.data_sets for path in sorted((folder / name).glob("*.pb")))
    brought = (*(folder / name for name in options.weights), *data)
    # A download cache links a model and its weights into one other folder.
    homes = (folder.resolve(), recipe.path.resolve().parent)
    for path in brought:
        real = Path(os.path.realpath(path))
        ways = (real.relative_to(home).parts for home in homes if real.is_relative_to(home))
        if all(any(part.startswith(".") for part in way) for way in ways):
            raise BadModel(
                f"{path} is a link that leads out of the model's folder, or to a hidden file.",
                "put the file there",
            )
    return (recipe.path, *brought, *map(Path, options.inputs.values()))


def bare_recipe() -> Recipe:
    """For trials on an ONNX model that a script made."""
    text = _SCRIPT.format(packages="[]") + _call(Options())
    return parse_recipe(text, "model")


def _call(options: Options) -> str:
    flagged = options != Options(**{name: getattr(options, name) for name in _OF_FILE})
    written = {name: getattr(options, name) for name in _OF_FILE + _OF_FLAGS * flagged}
    written |= {name: value for name in ("part", "named") if (value := getattr(options, name))}
    return f"check(**{written!a})\n"


def _options(recipe: Recipe) -> Options:
    """A record keeps them only in its script."""
    match syntax_tree(recipe.source).body[-1]:
        case ast.Expr(ast.Call(keywords=[ast.keyword(value=written)])):
            return Options(**ast.literal_eval(written))
    raise AssertionError(f"{recipe.name} is not a model's script")


def _check_file(file: Path) -> None:
    if file.is_symlink() and not os.path.exists(file):
        raise BadModel(f"{file} is a link to a file that is not there.", "download it again")
    if not file.is_file():
        raise BadModel(f"{file} is not a plain file.", "give the model's own file")
    try:
        with file.open("rb") as stream:
            start = stream.read(1000).lstrip().lower()
    except OSError as error:
        raise BadModel(f"{file} cannot be read: {error.strerror}.", "check its rights") from error
    if not start:
        raise BadModel(f"{file} is empty.", "export or download it again")
    for mark, (what, hint) in _NOT_THE_FILE.items():
        if start.startswith(mark):
            raise BadModel(f"{file} is {what}, not a model.", hint)
    _check_size(file, [file], MOST_BYTES)


def _check_size(name: Path, files: list[Path], most: int) -> None:
    if (size := sum(file.stat().st_size for file in files)) > most:
        weights = " with its weights" if files[1:] else ""
        raise BadModel(
            f"{name} is {format_size(size)}{weights}, and the limit is {format_size(most)}.",
            "run a part of it, such as one layer",
        )


def _weight_files(file: Path) -> list[str]:
    names = set()
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for end, digits in [(found.end(), found[1]) for found in _LOCATION.finditer(data)]:
            length = digits[0] % 128 + 128 * sum(digits[1:])
            names.add(os.fsdecode(data[end : end + length]))
    for name in sorted(names):
        # A stranger's model could otherwise have any file of the user's read, and quoted.
        hidden = any(part.startswith(".") for part in Path(name).parts)
        if hidden or os.path.isabs(name) or "\0" in name:
            raise BadModel(
                f"{file} takes its weights from {name!r}, which is hidden or outside its folder.",
                "save it with its weights beside it",
            )
        if not (file.parent / name).is_file():
            raise BadModel(
                f"{file} keeps its weights in {name}, which is not there.",
                f"put that file in {file.parent}",
            )
    return sorted(names)

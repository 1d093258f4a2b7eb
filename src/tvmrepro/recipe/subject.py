"""What is run: a script, with all else that could decide its verdict."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_flags import BadModel, ModelFlags, names_model, names_onnx
from tvmrepro.recipe.named_files import Neighbours, find_neighbours
from tvmrepro.recipe.tests import chosen_test, needs_pytest, pytest_settings
from tvmrepro.store.files import digest, fingerprint_file

# TVM and its runtimes read these, though the script never names them.
_STEERING = re.compile(r"(TVM|OMP|CUDA|HIP|POCL)_\w+")
_SMALL_BYTES = 8 * 2**20
_PIPELINE = r"(?a)[\w.-]*"


@dataclass(frozen=True)
class Extras:
    """What `--args`, `--env` and `--with` give a script, and what a model's flags say."""

    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    model: ModelFlags = field(default_factory=ModelFlags, repr=False)
    """These become part of a model's script, so a subject and a record never have any."""
    fixed_shapes: bool = field(default=False, repr=False)
    pipeline: str = field(default="", repr=False)
    arch: str = field(default="", repr=False)
    """What CUDA kernels are compiled for, where neither a card nor the script's target says."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(sm_[1-9]\d{1,2}[af]?)?", self.arch, re.ASCII):
            raise UsageError(
                f"--arch {self.arch!r} is not a CUDA architecture.", "try --arch sm_90"
            )
        if not re.fullmatch(_PIPELINE, self.pipeline):
            raise UsageError(f"--pipeline {self.pipeline!r} is not a name.", "try --pipeline zero")

    def how_compiled(self, path: Path | None, *, dynamic: bool = True) -> list[str]:
        """For a key. Empty for ONNX with fixed sizes and a `.pt2` as it is, as in stored keys."""
        other = dynamic and names_model(path) and self.fixed_shapes != names_onnx(path)
        return [*[f"fixed: {self.fixed_shapes}"] * other, *filter(None, [self.pipeline, self.arch])]

    @classmethod
    def from_flags(
        cls,
        args: str | None,
        env: Iterable[str] | None,
        packages: Iterable[str] | None,
        inputs: Iterable[str] | None = None,
        shapes: Iterable[str] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        fixed_shapes: bool = False,
        pipeline: str | None = None,
        arch: str | None = None,
    ) -> Extras:
        try:
            arguments = tuple(shlex.split(args or ""))
        except ValueError as error:
            raise UsageError(
                f"--args cannot be split: {error}.", "quote it as for a shell"
            ) from None
        pairs = [text.partition("=") for text in env or ()]
        for name, equals, _ in pairs:
            if not (equals and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
                raise UsageError(f"--env {name!r} does not set a variable.", "write NAME=VALUE")
        model = ModelFlags.parse(inputs or (), shapes or (), rtol, atol)
        variables = {name: value for name, _, value in pairs}
        pipeline, arch = ((each or "").strip().lower() for each in (pipeline, arch))
        return cls(arguments, variables, tuple(packages or ()), model, fixed_shapes, pipeline, arch)


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Subject:
    recipe: Recipe
    extras: Extras = NO_EXTRAS
    homes: tuple[Path, ...] = ()
    """Where it starts, and its own folder. With none, it is alone, as if someone had pasted it."""
    named: Neighbours = field(default_factory=Neighbours)
    key: str = ""
    """Differs when the text, the extras, a file that it names or a variable that it sees does.

    The recipe's `hash` names the text alone, and keys findings and what has been filed.
    """
    under_pytest: bool = False
    warnings: tuple[str, ...] = ()
    given: tuple[Path, ...] = ()
    """A model's file, and then the others that belong to it. They are read where they are."""
    problem: BadModel | None = None
    """Why it cannot be run at all."""

    @property
    def model(self) -> Path | None:
        return self.given[0] if self.given else None

    @property
    def is_small_model(self) -> bool:
        """Whether starting TVM is likely to be most of its run."""
        with suppress(OSError):
            return 0 < sum(path.stat().st_size for path in self.given) <= _SMALL_BYTES
        return False

    @property
    def checks_models(self) -> bool:
        """Whether its script is ours, for its own model or for those that its tasks name."""
        return "\nfrom tvmrepro.guest.models.entry import check\n" in self.recipe.source

    @property
    def arguments(self) -> tuple[str, ...]:
        own = (str(self.model),) if self.model else self.extras.arguments
        return (*own, *self.model_flags)

    @property
    def model_flags(self) -> tuple[str, ...]:
        """They must also follow any tasks that take the place of its arguments."""
        if not (self.extras.fixed_shapes or self.extras.pipeline):
            return ()
        from tvmrepro.guest.models.request import flags_for

        return flags_for(self.extras.fixed_shapes, self.extras.pipeline)

    @property
    def preloads(self) -> tuple[str, ...]:
        """What the check of its model imports, for a fork server."""
        source = self.recipe.source
        of_torch = "from_exported_program" in source or "from_fx" in source
        if not (self.checks_models or of_torch or "from_onnx" in source):
            return ()
        of_torch = self.model.suffix.lower() == ".pt2" if self.model else of_torch
        kind = "torch" if of_torch else "onnx"
        ours = (f"tvmrepro.guest.models.{name}" for name in ("entry", f"{kind}_file"))
        if kind == "torch":
            return (*ours, "tvmrepro.guest.models.torch_warm_up")
        theirs = ("numpy.ma", "onnxruntime", "onnx.reference.ops", "tvm.relax.frontend.onnx")
        # A script's bug may be in what a process does first.
        return (*ours, *theirs, *["tvmrepro.guest.models.onnx_warm_up"] * self.checks_models)

    @property
    def requirements(self) -> tuple[str, ...]:
        return (*self.recipe.dependencies, *self.extras.packages, *["pytest"] * self.under_pytest)

    @property
    def place(self) -> Path:
        """Where the script seems to be while it runs."""
        path = None if self.model else self.recipe.path
        return (
            path.parent.resolve() / path.name if path and self.homes else Path("/alone/script.py")
        )


def subject_of(recipe: Recipe, extras: Extras = NO_EXTRAS, start: Path | None = None) -> Subject:
    """With its files as they are now. It starts in `start`, by default the current folder."""
    flagged = extras.model != NO_EXTRAS.model or extras.fixed_shapes or extras.pipeline
    if names_model(recipe.path) or flagged:
        return _of_model(recipe, extras)
    folders = [start or Path.cwd(), *([recipe.path.parent] if recipe.path else [])]
    homes = tuple(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
    values = [word.rpartition("=")[2] for word in extras.arguments]
    words = [*extras.arguments, *values, *extras.variables.values()]
    named = find_neighbours([recipe.source], words, homes)
    under_pytest = needs_pytest(recipe)
    if homes and (under_pytest or "def test" in recipe.source):
        named = replace(named, files=(*named.files, *pytest_settings(homes[-1])))
    seen = variables_seen(named.words)
    files = dict.fromkeys(map(str, named.listed(homes)), "")
    files |= {str(path): fingerprint_file(path) for path in (*named.files, *named.absolute)}
    return Subject(recipe, extras, homes, named, _key(recipe, extras, seen, files), under_pytest)


def subject_or_problem(recipe: Recipe, extras: Extras) -> Subject:
    """For a matrix, in which a bad model costs only its own cells."""
    try:
        return subject_of(recipe, extras)
    except BadModel as error:
        return Subject(recipe, replace(extras, model=ModelFlags()), problem=error)


def key_of_text(recipe: Recipe) -> str:
    """The key that it has with no extras, variables or files."""
    return _key(recipe, NO_EXTRAS, {}, {})


def _key(recipe: Recipe, extras: Extras, seen: dict[str, str], files: dict[str, str]) -> str:
    given = [chosen_test(recipe), extras, sorted(seen.items()), sorted(files.items())]
    given += extras.how_compiled(None)
    # Runs that share a key are compared by their failing lines, which may differ only by one.
    text = recipe.unmarked
    text = text if recipe.source.count("\n") - text.count("\n") <= 1 else recipe.source
    return digest(text, ascii(given))


def _of_model(recipe: Recipe, extras: Extras) -> Subject:
    from tvmrepro.recipe import model_script
    from tvmrepro.recipe.onnx_fields import has_dynamic_sizes, held_pipeline

    recipe = model_script.with_flags(recipe, extras.model)
    if extras.arguments:
        raise UsageError(f"--args is for a script, and {recipe.name} is a model.", "see --input")
    extras, files = replace(extras, model=ModelFlags()), model_script.files_of(recipe)
    if not extras.pipeline and re.fullmatch(_PIPELINE, held := held_pipeline(files[0])):
        extras = replace(extras, pipeline=held)
    given = [extras, sorted(variables_seen().items()), *map(fingerprint_file, files)]
    given += extras.how_compiled(recipe.path, dynamic=has_dynamic_sizes(files[0]))
    return Subject(recipe, extras, key=digest(recipe.unmarked, ascii(given)), given=files)


def beside_model(subject: Subject, text: str) -> Subject:
    """A plain script that loads the subject's files by their names."""
    assert subject.model is not None
    folder = subject.model.parent.resolve()
    others = (path.parent.resolve() for path in subject.given if path.suffix == ".npy")
    homes = tuple(dict.fromkeys((folder, *others)))
    inside = (path for path in subject.given if subject.model.parent in path.parents)
    names = [str(path.relative_to(subject.model.parent)) for path in inside]
    recipe = replace(subject.recipe, source=text, path=folder / f"{subject.model.name}.py")
    extras = replace(subject.extras, fixed_shapes=False, pipeline="")
    return Subject(recipe, extras, homes, find_neighbours([text], names, homes))


def variables_seen(words: Collection[str] = ()) -> dict[str, str]:
    return {n: value for n, value in os.environ.items() if n in words or _STEERING.match(n)}

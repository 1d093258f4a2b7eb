"""Groups of flags. A command takes those that it needs, and hands them on to the API whole."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import typer

from tvmrepro import api
from tvmrepro.cli import output
from tvmrepro.cli.options import CHANGE_HELP

Args = Annotated[
    str | None,
    typer.Option("--args", metavar="'WORDS'", help="The script's arguments, as for a shell."),
]
Env = Annotated[
    list[str] | None, typer.Option("--env", metavar="NAME=VALUE", help="A variable for the script.")
]
With = Annotated[
    list[str] | None, typer.Option("--with", metavar="PACKAGE", help="A package for the script.")
]
Input = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=FILE.npy", help="A model's input; else it is seeded."),
]
Shape = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1,3,8,8", help="The size of a model's dynamic input."),
]
FixedShapes = Annotated[
    bool, typer.Option("--fixed-shapes", help="Import a model with its dynamic sizes fixed.")
]
Pipeline = Annotated[
    str | None,
    typer.Option("--pipeline", metavar="NAME", help="A Relax pipeline for a model, such as zero."),
]
Arch = Annotated[
    str | None,
    typer.Option("--arch", metavar="ARCH", help="With no GPU, compile CUDA for this (sm_80)."),
]
Rtol = Annotated[
    float | None, typer.Option("--rtol", metavar="X", help="A model's relative tolerance.")
]
Atol = Annotated[
    float | None, typer.Option("--atol", metavar="X", help="A model's absolute tolerance.")
]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="S", help="Seconds for each run."),
]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", help="Memory for each run, as in 4G.")
]
NoPort = Annotated[bool, typer.Option("--no-port", help="Do not rewrite renamed TVM APIs.")]
Patch = Annotated[
    list[str] | None, typer.Option("--patch", metavar="CHANGE", help=f"{CHANGE_HELP}, to apply.")
]
Revert = Annotated[
    list[str] | None, typer.Option("--revert", metavar="CHANGE", help="The same, to take back.")
]
Repo = Annotated[
    str | None,
    typer.Option("--repo", metavar="PATH_OR_URL", help="Where commits come from (apache/tvm)."),
]
BuildCmd = Annotated[
    str | None,
    typer.Option("--build-cmd", metavar="CMD", help="The shell command that compiles a checkout."),
]
BuildTimeout = Annotated[
    float | None,
    typer.Option("--build-timeout", metavar="SECONDS", help="Stop a build that takes longer."),
]
Python = Annotated[
    str | None,
    typer.Option(
        "--python", metavar="PATH_OR_VERSION", help="The Python for a checkout or commit."
    ),
]
Submodules = Annotated[
    list[str] | None,
    typer.Option("--submodule", metavar="PATH", help="A submodule to check out, or `none` (all)."),
]
Sandbox = Annotated[
    bool | None, typer.Option("--sandbox/--no-sandbox", help="Confine the script, or do not.")
]
Writable = Annotated[
    list[str] | None,
    typer.Option("--writable", metavar="PATH", help="Let the unedited script's writes reach this."),
]
Unguarded = Annotated[
    bool | None,
    typer.Option("--unguarded", help="Run edited copies even where writes cannot be guarded."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Runs at once; one a core.")
]
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster", metavar="ADDRESS", help="Build and run on this Dask scheduler's workers."
    ),
]
ApiUrl = Annotated[
    str | None,
    typer.Option("--api-url", metavar="URL", help="GitHub's API, if not the public one."),
]


@dataclass
class Given:
    """What a command's groups were given."""

    arguments: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)
    """Of the settings."""

    @cached_property
    def settings(self) -> api.Settings:
        settings = api.load_settings().override(**self.overrides)
        if settings.withheld:
            output.note(
                f"{settings.source} is not trusted, so its {', '.join(settings.withheld)} cannot "
                "be used; read it, then run `tvmrepro trust`.",
                "warning",
            )
        return settings

    @property
    def keywords(self) -> dict[str, Any]:
        """For the command's function in the API."""
        return self.arguments | {"settings": self.settings}


def script(
    args: Args = None,
    env: Env = None,
    packages: With = None,
    inputs: Input = None,
    shapes: Shape = None,
    rtol: Rtol = None,
    atol: Atol = None,
    fixed_shapes: FixedShapes = False,
    pipeline: Pipeline = None,
    arch: Arch = None,
) -> Given:
    model = (inputs, shapes, rtol, atol, fixed_shapes, pipeline)
    return Given({"extras": api.Extras.from_flags(args, env, packages, *model, arch)})


def compiling(
    fixed_shapes: FixedShapes = False, pipeline: Pipeline = None, arch: Arch = None
) -> Given:
    """For a command that takes models, and no other flag of `script`."""
    return Given({"fixed_shapes": fixed_shapes, "pipeline": pipeline, "arch": arch})


def limits(timeout: Timeout = None, memory: Memory = None) -> Given:
    return Given({"timeout": timeout, "memory": memory})


def porting(no_port: NoPort = False) -> Given:
    return Given({"port": not no_port})


def patches(patch: Patch = None, revert: Revert = None) -> Given:
    return Given({"patch": patch or (), "revert": revert or ()})


def commits(repo: Repo = None, python: Python = None) -> Given:
    return Given(overrides={"repo": repo, "python": python})


def repository(repo: Repo = None) -> Given:
    return Given(overrides={"repo": repo})


def builds(
    build_cmd: BuildCmd = None, build_timeout: BuildTimeout = None, submodule: Submodules = None
) -> Given:
    chosen = tuple(path for path in submodule if path != "none") if submodule else None
    return Given(
        overrides={"build_cmd": build_cmd, "build_timeout": build_timeout, "submodules": chosen}
    )


def sandbox(sandbox: Sandbox = None) -> Given:
    return Given(overrides={"sandbox": sandbox})


def guard(sandbox: Sandbox = None, writable: Writable = None) -> Given:
    return Given(overrides={"sandbox": sandbox, "writable": tuple(writable) if writable else None})


def edits(unguarded: Unguarded = None) -> Given:
    return Given(overrides={"unguarded": unguarded})


def jobs(jobs: Jobs = None) -> Given:
    return Given(overrides={"jobs": jobs})


def cluster(cluster: Cluster = None) -> Given:
    return Given(overrides={"cluster": cluster})


def github(api_url: ApiUrl = None) -> Given:
    return Given(overrides={"api_url": api_url})


RUNNING = (script, limits, commits, builds, guard)
"""For every command that runs a recipe on a TVM of the user's choice."""


def taking(*groups: Callable[..., Given]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these groups' flags, in place of its first parameter, which is a `Given`."""

    def with_flags(command: Callable[..., None]) -> Callable[..., None]:
        flags = {group: inspect.signature(group).parameters for group in groups}

        def call(**values: Any) -> None:
            given = Given()
            for group, names in flags.items():
                part = group(**{name: values.pop(name) for name in names})
                given.arguments |= part.arguments
                given.overrides |= part.overrides
            command(given, **values)

        _, *own = inspect.signature(command, eval_str=True).parameters.values()
        every = [*own, *(each for named in flags.values() for each in named.values())]
        call.__doc__ = command.__doc__
        call.__annotations__ = {each.name: each.annotation for each in every}
        call.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        return call

    return with_flags

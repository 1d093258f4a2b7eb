"""Arguments and flags that several commands share."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import output
from tvmrepro.errors import TvmreproError


def complete_recipe(incomplete: str) -> list[str]:

    with suppress(TvmreproError):
        return [
            name for name in api.recipe_paths(api.load_settings()) if name.startswith(incomplete)
        ]
    return []


TVM_HELP = "A release, `latest`, a wheel, an environment, a built checkout, a commit or git:REF."
DEVICE_HELP = (
    "cpu, cuda[:N], rocm, opencl, vulkan, metal, rpc, rpc://HOST:PORT or tracker://HOST:PORT/KEY."
)
RECIPE_HELP = "A recipe's name, a script, a notebook, a pytest file or node id, or a model."

RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help=RECIPE_HELP, autocompletion=complete_recipe)
]
Tvm = Annotated[str | None, typer.Option("--tvm", metavar="SPEC", help=TVM_HELP)]
Device = Annotated[str | None, typer.Option("--device", metavar="D", help=DEVICE_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="S", help="Seconds for each run."),
]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", help="Memory for each run, as in 4G.")
]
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
Rtol = Annotated[
    float | None, typer.Option("--rtol", metavar="X", help="A model's relative tolerance.")
]
Atol = Annotated[
    float | None, typer.Option("--atol", metavar="X", help="A model's absolute tolerance.")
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
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster", metavar="ADDRESS", help="Build and run on this Dask scheduler's workers."
    ),
]
NoPort = Annotated[bool, typer.Option("--no-port", help="Do not rewrite renamed TVM APIs.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Runs at once; one a core.")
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
ApiUrl = Annotated[
    str | None,
    typer.Option("--api-url", metavar="URL", help="GitHub's API, if not the public one."),
]
CHANGE_HELP = "A diff file, a commit of --repo, or a pull request (URL or OWNER/NAME#N)"
Patch = Annotated[
    list[str] | None, typer.Option("--patch", metavar="CHANGE", help=f"{CHANGE_HELP}, to apply.")
]
Revert = Annotated[
    list[str] | None, typer.Option("--revert", metavar="CHANGE", help="The same, to take back.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Replace a file that tvmrepro did not write, or that was edited."),
]
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Ignore cached and failed builds.")]


def settings_with(
    submodules: list[str] | None = None, writable: list[str] | None = None, **flags: object
) -> api.Settings:
    """The settings that apply here, under the flags that were given."""

    chosen = tuple(path for path in submodules if path != "none") if submodules else None
    settings = api.load_settings().override(
        submodules=chosen, writable=tuple(writable) if writable else None, **flags
    )
    if settings.withheld:
        output.note(
            f"{settings.source} is not trusted, so its {', '.join(settings.withheld)} cannot be "
            "used; read it, then run `tvmrepro trust`.",
            "warning",
        )
    return settings

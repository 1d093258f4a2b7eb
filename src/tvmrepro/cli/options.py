"""Arguments and flags that several commands share."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tvmrepro.cli import output
from tvmrepro.errors import TvmreproError, UsageError

if TYPE_CHECKING:
    from tvmrepro.settings import Settings


def complete_recipe(incomplete: str) -> list[str]:
    from tvmrepro.recipe.catalogue import recipe_paths
    from tvmrepro.settings import load_settings

    with suppress(TvmreproError):
        return [name for name in recipe_paths(load_settings()) if name.startswith(incomplete)]
    return []


def _positive(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < float("inf"):
        raise UsageError(f"--timeout {seconds:g} is not a time limit.", "give seconds above 0")
    return seconds


TVM_HELP = "A release, `latest`, a wheel, an environment, a built checkout, a commit or git:REF."
DEVICE_HELP = (
    "cpu, cuda[:N], rocm, opencl, vulkan, metal, rpc, rpc://HOST:PORT or tracker://HOST:PORT/KEY."
)
RECIPE_HELP = "A recipe's name, or the path of any script."

RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help=RECIPE_HELP, autocompletion=complete_recipe)
]
Tvm = Annotated[str | None, typer.Option("--tvm", metavar="SPEC", help=TVM_HELP)]
Device = Annotated[str | None, typer.Option("--device", metavar="D", help=DEVICE_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="S", callback=_positive, help="Seconds for each run."),
]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", help="Memory for each run, as in 4G.")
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
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Ignore cached and failed builds.")]


def settings_with(submodules: list[str] | None = None, **flags: object) -> Settings:
    """The settings that apply here, under the flags that were given."""
    from tvmrepro.settings import load_settings

    chosen = tuple(path for path in submodules if path != "none") if submodules else None
    settings = load_settings().override(submodules=chosen, **flags)
    if settings.withheld:
        output.note(
            f"{settings.source} is not trusted, so its {', '.join(settings.withheld)} cannot be "
            "used; read it, then run `tvmrepro trust`.",
            "warning",
        )
    return settings

"""Single arguments and flags that several commands share. `groups.py` has the rest."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated

import typer

from tvmrepro import api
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
CHANGE_HELP = "A diff file, a commit of --repo, or a pull request (URL or OWNER/NAME#N)"
Force = Annotated[
    bool,
    typer.Option("--force", help="Replace a file that tvmrepro did not write, or that was edited."),
]
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Ignore cached and failed builds.")]
Blocker = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="One of a model's blockers: its operator, node or row."),
]

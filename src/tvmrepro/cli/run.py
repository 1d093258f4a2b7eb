"""`tvmrepro run`."""

from __future__ import annotations

import importlib
import threading
from typing import Annotated

import typer

from tvmrepro.cli import options, output
from tvmrepro.errors import UsageError
from tvmrepro.recipe.subject import subject_of

_VERDICTS = ("reproduced", "passed", "other-failure", "not-applicable", "error")


def command(
    recipes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RECIPE...", help=options.RECIPE_HELP, autocompletion=options.complete_recipe
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Run every recipe.")] = False,
    tvm: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=options.TVM_HELP)] = None,
    device: Annotated[list[str] | None, typer.Option(metavar="D", help=options.DEVICE_HELP)] = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run N times; one match is enough.")
    ] = None,
    timeout: options.Timeout = None,
    memory: options.Memory = None,
    jobs: options.Jobs = None,
    no_port: options.NoPort = False,
    log: Annotated[
        bool, typer.Option("--log", "--verbose", "-v", help="Print the full log.")
    ] = False,
    expect: Annotated[
        str | None, typer.Option(metavar="VERDICT", help="Exit 1 on any other verdict.")
    ] = None,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit as `git bisect run` wants: 0, 1 or 125.")
    ] = False,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    python: options.Python = None,
    submodule: options.Submodules = None,
    rebuild: options.Rebuild = False,
    as_json: options.Json = False,
) -> None:
    """Run recipes or scripts on real TVM, and give a verdict.

    Repeat --tvm or --device for a matrix.
    """
    from tvmrepro.cli import results
    from tvmrepro.execute.case import RunOptions
    from tvmrepro.execute.matrix import run_matrix
    from tvmrepro.recipe.catalogue import all_recipes, find_recipe
    from tvmrepro.records import runs

    if expect not in (None, *_VERDICTS):
        raise UsageError(f"{expect!r} is not a verdict.", f"use one of {', '.join(_VERDICTS)}")
    if expect and exit_code:
        raise UsageError("--expect and --exit-code both set the exit code.", "use one of them")
    if not recipes and not every:
        raise UsageError(
            "Nothing to run.", "name a recipe from `tvmrepro list`, a script, or --all"
        )
    settings = options.settings_with(
        submodule, jobs=jobs, repo=repo, build_cmd=build_cmd, python=python
    )
    chosen = all_recipes(settings) if every else []
    chosen += [find_recipe(name, settings) for name in recipes or ()]
    chosen = list({recipe.path: recipe for recipe in chosen}.values())
    wishes = RunOptions(repeat, timeout, memory, port=not no_port)
    if not as_json:
        # Rich loads while TVM does, rather than after it.
        loader = threading.Timer(0.1, importlib.import_module, ["rich.console"])
        loader.start()
    with output.progress() as notify:
        done = run_matrix(
            list(map(subject_of, chosen)),
            tvm or (),
            device or (),
            settings,
            wishes,
            notify,
            rebuild=rebuild,
        )

    logs = [(each.log if each.unsaved else runs.log_of(each.run)) if log else "" for each in done]
    if as_json:
        documents = [
            results.run_json(each.run)
            | {"stored": not each.unsaved}
            | ({"log": text} if log else {})
            for each, text in zip(done, logs, strict=True)
        ]
        output.print_json({"results": documents})
    else:
        for each, text in zip(done, logs, strict=True) if log else ():
            results.print_log(each.run, text)
        if len(done) == 1:
            results.print_run(done[0].run)
        else:
            results.print_table([each.run for each in done])
        if len(done) == 1 and done[0].run.failure and not (log or done[0].unsaved):
            output.note(f"the full log: tvmrepro history {done[0].run.id} --log")
    if unsaved := next((each.unsaved for each in done if each.unsaved), None):
        output.error(f"The run was not stored. {unsaved.message}", unsaved.hint)
    verdicts = {each.run.verdict.value for each in done}
    raise typer.Exit(_status(verdicts, expect, exit_code, stored=not unsaved))


def _status(verdicts: set[str], expect: str | None, for_git: bool, *, stored: bool) -> int:
    if expect is not None:
        return int(verdicts != {expect})
    if for_git:
        return 1 if "reproduced" in verdicts else 0 if verdicts == {"passed"} else 125
    return 0 if stored and verdicts <= {"reproduced", "passed"} else 3

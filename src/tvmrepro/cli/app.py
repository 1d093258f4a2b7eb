"""The entry point, and the one place where errors become messages and exit codes."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from tvmrepro import __version__
from tvmrepro.cli import output
from tvmrepro.errors import InternalError, TvmreproError, UsageError, explained

# Each module has `command`: a function, or a Typer with commands of its own.
COMMANDS = {
    "run": "run",
    "bisect": "bisect",
    "verify": "verify",
    "diagnose": "diagnose",
    "reduce": "reduce",
    "report": "report",
    "triage": "triage",
    "hunt": "hunt",
    "import": "importing",
    "port": "port",
    "check": "check",
    "list": "listing",
    "show": "show",
    "history": "history",
    "doctor": "doctor",
    "cache": "cache",
    "init": "init",
    "trust": "trust",
}


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Reproduce, bisect and report bugs in Apache TVM's virtual machines.

    Start with: tvmrepro run if-branch-segfault
    """
    if version:
        typer.echo(f"tvmrepro {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_root)
    for name in names:
        command = importlib.import_module(f"tvmrepro.cli.{COMMANDS[name]}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> NoReturn:
    arguments = sys.argv[1:]
    stopped_by: list[int] = []

    def stop(number: int, _: object) -> None:
        # A second signal must not cut the clean-up short.
        if not stopped_by:
            stopped_by.append(number)
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, stop)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _invoke(arguments)
    except KeyboardInterrupt:
        status = 130
    if stopped_by and status == 130:
        output.error(
            "Interrupted.", "run the command again to go on", as_json="--json" in arguments
        )
        status = 128 + stopped_by[0]
        # If the interrupt met an `exec`, as in the making of a dataclass, CPython notes it as
        # unhandled and ends by SIGINT whatever the status. The next `exec` clears that note.
        exec("")
    sys.exit(status)


def _invoke(arguments: list[str]) -> int:
    # Loading only the command that was asked for keeps a run close to bare Python's speed.
    names = arguments[:1] if arguments[:1] and arguments[0] in COMMANDS else list(COMMANDS)
    try:
        status = build_app(names)(arguments, prog_name="tvmrepro", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except typer.Abort:
        problem = TvmreproError("Cancelled.", "nothing was changed")
    except typer.TyperException as error:
        command = f"{names[0]} " if len(names) == 1 else ""
        problem = UsageError(error.format_message(), f"see `tvmrepro {command}--help`")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        # Python's own exit code, 1, would read as "reproduced" or as "news".
        problem = explained(error)
        if isinstance(problem, InternalError) and os.environ.get("TVMREPRO_DEBUG"):
            raise
    output.error(problem.message, problem.hint, as_json="--json" in arguments)
    if "--exit-code" in arguments:
        return 128
    return 2 if isinstance(problem, UsageError) else 3

"""Prints what the tvmrepro of this interpreter declares, one fact a line.

An addition adds lines and alters none. A class that the API does not export is named by the way
to it, as in `api.Run.tvm`, so it may be moved, renamed or exported later. `--short`, for the
snapshot, describes an exported class only under its own name.
"""

import dataclasses
import enum
import functools
import inspect
import runpy
import sys
import typing
from contextlib import suppress
from unittest import mock

import typer

from tvmrepro import api, guest


def command_line():
    """The parser that `python -m tvmrepro` builds. Its help does not say which flags repeat."""
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=0) as called,
        mock.patch.object(sys, "argv", ["tvmrepro", "--help"]),
        suppress(SystemExit),
    ):
        runpy.run_module("tvmrepro", run_name="__main__")
    return typer.main.get_command(called.call_args.args[0])


def command_facts(name, command, parent=None):
    context = command.context_class(command, parent=parent, **command.context_settings)
    required, position = [], 0
    for each in command.get_params(context):
        if each.param_type_name == "argument":
            position += 1
            spellings, takes = [f"argument {position}"], "a value"
        else:
            spellings = [*each.opts, *each.secondary_opts]
            takes = "no value" if each.is_flag else "a value"
        label = max(spellings, key=len)
        required += [label] if each.required else []
        yield f"{name} {label}: takes {takes}"
        yield from (f"{name} {label}: also {other}" for other in spellings if other != label)
        if each.multiple or each.nargs == -1:
            yield f"{name} {label}: repeats"
    yield f"{name}: requires {sorted(required)}"
    for word in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from command_facts(f"{name} {word}", command.get_command(context, word), context)


def signature_facts(name, function):
    required = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        where = f"{name}({each.name})"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL):
            yield f"{where}: {'all from' if each.kind is each.VAR_POSITIONAL else 'at'} {position}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"{where}: by keyword"
        if each.kind is each.VAR_KEYWORD:
            yield f"{where}: any keyword"
        elif each.default is not each.empty:
            # A format's number may rise, and a function or factory has no value to compare.
            plain = isinstance(each.default, str | int | float | tuple | None)
            if isinstance(each.default, tuple) and each.default:
                yield from (f"{where}: by default includes {item!r}" for item in each.default)
            elif plain and each.name != "format":
                yield f"{where}: defaults to {each.default!r}"
            yield f"{where}: is optional"
        elif each.kind is not each.VAR_POSITIONAL:
            required.append(each.name)
    yield f"{name}: requires {sorted(required)}"


def hints(owner, **known):
    """A name that is imported only for type checkers is looked for in the API."""
    try:
        return typing.get_type_hints(owner, localns=known or None)
    except NameError as error:
        return hints(owner, **known, **{error.name: getattr(api, error.name, object)})


def result_facts(name, hint, within=()):
    for argument in typing.get_args(hint):
        yield from result_facts(name, argument, within)
    if isinstance(hint, type) and hint.__module__.startswith("tvmrepro"):
        exported = [each for each in api.__all__ if getattr(api, each) is hint]
        yield from (f"{name}: gives {each}" for each in exported)
        if hint not in within and not (exported and "--short" in sys.argv):
            yield from member_facts(name, hint, (*within, hint))


def member_facts(name, kind, within=()):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name}: is {member.value!r}" for member in kind)
    members = {}
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__struct_fields__"):
        members = hints(kind)
    for member, value in inspect.getmembers(kind):
        if isinstance(value, property | functools.cached_property):
            members[member] = hints(getattr(value, "fget", None) or value.func).get("return")
    for member, hint in members.items():
        if not member.startswith("_"):
            yield f"{name}.{member}: can be read"
            yield from result_facts(f"{name}.{member}", hint, within)


def export_facts(name, value):
    if not isinstance(value, type):
        if callable(value):
            yield from signature_facts(name, value)
            yield from result_facts(f"{name}()", hints(value).get("return"))
        return
    for base in value.__mro__[1:]:
        if base in (str, Exception, api.TvmreproError):
            yield f"{name}: is a {base.__name__}"
    yield from member_facts(name, value)
    if not issubclass(value, enum.Enum):
        yield from signature_facts(name, value)
        for member, method in inspect.getmembers(value, inspect.isfunction):
            if not member.startswith("_"):
                yield from signature_facts(f"{name}.{member}", method)


if __name__ == "__main__":
    facts = set(command_facts("tvmrepro", command_line()))
    for prefix, module in (("api", api), ("guest", guest)):
        for export in module.__all__:
            facts.update(export_facts(f"{prefix}.{export}", getattr(module, export)))
    print(*sorted(facts), sep="\n")

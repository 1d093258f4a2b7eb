"""What the environment knows to be secret is kept out of records, because a draft may be made in
a shell that does not know it."""

from __future__ import annotations

import os
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from tvmrepro.markdown.secret_names import secrets_among
from tvmrepro.markdown.secrets import Secrets
from tvmrepro.recipe.subject import NO_EXTRAS, Extras

T = TypeVar("T")

# What a script or TVM said. Other fields name things, and records are found and matched by them.
_SAID = (
    *("reason", "hint", "advice", "message", "detail", "statement", "warnings", "rewrites"),
    *("evidence", "diff", "shown", "text", "complaint", "kernel_line"),
)
_CODE = ("script", "code")


def known_secrets(extras: Extras = NO_EXTRAS) -> tuple[str, ...]:
    """Those of this process's environment, of `--env` and of `--args`."""
    return secrets_among([*os.environ.items(), *extras.variables.items()], extras.arguments)


def without_secrets(record: T, values: tuple[str, ...] | None = None) -> T:
    """A run or a finding, with these secrets, or the environment's, hidden in all that it says."""
    values = known_secrets() if values is None else values
    secrets = Secrets(values)

    def hidden(value: Any, name: str = "") -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            parts = {
                f.name: hidden(getattr(value, f.name), f.name) for f in fields(value) if f.init
            }
            return replace(value, **parts)
        if isinstance(value, tuple):
            return tuple(hidden(each, name) for each in value)
        if isinstance(value, str) and name in _CODE:
            from tvmrepro.markdown.redact import script_without

            return script_without(value, secrets)
        return secrets.hide(value) if isinstance(value, str) and name in _SAID else value

    return hidden(record) if values else record

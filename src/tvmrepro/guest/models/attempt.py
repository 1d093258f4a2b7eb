"""What the host is told of each model that a script gives TVM. It needs no NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

LOG = "attempts"
"""A line of JSON each time that the script turns to one. The last of each `id` holds."""


@dataclass
class FrontendNode:
    type: str
    name: str
    place: int
    attributes: dict[str, str] = field(default_factory=dict)
    source: str = ""
    """The call in the user's model that torch made it of."""


@dataclass
class Attempt:
    """A model, with the inputs of one of its runs."""

    id: str
    frontend: str
    """The function that it was given to."""
    file: str = ""
    """Beside the log, for `Captured`. Empty if it could not be kept."""
    call: int | None = None
    """Its place among the script's calls of a VM."""
    returned: bool = False
    error: dict[str, Any] | None = None
    """What the frontend raised, as `raised.describe` gives it."""
    converting: FrontendNode | None = None
    """By that error's stack."""
    unsupported: list[FrontendNode] = field(default_factory=list)
    """The first node of each type that the frontend refused the model for."""
    only_node: FrontendNode | None = None
    """If it has but one, besides constants."""

"""A classifier is an ordered list of rules: functions that give an answer, or None to pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import Field, replace
from typing import Any, ClassVar, Protocol, TypeVar


class _Answer(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def rule(self) -> str: ...


Facts = TypeVar("Facts")
Answer = TypeVar("Answer", bound=_Answer)


def first(rules: Iterable[Callable[[Facts], Answer | None]], facts: Facts) -> Answer | None:
    """The first answer, with its rule's name. One that asked other rules is `outer/inner`."""
    for rule in rules:
        if (answer := rule(facts)) is not None:
            name = rule.__name__.strip("_").replace("_", "-")
            return replace(answer, rule=f"{name}/{answer.rule}" if answer.rule else name)
    return None


def decide(rules: Iterable[Callable[[Facts], Answer | None]], facts: Facts) -> Answer:
    """For a list whose last rule always answers."""
    answer = first(rules, facts)
    assert answer is not None
    return answer

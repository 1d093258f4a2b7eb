"""The search for a smaller variant. It sees no process, only a function that accepts or refuses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from tvmrepro.reduce import builder_moves, expressions, statements
from tvmrepro.reduce.builder import uses_builder
from tvmrepro.reduce.builder_moves import Types
from tvmrepro.reduce.dead_code import drop_dead_code
from tvmrepro.reduce.imported_models import drop_passes
from tvmrepro.reduce.stretches import Gallop, Stretch, first_stretch
from tvmrepro.reduce.variant import Variant
from tvmrepro.source.editing import Change
from tvmrepro.source.script import Script

Accepts = Callable[[Sequence[Variant]], Sequence[bool]]

# Editing the arguments of such a call could turn it on other files.
_DESTRUCTIVE = re.compile(r"\b(rmtree|unlink|remove|rmdir|rename|system|subprocess|popen)\b")


@dataclass(frozen=True)
class Move:
    changes: Callable[[Script], Iterable[Change]]
    in_bulk: bool = False
    """Whether many of its changes are likely to hold at once."""
    singly: bool = False
    """Whether no two of them can be made at once."""


class Scope(Enum):
    """How much of a script may change."""

    ALL = auto()
    COMPARED = auto()
    """All, while its check of values stays able to find a wrong one."""
    DEAD_CODE = auto()
    """No healthy TVM vouches for the comparison that fails."""
    AROUND_THE_MODEL = auto()
    """Nothing would show that an edit had spoilt the model, or the check that is never reached."""


def moves_for(script: Script, scope: Scope = Scope.ALL, types: Types = lambda _: {}) -> list[Move]:
    """Those that take most away come first."""
    imports = Move(statements.drop_imports, in_bulk=True)
    python_too = not _DESTRUCTIVE.search(script.source)
    built = python_too and uses_builder(script)
    functions = Move(builder_moves.drop_functions, in_bulk=True)
    parameters = Move(builder_moves.drop_unused_parameters, singly=True)
    if scope is Scope.DEAD_CODE:
        outputs = Move(partial(builder_moves.drop_outputs, guessing=False), singly=True)
        unread = [functions, outputs, parameters] if built else []
        return [Move(drop_dead_code, in_bulk=True), *unread, imports]
    if scope is Scope.AROUND_THE_MODEL:
        dead_code = Move(partial(drop_dead_code, keep_checks=True), in_bulk=True)
        wrappers = Move(partial(statements.unwrap_blocks, only_wrappers=True))
        return [dead_code, wrappers, Move(drop_passes), imports]
    of_builder = [
        Move(builder_moves.fresh_inputs, singly=True),
        functions,
        Move(builder_moves.drop_outputs, singly=True),
        Move(builder_moves.return_earlier, singly=True),
        Move(partial(builder_moves.values_to_parameters, types=types), singly=True),
        parameters,
    ]
    # Along an axis of one element, most wrong ways to index or to reduce give the right value.
    shapes = Move(partial(expressions.shrink_shapes, least=2 if scope is Scope.COMPARED else 1))
    return [
        Move(statements.drop_the_rest),
        Move(drop_dead_code, in_bulk=True),
        *(of_builder if built else []),
        Move(statements.drop_definitions, in_bulk=True),
        Move(partial(statements.bypass_bindings, python_too=False), in_bulk=True),
        Move(statements.drop_statements),
        Move(statements.unwrap_blocks),
        Move(partial(statements.bypass_bindings, python_too=python_too)),
        Move(partial(statements.bypass_to_other_operands, python_too=python_too)),
        Move(expressions.drop_parameters),
        Move(partial(expressions.simplify_expressions, python_too=python_too)),
        *([shapes] if python_too and not built else []),
        imports,
        Move(statements.inline_temporaries),
        *([Move(builder_moves.shorten_names, in_bulk=True)] if built else []),
    ]


def shrink(
    variant: Variant,
    moves: Sequence[Move],
    accepts: Accepts,
    width: int,
    on_step: Callable[[], None] = lambda: None,
) -> Iterator[Variant]:
    """Each smaller variant that is accepted, until no move has one. `width` are tried at once.

    `on_step` may raise to end the search, which can work for long without asking `accepts`.
    """
    refused: set[str] = set()
    bare = variant.without_comments()
    if bare.text != variant.text and accepts([bare])[0]:
        yield (variant := bare)
    idle = turn = 0
    while idle < len(moves):
        start = variant
        for better in _exhaust(start, moves[turn % len(moves)], accepts, width, refused, on_step):
            yield (variant := better)
        idle = idle + 1 if variant is start else 0
        turn += 1


def _exhaust(
    variant: Variant,
    move: Move,
    accepts: Accepts,
    width: int,
    refused: set[str],
    on_step: Callable[[], None],
) -> Iterator[Variant]:
    """Each candidate of a batch is the one that comes next if those before it are refused."""

    def changes_to(variant: Variant) -> list[Change]:
        found = []
        for change in move.changes(variant.script):
            on_step()
            found.append(change)
        return found

    changes = changes_to(variant)
    stretch = first_stretch(len(changes), in_bulk=move.in_bulk, singly=move.singly)
    while stretch:
        batch: dict[str, tuple[Stretch, Variant]] = {}
        while stretch and len(batch) < width:
            on_step()
            candidate = variant.with_changes(
                changes[stretch.start : stretch.start + stretch.length]
            )
            if candidate is not None and candidate.text not in refused:
                batch.setdefault(candidate.text, (stretch, candidate))
            stretch = stretch.refused(len(changes))
            if batch and candidate is None and isinstance(stretch, Gallop):
                break  # The rest may all wait on what is in the batch.
        answers = accepts([candidate for _, candidate in batch.values()]) if batch else []
        refused.update(text for text, good in zip(batch, answers, strict=True) if not good)
        if accepted := [entry for text, entry in batch.items() if text not in refused]:
            held, variant = accepted[0]
            yield variant
            changes = changes_to(variant)
            stretch = held.held(len(changes))

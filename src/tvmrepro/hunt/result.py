"""What a hunt has to show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from tvmrepro.blocks import one_line
from tvmrepro.guest.models.reply import Trait
from tvmrepro.hunt.endings import BUGS
from tvmrepro.hunt.known import recipes_with
from tvmrepro.hunt.proof import DRAFT, SCRIPT
from tvmrepro.hunt.state import CHAINS, Ending, Entry, Proof, State
from tvmrepro.records.standing import Status
from tvmrepro.triage.folder import OutputFolder
from tvmrepro.triage.result import KINDS, STATUSES
from tvmrepro.verdict.model import Kind

_NEEDS = {
    "attribute": "the attribute {}",
    "input": "the input {}",
    "run-time": "{} at run time",
    "type": "{}",
    "pipeline": "the pipeline {}",
    "constant": "constant data",
    "symbolic": "symbolic sizes",
    "unnamed": "sizes with no name",
    "opset": "an older opset",
    "empty": "an empty tensor",
    "scalar": "a scalar",
    "long": "a long axis",
    "broadcast": "broadcasting",
    "not-finite": "NaN or infinity",
}


@dataclass(frozen=True)
class HuntedBug:
    """One cause, which a script shows under plain Python."""

    operator: str
    kind: Kind
    status: Status
    finding: str
    needs: tuple[str, ...]
    """In words: what the model must have to fail so."""
    operators: Mapping[str, int]
    """How many cases showed it at each, the most first."""
    known: tuple[str, ...]
    """The recipes that have it."""
    script: Path | None
    draft: Path | None
    """None if the user has deleted it."""

    @property
    def count(self) -> int:
        return sum(self.operators.values())

    @property
    def also_at(self) -> list[str]:
        return [each for each in self.operators if each not in (self.operator, CHAINS)]

    def document(self) -> dict[str, object]:
        paths = {
            key: path and str(path)
            for key, path in (("script", self.script), ("draft", self.draft))
        }
        return vars(self) | paths | {"count": self.count}


@dataclass(frozen=True)
class Refused:
    """TVM says in plain words that it does not do this."""

    reason: str
    operators: tuple[str, ...]
    count: int


@dataclass(frozen=True)
class GridCell:
    counts: Mapping[Ending, int]

    @property
    def gravest(self) -> Ending | None:
        return next((each for each in get_args(Ending) if each in self.counts), None)

    @property
    def share(self) -> str:
        """Of its cases, those that failed, or else those that were refused."""
        kinds = BUGS if self.gravest in BUGS else ("refused", "unsupported")
        count, cases = sum(self.counts.get(each, 0) for each in kinds), sum(self.counts.values())
        return f"{count}/{cases}" if count else str(cases)


@dataclass(frozen=True)
class Hunt:
    tvms: tuple[str, ...]
    """The oldest first. The bugs are those of the last."""
    device: str
    cases: int
    bugs: tuple[HuntedBug, ...]
    """Most urgent first."""
    refusals: tuple[Refused, ...]
    grid: Mapping[str, Sequence[GridCell]]
    """By operator, for each TVM."""
    index: Path
    advice: tuple[str, ...]

    @property
    def headline(self) -> str:
        regressed = sum(each.status == "regressed" for each in self.bugs)
        known = sum(bool(each.known) for each in self.bugs)
        among = ", ".join(
            f"{n} {what}" for n, what in ((regressed, "regressed"), (known, "known")) if n
        )
        bugs = f"{len(self.bugs)} bug{'s' * (len(self.bugs) != 1)}" + f" ({among})" * bool(among)
        return f"{bugs} in {self.cases:,} cases on TVM {self.tvms[-1]}, {self.device}."

    def alike_everywhere(self, *endings: Ending) -> list[str]:
        """The operators of which every case, on every TVM, ended in one of these ways."""
        rows = self.grid.items()
        return [name for name, row in rows if all(set(x.counts) <= set(endings) for x in row)]

    def document(self) -> dict[str, object]:
        return {
            "cases": self.cases,
            "bugs": [each.document() for each in self.bugs],
            "refusals": list(map(vars, self.refusals)),
            "tvms": self.tvms,
            "device": self.device,
            "grid": {name: [cell.counts for cell in row] for name, row in self.grid.items()},
            "index": str(self.index),
            "advice": self.advice,
        }


def result_of(state: State, out: OutputFolder, index: Path) -> Hunt:
    tvms = tuple(state.tvms.values())
    bugs = [_bug(entry, entry.proof, out, tvms[-1]) for entry in state.entries if entry.proof]
    bugs.sort(
        key=lambda x: (STATUSES.index(x.status), KINDS.index(x.kind), bool(x.known), x.operator)
    )
    refusals = (
        Refused(
            each.reason, tuple(sorted(filter(None, each.operators))), sum(each.operators.values())
        )
        for each in state.refusals.values()
    )
    return Hunt(
        tvms=tvms,
        device=state.device,
        cases=state.cases,
        bugs=tuple(bugs),
        refusals=tuple(sorted(refusals, key=lambda each: each.operators)),
        grid={x: [*map(GridCell, row)] for x, row in sorted(state.grid.items()) if any(row)},
        index=index,
        advice=tuple(_advice(state)),
    )


def _bug(entry: Entry, proof: Proof, out: OutputFolder, tvm: str) -> HuntedBug:
    folder, cause = out.find(proof.case.identity), proof.cause

    def path(role: str) -> Path | None:
        name = folder and folder.manifest.places.get(role)
        return folder.path / name if folder and name and (folder.path / name).exists() else None

    before = [f"{', '.join(dict.fromkeys(cause.chain))} before it"] * bool(cause.chain)
    before += [f"a size that TVM loses at {' and '.join(cause.lost_at)}"] * bool(cause.lost_at)
    return HuntedBug(
        operator=cause.operator,
        kind=cause.kind,
        status=proof.status,
        finding=proof.finding,
        needs=(*before, *map(_in_words, cause.needs)),
        operators=dict(Counter(entry.operators).most_common()),
        known=tuple(dict.fromkeys((*proof.known, *recipes_with(cause, tvm)))),
        script=path(SCRIPT),
        draft=path(DRAFT),
    )


def _in_words(trait: Trait) -> str:
    return _NEEDS.get(trait.kind, trait.kind).format(trait.name)


def _advice(state: State) -> Iterator[str]:
    unproven = [each for each in state.entries if not each.proof]
    if not state.cases:
        yield "No case was run: raise --time-limit, or --cases."
    if waiting := sorted({each.causes[0].operator for each in unproven if each.waiting}):
        yield (
            f"The time ran out before these could be confirmed: {', '.join(waiting)}. "
            "The same command goes on."
        )
    for entry in (each for each in unproven if not each.waiting):
        operators = ", ".join(sorted({each.operator for each in entry.causes}))
        yield f"A failure at {operators} is left out. {one_line(entry.doubt, 200)}"

"""What one install has, and so how it spells each name in the table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

from tvmrepro.port import table


def prefixes(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def is_within(name: str, module: str) -> bool:
    return name == module or name.startswith(module + ".")


@cache
def _synonyms() -> dict[str, list[str]]:
    synonyms: dict[str, list[str]] = {}
    for row in map(str.split, table.NAMES):
        for name in row:
            synonyms.setdefault(name, []).extend(row)
    for old, new in table.ONE_WAY.items():
        synonyms.setdefault(old, []).append(new)
    return synonyms


@cache
def spellings(name: str) -> tuple[str, ...]:
    """Every way in which some TVM might spell `name`, starting with `name` itself."""
    parent, _, last = name.rpartition(".")
    found = dict.fromkeys([f"{home}.{last}" for home in spellings(parent)] if parent else [name])
    for synonym in [other for known in found for other in _synonyms().get(known, ())]:
        found[synonym] = None
        home, _, leaf = synonym.rpartition(".")
        for sibling in _synonyms().get(home, ()):
            found[f"{sibling}.{leaf}"] = None
    return tuple(found)


@cache
def question() -> dict[str, Any]:
    """The probe's request. It is the same for every script, so an install is asked once."""
    shims = [*(table.SHIMS | table.SCALARS | table.FIXTURES).values(), table.DEVICE_OR_TARGET]
    witnesses = [table.PRIM_FUNC, *(keyword.witness for keyword in table.KEYWORDS)]
    signatures = [spelling for witness in witnesses for spelling in spellings(witness)]
    names = {
        *_synonyms(),
        *table.ONE_WAY.values(),
        *table.CONSTRUCTORS,
        *table.CONSTRUCTORS.values(),
        *table.SHIMS,
        *table.SCALARS,
        *(shim.needs for shim in shims),
        *table.PRELOADED,
        *table.OTHER_NAMES,
        *signatures,
    }
    members: dict[str, list[str]] = {}
    for member in table.MEMBERS:
        members.setdefault(member.sample, []).extend(member.spellings.replace("()", "").split())
    return {
        "names": sorted({prefix for name in names for prefix in prefixes(name)}),
        "signatures": signatures,
        "members": members,
        "checks": list(table.CHECKS),
        "key_prefixes": [prefix for row in table.KEY_PREFIXES for prefix in row.split()],
    }


class Dialect:
    """The probe's answer, fetched when a rule first needs it."""

    def __init__(self, ask: Callable[[dict[str, Any]], Any], version: str | None = None) -> None:
        #: Only for telling whether this TVM wrote some saved JSON.
        self.version = version
        self._ask = ask
        self._spelled: dict[str, str] = {}
        self._disowned = ""

    def without(self, module: str) -> Dialect:
        """For a script that means something else by `module` than this install does."""
        other = Dialect(lambda _: self._answer, self.version)
        other._disowned = module
        return other

    @cached_property
    def _answer(self) -> dict[str, Any]:
        answer: dict[str, Any] = self._ask(question())
        return answer

    def has(self, name: str) -> bool | None:
        """Whether the install has `name`; None where the probe did not look."""
        if is_within(name, self._disowned):
            return False
        known: bool | None = self._answer["names"].get(name)
        if known is not None:
            return known
        parent, _, last = name.rpartition(".")
        contents = self._answer["modules"].get(parent)
        if contents is not None:
            return f" {last} " in f" {contents} "
        return False if parent and self.has(parent) is False else None

    def lacks(self, name: str) -> bool:
        return self.has(name) is False

    def spell(self, name: str) -> str:
        """This install's name for `name`. With no such name, as much of it as can be ported."""
        if name not in self._spelled:
            self._spelled[name] = self._spell(name)
        return self._spelled[name]

    def _spell(self, name: str) -> str:
        if len(spellings(name)) == 1:
            return name
        parent, _, last = name.rpartition(".")
        home = self.spell(parent) if parent else ""
        plain = f"{home}.{last}" if home else name
        if not self.lacks(plain):
            return plain
        nearest_first = sorted(spellings(name), key=lambda other: not is_within(other, home))
        return next((other for other in nearest_first if self.has(other)), plain)

    def module_to_import(self, name: str) -> str:
        """The module whose import makes `name` reachable from its first part."""
        unloaded = [prefix for prefix in prefixes(name) if prefix in self._answer["unloaded"]]
        return unloaded[-1] if unloaded else name.partition(".")[0]

    def can_import(self, module: str) -> bool:
        needs_pytest = is_within(module, "tvm.testing")
        return module in self._answer["modules"] and (
            self._answer["has_pytest"] or not needs_pytest
        )

    def parameters(self, function: str) -> list[str]:
        found: list[str] = self._answer["parameters"].get(self.spell(function), [])
        return found

    def members(self, sample: str) -> list[str]:
        found: list[str] = self._answer["members"][sample]
        return found

    def holds(self, check: str) -> bool:
        return check in self._answer["checks"]

    @property
    def wants_json_targets(self) -> bool:
        return self.holds(table.TAKES_TARGET_JSON) and not self.holds(table.TAKES_TARGET_OPTIONS)

    @property
    def needs_target_create(self) -> bool:
        """Until 2020's `TargetKind`, `Target` was there but could not be constructed."""
        return bool(self.has("tvm.target.create")) and self.lacks("tvm.target.TargetKind")

    def first_key(self, keys: Iterable[str]) -> str | None:
        """The first that is a pass option, an operator or a global function here."""
        return next((key for key in keys if key in self._answer["keys"]), None)


NO_ANSWER: dict[str, Any] = {"names": {}, "modules": {}}
"""Of a TVM that cannot be asked. It lacks nothing, so every name stays as it is written."""

"""CUDA's limits on a kernel's launch."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tvmrepro.verdict.model import Launch

SHARED = "shared memory"
_THREADS = "threads in a block"
_BLOCK = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
_GRID = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
# As `arch_traits.h` has them, in NVIDIA's CCCL.
_LIMITS = {
    "gridDim.x": (("blockIdx.x",), 2**31 - 1),
    "gridDim.y": (("blockIdx.y",), 65_535),
    "gridDim.z": (("blockIdx.z",), 65_535),
    "blockDim.z": (("threadIdx.z",), 64),
    _THREADS: (_BLOCK, 1024),
}
_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 120: 99, 121: 99}
_LEAST_SHARED_KIB, _MOST_SHARED_KIB = 48, 227
QUOTED_SIZES = re.compile(r"grid=\((\d+), ?(\d+), ?(\d+)\),? +block=\((\d+), ?(\d+), ?(\d+)\)")
_REFUSED = "CUDALaunch Error: CUDA_ERROR_INVALID_VALUE"
_REFUSED_SHARED = "Failed to set the allowed dynamic shared memory size"


class Excess(NamedTuple):
    launch: Launch
    what: str
    number: int
    limit: int

    def __str__(self) -> str:
        asked = {
            SHARED: f"{self.number:,} bytes of shared memory",
            _THREADS: f"{self.number:,} {_THREADS}",
        }.get(self.what, f"a {self.what} of {self.number:,}")
        whose = f"{self.launch.arch}'s" if self.what == SHARED else "CUDA's"
        past = f"past {whose} limit of {self.limit:,}"
        return f"The kernel {self.launch.kernel} asks for {asked}, {past}"

    @property
    def error(self) -> str:
        """What TVM raises for it on a card."""
        if self.what == SHARED:
            return f"{_REFUSED_SHARED} to {self.number}"
        grid, block = (
            ",".join(str(self.launch.sizes.get(axis, 1) or "?") for axis in axes)
            for axes in (_GRID, _BLOCK)
        )
        return f"{_REFUSED}\ngrid=({grid}),  block=({block})\n// func_name={self.launch.kernel}"


def excesses(launches: Iterable[Launch]) -> Iterator[Excess]:
    """An unknown size counts as 1, which is the least that TVM launches."""
    for launch in launches:
        for what, (axes, limit) in _limits(launch).items():
            number = math.prod(max(launch.sizes.get(axis) or 1, 1) for axis in axes)
            if number > limit:
                yield Excess(launch, what, number, limit)


def are_within(launches: Iterable[Launch], what: str) -> bool:
    """Whether that is known of them all."""
    launches = list(launches)
    known = all(
        each.sizes.get(axis, 1) is not None for each in launches for axis in _limits(each)[what][0]
    )
    return known and all(each.what != what for each in excesses(launches))


def limits_broken_by(error: str) -> set[str]:
    """By the launch that one of TVM's errors quotes. Empty if it quotes none, or a valid one."""
    if _REFUSED_SHARED in error:
        return {SHARED}
    if (found := QUOTED_SIZES.search(error)) is None:
        return set()
    sizes = dict[str, int | None](zip((*_GRID, *_BLOCK), map(int, found.groups()), strict=True))
    return {each.what for each in excesses([Launch("", sizes)])}


def may_be_past_a_smaller_card(launches: Iterable[Launch], error: str) -> bool:
    """Whether the card that gave this error has less shared memory, and may refuse one of them."""
    if (found := re.search(rf"{_REFUSED_SHARED}(?: to (\d{{1,18}}))?", error)) is None:
        return False
    return any(
        (each.sizes.get("shared") or 0) > _LEAST_SHARED_KIB * 1024
        and int(found[1] or 0) <= _limits(each)[SHARED][1]
        for each in launches
    )


def _limits(launch: Launch) -> dict[str, tuple[tuple[str, ...], int]]:
    number = int(re.sub(r"\D", "", launch.arch)[:3] or 0)
    shared = _SHARED_KIB.get(number, _LEAST_SHARED_KIB if number < 70 else _MOST_SHARED_KIB)
    return {**_LIMITS, SHARED: (("shared",), shared * 1024)}

"""Where the script's VMs and kernels really ran, written to the journal before each can crash."""

from __future__ import annotations

from typing import Any, NoReturn

from tvmrepro.guest import journal

_SESSION_MASK = 128
_KINDS = {1: "cpu", 2: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm"}


class CannotMove(BaseException):
    """The move is at fault, not TVM. It is no `Exception`, so that the script lets it through."""


def decode(device: Any) -> tuple[int, str, int]:
    """A TVM device's RPC session (0 if it is local), kind and index, in every era."""
    if hasattr(device, "dlpack_device_type"):
        number, index = device.dlpack_device_type(), device.index
    else:
        number, index = device.device_type, device.device_id
    session, number = divmod(int(number), _SESSION_MASK)
    return session, _KINDS.get(number, f"device type {number}"), index


class DeviceUse:
    """Adds to the device's facts: `ran_on`, and `use`, which is `ran`, `compiled` or `none`.

    A build for the device counts until something runs elsewhere, and so also after a reference.
    """

    def __init__(
        self, facts: dict[str, str], asked: tuple[int, str, int], own_server_counts: bool
    ) -> None:
        self.facts = facts
        self._asked = asked
        self._own_server_counts = own_server_counts
        self._places: dict[str, bool] = {}
        self._built = self._compiled = self._handed_out = False
        facts["use"] = "none"

    def ran_on(self, device: Any) -> None:
        where = session, kind, index = decode(device)
        if "no_card" in self.facts and kind == "cuda":
            return  # TVM is about to say that there is none.
        name = kind if kind == "cpu" else f"{kind}:{index}"
        stands_in = bool(session) and self._own_server_counts and kind == self._asked[1]
        if session:
            whose = "the" if session == self._asked[0] else "the script's own"
            name = f"{whose} RPC server's {name}"
        if name not in self._places or self._compiled:
            self._compiled = False
            self._places[name] = where == self._asked or stands_in
            self._write()

    def building(self, *, for_device: bool) -> None:
        """`for_device` is whether its target is one that only this device would have."""
        self._built = True
        self._compiled |= for_device
        self._write()

    def gave_target(self) -> None:
        """The script took a target that only this device would have, and may use it in a pass."""
        if not self._compiled:
            self._compiled = True
            self._write()

    def handed_out(self) -> None:
        """The script took the device or session. If it builds nothing, that is all that shows."""
        if not (self._handed_out or "no_card" in self.facts):
            self._handed_out = True
            self._write()

    def note(self, **facts: str) -> None:
        if not facts.items() <= self.facts.items():
            self.facts.update(facts)
            self._write()

    def give_up(self, why: str) -> NoReturn:
        reason = (
            f"The script cannot be moved to this device: {why}. "
            "Leave --device out, or place it with tvmrepro's guest API."
        )
        journal.add(unavailable=reason)
        raise CannotMove(reason) from None

    def _write(self) -> None:
        if self._places:
            self.facts["ran_on"] = ", ".join(self._places)
        if any(self._places.values()) or (self._handed_out and not (self._built or self._places)):
            use = "ran"
        else:
            use = "compiled" if self._compiled else "none"
        self.facts["use"] = use
        journal.add(device=self.facts)

"""What a recipe may use to run on whichever device the user names: `from tvmrepro import guest`.

Everything in this folder runs beside TVM, so it uses only the standard library and stays valid
on Python 3.7. Without tvmrepro's runner, these functions give the local CPU.
"""

from __future__ import annotations

from typing import Any

from tvmrepro.guest import placement

__all__ = ["device", "load", "session", "target"]


def target() -> Any:
    """The `tvm.target.Target` to compile for."""
    return placement.current.hand_out_target()


def device() -> Any:
    """The TVM device to run on. Under RPC it is the server's."""
    return placement.current.hand_out(placement.current.device())


def load(executable: Any) -> Any:
    """The compiled executable, where the device can run it. Under RPC it is uploaded."""
    return placement.current.load(executable)


def session() -> Any:
    """The RPC session, or None when the device is local."""
    return placement.current.hand_out(placement.current.session)

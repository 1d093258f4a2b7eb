"""NVRTC for a run that builds for CUDA with no card. It is fetched when a run asks for it."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING

from tvmrepro.errors import InstallError
from tvmrepro.install.model import Install
from tvmrepro.settings import Context

if TYPE_CHECKING:
    from tvmrepro.install.cuda import Compiler

DEFAULT_ARCH = "sm_80"
_CONNECTS = re.compile(r"\bconnect(?:_tracker)?\(")


def is_compiled_by_server(source: str) -> bool:
    """A script with an RPC session of its own sends its kernels' source to the card's machine."""
    return "rpc" in source and _CONNECTS.search(source) is not None


def may_choose_cuda(source: str) -> bool:
    """Whether, with no card, it would build for something else. A test skips itself instead."""
    if "cuda" not in source or "def test" in source:
        return False
    from tvmrepro.verdict.later_builds import chooses_cuda

    return chooses_cuda(source)


class Nvrtc:
    """One for a case and all its variants, so that only the first has to ask."""

    def __init__(self, install: Install, context: Context, *, is_likely: bool) -> None:
        self._install, self._context, self._is_likely = install, context, is_likely
        self._lock = threading.Lock()
        self._compiler: Compiler | None = None
        self.refusal = ""
        """Why it cannot be had."""

    def at_hand(self) -> Compiler | None:
        """With no download. The cache is looked into only where it is likely to be needed."""
        if self._is_likely and self._compiler is None:
            from tvmrepro.install.cuda import has_compiler

            if has_compiler(self._install):
                self.fetch()
        return self._compiler

    def fetch(self) -> None:
        from tvmrepro.install.cuda import compiler_for

        with self._lock:
            try:
                if not (self._compiler or self.refusal):
                    self._compiler = compiler_for(self._install, self._context)
            except InstallError as error:
                self.refusal = error.message

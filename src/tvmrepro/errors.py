"""Errors that name their cause and the next step."""

from __future__ import annotations

import errno


class TvmreproError(Exception):
    """Something that stops a command. `hint` says what to do about it."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


def with_hint(reason: str, hint: str) -> str:
    """Both as one text. Whatever needs them apart keeps them as fields."""
    return f"{reason}\nhint: {hint}" if hint else reason


class HasReason:
    """The parts of a verdict's `reason`, whose whole text is documented and stored."""

    reason: str
    hint: str = ""

    @property
    def explanation(self) -> str:
        """`reason` without the hint."""
        return self.reason.removesuffix(with_hint("", self.hint))

    @property
    def headline(self) -> str:
        return self.reason.partition("\n")[0]


class UsageError(TvmreproError):
    """The command line, or a file that the user wrote, is wrong."""


class InstallError(TvmreproError):
    """A TVM or a recipe's packages could not be made ready."""


class BuildFailed(InstallError):
    """The build command, or its result, says that this commit cannot be tested."""


class StoreError(TvmreproError):
    """A cache entry or record cannot be read or written."""


class InternalError(TvmreproError):
    """A bug in tvmrepro. Its `__cause__` is the error itself."""


class DiskFull(StoreError):
    pass


def from_os_error(error: OSError) -> StoreError:
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(
            f"The disk is full{where}.",
            "free some space (`tvmrepro cache prune`), or point TVMREPRO_HOME at another disk",
        )
    return StoreError(
        f"{error.strerror or error}{where}.",
        "check the path and its permissions; TVMREPRO_HOME moves caches and records",
    )


def explained(error: Exception) -> TvmreproError:
    """Any error as one of ours."""
    if isinstance(error, TvmreproError):
        return error
    if isinstance(error, OSError):
        return from_os_error(error)
    return InternalError(
        f"tvmrepro has a bug: {type(error).__name__}: {error}",
        "set TVMREPRO_DEBUG=1 for the traceback, and please report it",
    )

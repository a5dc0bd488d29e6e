"""What Peerloom raises."""


class Error(RuntimeError):
    """The base of everything that Peerloom raises."""


class InvalidArgument(Error, ValueError):
    """An argument or a setting is wrong. The call did nothing, and the group stays usable."""


class Unavailable(Error):
    """This machine lacks a driver, a library or a device that was asked for."""


class OutOfMemory(Error, MemoryError):
    """An allocation failed, on this rank or on a peer. The group stays usable."""


class CompileError(Error):
    """A source does not compile. The message holds the compiler's log."""


class GroupFailure(Error):
    """The group has failed for good: every later call on it raises the same error, on every rank."""

    ranks: tuple[int, ...] = ()
    """Those of the group that died, left, aborted it or kept it waiting, as far as that is known."""


class Timeout(GroupFailure):
    """A peer did not arrive in time."""


class PeerLost(GroupFailure):
    """A peer died, or closed the group while others still needed it."""


class Mismatch(GroupFailure):
    """Two ranks made different calls."""


class Aborted(GroupFailure):
    """A rank aborted the group, or was interrupted."""


class RankError(Error):
    """A rank of `spawn` failed. The message holds its traceback, and `__cause__` its exception."""

    def __init__(self, message: str, rank: int) -> None:
        super().__init__(message, rank)
        self.rank = rank

    def __str__(self) -> str:
        return str(self.args[0])

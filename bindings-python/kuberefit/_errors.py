"""The exceptions. The native module imports them by name."""


class Error(Exception):
    """The base class of kuberefit's exceptions."""

    code: str
    """A stable name for this kind of failure, such as `cidr-host-bits`."""
    file: str | None
    """The file whose content is wrong."""
    line: int | None
    """The number of the line that is wrong, counted from 1."""

    def __init__(self, message: str, code: str, file: str | None = None, line: int | None = None) -> None:
        # Pickling rebuilds an exception from `args`, so every argument must be there.
        super().__init__(message, code, file, line)
        self.code = code
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return str(self.args[0])


class InputError(Error, ValueError):
    """A value, file or folder cannot be used."""


class ClusterError(Error):
    """The cluster is unreachable, is in use by another run, or is not in the state that the plan needs.

    The run can still be resumed from its journal.
    """


class InternalError(Error):
    """kuberefit has a bug. The run can still be resumed from its journal."""

"""The exceptions. The native module imports them by name."""


class Error(Exception):
    """The base of all that kuberefit raises."""

    code: str
    """A stable name for this kind of failure, such as `cidr-host-bits`."""
    file: str | None
    """The file at fault."""
    line: int | None
    """The line at fault, counted from 1."""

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
    """The cluster is out of reach, is taken, or is not as the plan needs it. A journal can still be resumed."""


class InternalError(Error):
    """A bug in kuberefit. A journal can still be resumed."""

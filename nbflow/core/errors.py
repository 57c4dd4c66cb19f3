"""What nbflow raises. Every message names the cause and the next thing to do."""


class NbflowError(Exception):
    """Something nbflow refused or could not do. Shown as a message, without a traceback."""


class UsageError(NbflowError):
    """Bad usage or input. Nothing was changed."""


class JournalError(NbflowError):
    """The journal cannot be read or written."""


class Conflict(NbflowError):
    """Someone else appended to the run first. Read again and decide again."""


class ValueUnavailable(NbflowError):
    """A recorded value was never stored, or is missing, damaged or unloadable."""

"""Errors that a user can fix. A message names a keyword argument in backticks, never a flag."""


class CubejaxError(ValueError):
    """The request cannot be met; the message names the cause."""


class InputError(CubejaxError):
    """A cube, a move sequence or a file of them cannot be read."""


class CheckpointError(CubejaxError):
    """A model or a run cannot be opened or written."""


class CorruptCheckpointError(CheckpointError):
    """Files are missing, or do not match their checksums."""


class DivergedError(CubejaxError):
    """The training loss became NaN or exceeded its limit."""

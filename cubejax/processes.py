"""Coordination of the processes of a distributed job."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from cubejax.errors import CheckpointError

_MAX_TEXT_BYTES = 2048


def is_primary_process() -> bool:
    """Return whether this is process 0, the only one that writes files and prints progress."""
    return jax.process_index() == 0


def gather_text(text: str) -> list[str]:
    """Return every process's `text`, by process index. Every process must call this."""
    if jax.process_count() == 1:
        return [text]
    padded = text.encode(errors="replace")[:_MAX_TEXT_BYTES].ljust(_MAX_TEXT_BYTES, b"\0")
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows]


@contextmanager
def propagate_errors() -> Iterator[None]:
    """End the block with a barrier, and raise on every process if it failed on any.

    Otherwise the remaining processes would wait in their next collective until its timeout.
    """
    try:
        yield
    except Exception as error:
        gather_text(str(error) or repr(error))
        raise
    for index, message in enumerate(gather_text("")):
        if message:
            raise CheckpointError(f"process {index}: {message}")

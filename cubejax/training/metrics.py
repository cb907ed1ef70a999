"""A run's metrics: JSON Lines, and TensorBoard events where that extra is installed."""

import importlib.util
import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cubejax.storage.filesystem import AppendLog, convert_io_errors, list_names

logger = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
Record = dict[str, Any]


def read_metrics(run: Path) -> list[Record]:
    """Return every valid record, and log a warning with the count of invalid lines."""
    records = [_parse_record(line) for line in _read_lines(run)]
    if invalid_count := records.count(None):
        logger.warning("Skipped %d invalid line(s) in %s", invalid_count, run / METRICS_FILE)
    return [record for record in records if record]


def _read_lines(run: Path) -> list[bytes]:
    """Return the non-blank lines, without a last one that an interrupted write truncated."""
    if METRICS_FILE not in list_names(run):
        return []
    with convert_io_errors("read", path := run / METRICS_FILE):
        *lines, unterminated = path.read_bytes().split(b"\n")
    if _parse_record(unterminated):
        lines.append(unterminated)
    return [line for line in lines if line.strip()]


def _parse_record(line: bytes) -> Record | None:
    """Return the record, or None unless it has a step and its plotted fields are numbers."""
    try:
        record: Record = json.loads(line)
        solved = {int(depth): rate for depth, rate in record.get("solved", {}).items()}
        values = [record.get(name, 0) for name in ("seconds", "loss", "validation")]
        is_numeric = all(isinstance(value, int | float) for value in [*values, *solved.values()])
        return record if is_numeric and isinstance(record.get("step"), int) else None
    except ValueError, AttributeError, RecursionError:
        return None


@contextmanager
def open_metrics_writer(run: Path, resume_step: int) -> Iterator[Callable[[Record], None]]:
    """Yield a function that appends a record. Existing records after `resume_step` are removed."""
    kept_lines = [
        line + b"\n"
        for line in _read_lines(run)
        if not (record := _parse_record(line)) or record["step"] <= resume_step
    ]
    logs = [lines := AppendLog(run / METRICS_FILE, b"".join(kept_lines))]
    write_event = None
    if importlib.util.find_spec("tensorboard"):
        logs.append(AppendLog(run / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"))
        write_event = _create_event_writer(logs[-1], resume_step)

    def flush_logs() -> None:
        for log in logs:
            log.flush()

    def write_record(record: Record) -> None:
        lines.write(json.dumps(record).encode() + b"\n")
        if write_event:
            write_event(record)
        if "validation" in record:  # Once per checkpoint, since an upload rewrites the object.
            flush_logs()

    yield write_record
    flush_logs()


def _create_event_writer(log: AppendLog, resume_step: int) -> Callable[[Record], None]:
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    # Not EventFileWriter, whose thread exits on a full disk and then blocks the caller.
    writer = RecordWriter(log)

    def write_event(**fields: Any) -> None:
        writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def write_record(record: Record) -> None:
        scalars = {name: value for name, value in record.items() if isinstance(value, float)}
        scalars |= {f"solved/depth_{d}": rate for d, rate in record.get("solved", {}).items()}
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        write_event(step=record["step"], summary=Summary(value=values))

    write_event(file_version="brain.Event:2")
    write_event(step=resume_step + 1, session_log=SessionLog(status=SessionLog.START))
    return write_record

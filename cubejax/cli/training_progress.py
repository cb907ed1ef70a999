"""Training progress: a bar in a terminal, and periodic lines in a log."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cubejax.cli.common import create_progress_bar

SECONDS_PER_LINE = 20.0


def format_record(record: dict[str, Any]) -> str:
    columns = [
        f"{record['progress']:4.0%}",
        f"step {record['step']:>7,}",
        f"loss {record['loss']:.3f}",
        f"{record['examples_per_second']:,.0f} examples/s",
        f"{record['seconds_left'] / 60:.1f} min left",
    ]
    for name in ("back_below_forward", "back_is_least"):
        if name in record:
            columns.append(f"{name.replace('_', ' ')} {record[name]:.0%}")
    if "solved" in record:
        columns.append("solved by depth")
        columns += [f"{depth}:{rate:4.0%}" for depth, rate in record["solved"].items()]
    return "  ".join(columns)


@contextmanager
def report_progress(*, is_enabled: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields the callback for `train`'s records."""
    latest_record = deque[dict[str, Any]](maxlen=1)
    has_finished = threading.Event()

    def print_line(text: str) -> None:
        print(f"{text}\n", end="", flush=True)  # One write, so that two threads do not interleave.

    # On a thread, because a compilation or a single step can outlast the interval.
    def print_periodically() -> None:
        while not has_finished.wait(SECONDS_PER_LINE):
            print_line(format_record(latest_record[0]) if latest_record else "compiling")

    with create_progress_bar(is_visible=is_enabled) as bar:
        task = bar.add_task("compiling", total=1)

        def handle_record(record: dict[str, Any]) -> None:
            bar.update(task, completed=record["progress"], description=f"step {record['step']:,}")
            latest_record.append({name: x for name, x in record.items() if name != "solved"})
            if "solved" in record and is_enabled:
                print_line(format_record(record))

        if is_enabled and (bar.disable or not sys.stdout.isatty()):
            threading.Thread(target=print_periodically, daemon=True).start()
        try:
            yield handle_record
        finally:
            has_finished.set()

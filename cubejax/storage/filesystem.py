"""File operations that behave alike on a local disk and on an object store.

An object store has no directories, atomic rename, append or file lock. Each write of one object is
atomic.
"""

import errno
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

lazy from etils import epath
lazy from etils.epath.backend import fsspec_backend

from cubejax.errors import CheckpointError, CubejaxError

# One slash is enough, because pathlib collapses "gs://bucket" to "gs:/bucket".
_URL = re.compile(r"([a-z][a-z0-9+.-]+):(?:/+|$)(.*)", re.IGNORECASE)
_MAX_CLEANUP_ATTEMPTS, _CLEANUP_SECONDS = 10, 0.5


def parse_local_path(path: str | os.PathLike[str]) -> Path:
    if _URL.match(os.fspath(path)):
        raise CubejaxError(f"{path} is a URL; expected a local path")
    return Path(os.path.expanduser(path))


def parse_path(path: str | os.PathLike[str]) -> Path:
    """Return a local path, or for a gs:// URL the `epath.Path` that Orbax uses."""
    if not (url := _URL.match(os.fspath(path))):
        return parse_local_path(path)
    if url[1] != "gs" or not url[2]:
        raise CheckpointError(f"unsupported URL {path}; expected a local path or gs://BUCKET/PATH")
    return cast(Path, epath.Path(f"gs://{url[2]}"))


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


@contextmanager
def convert_io_errors(operation: str, path: Path) -> Iterator[None]:
    """Raise an I/O failure as a one-line `CheckpointError` that names `path` and the cause."""
    try:
        yield
    except CubejaxError:
        raise
    except Exception as error:
        # TensorStore raises ValueError; an object store's client has no common exception type.
        if code := re.search(r"os_error_code='(\d+)'", str(error)):
            cause = os.strerror(int(code[1]))
        elif isinstance(error, OSError) or is_remote(path):
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        else:
            raise
        raise CheckpointError(f"cannot {operation} {path}: {' '.join(cause.split())}") from error


def list_names(directory: Path) -> set[str]:
    """Return the names in `directory`, or none if it is missing.

    Unlike `Path.exists` and `Path.glob`, this reports a denied permission as an error.
    """
    with convert_io_errors("list", directory), suppress(FileNotFoundError):
        if not is_remote(directory):
            return set(os.listdir(directory))
        # gcsfs caches listings with no expiry, which would hide other processes' writes.
        fsspec_backend.fs(directory).invalidate_cache()
        names = {path.name for path in directory.iterdir()}
        # gcsfs lists an object, or a directory's marker object, as its own child.
        if directory.name in names and not (directory / directory.name).exists():
            if not directory.is_dir():
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
            names.remove(directory.name)
        return names
    return set()


def create_directory(directory: Path) -> None:
    if not is_remote(directory):
        with convert_io_errors("create", directory):
            directory.mkdir(parents=True, exist_ok=True)


def get_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_atomically(path: Path, content: bytes) -> None:
    with convert_io_errors("write", path):
        if is_remote(path):
            path.write_bytes(content)
            return
        temporary_path = get_temporary_path(path)
        try:
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def list_files(directory: Path) -> list[str]:
    """Return the relative paths of all files under a local `directory`, sorted."""
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    return [path.relative_to(directory).as_posix() for path in files]


@contextmanager
def stage_directory(directory: Path, commit_file: str) -> Iterator[Path]:
    """Yield a local directory to fill, then publish it as `directory`.

    On a local disk it is renamed. On an object store it is uploaded with `commit_file` last, so a
    directory without that file is incomplete.
    """
    if not is_remote(directory):
        temporary_path = get_temporary_path(directory.resolve())
        shutil.rmtree(temporary_path, ignore_errors=True)
        try:
            temporary_path.mkdir(parents=True)
            yield temporary_path
            temporary_path.rename(directory.resolve())
        finally:
            # After an error, TensorStore's pending writes can recreate the directory.
            for _ in range(_MAX_CLEANUP_ATTEMPTS):
                if not os.path.exists(temporary_path):
                    break
                shutil.rmtree(temporary_path, ignore_errors=True)
                time.sleep(_CLEANUP_SECONDS)
        return
    with tempfile.TemporaryDirectory() as name:
        yield (staged := Path(name))
        try:
            for file in sorted(list_files(staged), key=lambda file: file == commit_file):
                (directory / file).write_bytes((staged / file).read_bytes())
        except BaseException:
            with suppress(Exception):  # Report the upload's error, not the cleanup's.
                remove_directory(directory, commit_file)
            raise


@contextmanager
def fetch_directory(directory: Path, files: Iterable[str]) -> Iterator[Path]:
    """Yield a local directory with those of `files` that exist under `directory`."""
    if not is_remote(directory):
        yield directory.absolute()
        return
    with tempfile.TemporaryDirectory() as name:
        for file in files:
            (copy := Path(name, file)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                copy.write_bytes((directory / file).read_bytes())
        yield Path(name)


def remove_directory(directory: Path, commit_file: str) -> None:
    """Remove `directory`, if it exists, so that an interruption leaves no part of it published."""
    with convert_io_errors("remove", directory), suppress(FileNotFoundError):
        if is_remote(directory):
            (directory / commit_file).unlink(missing_ok=True)
            directory.rmtree()  # type: ignore[attr-defined]
        else:
            shutil.rmtree(temporary_path := get_temporary_path(directory), ignore_errors=True)
            shutil.rmtree(directory.rename(temporary_path))


class AppendLog:
    """An append-only file that starts with `content`. An object store receives it on `flush`."""

    def __init__(self, path: Path, content: bytes = b"") -> None:
        create_directory(path.parent)
        write_atomically(path, content)
        self._path, self._content = path, bytearray(content)

    def write(self, data: bytes) -> None:
        if is_remote(self._path):
            self._content += data
        else:
            with convert_io_errors("write", self._path), self._path.open("ab") as file:
                file.write(data)

    def flush(self) -> None:
        if is_remote(self._path):
            write_atomically(self._path, bytes(self._content))

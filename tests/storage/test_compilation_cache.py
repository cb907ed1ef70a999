import os
import stat

import pytest

from cubejax.storage.compilation_cache import CompilationCache, create_private_directory
from tests.helpers import launch_python, wait_for_exit

# Compiles one function repeatedly, and prints 1 for each cache miss and 0 for each hit.
PROGRAM = """
import sys
from pathlib import Path
import jax
import numpy as np
from jax._src.compiler import get_compile_options
from cubejax.cli.startup import configure_jax

configure_jax()
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))

def run_function():
    jax.clear_caches()
    events.clear()
    assert jax.jit(lambda x: 2 * x)(np.float32(3)) == 6
    print(int("/jax/compilation_cache/cache_misses" in events), end="")

run_function()
[path] = Path(sys.argv[1]).glob("jit__lambda*")
entry = path.read_bytes()
for corrupt in (entry[:-50] + bytes([entry[-50] ^ 1]) + entry[-49:], entry[:-50], b""):
    path.write_bytes(corrupt)
    run_function()
    run_function()
options = get_compile_options(1, 1)
assert not options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir
"""


def test_jax_recompiles_and_rewrites_a_corrupt_entry(tmp_path):
    process = launch_python(
        "-c", PROGRAM, tmp_path / "compiled", env={"CUBEJAX_CACHE": str(tmp_path)}
    )
    assert wait_for_exit(process) == (0, "1" + "10" * 3, "")


def test_every_bit_flip_and_a_renamed_entry_are_misses(tmp_path):
    cache, path = CompilationCache(tmp_path), tmp_path / "key-cache"
    cache.put("key", b"value")
    entry = path.read_bytes()
    assert cache.get("key") == b"value"
    path.rename(tmp_path / "other-cache")
    assert cache.get("other") is None
    for bit in range(8 * len(entry)):
        path.write_bytes((int.from_bytes(entry) ^ 1 << bit).to_bytes(len(entry)))
        assert cache.get("key") is None


def test_least_recently_used_files_of_any_kind_are_evicted(tmp_path):
    cache = CompilationCache(tmp_path, max_bytes=3500)
    (autotuning := tmp_path / "xla_gpu_per_fusion_autotune_cache_dir/fusion").parent.mkdir()
    autotuning.write_bytes(bytes(1000))
    for key in "ab":
        cache.put(key, bytes(1000))
    for seconds, path in enumerate([tmp_path / "a-cache", autotuning, tmp_path / "b-cache"]):
        os.utime(path, (seconds, seconds))
    cache.get("a")
    for key, size in (("c", 1000), ("d", 1000), ("oversized", 3500)):
        cache.put(key, bytes(size))
    files = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"a-cache", "c-cache", "d-cache"}


@pytest.mark.parametrize(("mode", "is_kept"), [(0o755, True), (0o775, False), (0o757, False)])
def test_the_directory_is_made_private_and_untrusted_entries_are_removed(tmp_path, mode, is_kept):
    (directory := tmp_path / "compiled").mkdir()
    (directory / "key-cache").touch()
    directory.chmod(mode)
    create_private_directory(directory)
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert (directory / "key-cache").exists() == is_kept


def test_another_users_directory_is_rejected(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(PermissionError):
        create_private_directory(tmp_path / "link")
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionError):
        create_private_directory(tmp_path / "compiled")

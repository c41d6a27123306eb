"""Invalidation of the on-disk kernel cache."""

import errno
import os
import pickle
import subprocess
import sys
from importlib import import_module
from inspect import getfile, ismodule
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.extending import _Intrinsic

import tillwise
from tillwise.runtime import kernel_cache, simd
from tillwise.runtime.jit import get_watched_directories, kernel

PACKAGE_DIRECTORY = Path(tillwise.__file__).parent


def import_jit_modules():
    """Import every module that uses the JIT decorators."""
    return [
        import_module(".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts))
        for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
        if "tillwise.runtime.jit" in path.read_text("utf-8")
    ]


def list_jitted_functions(module):
    """Return the Python function of each dispatcher and intrinsic in the globals of `module`."""
    return [
        value.__wrapped__
        for value in vars(module).values()
        if isinstance(value, Dispatcher | _Intrinsic)
    ]


def test_cache_watches_every_imported_jitted_function():
    dependencies = set()
    for module in import_jit_modules():
        functions = list_jitted_functions(module)
        callers = [function for function in functions if function.__module__ == module.__name__]
        for value in vars(module).values():
            if ismodule(value) and value.__name__.startswith("tillwise."):
                functions += list_jitted_functions(value)
        for caller in callers:
            watched_directories = get_watched_directories(caller)
            for function in functions:
                assert Path(getfile(function)).parent in watched_directories, (
                    f"{module.__name__} imports {function.__name__} from {function.__module__}"
                )
                dependencies.add((module.__name__, function.__module__))
    # The scan must find dependencies between packages, on both dispatchers and intrinsics.
    assert ("tillwise.similarity.leaf_merging", "tillwise.hierarchy.tree") in dependencies
    assert ("tillwise.linalg.blocked_csr", "tillwise.runtime.simd") in dependencies


def add_one(value):
    return value + 1


def call_new_kernel():
    """Call `add_one` through a new dispatcher, and return its cache hit and miss counts."""
    dispatcher = kernel(add_one)
    assert dispatcher(1) == 2
    return dispatcher.stats.cache_hits.total(), dispatcher.stats.cache_misses.total()


def test_cache_index_naming_missing_module_is_discarded_and_recompiled(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert call_new_kernel() == (0, 1)
    assert call_new_kernel() == (1, 0)

    # An index is the pickled numba version followed by the pickled entries.
    stale_entries = b"ctillwise.removed_module\nRemovedClass\n."
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(stale_entries)
    [index_path] = tmp_path.rglob("*.nbi")
    index_path.write_bytes(pickle.dumps(numba.__version__) + stale_entries)

    assert call_new_kernel() == (0, 1)
    assert b"removed_module" not in index_path.read_bytes()
    assert call_new_kernel() == (1, 0)


HIT, MISS = (1, 0), (0, 1)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """Return a cache directory that holds the compiled `add_one`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert call_new_kernel() == MISS
    return tmp_path


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.usefixtures("cache_directory")
@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(simd, "LANES_IN_TWO_REGISTERS", 64), (numba.config, "BOUNDSCHECK", 1)],
)
def test_codegen_settings_have_separate_cache_entries(module, name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, value)
        assert [call_new_kernel(), call_new_kernel()] == [MISS, HIT]
    assert call_new_kernel() == HIT


@pytest.mark.parametrize(("features", "expected"), [("+avx2,-avx512f", 16), ("+avx512f", 32)])
def test_vector_width_follows_target_features(features, expected):
    script = "from tillwise.runtime import simd; print(simd.LANES_IN_TWO_REGISTERS)"
    environment = {**os.environ, "NUMBA_CPU_FEATURES": features}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) == expected


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("corruption", ["empty", "truncated", "overwritten"])
def test_corrupt_cache_file_is_replaced(cache_directory, pattern, corruption):
    [path] = cache_directory.rglob(pattern)
    content = path.read_bytes()
    head = content[: len(content) // 2]
    overwritten = head + b"\xff" * 64 + content[len(head) + 64 :]
    path.write_bytes({"empty": b"", "truncated": head, "overwritten": overwritten}[corruption])
    assert [call_new_kernel(), call_new_kernel()] == [MISS, HIT]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_kernel_runs_with_corrupt_file_on_unwritable_disk(cache_directory, pattern):
    next(cache_directory.rglob(pattern)).write_bytes(b"")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
        assert call_new_kernel() == MISS
    assert [call_new_kernel(), call_new_kernel()] == [MISS, HIT]


@pytest.mark.usefixtures("cache_directory")
def test_stale_data_file_is_not_loaded_after_failed_write(monkeypatch):
    monkeypatch.setattr(kernel_cache, "_hash_sources", lambda _: b"edited")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
        assert call_new_kernel() == MISS
    assert [call_new_kernel(), call_new_kernel()] == [MISS, HIT]


def test_source_stamp_depends_on_content_and_not_on_mtime(tmp_path):
    def compute_stamp(source, mtime):
        (path := tmp_path / "module.py").write_text(source)
        os.utime(path, (mtime, mtime))
        return kernel_cache._hash_sources.__wrapped__(tmp_path)

    assert compute_stamp("x = 1", 1e9) == compute_stamp("x = 1", 2e9) != compute_stamp("x = 2", 2e9)

"""The on-disk cache of the kernels' machine code. Any fault in it is a cache miss."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

from tillwise.runtime import progress, simd

# The settings of `numba.config` that change the machine code and that numba's own key omits.
_CODEGEN_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DISABLE_INTEL_SVML",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of `function`, invalidated by a change to any source file in `directories`."""

    def __init__(self, function: Callable[..., Any], directories: list[Path]) -> None:
        super().__init__(function)
        source_stamp = tuple(map(_hash_sources, directories))
        self._cache_file = _VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, source_stamp
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base method first imports numba's whole compiler, which takes about 0.3 s. Cached
        # code that does not use the NRT loads without it.
        compile_result = None
        try:
            compile_result = self._load_overload(signature, context)
        except Exception:
            # Unpickling raises for a corrupt file, and for an index from another release that
            # names classes that no longer exist. Replace the index with an empty one.
            with suppress(OSError):
                self.flush()
        if compile_result is None:
            progress.report_stage(progress.COMPILING)
        return compile_result

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        # The disk may be full or read-only. Saving also unpickles the index, which may be corrupt
        # and impossible to replace, so the error is not always an OSError.
        with suppress(Exception):
            self._save_overload(signature, compile_result)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (
            *super()._index_key(signature, codegen),
            simd.LANES_IN_TWO_REGISTERS,
            tuple(module.__version__ for module in (numba, llvmlite, np)),
            tuple(repr(getattr(numba.config, name, None)) for name in _CODEGEN_SETTINGS),
        )


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """An index whose data files each hold a checksum, their key and their source stamp.

    numba reuses the names of data files and writes the index first. After a failed write, or two
    concurrent ones, the index can therefore name a file that holds other machine code.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((self._source_stamp, key, data))
        super().save(key, (sha256(payload).digest(), payload))

    def load(self, key: Any) -> Any:
        checksum, payload = super().load(key) or (None, b"")
        if checksum != sha256(payload).digest():
            return None
        source_stamp, saved_key, data = pickle.loads(payload)
        return data if (source_stamp, saved_key) == (self._source_stamp, key) else None


@cache
def _hash_sources(directory: Path) -> bytes:
    """Hash the Python files in `directory`. Copies and installers do not preserve mtimes."""
    digest = sha256()
    for path in sorted(directory.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()

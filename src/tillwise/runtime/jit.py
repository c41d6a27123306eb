"""numba decorators for kernels."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import overload_method

from tillwise.runtime.kernel_cache import KernelCache

# Without numba's runtime (NRT) a kernel cannot allocate, so callers pass scratch arrays. In return
# there is no reference counting, whose atomic updates make threads contend for shared arrays.
_JIT_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS = {**_JIT_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
# Kernels of any package may inline functions and constants from these.
_INLINED_DIRECTORIES = [
    Path(__file__).parents[1] / name for name in ("runtime", "linalg", "hierarchy")
]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, release the GIL, and cache the code on disk."""
    dispatcher = numba.njit(nogil=True, **_JIT_OPTIONS)(function)
    # numba raises if no cache directory is writable; each process then compiles the kernel.
    with suppress(RuntimeError):
        dispatcher._cache = KernelCache(function, get_watched_directories(function))
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into kernels. It cannot be called from Python."""
    return cast(Function, numba.njit(fastmath=False, **_INLINE_OPTIONS)(function))


def inlined_sum[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `inlined`, but allow reassociation, so that LLVM can vectorize a sum."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **_INLINE_OPTIONS)(function))


def register_method(name: str) -> None:
    """Let kernels call the method `name` of any tillwise named tuple that defines it.

    This is static dispatch: a kernel compiles once for each named tuple class that it receives.
    """

    def select_implementation(self, *args):  # type: ignore[no-untyped-def]
        if self.instance_class.__module__.startswith("tillwise."):
            method = inlined(getattr(self.instance_class, name))
            return lambda self, *args: method(self, *args)
        return None

    register = overload_method(numba.types.BaseNamedTuple, name, jit_options={"forceinline": True})
    register(select_implementation)


def get_watched_directories(function: Callable[..., Any]) -> list[Path]:
    """Return the directories in which an edit invalidates the cached code of `function`."""
    return [Path(function.__code__.co_filename).parent, *_INLINED_DIRECTORIES]

"""A thread pool over blocks of rows, whose results do not depend on the thread count."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from tillwise.errors import InputError
from tillwise.runtime.array_types import Array

# The half-open row range (start, stop).
type Block = tuple[int, int]


def resolve_thread_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a thread count.

    None and -1 mean every core available to this process, -2 all but one, and so on.
    """
    if n_jobs == 0:
        raise InputError("The number of threads cannot be 0. Leave it out to use every core.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (n_cores or 1) + 1 + (n_jobs or -1))


def split_by_cost(cumulative_cost: Array, block_cost: float) -> list[Block]:
    """Split rows into contiguous blocks of about equal cost, on average below `block_cost`.

    `cumulative_cost` has shape (n_rows + 1,); element i is the total cost of the first i rows.
    """
    n_rows, total_cost = len(cumulative_cost) - 1, float(cumulative_cost[-1])
    # A power of two divides evenly among common core counts.
    n_blocks = 1 << int(total_cost / block_cost).bit_length()
    boundaries = np.searchsorted(cumulative_cost, np.arange(1, n_blocks) * (total_cost / n_blocks))
    return list(pairwise([0, *sorted({*boundaries.tolist()} - {0, n_rows}), n_rows]))


def split_evenly(n_rows: int, max_block_rows: float) -> list[Block]:
    """Split `n_rows` rows into contiguous blocks of 1 to ``ceil(max_block_rows)`` rows."""
    n_blocks = min(1 << int(n_rows / max_block_rows).bit_length(), n_rows)
    return [
        (n_rows * index // n_blocks, n_rows * (index + 1) // n_blocks) for index in range(n_blocks)
    ]


class ThreadPool:
    """A thread pool that is scoped to a ``with`` block, so that a later fork inherits no threads.

    BLAS is limited to one thread inside the block.

    Parameters
    ----------
    n_jobs : int or None, default=None
        The number of threads, including the calling thread. See `thread_count`.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.threads = resolve_thread_count(n_jobs)
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(_blas_limiter.limit_to_one_thread())
        executor = ThreadPoolExecutor(max(1, self.threads - 1))
        self._executor = self._exit_stack.enter_context(executor)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A Dask worker schedules its threads itself, so an unpickled pool is serial.
        return ThreadPool, (1,)

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return ``function(item)`` for each of `items`, in their order."""
        blocks = [(index, index + 1) for index in range(len(items))]
        return self.map(lambda index, _: function(items[index]), blocks)

    def map[Result](
        self, function: Callable[..., Result], blocks: Sequence[Block], *args: Any
    ) -> list[Result]:
        """Return ``function(start, stop, *args)`` for each block, in the order of `blocks`."""
        if len(blocks) == 1 or self.threads == 1:
            return [function(*block, *args) for block in blocks]
        results: list[Any] = [None] * len(blocks)
        pending_indices = iter(range(len(blocks)))

        def process_blocks() -> None:
            try:
                for index in pending_indices:
                    results[index] = function(*blocks[index], *args)
            finally:
                # After an error or Ctrl-C, exhaust the iterator so that the other threads stop.
                for _ in pending_indices:
                    pass

        n_tasks = min(self.threads, len(blocks)) - 1
        futures = [self._executor.submit(process_blocks) for _ in range(n_tasks)]
        process_blocks()
        for future in futures:
            if not future.cancel():
                future.result()
        return results


class _BlasLimiter:
    """A reference-counted limit on BLAS threads.

    BLAS threads would oversubscribe the cores and make sums depend on the core count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._active_controller: ThreadpoolController | None = None
        self._limits = ExitStack()

    @contextmanager
    def limit_to_one_thread(self) -> Iterator[None]:
        # The limit is process-wide: the first caller sets it and the last one restores it. They
        # may be different threads, so neither remains threadpoolctl's controlling thread.
        with self._lock:
            controller = _get_controller(len(sys.modules))
            if controller is not self._active_controller:
                limit = controller.limit(limits=1, user_api="blas")
                self._limits.callback(limit.restore_original_limits)
                self._active_controller = controller
                OpenBLASController.clear_controlling_thread()
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if self._reference_count == 0:
                    self._active_controller = None
                    self._limits.close()
                    OpenBLASController.clear_controlling_thread()


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries. `module_count` is the cache key: an import may load a BLAS."""
    return ThreadpoolController()


_blas_limiter = _BlasLimiter()

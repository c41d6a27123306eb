"""Select the backend that stores and processes shards."""

from typing import Any

from tillwise.errors import InputError, format_option
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend
lazy from tillwise.sharding.dask import DaskBackend


def create_backend(scheduler: Any, pool: ThreadPool) -> LocalBackend:
    """Return the backend for `scheduler`: None for local, or a Dask address, cluster or client."""
    if scheduler is None:
        return LocalBackend(pool)
    try:
        # The first use of the name runs the lazy import.
        backend_class = DaskBackend
    except ModuleNotFoundError as error:
        raise InputError(
            f"{format_option('scheduler')} needs Dask, and {error.name} is not installed. "
            "Install tillwise with its dask extra, here and on the workers."
        ) from None
    return backend_class.from_scheduler(scheduler, pool)

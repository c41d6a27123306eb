"""Shards on Dask workers.

Every shard is the result of a task, so Dask can recompute it if its worker is lost: it rereads the
files and replays the iterations of a fit.
"""

import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from distributed import Client, Future, KilledWorker, as_completed, get_worker

from tillwise.errors import InputError, format_option
from tillwise.runtime import progress
from tillwise.runtime.memory import estimate_size
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend, Shards, identity, sum_results, tree_reduce
from tillwise.sharding.versions import check_versions, get_versions, make_version_getter

_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 20
# A shuffle transfers partitions in groups; one by one, it would take n_batches × n_shards tasks.
_MAX_SHUFFLE_GROUPS = 32


class _OpaquePayload:
    """A wrapper that Dask does not traverse for tasks, and that reports its true size.

    Dask would otherwise underestimate the size of a shard and move it between workers.
    """

    def __init__(self, value: Any, result: Any = None) -> None:
        self.value, self.result = value, result

    def __sizeof__(self) -> int:
        return estimate_size(self.value)


class DaskBackend(LocalBackend):
    """A backend that stores and processes shards on the workers of `client`."""

    def __init__(self, client: Client, pool: ThreadPool) -> None:
        super().__init__(pool)
        self.client = client
        self._worker_addresses: list[str] = []

    @classmethod
    def from_scheduler(cls, scheduler: Any, pool: ThreadPool) -> Self:
        """Connect to `scheduler`, an address, cluster or client, and check its workers."""
        if isinstance(scheduler, Client):
            backend = cls(scheduler, pool)
        else:
            backend = cls(_connect_client(scheduler), pool)
            # A result's tables stay on the workers, so the connection must live as long as they do.
            weakref.finalize(backend, backend.client.close)
        backend._wait_for_workers()
        # A worker that is lost during the call is not an error.
        worker_versions = backend.client.run(make_version_getter(), on_error="ignore")
        check_versions(get_versions(), worker_versions)
        return backend

    def scatter[Shard](self, shards: Sequence[Shard]) -> Shards[Shard]:
        return DaskShards([self.submit(identity, _OpaquePayload(shard)) for shard in shards], self)

    def submit(
        self, function: Callable[..., Any], *args: Any, affinity: float | None = None
    ) -> Future:
        """Submit ``function(*args)``. `affinity`, in [0, 1), selects the preferred worker."""
        placement = {}
        if affinity is not None:
            address = self._worker_addresses[int(affinity * len(self._worker_addresses))]
            placement = {"workers": [address], "allow_other_workers": True}
        # Arguments pass through the scheduler because Dask cannot recompute scattered data.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future = self.client.submit(function, *args, pure=False, **placement)
        return future

    def _wait_for_workers(self) -> None:
        try:
            self.client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                "The Dask scheduler has no workers. Start some with: dask worker ADDRESS"
            ) from None
        self._worker_addresses = sorted(self.client.nthreads())


def _connect_client(scheduler: Any) -> Client:
    try:
        # Given an empty address, Client would start a local cluster.
        if not scheduler:
            raise ValueError("it is empty")
        return Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). "
            f"Check {format_option('scheduler')}."
        ) from None


class DaskShards[Shard](Shards[Shard]):
    """Shards held as futures of `_OpaquePayload`. See `Shards` for the methods."""

    is_local = False

    def __init__(self, futures: list[Future], backend: DaskBackend) -> None:
        super().__init__([], backend.pool)
        self._shards, self._backend = futures, backend

    def map[Result](self, function: Callable[..., Result], *args: Any) -> Shards[Result]:
        return DaskShards(self._submit_call(_map_shard, function, args), self._backend)

    def gather[Result](self, function: Callable[..., Result], *args: Any) -> list[Result]:
        futures = self._submit_call(_apply_to_shard, function, args)
        return self._fetch_results(futures, futures)

    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Sequence[Result]], Result] = sum_results,
    ) -> Result:
        return self._reduce_futures(self._submit_call(_apply_to_shard, function, args), combine)

    def update_and_reduce[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        # Mutating a shard is safe because its previous future is released here, so a recomputation
        # starts from the first task.
        self._shards = self._submit_call(_update_shard, function, args)
        result_futures = self._submit_per_shard(_get_update_result, self._shards)
        total: Result = self._reduce_futures(result_futures, sum_results)
        return total

    def repartition[Result](
        self,
        split: Callable[..., list[Any]],
        join: Callable[..., Result],
        n_shards: int,
        *args: Any,
    ) -> Shards[Result]:
        n_groups = min(n_shards, _MAX_SHUFFLE_GROUPS)
        split_futures = self._submit_call(_map_shard, split, (n_shards, *args))
        self._shards = []
        joined_futures = []
        for group in range(n_groups):
            indices = range(n_shards * group // n_groups, n_shards * (group + 1) // n_groups)
            select_group = partial(_select_partitions, indices=indices)
            group_futures = self._submit_per_shard(select_group, split_futures)
            joined_futures += [
                self._backend.submit(
                    _join_partitions, join, offset, *group_futures, affinity=index / n_shards
                )
                for offset, index in enumerate(indices)
            ]
        return DaskShards(joined_futures, self._backend)

    def _submit_call(
        self, task: Callable[..., Any], function: Callable[..., Any], args: tuple[Any, ...]
    ) -> list[Future]:
        """Submit ``task(shard, call)`` for each shard, where `call` wraps `function` and `args`."""
        # As a separate task, the call is transferred once per worker instead of once per shard.
        call = self._backend.submit(identity, _OpaquePayload((function, args, get_versions())))
        return self._submit_per_shard(task, self._shards, call)

    def _submit_per_shard(
        self, task: Callable[..., Any], futures: list[Future], *args: Any
    ) -> list[Future]:
        """Submit ``task(future, *args)`` for each future, preferring its shard's worker."""
        return [
            self._backend.submit(task, future, *args, affinity=index / len(futures))
            for index, future in enumerate(futures)
        ]

    def _reduce_futures[Result](
        self, futures: list[Future], combine: Callable[[Sequence[Result]], Result]
    ) -> Result:
        root = tree_reduce(futures, lambda inputs: self._backend.submit(combine, list(inputs)))
        total: Result = self._fetch_results([root], futures)[0]
        return total

    def _fetch_results(self, futures: list[Future], tracked_futures: list[Future]) -> list[Any]:
        """Return the results of `futures`, reporting progress as `tracked_futures` complete."""
        client = self._backend.client
        try:
            for n_completed, future in enumerate(as_completed(tracked_futures, loop=client.loop)):
                progress.report_fraction(n_completed / len(tracked_futures))
                if future.status == "error":
                    future.result()
            results: list[Any] = client.gather(futures)
        except KilledWorker:
            raise InputError(
                "Dask's workers keep dying on one task. Give each more memory."
            ) from None
        return results


def _apply_to_shard(shard: _OpaquePayload, call: _OpaquePayload) -> Any:
    function, args, client_versions = call.value
    # This worker may have joined after the client checked the cluster.
    check_versions(client_versions, {get_worker().address: get_versions()})
    return function(shard.value, *args)


def _map_shard(shard: _OpaquePayload, call: _OpaquePayload) -> _OpaquePayload:
    return _OpaquePayload(_apply_to_shard(shard, call))


def _update_shard(shard: _OpaquePayload, call: _OpaquePayload) -> _OpaquePayload:
    return _OpaquePayload(shard.value, _apply_to_shard(shard, call))


def _get_update_result(shard: _OpaquePayload) -> Any:
    return shard.result


def _select_partitions(partitions: _OpaquePayload, indices: range) -> _OpaquePayload:
    return _OpaquePayload([partitions.value[index] for index in indices])


def _join_partitions(
    join: Callable[..., Any], offset: int, *groups: _OpaquePayload
) -> _OpaquePayload:
    return _OpaquePayload(join([group.value[offset] for group in groups]))

"""Batch-wise processing of a table that is never in memory as a whole."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

from tillwise.errors import InputError
from tillwise.options import ReadOptions
from tillwise.sharding.local import Shards
from tillwise.tables.format_inference import Decisions, FormatInference
from tillwise.tables.readers.csv import ChunkBoundaryError
from tillwise.tables.readers.sources import Batch, make_empty_table_error, read_batch
from tillwise.tables.table import Table


@dataclass(frozen=True)
class _BatchStatus:
    """The small part of an attempt that is sent to the coordinating process."""

    source_name: str
    result_count: int
    format_inference: FormatInference
    error: Exception | None


@dataclass(frozen=True)
class _BatchAttempt[Result]:
    """One pass over a batch. It stays on the worker that produced it."""

    batch: Batch
    results: list[Result]
    status: _BatchStatus


def map_batches[Result](
    batches: Shards[Batch], read_options: ReadOptions, function: Callable[[Table], Result]
) -> Shards[list[Result]]:
    """Apply `function` to each chunk of each batch, parsed as if the table were read whole.

    Batches are processed independently. Those whose format decisions conflict with the combined
    observations are processed again, until all are consistent.

    Parameters
    ----------
    batches : Shards of Batch
        The batches, in file order.
    read_options : ReadOptions
        The options for parsing.
    function : callable
        Reduces a single-chunk table to a result. It may be called repeatedly for a chunk.

    Returns
    -------
    Shards of list
        For each batch, the results of its non-empty chunks.

    Raises
    ------
    ChunkBoundaryError
        If a file was split inside a quoted cell. `DataSource.process` handles this.
    InputError
        The first error in file order, or if there are no rows.
    """
    resolved: Decisions = {}
    attempts = batches.map(_process_batch, read_options, function, resolved)
    while True:
        statuses: list[_BatchStatus] = attempts.gather(_get_status)
        if any(isinstance(status.error, ChunkBoundaryError) for status in statuses):
            raise ChunkBoundaryError
        for status in statuses:
            # The earliest observation takes precedence.
            resolved = {**status.format_inference.observed, **resolved}
        if all(status.format_inference.is_consistent_with(resolved) for status in statuses):
            break
        attempts = attempts.map(_retry_batch, read_options, function, resolved)
    errors = [status.error for status in statuses if status.error is not None]
    if errors:
        raise errors[0]
    if not any(status.result_count for status in statuses):
        raise make_empty_table_error(statuses[0].source_name)
    return attempts.map(_get_results)


def _process_batch[Result](
    batch: Batch,
    read_options: ReadOptions,
    function: Callable[[Table], Result],
    resolved: Decisions,
) -> _BatchAttempt[Result]:
    """Apply `function` to each chunk of `batch`, and record the first error without raising it."""
    format_inference = FormatInference(resolved)
    results: list[Result] = []
    errors: list[Exception] = []
    source_name = ""
    try:
        for chunk in read_batch(batch):
            source_name = chunk.name
            if not chunk.frame.height:
                continue
            try:
                results.append(function(Table.from_chunks([chunk], read_options, format_inference)))
            except InputError as error:
                errors.append(InputError(error.template))
                # Later rows may still overturn an unconfirmed decision that caused the error.
                if not format_inference.has_unconfirmed_decisions:
                    break
    except (InputError, ChunkBoundaryError) as error:
        # Deferred, because a wrong boundary in the previous batch causes spurious errors here.
        errors.append(copy(error))
    first_error = errors[0] if errors else None
    status = _BatchStatus(source_name, len(results), format_inference, first_error)
    return _BatchAttempt(batch, results, status)


def _retry_batch[Result](
    attempt: _BatchAttempt[Result],
    read_options: ReadOptions,
    function: Callable[[Table], Result],
    resolved: Decisions,
) -> _BatchAttempt[Result]:
    """Process a batch again if its decisions conflict with `resolved`."""
    if attempt.status.format_inference.is_consistent_with(resolved):
        return attempt
    return _process_batch(attempt.batch, read_options, function, resolved)


def _get_status[Result](attempt: _BatchAttempt[Result]) -> _BatchStatus:
    return attempt.status


def _get_results[Result](attempt: _BatchAttempt[Result]) -> list[Result]:
    return attempt.results

"""Run `assign`: load a model and dispatch on its kind."""

from tillwise.commands.assign.options import AssignOptions
from tillwise.commands.assign.result import AssignedCustomers, AssignedRows
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.signature import expand_model_options_signature
from tillwise.errors import InputError, format_option
from tillwise.options import CustomerOptions, ModelSource, Source, project_options
from tillwise.persistence.loader import load_model
from tillwise.runtime.thread_pool import ThreadPool
lazy from tillwise.commands.assign.customers import apply_segment_model
lazy from tillwise.commands.assign.rows import apply_row_model


@expand_model_options_signature(AssignOptions)
def assign(
    model: ModelSource, data: Source, options: AssignOptions
) -> AssignedCustomers | AssignedRows:
    """Assign new customers, rows, texts or products to a model's segments, and test for drift.

    Parameters
    ----------
    model : path, result or model
        A model file, the directory that holds it, or a result of `segment`, `drivers` or `cluster`.
    data : path, data frame or list of them
        Data with the columns that the model was fitted to.
    {options}

    Returns
    -------
    AssignedCustomers or AssignedRows
        For a model of `segment`, the tables `segments`, `customers` and `offers`. For any other,
        `segments` and `rows`. Both classes are in `tillwise.commands.assign.result`, and have
        `summary`, `report` and `save`.

    Raises
    ------
    InputError
        If the model, the data or an option cannot be used.

    Examples
    --------
    >>> import tillwise
    >>> from tillwise.datasets.transactions import make_transactions
    >>> lines = make_transactions(600, 4).lines
    >>> fit = tillwise.segment(lines, k=4)
    >>> result = tillwise.assign(fit, lines, since="2026-06-01")
    >>> result.customers.columns[:3]
    ['customer', 'segment', 'name']
    >>> result.summary["drift"]["refit"]
    False
    """
    model = load_model(model)
    with ThreadPool(options.threads) as pool:
        if isinstance(model, SegmentModel):
            return apply_segment_model(model, data, project_options(options, CustomerOptions), pool)
        if options.scheduler is not None:
            raise InputError(
                f"{format_option('scheduler')} is for models made by segment, and this one is of "
                f"{model.kind}. Leave it out."
            )
        return apply_row_model(model, data, options, pool)

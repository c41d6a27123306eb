"""Give a model's segments names of your own."""

from collections.abc import Mapping

from tillwise.errors import format_option
from tillwise.options import ModelSource, ReadOptions, Source
from tillwise.persistence.loader import load_model
from tillwise.persistence.model import Model
from tillwise.runtime.fork_guard import fork_safe
from tillwise.tables.readers.sources import read_table
from tillwise.tables.writers.formats import unescape_formula


@fork_safe
def rename(model: ModelSource, names: Mapping[int, str] | Source) -> Model:
    """Name segments once, for every later `assign`, `track` and refit.

    Parameters
    ----------
    model : path, result or model
        A model file, which is changed in place, or the directory that holds it. For a result or
        a model in memory, use the model that is returned.
    names : mapping of int to str, path or data frame
        Names by segment number, or a table with the columns `segment` and `name`, such as an
        edited segments.csv.

    Returns
    -------
    Model
        The model with the new names.

    Examples
    --------
    >>> import tillwise
    >>> from tillwise.datasets.transactions import make_transactions
    >>> result = tillwise.segment(make_transactions(200, 3).lines, k=3)
    >>> tillwise.rename(result, {1: "Young families"}).names[0]
    'Young families'
    """
    loaded = load_model(model)
    renamed = loaded.with_names(
        names if isinstance(names, Mapping) else read_names(names, loaded, ReadOptions())
    )
    if renamed.path and loaded is not model:
        renamed.save(renamed.path)
    return renamed


def read_names(source: Source, model: Model, read_options: ReadOptions) -> dict[int, str]:
    table = read_table(source, read_options, "the names")
    number_header, name_header = (
        table.resolve_header(header, format_option("names")) for header in ("segment", "name")
    )
    segment_names: dict[int, str] = {}
    for row, (number, name) in enumerate(
        zip(
            table.parse_numbers(number_header).tolist(),
            table.parse_strings(name_header),
            strict=True,
        )
    ):
        if name is None:
            continue
        if number % 1 != 0:
            raise table.make_cell_error(number_header, row, "is not a segment's number")
        name = unescape_formula(name)
        if segment_names.setdefault(int(number), name) != name:
            raise table.make_cell_error(
                name_header, row, f"is a second name for segment {number:.0f}"
            )
    # A table from before an earlier renaming must not undo it.
    return {
        number: name
        for number, name in segment_names.items()
        if name != model.automatic_names.get(number)
    }

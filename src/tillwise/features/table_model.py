"""The base class of models that assign the rows of a table to segments."""

from abc import abstractmethod
from dataclasses import dataclass

from tillwise.features.schema import UnseenRate
from tillwise.persistence.model import Model
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.table import Table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TableModel(Model):
    """A model that assigns each row of a table independently of the other rows."""

    id: str | None
    """The header of the id column in the training table."""

    @abstractmethod
    def predict(self, table: Table, pool: ThreadPool) -> tuple[Array, list[UnseenRate]]:
        """Assign the rows of `table` to segments.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            The segment index of each row, or `NO_INDEX` if the row is unassigned.
        unseen_rates : list of UnseenRate
            How far `table` differs from the training data.
        """

"""Array type aliases and the sentinel for a missing index."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
# scipy.sparse ships no annotations. Unless a docstring says otherwise, this is a csr_array.
type Sparse = Any
type DenseOrSparse = Any

# In an array of indices: a missing value, an unassigned row, or no neighbor.
NO_INDEX = -1

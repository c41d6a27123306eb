"""fastcluster, by whichever of its two functions applies."""

from functools import partial

import fastcluster
import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform

_LARGEST_MATRIX = 30_000


def list_linkage_calls(y, method):
    """Return a call for each of fastcluster's functions that applies."""
    if sparse.issparse(y):
        return [partial(_link_unit_rows, y, method)]
    calls = []
    if y.ndim == 1 or len(y) <= _LARGEST_MATRIX:
        calls.append(partial(fastcluster.linkage, y, method))
    if y.ndim == 2 and method in ("single", "ward", "centroid", "median"):
        calls.append(partial(fastcluster.linkage_vector, y, method))
    return calls


def _link_unit_rows(rows, method):
    distances = 1 - squareform((rows @ rows.T).toarray(), checks=False)
    return fastcluster.linkage(
        np.maximum(distances, 0, out=distances), method, preserve_input=False
    )

"""The memory layout of the brute-force search, and its SIMD operations on one panel.

A panel holds PANEL_WIDTH slots, one per SIMD lane, with one row per field or axis. `panels`
stacks them, with shape (n_panels·panel_height, PANEL_WIDTH). `int_panels` is an int16 view of it
with two axes per row, or None for float32 coordinates; numba resolves that at compile time.
"""

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined
from tillwise.runtime.simd import (
    LANES_IN_TWO_REGISTERS,
    SimdVector,
    add_pair_products,
    convert_integers,
    get_simd_width,
    load,
    mask_below,
)

PANEL_WIDTH = LANES_IN_TWO_REGISTERS
SIMD_WIDTH = get_simd_width(PANEL_WIDTH)

# The rows of a panel. The norm is a lower bound on the squared norm plus the variance, and the
# step is the quantization step. The coordinates start at AXIS_ROW.
NORM_ROW, INVERSE_WEIGHT_ROW, GROUP_ROW, STEP_ROW, AXIS_ROW = range(5)

# The fields of a query. Its pending candidate is a slot whose exact distance is not computed yet,
# stored as a panel, a lane and a lower bound. The coordinates start at QUERY_AXES.
(
    DISTANCE_BOUND,
    SCORE_THRESHOLD,
    DOT_FACTOR,
    PENDING_PANEL,
    PENDING_LANE,
    PENDING_LOWER_BOUND,
    QUERY_AXES,
) = range(7)


@inlined
def add_products(
    dots: SimdVector, values: SimdVector, query_value: float, int_panels: Array | None
) -> SimdVector:
    """Return `dots` plus the products of a panel's row of `values` with `query_value`."""
    if int_panels is None:
        return dots + values * query_value
    return add_pair_products(dots, values, query_value)


@inlined
def compute_scores(
    dots: SimdVector, panels: Array, offset: int, query: Array, int_panels: Array | None
) -> SimdVector:
    """Return the score norm_b − 2a·b for the query a and each slot b of the panel at `offset`."""
    norms = load(panels, offset + NORM_ROW, SIMD_WIDTH)
    if int_panels is None:
        return norms - dots * 2
    steps = load(panels, offset + STEP_ROW, SIMD_WIDTH)
    return norms + convert_integers(dots) * steps * query[DOT_FACTOR]


@inlined
def mask_candidates(scores: SimdVector, inverse_weights: SimdVector, query: Array) -> int:
    """Return a bit mask of the lanes that may be within the query's distance bound."""
    adjusted_scores = scores - inverse_weights * query[DISTANCE_BOUND]
    return mask_below(adjusted_scores, query[SCORE_THRESHOLD])  # type: ignore[no-any-return]

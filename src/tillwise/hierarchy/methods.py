"""The seven linkage methods and their Lance–Williams update formulas.

Each cluster has a `variance` and an `inverse_weight`. The linkage distance of clusters a and b is

    (raw_distance + variance_a + variance_b) / (inverse_weight_a + inverse_weight_b)

For Ward, centroid and median linkage, `raw_distance` is the squared distance between the
centroids. The inverse weight is 1 / (2·size) for Ward and ½ otherwise, which makes the denominator
1. Average linkage of squared distances also works from centroids, with `variance` as the mean
squared distance to the centroid; otherwise `variance` is 0. On a distance matrix, `raw_distance`
is the matrix entry, and a merge combines two rows.

References
----------
G. N. Lance and W. T. Williams, "A general theory of classificatory sorting strategies:
1. Hierarchical systems", The Computer Journal, 1967.
"""

from typing import NamedTuple

from tillwise.runtime.jit import inlined


class LinkageMethod(NamedTuple):
    """The flags that select a linkage method's formulas."""

    is_size_weighted: bool = False
    """Whether a merge weights its two clusters by size, rather than equally."""
    uses_centroids: bool = False
    """Whether raw distances are squared Euclidean distances between centroids."""
    is_ward: bool = False
    is_complete: bool = False
    tracks_variance: bool = False
    """Whether the within-cluster variances are part of the linkage distance."""

    @property
    def is_reducible(self) -> bool:
        """Whether a merge never brings a cluster closer to a third."""
        return self.is_ward or self.tracks_variance or not self.uses_centroids


METHODS = {
    "single": LinkageMethod(),
    "complete": LinkageMethod(is_complete=True),
    "average": LinkageMethod(is_size_weighted=True),
    "weighted": LinkageMethod(),
    "ward": LinkageMethod(is_size_weighted=True, uses_centroids=True, is_ward=True),
    "centroid": LinkageMethod(is_size_weighted=True, uses_centroids=True),
    "median": LinkageMethod(uses_centroids=True),
}


class LanceWilliamsCoefficients(NamedTuple):
    """The coefficients of one merge of clusters a and b."""

    alpha_a: float
    alpha_b: float
    between_variance: float
    """The mean squared distance of the two centroids from the merged one: −β·d(a, b)."""


@inlined
def compute_coefficients(
    method: LinkageMethod, size_a: float, size_b: float, raw_distance: float
) -> LanceWilliamsCoefficients:
    """Return the coefficients for merging two clusters that are `raw_distance` apart."""
    total = size_a + size_b
    alpha_a, alpha_b = (size_a / total, size_b / total) if method.is_size_weighted else (0.5, 0.5)
    between_variance = alpha_a * alpha_b * raw_distance if method.uses_centroids else 0.0
    return LanceWilliamsCoefficients(alpha_a, alpha_b, between_variance)


@inlined
def merge_distances(
    method: LinkageMethod,
    coefficients: LanceWilliamsCoefficients,
    distance_a: float,
    distance_b: float,
) -> float:
    """Return the raw distance from the union of a and b to a third cluster or point."""
    if method.is_complete:
        return distance_a if distance_a > distance_b else distance_b
    return coefficients.alpha_a * distance_a + (
        coefficients.alpha_b * distance_b - coefficients.between_variance
    )


@inlined
def merge_variances(
    method: LinkageMethod,
    coefficients: LanceWilliamsCoefficients,
    variance_a: float,
    variance_b: float,
) -> float:
    """Return the within-cluster variance of the union, by the law of total variance."""
    if method.tracks_variance:
        return (
            coefficients.alpha_a * variance_a
            + coefficients.alpha_b * variance_b
            + coefficients.between_variance
        )
    return 0.0


@inlined
def merge_inverse_weights(method: LinkageMethod, inverse_a: float, inverse_b: float) -> float:
    """Return the inverse weight of the union."""
    return inverse_a * (inverse_b / (inverse_a + inverse_b)) if method.is_ward else inverse_a

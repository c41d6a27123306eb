"""Clustering on a similarity learned from an outcome, as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from tillwise.errors import InputError, format_option
from tillwise.estimators.outcome_inputs import (
    reindex_subsets,
    resolve_column_indices,
    validate_table,
    validate_target,
)
from tillwise.features.conditions import evaluate_condition
from tillwise.features.inference import infer_feature, parse_feature
from tillwise.features.proximity_fit import configure_for_target, fit_and_assign, stack_features
from tillwise.features.target import Target
from tillwise.options import ensure_list
from tillwise.profiling.association import rank_associations
from tillwise.profiling.association_table import build_association_table
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.fork_guard import fork_safe
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.similarity.config import PUBLISHED_CONFIG, ProximityConfig
from tillwise.similarity.proximity import compute_proximity_matrix

_POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="right")


class OutcomeClustering(BaseEstimator):  # type: ignore[misc]
    """Cluster rows by how often small classifiers of the outcome put them in the same leaf.

    X is a numeric array, or a data frame whose text columns are categorical. Missing values are
    allowed. `OutcomeClustering.published` has the settings of the published method [1]_.

    A fitted estimator, and so its pickle, holds the encoded training rows, because `similarity`
    and `most_similar` use them when X is None.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of clusters, selected from the data if None. The result has fewer if the
        classifiers distinguish fewer rows.
    n_subsets : int, default=60
        The number of classifiers.
    subset_size : int or float, default=None
        The training rows of each classifier, as a count or a fraction. None uses sizes from 100
        to 1,000.
    sampling : {"balanced", "random", "in_order"} or list of arrays, default="balanced"
        How to draw each subset: equally from each class, uniformly with replacement, or as the
        next block of rows, wrapping around. A list gives each subset's row indices.
    subset_attributes : int or list, default=None
        The number of features to draw for each classifier, or the names or indices of the
        features that all of them use. None uses every feature.
    classifier : scikit-learn classifier, default=None
        Replaces the entropy tree. Categories are one-hot encoded for it, and numbers are imputed
        with the median and standardized.
    class_weight : dict, default=None
        Weights by class label. An unlisted class has weight 1.
    penalise_splits : bool, default=True
        Whether to subtract from a split's gain what its branches and thresholds gain by chance.
    confidence : float, default=0.25
        The confidence factor of error-based pruning [2]_. Lower prunes more, and 1 disables it.
    agreement : {"leaf", "class"}, default="leaf"
        What two rows must share. A classifier without leaves always uses the predicted class.
    join_twins : bool, default=True
        Whether to merge leaves that state the same rule in different branches of an entropy tree.
    scored : {"all", "subset"}, default="all"
        The rows that each classifier scores. "subset" needs a matrix of n_samples² entries.
    focus : {"rate", "only", "none"}, default="rate"
        Weight a leaf by its squared rate of `positive`, count only the leaves that predict
        `positive`, or weight all leaves equally.
    positive : class label, default=None
        The class of interest. For two classes, the default is the one that means yes, or else the
        rarer. For more, there is none unless `focus` is "only", which takes the rarest.
    linkage : {"ward", "single", "complete", "average", "kmeans"}, default="ward"
        The clustering method.
    max_rows : int, default=2000
        With more distinct rows, the linkage tree is built on a sample and the rest are assigned.
    categorical_features : list, default=None
        The names or indices of numeric columns to treat as categorical.
    splits : list of str, default=None
        Conditions such as "age>=40" to add to `relevance_`.
    random_state : int, RandomState or None, default=None
        Seeds the sampling, the SVD and the classifiers.
    n_jobs : int or None, default=None
        The number of threads; None uses every core. It does not affect the result.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row, from 0, largest cluster first.
    n_clusters_ : int
        The number of clusters found.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    relevance_ : polars.DataFrame
        Each feature's association with the clusters: χ², degrees of freedom, p-value and
        Cramér's V. The clusters are derived from the features, so the p-values are descriptive.
    linkage_matrix_ : ndarray of shape (n_leaves - 1, 4) or None
        The linkage tree over the distinct rows that were clustered. None for k-means.
    leaves_ : ndarray of shape (n_samples,)
        Each row's leaf in `linkage_matrix_`.
    subsets_ : list of ndarray
        The training rows of each classifier.

    References
    ----------
    .. [1] Japanese patent JP 5391637 B2.
    .. [2] J. R. Quinlan, "C4.5: Programs for Machine Learning", 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from tillwise import OutcomeClustering
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> model = OutcomeClustering(2, random_state=0).fit(X, X[:, 0] > 0.7)
    >>> model.predict([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]]).tolist()
    [0, 1]
    >>> model.relevance_["attribute"][0]
    'x0'
    """

    _parameter_constraints: ClassVar[dict[str, list[object] | str]] = {
        "n_clusters": [_POSITIVE_INTEGER, None],
        "n_subsets": [_POSITIVE_INTEGER],
        "subset_size": [_POSITIVE_INTEGER, _FRACTION, None],
        "sampling": [StrOptions({"balanced", "random", "in_order"}), "array-like"],
        "subset_attributes": [_POSITIVE_INTEGER, "array-like", None],
        "classifier": [HasMethods(["fit", "predict"]), None],
        "class_weight": [dict, None],
        "penalise_splits": ["boolean"],
        "confidence": [_FRACTION],
        "agreement": [StrOptions({"leaf", "class"})],
        "join_twins": ["boolean"],
        "scored": [StrOptions({"all", "subset"})],
        "focus": [StrOptions({"rate", "only", "none"})],
        "positive": "no_validation",
        "linkage": [StrOptions({"ward", "single", "complete", "average", "kmeans"})],
        "max_rows": [Interval(Integral, 2, None, closed="left")],
        "categorical_features": ["array-like", None],
        "splits": ["array-like", None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_subsets: int = ProximityConfig.n_subsets,
        subset_size: int | float | None = None,
        sampling: Any = "balanced",
        subset_attributes: Any = None,
        classifier: Any = None,
        class_weight: dict[Any, float] | None = None,
        penalise_splits: bool = True,
        confidence: float = ProximityConfig.confidence,
        agreement: Literal["leaf", "class"] = "leaf",
        join_twins: bool = True,
        scored: Literal["all", "subset"] = "all",
        focus: Literal["rate", "only", "none"] = "rate",
        positive: Any = None,
        linkage: str = "ward",
        max_rows: int = ProximityConfig.max_rows,
        categorical_features: Any = None,
        splits: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.sampling = sampling
        self.subset_attributes = subset_attributes
        self.classifier = classifier
        self.class_weight = class_weight
        self.penalise_splits = penalise_splits
        self.confidence = confidence
        self.agreement = agreement
        self.join_twins = join_twins
        self.scored = scored
        self.focus = focus
        self.positive = positive
        self.linkage = linkage
        self.max_rows = max_rows
        self.categorical_features = categorical_features
        self.splits = splits
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def published(cls, n_clusters: int | None = None, **changes: Any) -> Self:
        """Create an estimator with the published settings, overridden by `changes`."""
        estimator = cls(
            n_clusters,
            n_subsets=PUBLISHED_CONFIG.n_subsets,
            sampling=PUBLISHED_CONFIG.sampling,
            subset_size=PUBLISHED_CONFIG.subset_size,
            penalise_splits=PUBLISHED_CONFIG.penalize_splits,
            confidence=PUBLISHED_CONFIG.confidence,
            agreement=PUBLISHED_CONFIG.agreement,
            join_twins=PUBLISHED_CONFIG.merge_leaves,
            scored=PUBLISHED_CONFIG.scored,
            focus=PUBLISHED_CONFIG.focus,
            linkage=PUBLISHED_CONFIG.linkage,
        )
        return cls(**(estimator.get_params(deep=False) | changes))

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the similarity from `y`, and cluster the rows of `X`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels. Strings that differ only in case are one class. A row whose label is
            None, NaN or a null token such as "N/A" is assigned, but not trained on.

        Returns
        -------
        self : OutcomeClustering
        """
        # After a fork, `_fit` runs in another process and returns a copy.
        self.__dict__.update(self._fit(X, y).__dict__)
        return self

    def fit_predict(self, X: Any, y: Any) -> Array:
        """Call `fit`, and return `labels_`."""
        labels: Array = self.fit(X, y).labels_
        return labels

    def predict(self, X: Any) -> Array:
        """Assign each row to the cluster of its nearest subcluster.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        values = self._encode_features(X)
        with ThreadPool(self.n_jobs) as pool:
            items = self._clustering.predict_items(values, pool)
        labels: Array = self._clustering.item_labels[items]
        return labels

    def similarity(self, X: Any = None) -> Array:
        """Compute the similarity of every pair of rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), default=None
            None uses the fitted rows. With ``scored="subset"``, their similarity is the published
            count, with a zero diagonal.

        Returns
        -------
        similarity : ndarray of shape (n_samples, n_samples)
        """
        values, proximity = self._encode_features(X), self._clustering.proximity
        if X is not None or self.scored == "all":
            return compute_proximity_matrix(proximity.encode_rows(values))
        matrix = compute_proximity_matrix(proximity.encode_within_subsets(values, self.subsets_))
        np.fill_diagonal(matrix, 0)
        return matrix

    def most_similar(self, rows: Any, n: int = 10, X: Any = None) -> tuple[Array, Array]:
        """Find the other rows that are most similar to `rows`, without forming the matrix.

        Parameters
        ----------
        rows : int or array-like of int
            The indices of the query rows.
        n : int, default=10
            The number of rows to return.
        X : array-like or data frame of shape (n_samples, n_features), default=None
            The rows to search, which `rows` indexes. None uses the fitted rows.

        Returns
        -------
        indices : ndarray of shape (n,)
            Most similar first.
        similarities : ndarray of shape (n,)
            The mean similarity to the query rows.
        """
        values = self._encode_features(X)
        if not np.size(rows):
            raise InputError(f"rows must contain at least one row, got {rows!r}.")
        if n < 1:
            raise InputError(f"n must be at least 1, got {n!r}.")
        query_rows = np.arange(len(values))[np.atleast_1d(rows)]
        with ThreadPool(self.n_jobs) as pool:
            return self._clustering.proximity.find_most_similar(values, query_rows, n, pool)

    @fork_safe
    def _fit(self, X: Any, y: Any) -> Self:
        self._validate_params()
        table = validate_table(self, X, reset=True)
        self.classes_, codes = validate_target(y)
        check_consistent_length(range(len(table)), codes)
        target = Target.from_codes("y", self.classes_.tolist(), codes, self.positive)
        categorical_indices = resolve_column_indices(
            table.headers, self.categorical_features, "categorical_features"
        )
        features = [
            infer_feature(table, header, index in categorical_indices)
            for index, header in enumerate(table.headers)
        ]
        self._column_formats = table.get_formats()
        self._feature_types = [feature.select_rows(slice(0)) for feature in features]
        self._values = stack_features(features)

        config = self._build_config(table.headers, target)
        train_rows, all_rows = np.flatnonzero(codes != NO_INDEX), np.arange(len(codes))
        with ThreadPool(self.n_jobs) as pool:
            self._clustering, self.leaves_ = fit_and_assign(
                features, target, train_rows, all_rows, config, pool, values=self._values
            )
        self.labels_ = self._clustering.item_labels[self.leaves_]
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.linkage_matrix_ = self._clustering.linkage_matrix
        self.subsets_ = [train_rows[subset.rows] for subset in self._clustering.subsets]
        splits = [
            evaluate_condition(table, condition, format_option("splits"))[1]
            for condition in ensure_list(self.splits)
        ]
        associations = rank_associations(features + splits, self.labels_)
        self.relevance_ = build_association_table(associations)
        return self

    @fork_safe
    def _encode_features(self, X: Any) -> Array:
        """Parse `X` with the fitted column types. None returns the fitted rows."""
        check_is_fitted(self)
        if X is None:
            return self._values
        table = validate_table(self, X, reset=False)
        table = table.with_default_formats(self._column_formats)
        columns = zip(table.headers, self._feature_types, strict=True)
        return stack_features(
            [parse_feature(table, header, feature_type) for header, feature_type in columns]
        )

    def _build_config(self, headers: list[str], target: Target[Any]) -> ProximityConfig:
        features, sampling = self.subset_attributes, self.sampling
        if not (features is None or isinstance(features, Integral)):
            features = resolve_column_indices(headers, features, "subset_attributes")
        if not isinstance(sampling, str):
            sampling = reindex_subsets(sampling, target.codes)
        config = ProximityConfig(
            n_clusters=self.n_clusters,
            n_subsets=self.n_subsets,
            subset_size=self.subset_size,
            sampling=sampling,
            subset_features=features,
            classifier=self.classifier,
            penalize_splits=self.penalise_splits,
            confidence=self.confidence,
            agreement=self.agreement,
            merge_leaves=self.join_twins,
            scored=self.scored,
            focus=self.focus,
            linkage=self.linkage,
            max_rows=self.max_rows,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )
        return configure_for_target(config, target, self.class_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

"""Joint NMF as a scikit-learn transformer."""

import reprlib
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from tillwise.errors import InputError
from tillwise.factorization.base_solver import InitialFactors
from tillwise.factorization.config import NMFConfig, Shrinkage
from tillwise.factorization.fit import factorize
from tillwise.factorization.initialization import Init
from tillwise.factorization.inputs import NMFInputs, check_count_matrix
from tillwise.factorization.iteration import SolverOptions, StoppingCriterion
from tillwise.factorization.projection import Loss
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.thread_pool import ThreadPool

_NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")


class JointNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Non-negative matrix factorization of customers' purchases, jointly with group totals.

    Minimizes div(X, ABᵀ) + w·div(Y, CBᵀ) subject to C = diag(d) Vᵀ A, where Y is `group_totals`
    and V is `membership` [1]_. Without group totals this is standard NMF.

    Parameters
    ----------
    n_components : int, default=None
        Number of components (segments). None means ``min(8, n_samples, n_features)``, or the
        number of rows of `H` if it is given.
    loss : {"kl", "euclidean"}, default="kl"
        Generalized Kullback–Leibler divergence, which suits counts and is minimized by
        multiplicative updates [2]_, or squared Euclidean distance, minimized by coordinate descent.
    group_weight : "auto" or float, default="auto"
        The weight w. "auto" tunes it on held-out purchases if X contains integer counts and
        ``loss="kl"``.
    shrinkage : "auto", float or (float, float), default="auto"
        Pseudo-counts ``(product_prior, customer_prior)``, which shrink components toward overall
        product popularity and customers toward the overall component mixture. A number s means
        ``(3 * s, 20 * s)``, so 0 disables both. "auto" tunes them like `group_weight`.
    init : {"nndsvda", "random", "custom"}, default="nndsvda"
        Initialization: NNDSVDa [3]_, uniform random factors, or the `W` and `H` passed to `fit`.
    max_iter : int, default=300
        Maximum number of iterations.
    tol : float, default=1e-4
        Tolerance of the stopping criterion.
    random_state : int, RandomState or None, default=None
        Seeds the initialization and the holdout split.
    n_jobs : int or None, default=None
        Number of threads. None uses every core. The result does not depend on it.
    stop : {"objective", "largest_change"}, default="objective"
        Stop when ten iterations lower the objective by less than `tol` of its value, or when no
        entry of A, B, C or d changes by `tol` in one iteration.
    extrapolate : bool, default=True
        Whether to accelerate the updates with momentum. Unaccelerated updates never increase the
        objective, but need several times as many iterations.
    precision : {"float32", "float64"}, default="float32"
        The dtype of the factors during the fit.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Bᵀ. Each row sums to 1.
    group_components_ : ndarray of shape (n_groups, n_components)
        C.
    group_scale_ : ndarray of shape (n_groups,)
        d. It is 0 for a group with no identified purchase, whose row of C is unconstrained.
    joint_embedding_ : ndarray of shape (n_samples, n_components)
        A as fitted together with the group totals, for which C = diag(d) Vᵀ A holds.
        `fit_transform` instead projects each row of X independently, exactly as `transform` does.
    group_weight_, product_prior_, customer_prior_ : float
        The hyperparameters that were used.
    tuning_ : TuningResult or None
        The holdout scores, or None if no hyperparameter was tuned.
    n_components_ : int
        Number of components.
    n_iter_ : int
        Number of iterations that were run.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Names of the features seen during `fit`. Defined only if X has string column names.

    References
    ----------
    .. [1] Japanese patent JP 6243314 B2.
    .. [2] D. D. Lee and H. S. Seung, "Algorithms for non-negative matrix factorization", Advances
       in Neural Information Processing Systems 13, 2001.
    .. [3] C. Boutsidis and E. Gallopoulos, "SVD based initialization: A head start for nonnegative
       matrix factorization", Pattern Recognition 41(4), 2008.

    Examples
    --------
    >>> import numpy as np
    >>> from tillwise import JointNMF
    >>> rng = np.random.default_rng(0)
    >>> X, V = rng.poisson(0.5, (300, 40)), np.eye(3)[rng.integers(3, size=300)]
    >>> Y = V.T @ X + rng.poisson(30, (3, 40))
    >>> model = JointNMF(4, random_state=0)
    >>> A = model.fit_transform(X, group_totals=Y, membership=V)
    >>> A.shape, model.components_.shape, model.group_components_.shape
    ((300, 4), (4, 40), (3, 4))
    >>> np.allclose(A.sum(axis=1), X.sum(axis=1))
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[object]]] = {
        "n_components": [_POSITIVE_INTEGER, None],
        "loss": [StrOptions({"kl", "euclidean"})],
        "group_weight": [StrOptions({"auto"}), _NON_NEGATIVE],
        "shrinkage": [StrOptions({"auto"}), _NON_NEGATIVE, tuple],
        "init": [StrOptions({"nndsvda", "random", "custom"})],
        "max_iter": [_POSITIVE_INTEGER],
        "tol": [_NON_NEGATIVE],
        "stop": [StrOptions({"objective", "largest_change"})],
        "extrapolate": ["boolean"],
        "precision": [StrOptions({"float32", "float64"})],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_components: int | None = None,
        loss: Loss = "kl",
        group_weight: Literal["auto"] | float = "auto",
        shrinkage: Shrinkage = "auto",
        init: Literal["nndsvda", "random", "custom"] = "nndsvda",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        *,
        stop: StoppingCriterion = "objective",
        extrapolate: bool = True,
        precision: Literal["float32", "float64"] = "float32",
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.group_weight = group_weight
        self.shrinkage = shrinkage
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.stop = stop
        self.extrapolate = extrapolate
        self.precision = precision

    def fit(
        self,
        X: DenseOrSparse,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        *,
        group_totals: DenseOrSparse | None = None,
        membership: DenseOrSparse | None = None,
    ) -> Self:
        """Fit the model and return it. See `fit_transform` for the parameters."""
        self.fit_transform(X, y, W, H, group_totals=group_totals, membership=membership)
        return self

    def fit_transform(
        self,
        X: DenseOrSparse,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        *,
        group_totals: DenseOrSparse | None = None,
        membership: DenseOrSparse | None = None,
    ) -> Array:
        """Fit the model and return the customer factors.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Non-negative purchases, with one row per customer and one column per product.
        y : Ignored
            Accepted for compatibility with pipelines.
        W : array-like of shape (n_samples, n_components), default=None
            The initial A, for ``init="custom"``.
        H : array-like of shape (n_components, n_features), default=None
            The initial Bᵀ, for ``init="custom"``.
        group_totals : {array-like, sparse matrix} of shape (n_groups, n_features), default=None
            All purchases by group, including those in X.
        membership : {array-like, sparse matrix} of shape (n_samples, n_groups), default=None
            Each customer's non-negative weight in each group. Optional for a single group.

        Returns
        -------
        A : ndarray of shape (n_samples, n_components)
            Equal to ``transform(X)``. ``A @ components_`` approximates X.
        """
        self._validate_params()
        X = self._validate_counts(X, reset=True)
        self._check_totals_columns(group_totals)
        inputs = NMFInputs.from_matrices(X, group_totals, membership)
        with ThreadPool(self.n_jobs) as pool:
            factorization = factorize(inputs, self._build_config(X.shape, W, H), pool)
        fit = factorization.fit
        self.components_ = fit.product_factors.T.astype(X.dtype, copy=False)
        self.group_components_ = fit.group_factors
        self.group_scale_ = fit.group_scales
        self.joint_embedding_ = factorization.joint_customer_factors
        self.group_weight_, self.product_prior_, self.customer_prior_ = fit.hyperparameters
        self.tuning_ = factorization.tuning
        self.n_iter_ = fit.n_iter
        self.n_components_ = self._n_features_out = len(self.components_)
        self._projector = fit.projector
        return factorization.customer_factors.astype(X.dtype, copy=False)

    def transform(self, X: DenseOrSparse) -> Array:
        """Project each row onto the fitted components, independently of the other rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Non-negative purchases.

        Returns
        -------
        A : ndarray of shape (n_samples, n_components)
            Each row's purchases by component.
        """
        check_is_fitted(self)
        X = self._validate_counts(X, reset=False)
        with ThreadPool(self.n_jobs) as pool:
            customer_factors = self._projector.transform(check_count_matrix(X, "X"), pool)
        return customer_factors.astype(X.dtype, copy=False)

    def inverse_transform(self, X: DenseOrSparse) -> Array:
        """Map customer factors to expected purchases.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Rows of A.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            ``X @ components_``.
        """
        check_is_fitted(self)
        estimate: Array = check_array(X, accept_sparse=True) @ self.components_
        return estimate

    def _validate_counts(self, X: DenseOrSparse, *, reset: bool) -> DenseOrSparse:
        # `check_count_matrix` checks the values, because it reports an invalid one's position.
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
        )

    def _check_totals_columns(self, group_totals: DenseOrSparse | None) -> None:
        """Check that the column names match, if X and `group_totals` are both data frames."""
        feature_names = getattr(self, "feature_names_in_", None)
        columns = getattr(group_totals, "columns", None)
        if feature_names is None or columns is None:
            return
        if list(columns) != list(feature_names):
            raise InputError(
                "group_totals must have the columns of X, in the same order: expected "
                f"{reprlib.repr(list(feature_names))}, got {reprlib.repr(list(columns))}."
            )

    def _build_config(self, shape: tuple[int, int], W: Any, H: Any) -> NMFConfig:
        is_custom = self.init == "custom"
        if (W is not None) != is_custom or (H is not None) != is_custom:
            raise InputError(
                'W and H are required with init="custom" and not allowed otherwise, got '
                f"init={self.init!r}, W={'None' if W is None else 'array'} and "
                f"H={'None' if H is None else 'array'}."
            )
        n_samples, n_features = shape
        n_components = self.n_components or (min(8, *shape) if H is None else len(H))
        init: Init
        if self.init == "custom":
            init = InitialFactors(
                _check_initial_factor(W, "W", (n_samples, n_components)),
                _check_initial_factor(H, "H", (n_components, n_features)).T,
            )
        else:
            init = self.init
        return NMFConfig(
            n_components=n_components,
            loss=self.loss,
            group_weight=self.group_weight,
            shrinkage=self.shrinkage,
            init=init,
            solver_options=SolverOptions(self.max_iter, self.tol, self.stop, self.extrapolate),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            dtype=self.precision,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_initial_factor(values: ArrayLike, name: str, shape: tuple[int, int]) -> Array:
    factor: Array = check_array(values, dtype=float, ensure_non_negative=True, input_name=name)
    if factor.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, got {factor.shape}.")
    return factor

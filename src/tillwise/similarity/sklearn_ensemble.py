"""An ensemble of any scikit-learn classifier, as an alternative to the entropy trees."""

from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import numpy as np
lazy from sklearn.base import clone, is_regressor
lazy from sklearn.compose import make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder, StandardScaler
lazy from sklearn.utils.validation import has_fit_parameter

from tillwise.errors import InputError, format_option
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.similarity.config import ProximityConfig, TrainingData
from tillwise.similarity.sampling import Subset

_CLASSIFIER_ALIASES = {
    "svm": "sklearn.svm.SVC",
    "logistic": "sklearn.linear_model.LogisticRegression",
}


@dataclass(frozen=True)
class _FittedClassifier:
    features: Array
    pipeline: Any
    """None if the subset had only one class."""
    uses_tree_leaves: bool
    """Whether its leaves are those of a decision tree. Otherwise each class is one leaf."""
    leaf_keys: Array
    """Shape (n_leaves,): the sorted tree nodes or classes that it can return."""
    leaf_classes: Array
    """Shape (n_leaves,)."""

    def compute_leaf_ids(self, values: Array) -> Array:
        """Return an index into `leaf_keys` for each row of `values`."""
        if self.pipeline is None:
            return np.zeros(len(values), int)
        values = values[:, self.features]
        if self.uses_tree_leaves:
            keys = self.pipeline[-1].apply(self.pipeline[:-1].transform(values))
        else:
            keys = self.pipeline.predict(values)
        leaf_ids: Array = np.searchsorted(self.leaf_keys, keys)
        return leaf_ids


@dataclass(frozen=True)
class SklearnEnsemble:
    classifiers: list[_FittedClassifier]
    leaf_id_offsets: Array
    """Shape (n_classifiers,): the id of each classifier's first leaf."""
    leaf_classes: Array
    """Shape (n_leaves,): the class that each leaf predicts."""

    @classmethod
    def fit(cls, data: TrainingData, subsets: list[Subset], config: ProximityConfig) -> Self:
        """Fit a clone of `config.classifier` on each subset."""
        if hasattr(config.classifier, "__sklearn_tags__") and is_regressor(config.classifier):
            raise InputError(
                f"{format_option('classifier')} must be a classifier, got the regressor "
                f"{type(config.classifier).__name__}."
            )
        classifiers = []
        for index, subset in enumerate(subsets):
            progress.report_stage("Fitting classifiers", index / len(subsets))
            classifiers.append(_fit_classifier(data, subset, config))
        leaf_classes = [classifier.leaf_classes for classifier in classifiers]
        offsets = np.cumsum([0, *map(len, leaf_classes[:-1])])
        return cls(classifiers, offsets, np.concatenate(leaf_classes))

    def compute_leaf_ids(self, values: Array, classifiers: slice = slice(None)) -> Array:
        """Return each row's leaf in the selected classifiers: (n_samples, n_classifiers)."""
        local_ids = np.column_stack(
            [classifier.compute_leaf_ids(values) for classifier in self.classifiers[classifiers]]
        )
        leaf_ids: Array = (local_ids + self.leaf_id_offsets[classifiers]).astype(np.int32)
        return leaf_ids


def resolve_classifier(classifier: Any) -> Any:
    """Instantiate an alias or a scikit-learn class's full name. Return anything else unchanged."""
    if not isinstance(classifier, str):
        return classifier
    module_name, _, class_name = _CLASSIFIER_ALIASES.get(classifier, classifier).rpartition(".")
    instance = None
    if module_name.startswith("sklearn."):
        with suppress(ImportError, AttributeError, TypeError):
            instance = getattr(import_module(module_name), class_name)()
    if not hasattr(instance, "predict"):
        raise InputError(
            f"{format_option('classifier')} must be svm, logistic or a class name such as "
            f"sklearn.svm.SVC, got {classifier!r}."
        )
    return instance


def _fit_classifier(
    data: TrainingData, subset: Subset, config: ProximityConfig
) -> _FittedClassifier:
    values, target = data.values[subset.rows][:, subset.features], data.target[subset.rows]
    classes = np.unique(target)
    if len(classes) == 1:
        return _FittedClassifier(subset.features, None, False, classes, classes)

    pipeline = _build_pipeline(config.classifier, data.is_categorical[subset.features], config.seed)
    classifier, fit_parameters = pipeline[-1], {}
    if has_fit_parameter(classifier, "sample_weight"):
        fit_parameters["classify__sample_weight"] = subset.class_weights[target]
    elif config.class_weights is not None:
        raise InputError(
            f"{type(classifier).__name__} takes no weights, so class weights cannot be used, "
            f"got {config.class_weights!r}."
        )
    pipeline.fit(values, target, **fit_parameters)
    if config.agreement == "leaf" and hasattr(classifier, "tree_"):
        leaves = np.flatnonzero(classifier.tree_.children_left < 0)
        leaf_classes = classes[classifier.tree_.value[leaves, 0].argmax(axis=1)]
        return _FittedClassifier(subset.features, pipeline, True, leaves, leaf_classes)
    return _FittedClassifier(subset.features, pipeline, False, classes, classes)


def _build_pipeline(prototype: Any, is_categorical: Array, seed: int) -> Any:
    """Chain imputation, scaling and one-hot encoding with a seeded clone of `prototype`."""
    classifier = clone(prototype)
    seeds = {
        name: seed
        for name, value in classifier.get_params().items()
        if name.endswith("random_state") and value is None
    }
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    encoder = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), ~is_categorical),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_categorical),
    )
    return Pipeline([("encode", encoder), ("classify", classifier.set_params(**seeds))])

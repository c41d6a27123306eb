"""The published similarity by a recursive tree and a double loop, and linkage by definition."""

from collections import Counter
from itertools import pairwise
from math import log2

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binom


def compute_entropy(labels):
    shares = [count / len(labels) for count in Counter(labels).values()]
    return -sum(share * log2(share) for share in shares)


def estimate_errors(labels, confidence):
    row_count = len(labels)
    error_count = row_count - max(Counter(labels).values())
    upper_limit = brentq(lambda rate: binom.cdf(error_count, row_count, rate) - confidence, 0, 1)
    return row_count * upper_limit


def generate_partitions(X, rows, categorical_columns):
    for column in range(X.shape[1]):
        values = sorted(set(X[rows, column]))
        if column not in categorical_columns:
            for low, high in pairwise(values):
                midpoint = (low + high) / 2
                yield [
                    [row for row in rows if X[row, column] <= midpoint],
                    [row for row in rows if X[row, column] > midpoint],
                ]
        elif len(values) > 1:
            yield [[row for row in rows if X[row, column] == value] for value in values]


def grow_pruned_tree(X, y, rows, categorical_columns, confidence):
    """Return the leaves as lists of rows, and the sum of their estimated errors."""
    best_gain, best_partition = 1e-9, []
    if len(rows) > 2:
        for partition in generate_partitions(X, rows, categorical_columns):
            child_entropy = sum(len(part) * compute_entropy(y[part]) for part in partition)
            gain = compute_entropy(y[rows]) - child_entropy / len(rows)
            if gain > best_gain + 1e-9:
                best_gain, best_partition = gain, partition
    subtrees = [
        grow_pruned_tree(X, y, part, categorical_columns, confidence) for part in best_partition
    ]
    node_errors = estimate_errors(y[rows], confidence)
    subtree_errors = sum(errors for _, errors in subtrees)
    if not subtrees or subtree_errors > node_errors:
        return [rows], node_errors
    return [leaf for leaves, _ in subtrees for leaf in leaves], subtree_errors


def compute_published_similarity(X, y, subsets, categorical_columns, only_class=None):
    counts = np.zeros((len(X), len(X)))
    for subset in subsets:
        leaves, _ = grow_pruned_tree(X, y, list(subset), categorical_columns, 0.25)
        predicted = {row: np.bincount(y[leaf]).argmax() for leaf in leaves for row in leaf}
        for i in predicted:
            for j in predicted:
                if i != j and predicted[i] == predicted[j] and only_class in (None, predicted[i]):
                    counts[i, j] += 1
    return counts


def compute_cluster_distances(distances, clusters, method):
    """Return the linkage distances between `clusters`, which are lists of rows.

    `distances` is a square matrix with a zero diagonal. The result's diagonal is infinite.
    """

    def reduce_blocks(matrix, reduce):
        by_cluster = np.array([reduce(matrix[rows], axis=0) for rows in clusters])
        return np.array([reduce(by_cluster[:, rows], axis=1) for rows in clusters])

    if method == "ward":
        mean_squares = reduce_blocks(distances**2, np.mean)
        variances, sizes = mean_squares.diagonal() / 2, np.array([len(rows) for rows in clusters])
        squared_centroid_distances = mean_squares - np.add.outer(variances, variances)
        scales = 2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        result = np.sqrt(scales * squared_centroid_distances)
    else:
        reduce = {"single": np.min, "complete": np.max, "average": np.mean}[method]
        result = reduce_blocks(distances, reduce)
    np.fill_diagonal(result, np.inf)
    return result

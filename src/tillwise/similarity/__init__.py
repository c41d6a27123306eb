"""Clustering on a proximity that is learned from a target.

Many small classifiers are each trained on a subset of the rows. The proximity of two rows is the
weighted number of classifiers that put them in the same leaf, as in a random forest. With
``agreement="class"``, as in the published method (patent JP 5391637 B2), all of a classifier's
leaves that predict the same class count as one leaf.

With Z the weighted one-hot matrix of shape (n_samples, n_leaves), the proximity matrix is ZZᵀ, so
the rows of Z can be clustered without forming it.

"Leaf" always refers to a classifier here. The leaves of the linkage tree, which are distinct rows,
are called items. The entry point is `fit.fit_proximity_clustering`.
"""

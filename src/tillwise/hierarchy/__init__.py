"""Exact agglomerative clustering on a nearest-neighbor table.

`neighbor_table` stores each cluster's nearest neighbor. A merge makes only a few entries stale.
Three algorithms merge from it: `reciprocal_nn` for reducible linkage methods, `generic_linkage`
for centroid and median linkage, and `mst` for single linkage. They delegate the neighbor search
to an index: `kd_tree`, `brute_force`, `inverted_index`, `distance_matrix` or `condensed`.
`linkage` selects the algorithm and the index for an input.
"""

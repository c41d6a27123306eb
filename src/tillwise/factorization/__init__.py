"""Joint non-negative matrix factorization (NMF) of identified and anonymous purchases.

The modules of this package share this notation::

    X  (n_customers, n_products)    purchases that have a customer id
    Y  (n_groups, n_products)       all purchases, summed by group
    V  (n_customers, n_groups)      group membership
    A  (n_customers, n_components)  customer factors
    B  (n_products, n_components)   product factors
    C  (n_groups, n_components)     group factors
    d  (n_groups,)                  group scales, with D = diag(d)
    w  scalar                       group weight

The fit minimizes div(X, ABᵀ) + w·div(Y, CBᵀ) over non-negative A, B and d, subject to the
constraint C = D Vᵀ A. Solvers and kernels pad factors with zero columns, from `n_components` to the
`n_lanes` of a SIMD vector.

`fit.factorize` fits in-memory matrices. For sharded data, `model_selection.ModelSelector` selects
the hyperparameters on a sample and `fit.fit_factors` runs the full fit.
"""

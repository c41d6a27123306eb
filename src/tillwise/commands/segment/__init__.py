"""The `segment` command: customer segments from transaction lines.

Docstrings in this package use the notation of `tillwise.factorization`: X holds the identified
purchases (customers × products), Y the group totals and V the group membership. A, B and C are the
customer, product and group factors, and d the group scales.
"""

"""A careful pandas script from a CSV file to customers × products, counting baskets."""

import numpy as np
import pandas as pd
from scipy import sparse

_IDS = ["receipt", "customer_id", "sku"]


def build_count_matrix(path, ids_as_text):
    """It reads only the four columns that it needs. Ids read as numbers lose leading zeros."""
    types = dict.fromkeys(_IDS, str) if ids_as_text else None
    lines = pd.read_csv(path, usecols=[*_IDS, "quantity"], dtype=types)
    lines = lines[(lines["quantity"] > 0) & lines["customer_id"].notna()]
    lines = lines.drop_duplicates(["receipt", "sku"])
    indices = pd.factorize(lines["customer_id"])[0], pd.factorize(lines["sku"])[0]
    return [sparse.csr_array((np.ones(len(lines)), indices))]

"""How often `drivers` reports findings in noise, and in planted segments, with repeated rows."""

from itertools import product

import numpy as np
import polars as pl

import tillwise

PEERS = []
ID_KINDS = ["text", "name", "number", "none"]
LAYOUTS = [("one", "constant"), *product(["six", "skewed"], ["constant", "varying"])]
SEED_COUNT = 10


def run(_):
    for index, (rows, outcome) in enumerate(LAYOUTS):
        result = {"rows an entity": rows, "outcome": outcome}
        for title, is_planted, count in (("noise", False, SEED_COUNT), ("planted", True, 2)):
            cases = enumerate(ID_KINDS * count, start=1000 * index)
            tables = [make_table(seed, rows, outcome, kind, is_planted)[0] for seed, kind in cases]
            found = sum(
                bool(tillwise.drivers(table, outcome="y").segments.height) for table in tables
            )
            result[f"findings in {title}"] = f"{found} of {len(tables)}"
        yield result


def make_table(seed, rows, outcome, id_kind, is_planted=False):
    """Return a shuffled table with static and varying columns, and the entity of each row."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(250, 500))
    sizes = {"one": 1, "six": 6, "skewed": rng.geometric(0.2, count)}[rows]
    entities = rng.permutation(np.repeat(np.arange(count), sizes))
    age = rng.integers(18, 80, count)
    static = {"age": age, "region": rng.choice(list("NESW"), count)}
    static["plan"] = rng.choice(["basic", "gold", "silver"], count)
    if rng.random() < 0.5:
        static |= {
            "income": rng.integers(20, 120, count) * 1000,
            "tenure": rng.integers(120, size=count),
        }
    if id_kind != "none":
        static["ref"] = {
            "text": np.char.add("K", np.arange(count).astype(str)),
            "name": np.array([f"Given{index} Family{index}" for index in range(count)]),
            "number": rng.choice(900_000, count, replace=False) + 100_000,
        }[id_kind]
    means = np.where(age > 55, 0.75, 0.15) if is_planted else np.full(count, rng.uniform(0.1, 0.5))
    if outcome == "constant":
        y = (rng.random(count) < means)[entities]
    else:
        y = rng.random(len(entities)) < rng.beta(2 * means, 2 * (1 - means))[entities]
    columns = {name: values[entities] for name, values in static.items()}
    amount = rng.gamma(2, 20, len(entities)).round(2)
    channel = rng.choice(["app", "shop", "web"], len(entities))
    return pl.DataFrame(columns | {"amount": amount, "channel": channel, "y": y}), entities

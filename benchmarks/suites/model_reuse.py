"""Whether segments last: assigning, refitting, choosing k, tracking and offering."""

import numpy as np
import polars as pl

import tillwise
from benchmarks.problems import load_banking77, load_dated_lines, load_outcome_tables
from tillwise.datasets.transactions import make_transactions
from tillwise.datasets.transitions import inject_transitions, shuffle_dates

PEERS = []


def run(data_directory):
    for name, lines in load_dated_lines(data_directory):
        for measure, value in evaluate_transactions(lines):
            yield {"data": name, "measure": measure, "result": value}
    for name, table, is_positive in load_outcome_tables(data_directory):
        fits = {
            "drivers": tillwise.drivers(table.with_columns(y=is_positive), outcome="y"),
            "cluster -k 8": tillwise.cluster(table, k=8),
        }
        for command, fit in fits.items():
            yield measure_agreement(name, command, fit, table)
    if data_directory:
        texts = load_banking77(data_directory)
        yield measure_agreement(
            "banking77", "cluster -k 77", tillwise.cluster(texts, text="text", k=77), texts
        )

    outcomes = []
    for seed, true_k in enumerate([2, 3, 4, 5, 6, 7, 8, 10, 12, 14], 100):
        transactions = make_transactions(300 * (1 + seed % 4) * true_k // 2, true_k, seed=seed)
        outcomes.append(
            f"{true_k} → {len(tillwise.segment(transactions.lines, k='auto').segments)}"
        )
    yield {
        "data": "made-up shops",
        "measure": "`-k auto`: planted → found",
        "result": ", ".join(outcomes),
    }

    lines, movers = inject_transitions(make_transactions(3000, 6, visits=30, seed=100))
    listed = tillwise.track(tillwise.segment(lines, k=6), lines, period="half").movers["customer"]
    yield {
        "data": "made-up shop",
        "measure": "planted movers with 10 or more baskets a period that `track` lists",
        "result": f"{movers.is_in(listed.implode()).mean():.1%}",
    }


def measure_agreement(name, command, fit, table):
    agreement = (tillwise.assign(fit, table).rows["segment"] == fit.rows["segment"]).mean()
    return {"data": name, "measure": f"`assign` repeats `{command}`", "result": f"{agreement:.1%}"}


def evaluate_transactions(lines):
    fit = tillwise.segment(lines, group="group")
    agreement = tillwise.assign(fit, lines).customers["segment"] == fit.customers["segment"]
    yield "`assign` repeats `segment`", f"{agreement.mean():.2%}"
    yield (
        "stable, fair and unstable segments",
        ", ".join(
            str((fit.segments["grade"] == grade).sum()) for grade in ("stable", "fair", "unstable")
        ),
    )

    baskets = lines["basket"].rank("dense").to_numpy()
    first, second = (
        lines.filter(np.random.default_rng(seed).random(baskets.max() + 1)[baskets] < 0.9)
        for seed in (1, 2)
    )
    before = tillwise.segment(first, group="group")
    after = tillwise.segment(second, group="group", start_from=before)
    clear = before.customers.filter(confidence="clear").join(after.customers, on="customer")
    retention = (clear["segment"] == clear["segment_right"]).mean()
    yield (
        "clear customers who keep their number in a refit on another 90% of baskets",
        f"{retention:.1%}",
    )

    for period in ("month", "half"):
        real, shuffled = (
            tillwise.track(fit, item, period=period).summary
            for item in (lines, shuffle_dates(lines, "customer", ["basket"]))
        )
        listed = (item["movers"] / item["customers"] for item in (real, shuffled))
        yield (
            f"customers that `track` lists by {period}: real, shuffled",
            "{:.1%}, {:.1%}".format(*listed),
        )
        moves = pl.DataFrame(real["periods"]).select(
            pl.sum("moved", "moved_by_chance") / pl.sum("compared")
        )
        yield (
            f"change segment from {period} to {period}: seen, by chance",
            "{:.1%}, {:.1%}".format(*moves.row(0)),
        )
    offers = fit.summary["offers"]
    yield (
        "precision of 10 offers: ours, popularity",
        "{precision:.3f}, {popularity_precision:.3f}".format(**offers),
    )

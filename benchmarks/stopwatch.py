"""Run one job, given as JSON, and print its time by stage and its peak memory."""

import json
import resource
import sys
import time
from collections import Counter

STAGES = {
    "read": ("Reading", "Counting"),
    "profile": ("Placing customers", "Describing", "Testing", "Choosing offers", "Checking"),
    "write": ("Writing",),
}


class Stopwatch:
    def __init__(self, started):
        self.times, self._stage, self._since = Counter(), "start-up", started

    def record_stage(self, text, _=None):
        if text == "Compiling":
            self.times["compiled"] = 1
            return
        stage = next((name for name, starts in STAGES.items() if text.startswith(starts)), "fit")
        self.times[self._stage] += (now := time.time()) - self._since
        self._stage, self._since = stage, now


def main(job, started):
    import tillwise
    from tillwise.runtime import progress

    stopwatch, interface, name = Stopwatch(started), job["interface"], job["name"]
    if interface == "command":
        from tillwise.cli import main
        from tillwise.commands import console as console

        console._show_progress_bar = lambda quiet: progress.use_progress_callback(
            stopwatch.record_stage
        )
        assert main([name, *job["arguments"], "--quiet"]) == 0
    else:
        import pandas as pd

        entry, frame = getattr(tillwise, name), pd.read_parquet(job["frame"])
        call = prepare_call(entry, frame, job)
        # A program that calls a function has paid for its imports and its frame already.
        stopwatch = Stopwatch(time.time())
        stopwatch.record_stage("Reading" if interface == "function" else "Fitting")
        with progress.use_progress_callback(stopwatch.record_stage):
            call()
    stopwatch.record_stage("")
    print(
        json.dumps(
            {**stopwatch.times, "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}
        )
    )


def prepare_call(entry, frame, job):
    name, options = job["name"], job["options"]
    if name == "JointNMF":
        import polars as pl

        from benchmarks.problems import build_count_matrix

        X = build_count_matrix(pl.from_pandas(frame).select(customer="customer_id", product="sku"))
        return lambda: entry(**options).fit_transform(X)
    if name == "OutcomeClustering":
        return lambda: entry(**options).fit(frame.drop(columns="bought"), frame["bought"])
    if name == "AgglomerativeClustering":
        return lambda: entry(**options).fit(frame)
    if name == "linkage":
        return lambda: entry(frame.to_numpy(), **options)
    return lambda: entry(*job["arguments"], frame, **options)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), float(sys.argv[2]))

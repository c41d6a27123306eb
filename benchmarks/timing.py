"""Time and memory measurements that the suites share."""

import json
import subprocess
import sys
import time

STAGES = ("start-up", "read", "fit", "profile", "write")

_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_best_time(function, repeats=3):
    """Return the best time of `repeats` runs, and the last result. A slow function runs once."""
    durations = []
    while len(durations) < repeats and sum(durations) < 3:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return min(durations), result


def measure_peak_megabytes(command):
    """Run a command to its end. Returns its peak resident memory."""
    # A child starts with its parent's peak, so a small process in between does the measuring.
    process = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command], capture_output=True, check=True
    )
    return round(int(process.stdout) / 1024)


def measure_stages(job):
    """Run a job of `stopwatch` in a process of its own. Returns its times by stage, and its MB."""
    # A small process in between keeps this one's peak memory from being inherited.
    launch = "import subprocess, sys, time; subprocess.call([*sys.argv[1:], str(time.time())])"
    command = [sys.executable, "-m", "benchmarks.stopwatch", json.dumps(job)]
    result = json.loads(subprocess.check_output([sys.executable, "-c", launch, *command]))
    return measure_stages(job) if "compiled" in result else result


def format_seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{value * 1000:.3g} ms"


def format_ratio(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×"

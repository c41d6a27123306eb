"""Calls from concurrent threads, from a forked child, and with no writable cache directory."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tillwise
from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers


@pytest.fixture(scope="module")
def calls(transactions, segment_result, tmp_path_factory):
    """Return a call of each entry point. The results are built-in types, comparable with ==."""
    points = np.random.default_rng(0).random((600, 5))
    campaign = make_campaign(600).table
    survey = make_answers()
    lines = pl.concat([transactions.lines[:9000], transactions.lines[9000:]], rechunk=False)
    outcome, output_directory = points[:, 0] > 0.5, tmp_path_factory.mktemp("calls")
    estimator = tillwise.OutcomeClustering(3, random_state=0)
    return [
        lambda: tillwise.segment(lines, k=4).summary,
        lambda: (
            tillwise.assign(segment_result, lines)
            .save(output_directory / os.urandom(4).hex())
            .read_text("utf-8")
        ),
        lambda: tillwise.drivers(campaign, outcome="bought").summary,
        lambda: tillwise.cluster(survey, text="answer").summary,
        lambda: tillwise.linkage(points, "ward").tolist(),
        lambda: tillwise.JointNMF(3, random_state=0).fit_transform(points).tolist(),
        lambda: type(estimator)(3, random_state=0).fit(points, outcome).predict(points).tolist(),
    ]


def test_concurrent_calls_match_serial_results(calls):
    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(lambda call: call(), calls * 3)) == [call() for call in calls] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_matches_parent_results(calls):
    expected, context = [call() for call in calls], multiprocessing.get_context("fork")
    result_queue = context.Queue()
    child = context.Process(
        target=lambda: result_queue.put([call() for call in calls]), daemon=True
    )
    child.start()
    try:
        assert result_queue.get(timeout=60) == expected
    finally:
        child.kill()


def test_kernels_run_without_writable_cache_directory(tmp_path):
    package = tmp_path / "tillwise"
    shutil.copytree(
        Path(tillwise.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # Unlike permissions, a regular file at the path of the cache directory also blocks root.
    for directory in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (directory / "__pycache__").touch()
    blocked_path = str(package / "__pycache__")
    cache_variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], blocked_path
    )
    code = "import tillwise; print(tillwise.__file__, tillwise.linkage([1.0, 5.0, 2.0])[:, 2])"
    stdout = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | cache_variables, text=True
    )
    assert stdout.strip() == f"{package / '__init__.py'} [1. 2.]"
    assert not list(tmp_path.rglob("*.nbi"))


POOL_SCRIPT = """
import multiprocessing, os, sys
import numpy as np, polars
from sklearn.tree import DecisionTreeClassifier
from tillwise import OutcomeClustering

class RecordingClassifier(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        with open(os.environ["PID_FILE"], "w") as file:
            file.write(str(os.getpid()))
        return super().fit(X, y, sample_weight)

def fit_estimator():
    X = np.random.default_rng(0).random((200, 3))
    estimator = OutcomeClustering(2, classifier=RecordingClassifier(max_depth=2), random_state=0)
    return os.getpid(), estimator.fit(X, X[:, 0] > 0.5).predict(X).tolist()

if __name__ == "__main__":
    _, expected = fit_estimator()
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        worker_pid, labels = pool.apply(fit_estimator)
    assert labels == expected
    print(worker_pid)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Thread names are read from /proc.")
@pytest.mark.parametrize(("start_method", "is_in_worker"), [("forkserver", True), ("fork", False)])
def test_only_fork_after_polars_start_uses_subprocess(tmp_path, start_method, is_in_worker):
    script, pid_file = tmp_path / "pool.py", tmp_path / "pid"
    script.write_text(POOL_SCRIPT)
    command = [sys.executable, script, start_method]
    environment = os.environ | {"PID_FILE": str(pid_file)}
    worker_pid = subprocess.check_output(command, env=environment, text=True, timeout=120).strip()
    assert (pid_file.read_text() == worker_pid) == is_in_worker

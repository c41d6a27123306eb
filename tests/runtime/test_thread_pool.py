"""Block partitioning, result order and the BLAS thread limit."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from tillwise.runtime.thread_pool import ThreadPool, split_by_cost


@pytest.mark.parametrize("seed", range(10))
def test_split_by_cost_covers_every_row_once(seed):
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 10, rng.integers(1, 200)) ** 4
    blocks = split_by_cost(np.append(0, costs.cumsum()), 3000)
    assert [row for block in blocks for row in range(*block)] == list(range(len(costs)))


def test_map_preserves_order_and_propagates_errors():
    blocks = [(start, start + 1) for start in range(50)]
    with ThreadPool(4) as pool:
        assert pool.map(lambda start, stop, step: start * step, blocks, 2) == list(range(0, 100, 2))
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda start, stop: 1 / (start - 30), blocks)


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set BLAS to two threads, so that a limit of one is observable in any environment."""
    with threadpool_limits(2, user_api="blas"):
        OpenBLASController.clear_controlling_thread()
        if get_blas_thread_counts() != {2}:
            pytest.skip("threadpoolctl cannot set the thread count of this BLAS.")
        yield
    OpenBLASController.clear_controlling_thread()


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_is_limited_until_outermost_pool_exits():
    with ThreadPool(2):
        assert get_blas_thread_counts() == {1}
        with ThreadPool(2):
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {1}
    assert get_blas_thread_counts() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_is_limited_during_concurrent_pools_and_restored_after():
    def multiply_and_get_thread_counts(start, stop):
        np.ones((99, 99)) @ np.ones(99)
        return get_blas_thread_counts()

    def run_pool(_):
        with ThreadPool(2) as pool:
            return pool.map(multiply_and_get_thread_counts, [(0, 1), (1, 2)])

    expected_info = threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(run_pool, range(40))) == [[{1}, {1}]] * 40
    assert threadpool_info() == expected_info


LATE_BLAS_SCRIPT = """
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits
from tillwise.runtime.thread_pool import ThreadPool
with ThreadPool(1):
    pass
import scipy.linalg
threadpool_limits(2, user_api="blas")
OpenBLASController.clear_controlling_thread()
expected_info = threadpool_info()
with ThreadPool(1):
    assert all(info["num_threads"] == 1 for info in threadpool_info() if info["user_api"] == "blas")
assert threadpool_info() == expected_info
"""


def test_blas_loaded_after_first_pool_is_limited():
    subprocess.run([sys.executable, "-c", LATE_BLAS_SCRIPT], check=True)

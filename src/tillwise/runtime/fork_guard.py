"""Avoid the deadlock of polars in a child process that was forked after its threads started.

In such a child, calls that need polars run in a subprocess. This module is imported with the
package, so that its hooks are registered before any fork.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, cast
lazy import io
lazy import pickle
lazy import subprocess

lazy import cloudpickle
lazy import polars as pl

_SUBPROCESS_SCRIPT = """
import cloudpickle, pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
function, args, kwargs = pickle.load(sys.stdin.buffer)
response_stream, sys.stdout = sys.stdout.buffer, sys.stderr
try:
    response = None, function(*args, **kwargs)
except Exception as error:
    response = error, None
cloudpickle.dump(response, response_stream)
"""

# Importing polars starts none of these; its first parallel operation does.
_POLARS_THREAD_NAME = re.compile(rb"polars-\d|async-executor|tokio-")

_parent_had_polars_threads = False
_polars_would_deadlock = False


def _has_polars_threads() -> bool:
    if "polars" not in sys.modules:
        return False
    task_directory = Path("/proc/self/task")
    if not task_directory.is_dir():
        # Thread names are not available, so assume the case that would deadlock.
        return True
    for task in task_directory.iterdir():
        # A thread may exit between the listing and the read.
        with suppress(OSError):
            if _POLARS_THREAD_NAME.match((task / "comm").read_bytes()):
                return True
    return False


def _inspect_parent() -> None:
    global _parent_had_polars_threads
    _parent_had_polars_threads = _has_polars_threads()


def _mark_child() -> None:
    global _polars_would_deadlock
    _polars_would_deadlock |= _parent_had_polars_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_inspect_parent, after_in_child=_mark_child)


def fork_safe[Function: Callable[..., Any]](function: Function) -> Function:
    """Run `function` in a subprocess whenever polars would deadlock in this process.

    The subprocess receives copies of the arguments, so `function` must return any object that it
    mutates.
    """

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _polars_would_deadlock:
            return _call_in_subprocess(wrapper, *args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, wrapper)


def _call_in_subprocess[**Parameters, Result](
    function: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    # cloudpickle sends classes of __main__ by value, since the subprocess cannot import them.
    # The subclass is local so that importing this module does not load cloudpickle.
    class ChunkPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # By default, polars concatenates the chunks of a column on its thread pool.
            if isinstance(value, pl.DataFrame):
                return pl.DataFrame, (value.get_columns(),)
            if isinstance(value, pl.Series) and value.n_chunks() > 1:
                return pl.concat, (value.get_chunks(),)
            return super().reducer_override(value)

    request = io.BytesIO()
    for message in sys.path, (function, args, kwargs):
        ChunkPickler(request).dump(message)
    command = [sys.executable, "-c", _SUBPROCESS_SCRIPT]
    error, result = pickle.loads(subprocess.check_output(command, input=request.getvalue()))
    if error:
        raise error
    return cast(Result, result)
